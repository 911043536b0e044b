//! The primitives of the format: LEB128 numbers, and strings and lists that follow their length.

use super::{Decoded, Malformed, ensure};

#[derive(Default)]
pub struct Encoder(Vec<u8>);

impl Encoder {
    pub fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// Bytes whose length the reader knows.
    pub fn fixed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.fixed(bytes);
    }

    pub fn list<I: IntoIterator<IntoIter: ExactSizeIterator>>(
        &mut self,
        items: I,
        mut encode: impl FnMut(I::Item, &mut Self),
    ) {
        let items = items.into_iter();
        self.number(items.len() as u64);
        items.for_each(|item| encode(item, self));
    }
}

pub fn encode(fill: impl FnOnce(&mut Encoder)) -> Vec<u8> {
    let mut encoder = Encoder::default();
    fill(&mut encoder);
    encoder.0
}

pub struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    pub fn number(&mut self, max: u64) -> Decoded<u64> {
        let mut value = 0u128;
        for shift in (0..64).step_by(7) {
            let [byte] = self.fixed()?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                ensure(value <= max.into(), "a number is out of range")?;
                return Ok(value as u64);
            }
        }
        Err(Malformed::Damaged("a number is too long"))
    }

    pub fn fixed<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn bytes(&mut self, max: u64) -> Decoded<&'a [u8]> {
        let length = self.number(max)? as usize;
        self.0.split_off(..length).ok_or(TRUNCATED)
    }

    pub fn text(&mut self, max: u64) -> Decoded<String> {
        String::from_utf8(self.bytes(max)?.into()).or(Err(Malformed::Damaged("text is not UTF-8")))
    }

    /// Takes all the bytes that are left.
    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// The list grows as its items decode, so a false count allocates nothing.
    pub fn list<T>(
        &mut self,
        max: u64,
        mut decode: impl FnMut(&mut Self) -> Decoded<T>,
    ) -> Decoded<Vec<T>> {
        let count = self.number(max)?;
        let mut items = (0..count).map(|_| decode(self)).collect::<Decoded<Vec<T>>>()?;
        items.shrink_to_fit();
        Ok(items)
    }
}

const TRUNCATED: Malformed = Malformed::Damaged("it ends too soon");

/// Decodes the whole of `bytes`.
pub fn decode<'a, T>(
    bytes: &'a [u8],
    read: impl FnOnce(&mut Decoder<'a>) -> Decoded<T>,
) -> Decoded<T> {
    let mut decoder = Decoder(bytes);
    let value = read(&mut decoder)?;
    ensure(decoder.0.is_empty(), "it has bytes after its end")?;
    Ok(value)
}
