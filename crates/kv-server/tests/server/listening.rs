//! The socket file and the TCP port.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use data_bridge_kv::{Options, Store};
use kv_server::Config;

use crate::harness::{Client, runtime, start, start_with};

fn bind(path: &Path) -> io::Result<()> {
    runtime().block_on(async {
        Config::new().socket(path).bind(Store::in_memory().unwrap()).await.map(drop)
    })
}

#[test]
fn the_socket_is_private_and_goes_with_the_server() {
    let server = start();
    let socket = server.socket.clone();
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (_store, _dir) = server.stop();
    assert!(!socket.exists());
}

#[test]
fn a_stale_socket_is_replaced_but_a_live_one_or_another_file_is_not() {
    let server = start();
    assert_eq!(bind(&server.socket).unwrap_err().kind(), ErrorKind::AddrInUse);
    server.client().expect("PING => PONG");

    let (stale, file) = (server.dir.path().join("stale"), server.dir.path().join("notes"));
    // Bound and never listening, so that a child which another test forks cannot keep it alive.
    tokio::net::UnixSocket::new_stream().unwrap().bind(&stale).unwrap();
    bind(&stale).unwrap();
    std::fs::write(&file, "mine").unwrap();
    assert_eq!(bind(&file).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(std::fs::read(&file).unwrap(), b"mine");
}

#[test]
fn tcp_and_the_socket_serve_one_store() {
    let server =
        start_with(Options::new(), |config, _| config.listen("127.0.0.1:0".parse().unwrap()));
    Client::open(&format!("redis://{}/2", server.address.unwrap())).expect("SET k 1 => OK");
    server.client().expect("SELECT 2 => OK\nGET k => 1");
}

#[test]
fn settings_that_reach_beyond_loopback_need_an_auth_file() {
    let check = |address: &str| Config::new().listen(address.parse().unwrap()).check();
    for open in ["0.0.0.0:0", "[::]:0"] {
        assert!(check(open).unwrap_err().to_string().contains("--auth-file"));
    }
    check("[::1]:0").unwrap();
}
