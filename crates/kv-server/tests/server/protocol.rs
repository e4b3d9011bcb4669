//! Bytes on the wire: both protocol versions, the limits, and clients that misbehave.

use std::io::{Read, Write};
use std::net::Shutdown;

use data_bridge_kv::Options;

use crate::harness::{read_until_closed, start, start_with};

#[test]
fn hello_switches_how_nothing_and_maps_are_written() {
    let replies = start().last_words(
        b"GET a\r\nHELLO 4\r\nHELLO 3 SETNAME me\r\nGET a\r\nCLIENT GETNAME\r\nQUIT\r\nPING\r\n",
    );
    assert!(
        replies.starts_with("$-1\r\n-NOPROTO unsupported protocol version\r\n%7\r\n"),
        "{replies}"
    );
    assert!(replies.ends_with("_\r\n$2\r\nme\r\n+OK\r\n"), "{replies}");
}

#[test]
fn a_request_past_a_limit_is_refused_from_its_header_alone() {
    let server = start();
    let requests: [(&[u8], &str); 8] = [
        (b"*2000000\r\n", "invalid multibulk length"),
        (b"*99999999999999999999999999", "invalid multibulk length"),
        (b"*1\r\n$67108865\r\n", "invalid bulk length"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b"*1\r\n*1\r\n*1\r\n", "expected '$', got '*'"),
        (b"*1\r\n$4\r\nPINGxx", "invalid CRLF"),
        (b"GET \"a\r\n", "unbalanced quotes"),
        (&[b'x'; 70_000], "too big inline request"),
    ];
    for (request, cause) in requests {
        let replies = server.last_words(&[b"PING\r\n", request].concat());
        assert!(
            replies.starts_with(&format!("+PONG\r\n-ERR Protocol error: {cause}")),
            "{replies}"
        );
    }
}

#[test]
fn an_error_that_quotes_the_client_stays_one_line() {
    let replies = start().last_words(b"*2\r\n$7\r\na\r\n+OK\x1b\r\n$1\r\n\n\r\nQUIT\r\n");
    assert_eq!(
        replies,
        "-ERR unknown command 'a  +OK ', with args beginning with: ' ' \r\n+OK\r\n"
    );
}

#[test]
fn an_http_request_runs_nothing_from_its_body() {
    let server = start();
    server.last_words(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET a 1\r\n");
    server.client().expect("GET a => nil");
}

#[test]
fn garbage_half_a_request_and_a_client_that_never_reads_harm_no_other() {
    let server = start();
    let mut client = server.client();
    client.call(&[&b"SET"[..], b"big", &[b'x'; 1 << 20]]);
    let (mut half, mut deaf) = (server.raw(), server.raw());
    half.write_all(b"*3\r\n$3\r\nSET\r\n$1\r\nn\r\n$60000000\r\nabc").unwrap();
    // Were these all run, they would need 10 GiB of replies.
    deaf.write_all(&[b"GET big\r\n".repeat(10_000), b"SET late 1\r\n".to_vec()].concat()).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for round in 1..=50 {
        let garbage: Vec<u8> = (0..random.usize(..3000)).map(|_| random.u8(..)).collect();
        let _ = server.raw().write_all(&garbage);
        client.expect(&format!("INCR n => {round}"));
    }
    drop(half);
    client.expect("GET n => 50\nGET late => nil");
}

#[test]
fn a_client_that_only_sends_is_cut_off() {
    let server = start();
    let (mut deaf, request) =
        (server.raw(), format!("*2\r\n$4\r\nECHO\r\n$1048576\r\n{}\r\n", "x".repeat(1 << 20)));
    let accepted_mib = (0..200).take_while(|_| deaf.write_all(request.as_bytes()).is_ok()).count();
    assert!((128..150).contains(&accepted_mib), "{accepted_mib}");
    server.client().expect("PING => PONG");
}

#[test]
fn a_pipeline_sent_whole_before_any_reading_gets_every_reply() {
    let server = start();
    let (mut stream, value) = (server.raw(), "v".repeat(10_000));
    stream.write_all(format!("SET k {value} GET\r\n").repeat(2000).as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert!(
        read_until_closed(&mut stream)
            == format!("$-1\r\n{}", format!("$10000\r\n{value}\r\n").repeat(1999))
    );
}

#[test]
fn a_key_or_a_reply_that_is_too_large_is_an_error_and_writes_nothing() {
    let server = start();
    let mut client = server.client();
    client.call(&[&b"SET"[..], b"k", &vec![b'x'; 8 << 20]]);
    client.expect(&format!(
        "MGET{} => ERR the reply would be larger than 128 MiB…
         MSET a 1 {} 2 => ERR …
         EXISTS a k => 1",
        " k".repeat(1000),
        "k".repeat(70_000)
    ));
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let server = start_with(Options::new(), |config, _| config.max_connections(1));
    let mut first = server.raw();
    first.write_all(b"PING\r\n").unwrap();
    first.read_exact(&mut [0; 7]).unwrap();
    assert_eq!(server.last_words(b""), "-ERR max number of clients reached\r\n");
}

#[test]
fn a_scan_goes_on_from_any_connection_and_misses_no_key_that_stays() {
    let server = start();
    let (mut cursor, mut seen) = (0_u64, Vec::new());
    (100..200).for_each(|n| server.client().expect(&format!("SET k{n} v => OK")));
    loop {
        let (mut client, page): (_, Vec<String>);
        client = server.client();
        (cursor, page) = redis::cmd("SCAN").arg(cursor).query(&mut client.0).unwrap();
        client.expect(&format!("DEL {} => 10", page.join(" ")));
        seen.extend(page);
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen, (100..200).map(|n| format!("k{n}")).collect::<Vec<_>>());
    server.client().expect("SCAN 12345 => ERR invalid cursor");
}
