//! What every object starts with: magic, kind, version, flags, a body, and the BLAKE3 of those.

use std::borrow::Cow;

use bytes::Bytes;

use super::cipher::{self, Cipher};
use super::{Decoded, Malformed, ensure};
use crate::{KeyMismatchKind, Result};

const MAGIC: [u8; 5] = *b"AGNTD";
/// The values of the flags. A reader refuses any flag that it lacks.
const PLAIN: u8 = 0;
const ENCRYPTED: u8 = 1;

/// The most bytes that an envelope adds to its body.
pub const OVERHEAD: u64 = 8 + blake3::OUT_LEN as u64 + cipher::OVERHEAD;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Kind {
    Record = b'J',
    Manifest = b'M',
    Pack = b'P',
}

/// The layout of an object's body.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Version {
    /// The layout of the first release.
    One = 1,
    /// A manifest that starts with its required features. No other kind of object has it.
    Two = 2,
}

/// The contents of an envelope whose checksum has been verified.
#[derive(Debug, PartialEq)]
pub struct Contents<'a> {
    pub version: Version,
    pub body: Cow<'a, [u8]>,
}

pub type Checksum = [u8; blake3::OUT_LEN];

pub fn checksum(bytes: &[u8]) -> Checksum {
    blake3::hash(bytes).into()
}

/// With a key, the body is encrypted and bound to its header and to `place`. That is empty for
/// an object whose checksum is held by whatever names it.
pub fn seal(
    kind: Kind,
    version: Version,
    body: Vec<u8>,
    cipher: &Cipher,
    place: &str,
) -> Result<(Bytes, Checksum)> {
    let flags = if cipher.has_key() { ENCRYPTED } else { PLAIN };
    let header = [&MAGIC[..], &[kind as u8, version as u8, flags]].concat();
    let body = cipher.encrypt(&[&header, place.as_bytes()].concat(), body)?;
    let mut object = Vec::with_capacity(header.len() + body.len() + blake3::OUT_LEN);
    object.extend(header);
    object.extend(body);
    let sum = checksum(&object);
    object.extend(sum);
    Ok((object.into(), sum))
}

/// The body of an object, which must have the checksum `expected` if whatever named it knows one.
pub fn open<'a>(
    kind: Kind,
    object: &'a [u8],
    expected: Option<&Checksum>,
    cipher: &Cipher,
    place: &str,
) -> Decoded<Contents<'a>> {
    const SHORT: Malformed = Malformed::Damaged("it is too short");
    let (covered, sum) = object.split_last_chunk().ok_or(SHORT)?;
    let (header @ [magic @ .., found, version, flags], body) =
        covered.split_first_chunk::<8>().ok_or(SHORT)?;
    ensure(*magic == MAGIC && *found == kind as u8, "it does not start with its magic")?;
    ensure(checksum(covered) == *sum, "its checksum does not match")?;
    ensure(expected.is_none_or(|expected| expected == sum), "another object has taken its name")?;
    let version = match (kind, *version) {
        (_, 1) => Version::One,
        (Kind::Manifest, 2) => Version::Two,
        _ => return Err(Malformed::Unsupported),
    };
    match (*flags, cipher.has_key()) {
        (PLAIN, true) => Err(Malformed::Key(KeyMismatchKind::Unexpected)),
        (ENCRYPTED, false) => Err(Malformed::Key(KeyMismatchKind::Missing)),
        (PLAIN | ENCRYPTED, _) => {
            let body = cipher.decrypt(&[header, place.as_bytes()].concat(), body)?;
            Ok(Contents { version, body })
        }
        _ => Err(Malformed::Unsupported),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intact_object_with_an_unknown_version_or_flag_is_not_called_damaged() {
        for (kind, header) in [
            (Kind::Manifest, b"AGNTDM\x03\x00"),
            (Kind::Manifest, b"AGNTDM\x03\x01"),
            (Kind::Manifest, b"AGNTDM\x01\x02"),
            (Kind::Record, b"AGNTDJ\x02\x00"),
            (Kind::Pack, b"AGNTDP\x02\x00"),
        ] {
            let object = [&header[..], &checksum(header)].concat();
            assert_eq!(
                open(kind, &object, None, &Cipher::default(), ""),
                Err(Malformed::Unsupported)
            );
        }
    }
}
