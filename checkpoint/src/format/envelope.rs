//! What every object starts with: magic, kind, version, flags, a body, and the BLAKE3 of those.

use bytes::Bytes;

use super::{Decoded, Malformed, ensure};

const MAGIC: [u8; 5] = *b"AGNTD";
const VERSION: u8 = 1;
/// Bit 0 of the flags marks an encrypted object. A reader refuses any flag that it lacks.
const PLAIN: u8 = 0;

/// The bytes that an envelope adds to its body.
pub const OVERHEAD: u64 = 8 + blake3::OUT_LEN as u64;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Kind {
    Record = b'J',
    Manifest = b'M',
    Pack = b'P',
}

pub type Checksum = [u8; blake3::OUT_LEN];

pub fn checksum(bytes: &[u8]) -> Checksum {
    blake3::hash(bytes).into()
}

pub fn seal(kind: Kind, body: &[u8]) -> (Bytes, Checksum) {
    let mut object = Vec::with_capacity(body.len() + OVERHEAD as usize);
    object.extend(MAGIC.into_iter().chain([kind as u8, VERSION, PLAIN]));
    object.extend_from_slice(body);
    let sum = checksum(&object);
    object.extend(sum);
    (object.into(), sum)
}

/// The body of an object, which must have the checksum `expected` if whatever named it knows one.
pub fn open<'a>(kind: Kind, object: &'a [u8], expected: Option<&Checksum>) -> Decoded<&'a [u8]> {
    const SHORT: Malformed = Malformed::Damaged("it is too short");
    let (covered, sum) = object.split_last_chunk().ok_or(SHORT)?;
    let ([magic @ .., found, version, flags], body) =
        covered.split_first_chunk::<8>().ok_or(SHORT)?;
    ensure(*magic == MAGIC && *found == kind as u8, "it does not start with its magic")?;
    ensure(checksum(covered) == *sum, "its checksum does not match")?;
    ensure(expected.is_none_or(|expected| expected == sum), "another object has taken its name")?;
    if (*version, *flags) == (VERSION, PLAIN) { Ok(body) } else { Err(Malformed::Unsupported) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intact_object_with_an_unknown_version_or_flag_is_not_called_damaged() {
        for header in [b"AGNTDM\x02\x00", b"AGNTDM\x01\x01"] {
            let object = [&header[..], &checksum(header)].concat();
            assert_eq!(open(Kind::Manifest, &object, None), Err(Malformed::Unsupported));
        }
    }
}
