//! Guesses the keys of the requests that wait in a pipeline. A wrong guess costs only a little time.

/// It looks at no request with more words, and no word whose length has more digits.
const MOST_WORDS: usize = 16;
const MOST_DIGITS: usize = 3;

/// The first key of each short request at the start of `bytes`.
pub fn keys(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let words = number(&mut bytes).filter(|words| *words <= MOST_WORDS)?;
        let (mut key, mut place) = (&[][..], 1);
        for nth in 0..words {
            let length = number(&mut bytes)?;
            let word = &bytes.split_off(..length + 2)?[..length];
            if nth == 0 && word.eq_ignore_ascii_case(b"evalsha") {
                place = 3;
            } else if nth == place {
                key = word;
            }
        }
        Some(key)
    })
}

/// Takes a line of a marker and some digits.
#[inline]
fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for (at, byte) in bytes.iter().enumerate().skip(1).take(MOST_DIGITS + 1) {
        if *byte == b'\r' {
            return bytes.split_off(..at + 2).map(|_| number);
        }
        number = number * 10 + usize::from(byte & 0xf);
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_finds_the_keys_of_whole_requests_wherever_the_bytes_end() {
        let bytes = b"*2\r\n$3\r\nGET\r\n$1\r\na\r\n*4\r\n$7\r\nEVALSHA\r\n$1\r\nx\r\n$1\r\n1\r\n$2\r\nbc\r\n";
        for end in 0..=bytes.len() {
            let whole = usize::from(end >= 20) + usize::from(end == bytes.len());
            assert_eq!(Vec::from_iter(super::keys(&bytes[..end])), [&b"a"[..], b"bc"][..whole]);
        }
    }
}
