//! Everything in the format that depends on the key: encryption, chunk names and chunk boundaries.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::envelope::{Checksum, checksum};
use super::id::random;
use super::{Decoded, Malformed};
use crate::{KeyMismatchKind, Result};

const KEY_ID: usize = 8;
const SALT: usize = 24;
const TAG: usize = 16;
/// The bytes that encryption adds.
pub const OVERHEAD: u64 = (KEY_ID + SALT + TAG) as u64;

/// A key, or the lack of one, with which every operation leaves bytes as they are.
#[derive(Clone, Default)]
pub struct Cipher(Option<Arc<Keys>>);

struct Keys {
    /// Public. It tells a wrong key from a forgery.
    id: [u8; KEY_ID],
    encryption: [u8; 32],
    names: [u8; 32],
    boundaries: u64,
}

impl Cipher {
    pub fn new(secret: &[u8]) -> Self {
        let derive = |purpose| blake3::derive_key(&format!("agentd format 1 {purpose}"), secret);
        let short = |key: [u8; 32]| std::array::from_fn(|position| key[position]);
        Self(Some(Arc::new(Keys {
            id: short(derive("key id")),
            encryption: derive("encryption"),
            names: derive("chunk names"),
            boundaries: u64::from_le_bytes(short(derive("chunk boundaries"))),
        })))
    }

    pub fn has_key(&self) -> bool {
        self.0.is_some()
    }

    /// The hash that names a chunk.
    pub fn name(&self, bytes: &[u8]) -> Checksum {
        match &self.0 {
            Some(keys) => blake3::keyed_hash(&keys.names, bytes).into(),
            None => checksum(bytes),
        }
    }

    /// The chunker's seed, so that a known file does not have known chunk sizes.
    pub fn boundary_seed(&self) -> u64 {
        self.0.as_ref().map_or(0, |keys| keys.boundaries)
    }

    /// The result opens only with the same `context`.
    pub fn encrypt(&self, context: &[u8], plain: Vec<u8>) -> Result<Vec<u8>> {
        let Some(keys) = &self.0 else { return Ok(plain) };
        let salt = random()?;
        let mut sealed = Vec::with_capacity(plain.len() + OVERHEAD as usize);
        [&keys.id[..], &salt, &plain].iter().for_each(|part| sealed.extend_from_slice(part));
        let (key, nonce) = keys.single_use(&salt);
        let tag = key
            .seal_in_place_separate_tag(nonce, Aad::from(context), &mut sealed[KEY_ID + SALT..])
            .expect("the format's limits are far below those of AES-GCM");
        sealed.extend_from_slice(tag.as_ref());
        Ok(sealed)
    }

    /// A checksum must have been verified first, or damage may be taken for a wrong key.
    pub fn decrypt<'a>(&self, context: &[u8], sealed: &'a [u8]) -> Decoded<Cow<'a, [u8]>> {
        const FORGED: Malformed = Malformed::Damaged("it was altered or moved without the key");
        let Some(keys) = &self.0 else { return Ok(sealed.into()) };
        let (id, rest) = sealed.split_first_chunk().ok_or(FORGED)?;
        if *id != keys.id {
            return Err(Malformed::Key(KeyMismatchKind::Wrong));
        }
        let (salt, encrypted) = rest.split_first_chunk().ok_or(FORGED)?;
        let ((key, nonce), mut plain) = (keys.single_use(salt), encrypted.to_vec());
        let length =
            key.open_in_place(nonce, Aad::from(context), &mut plain).or(Err(FORGED))?.len();
        plain.truncate(length);
        Ok(plain.into())
    }
}

impl Keys {
    /// Each message has a key of its own, so the nonce can be fixed and no key wears out.
    fn single_use(&self, salt: &[u8; SALT]) -> (LessSafeKey, Nonce) {
        let key = blake3::keyed_hash(&self.encryption, salt);
        let key = UnboundKey::new(&AES_256_GCM, key.as_bytes()).expect("a hash has 256 bits");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]))
    }
}

impl fmt::Debug for Cipher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.has_key() { "<hidden>" } else { "<none>" })
    }
}
