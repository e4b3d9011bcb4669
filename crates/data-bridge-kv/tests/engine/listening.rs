//! The socket of an open store, and clients that misbehave on it.

use crate::support::*;
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::request::{Bytes, Get, Observe, Scan, Target};
use data_bridge_kv::{ErrorKind, Options, Store};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

fn target() -> Target {
    Target { tenant: "default".into(), name: "f".into() }
}

fn listening(dir: &Path) -> Store {
    let store = Store::open(dir).unwrap();
    store.family("f").unwrap().set("k", "v").unwrap();
    store.listen().and(store.listen()).unwrap();
    store
}

#[track_caller]
fn assert_answers(dir: &Path) {
    let found =
        Session::of_running(dir).unwrap().ask(Get { target: target(), key: Bytes("k".into()) });
    assert_eq!(found.unwrap().unwrap().0, b"v");
}

#[test]
fn the_socket_is_its_owners_alone_and_goes_with_the_last_handle() {
    let dir = tempfile::tempdir().unwrap();
    let (store, socket) = (listening(dir.path()), dir.path().join("live.sock"));
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_answers(dir.path());
    drop(store);
    assert!(!socket.exists());
    assert_eq!(kind(Session::of_running(dir.path())), ErrorKind::NotFound);
    Store::open(&dir).unwrap();
}

#[test]
fn a_store_that_has_no_directory_or_takes_no_writes_does_not_listen() {
    assert_eq!(kind(Store::in_memory().unwrap().listen()), ErrorKind::InvalidInput);
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    store.clone().close().unwrap();
    assert_eq!(kind(store.listen()), ErrorKind::Closed);
    assert_eq!(
        kind(Options::new().read_only(true).open(&dir).unwrap().listen()),
        ErrorKind::ReadOnly
    );
}

#[test]
fn a_socket_that_was_left_behind_harms_nothing_and_is_replaced_but_a_file_is_kept() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let socket = dir.path().join("live.sock");
    drop(listening(dir.path()));
    drop(UnixListener::bind(&socket).unwrap());
    assert_eq!(Store::repair(&dir).unwrap().damage, []);
    let store = Store::open(&dir).unwrap();
    assert_eq!(store.verify().unwrap().damage, []);
    let refusal = Session::open(Options::new(), dir.path()).unwrap_err();
    assert!(refusal.kind() == ErrorKind::Locked && refusal.to_string().contains("Store::listen"));
    store.listen().and(store.backup(&copy)).unwrap();
    assert_answers(dir.path());
    assert!(!copy.path().join("live.sock").exists());
    store.close().unwrap();

    std::fs::write(&socket, "mine").unwrap();
    assert!(Store::open(&dir).unwrap().listen().unwrap_err().to_string().contains("live.sock"));
    assert_eq!(std::fs::read(&socket).unwrap(), b"mine");
}

#[cfg(target_os = "linux")]
#[test]
fn a_directory_may_be_too_long_for_the_address_of_a_socket() {
    let dir = tempfile::tempdir().unwrap();
    let long = dir.path().join("d".repeat(200)).join("e".repeat(200));
    let store = listening(&long);
    assert_answers(&long);
    store.close().unwrap();
    assert!(!long.join("live.sock").exists());
}

#[test]
fn silent_and_garbled_clients_keep_nobody_out() {
    let dir = tempfile::tempdir().unwrap();
    let store = listening(dir.path());
    let connect = || UnixStream::connect(dir.path().join("live.sock")).unwrap();
    let _silent = Vec::from_iter((0..100).map(|_| connect()));
    assert_answers(dir.path());

    let frame = |name: &str, json: &[u8]| {
        let lengths = [name.len() as u32, json.len() as u32].map(u32::to_le_bytes);
        [b"Q", lengths.as_flattened(), name.as_bytes(), json].concat()
    };
    let valid = frame("get", br#"{"target":{"tenant":"default","name":"f"},"key":"aw=="}"#);
    let reply_to = |request: &[u8]| {
        let (mut client, mut reply) = (connect(), Vec::new());
        // The server may hang up before it has read everything.
        let _ = client.write_all(request).and(client.shutdown(std::net::Shutdown::Write));
        let _ = client.read_to_end(&mut reply);
        String::from_utf8_lossy(&reply).into_owned()
    };
    assert!(reply_to(&valid).ends_with("\"dg==\""));
    assert!(reply_to(&frame("from_a_later_release", b"{}")).contains("earlier release"));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut garbled = valid[..rng.usize(1..=valid.len())].to_vec();
        *rng.choice(&mut garbled).unwrap() = rng.u8(..);
        reply_to(&garbled);
    }
    assert_answers(dir.path());
    ends(|| store.close().unwrap());
}

#[test]
fn a_client_that_does_not_read_stalls_no_write_and_does_not_keep_the_store_open() {
    for site in sites() {
        let store = site.open();
        let family = store.family("f").unwrap();
        family
            .set_many((0..4000_u32).map(|n| (n.to_be_bytes(), [0; 1000])))
            .and(store.listen())
            .unwrap();
        let ((stalled, has_stalled), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel::<()>());
        let session = || Session::of_running(site.path()).unwrap();
        let (scanner, watcher) = (session(), session());
        let scanning = std::thread::spawn(move || {
            let all = Scan {
                target: target(),
                prefix: Bytes::default(),
                limit: usize::MAX,
                backwards: false,
            };
            scanner.ask_for_rows(all, |_, _| {
                let _ = (stalled.send(()), may_go_on.recv());
                Ok::<_, data_bridge_kv::Error>(())
            })
        });
        let watching =
            std::thread::spawn(move || watcher.ask(Observe { window: Duration::MAX }).map(drop));
        has_stalled.recv().unwrap();
        ends(move || {
            family.set("k", "v").and(store.checkpoint()).and(store.compact()).unwrap();
            drop((family, store));
        });
        assert_eq!(get(&site.open().family("f").unwrap(), "k").unwrap(), "v");
        drop(go_on);
        assert!(scanning.join().unwrap().unwrap_err().to_string().contains("hung up"));
        watching.join().unwrap().unwrap_err();
    }
}
