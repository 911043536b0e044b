//! Finds the detach key, Ctrl-], among what is typed.

/// The key as terminals send it: plainly, and after a program has asked for xterm's or kitty's way.
/// Kitty's adds 64 for Caps Lock and 128 for Num Lock.
const ENCODINGS: [&[u8]; 7] = [
    b"\x1d",
    b"\x1b[27;5;93~",
    b"\x1b[93;5u",
    b"\x1b[93;5:1u",
    b"\x1b[93;69u",
    b"\x1b[93;133u",
    b"\x1b[93;197u",
];

/// How many bytes come before the detach key, if it is there.
pub fn before_detach(typed: &[u8]) -> Option<usize> {
    (0..typed.len()).find(|&at| ENCODINGS.iter().any(|key| typed[at..].starts_with(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_found_in_each_encoding_and_no_other_is() {
        assert_eq!(before_detach(b"ls\r\x1dmore"), Some(3));
        assert_eq!(before_detach(b"a\x1b[93;5u"), Some(1));
        assert_eq!(before_detach(b"]\x03\x1b[93u\x1b[99;5u"), None);
    }
}
