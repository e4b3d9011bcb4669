//! Feeds any bytes to the parser of requests. The fuzz target `resp` runs these very functions.
//!
//! An input starts with four bytes: whether the client has logged in, and three sizes of piece to cut the rest into.

use kv_server::internal::parse_pieces;

/// Past the limit of a typed line, and enough to make the buffer grow and move.
const LONG_BYTES: usize = 70 << 10;

fn encode(requests: &[Vec<Vec<u8>>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for words in requests {
        bytes.extend(format!("*{}\r\n", words.len()).bytes());
        for word in words {
            bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
    }
    bytes
}

fn check(bytes: &[u8], logged_in: bool, piece_bytes: [usize; 3]) {
    let whole = parse_pieces([bytes], logged_in);
    let mut rest = bytes;
    let pieces = piece_bytes.into_iter().cycle().map_while(|count| {
        rest.split_off(..count.min(rest.len())).filter(|piece| !piece.is_empty())
    });
    assert!(parse_pieces(pieces, logged_in) == whole, "it parses otherwise in pieces");

    let (requests, refusal) = whole;
    assert!(requests.iter().all(|words| !words.is_empty()));
    // The reason is sent to the client as one line.
    assert!(refusal.is_none_or(|reason| !reason.contains(['\r', '\n'])));
    let again = parse_pieces([&encode(&requests)[..]], true);
    assert!(again == (requests, None), "its words parse otherwise when they are sent again");
}

pub fn short(input: &[u8]) {
    let Some((&[login, sizes @ ..], bytes)) = input.split_first_chunk::<4>() else { return };
    check(bytes, login % 2 == 1, sizes.map(|size| 1 + usize::from(size)));
}

/// The input's second half is repeated, which makes a long pipeline, a long word or a long line.
pub fn long(input: &[u8]) {
    let Some((&[login, sizes @ ..], bytes)) = input.split_first_chunk::<4>() else { return };
    let (start, repeated) = bytes.split_at(bytes.len() / 2);
    let bytes = [start, &repeated.repeat(LONG_BYTES / repeated.len().max(1))].concat();
    check(&bytes, login % 2 == 1, sizes.map(|size| 1 + usize::from(size) * 128));
}

/// A name, the function to feed, and valid inputs to start from.
pub type Target = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

pub fn all() -> [Target; 2] {
    let short_inputs: [&[u8]; 5] = [
        b"\x01\0\0\0*1048576\r\n$67108864\r\nab",
        b"\x01\0\x01\0*-9223372036854775808\r\nPING\r\n",
        b"\x01\0\0\0*3\r\n$3\r\nSET\r\n$10\r\n0123\r\n6789\r\n$0\r\n\r\n*0\r\n*-1\r\n*1\r\n$4\r\nPING\r\n",
        b"\x01\x02\0\x05set \"a\\x41\\n\" 'b\\'c'\r\n\r\nget a\n*1\r\n$4\r\nPING\r\n",
        b"\0\x06\x01\0*2\r\n$4\r\nAUTH\r\n$16384\r\nsesame",
    ];
    let long_inputs: [&[u8]; 3] = [
        b"\x01\x80\0\x07*1\r\n$4\r\nPING\r\n*1\r\n$4\r\nPING\r\n",
        b"\x01\x01\x40\xff*1\r\n$60000\r\n\r\n\r\n\r\n\r\n\r\n\r\n",
        b"\0\x10\x20\x30get a aaaaaa",
    ];
    [
        ("short", short, short_inputs.map(Vec::from).into()),
        ("long", long, long_inputs.map(Vec::from).into()),
    ]
}
