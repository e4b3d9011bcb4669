//! What the commands' own tests of encodings do not reach.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};

fn decoded(bytes: &[u8], encoding: Option<&'static Encoding>) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    let read = kv_text::decode(bytes, encoding).and_then(|mut it| it.read_to_end(&mut text));
    read.map(|_| text).map_err(|cause| cause.to_string())
}

#[test]
fn without_an_encoding_no_byte_is_refused() {
    assert_eq!(decoded(b"\xEF\xBB\xBFk\xFF\0\r\n", None).unwrap(), b"k\xFF\0\n");
    assert_eq!(decoded(b"a\0b\0c", None).unwrap(), "ab\u{FFFD}".as_bytes());
}

#[test]
fn invalid_bytes_name_their_line_with_any_line_ending() {
    for ending in ["\n", "\r\n", "\r"] {
        let bytes = [format!("é{ending}").repeat(50_000).as_bytes(), b"\xFF"].concat();
        let refusal = decoded(&bytes, Some(UTF_8)).unwrap_err();
        assert!(refusal.starts_with("line 50001 is not valid UTF-8"), "{refusal}");
    }
}

#[test]
fn utf16_needs_no_mark_even_if_it_starts_outside_ascii() {
    let text = "都市,人口\n東京,14000000\n";
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(decoded(&bytes, None).unwrap(), text.as_bytes());
    }
}

#[test]
fn text_that_starts_like_a_binary_format_is_still_text() {
    for text in ["CWS,n\n", "PAR1,PAR2\n", "BMI\x01age\n"] {
        assert_eq!(decoded(text.as_bytes(), None).unwrap(), text.as_bytes());
    }
    assert!(decoded(b"\x28\xB5\x2F\xFD\x04\x58", None).unwrap_err().contains("(zst)"));
    assert!(decoded(b"\xFF\xFE\0\0a\0\0\0", None).unwrap_err().contains("not text"));
}
