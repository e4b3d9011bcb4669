//! Replies and syncs.

use std::io::{Read, Write};
use std::sync::Arc;

use data_bridge_kv::internal::with_fs;
use data_bridge_kv::{Options, Store};
use kv_wal::sim::{Fault, Op, SimDisk};

use crate::harness::{read_until_closed, start_on, start_with};

fn syncs(store: &Store) -> u64 {
    store.stats().unwrap().tenants[0].volume.syncs
}

#[test]
fn each_reply_follows_a_sync_and_a_pipeline_shares_one() {
    let server = start_with(Options::new(), |config, _| config);
    let mut client = server.client();
    client.expect("SET warm 1 => OK");
    for write in
        ["SET a 1", "INCR a", "MSET a 1 b 2", "DEL a", "EXPIRE b 1000", "JSON.SET d $ 1", "FLUSHDB"]
    {
        let before = syncs(&server.store);
        client.say(write);
        assert!(syncs(&server.store) > before, "{write}");
    }
    let (mut stream, before) = (server.raw(), syncs(&server.store));
    stream.write_all(&b"SET k v\r\n".repeat(1000)).unwrap();
    stream.read_exact(&mut [0; 5000]).unwrap();
    let used = syncs(&server.store) - before;
    assert!(used <= 20, "{used} syncs");
}

#[test]
fn stopping_answers_every_request_that_it_ran() {
    let server = start_with(Options::new(), |config, _| config);
    let (mut stream, _idle) = (server.raw(), server.raw());
    stream.write_all(&b"INCR n\r\n".repeat(5000)).unwrap();
    stream.read_exact(&mut [0; 4]).unwrap();
    let (store, _dir) = server.stop();
    let answered = 1 + read_until_closed(&mut stream).lines().count();
    assert_eq!(
        *store.family("0").unwrap().get("n").unwrap().unwrap(),
        *answered.to_string().as_bytes()
    );
}

fn open_on(disk: &SimDisk) -> Store {
    with_fs(Options::new(), Arc::new(disk.clone())).open("/store").unwrap()
}

#[test]
fn a_write_that_was_answered_survives_power_loss() {
    let disk = SimDisk::new(1);
    let server = start_on(open_on(&disk), tempfile::tempdir().unwrap(), |config, _| config);
    let mut client = server.client();
    for round in 1..=12_u64 {
        client.expect(&match round % 3 {
            0 => format!("SET n {round} => OK"),
            1 => format!("INCR n => {round}"),
            _ => format!("MULTI => OK\nINCR n => QUEUED\nEXEC => [{round}]"),
        });
        let kept = open_on(&disk.after_power_loss(round)).family("0").unwrap().get("n").unwrap();
        assert_eq!(*kept.unwrap(), *round.to_string().as_bytes());
    }
}

#[test]
fn after_a_failed_sync_no_reply_tells_of_the_write() {
    let disk = SimDisk::new(2);
    let server = start_on(open_on(&disk), tempfile::tempdir().unwrap(), |config, _| config);
    server.client().expect("SET k old => OK");
    disk.set_hook(|_, call| (call.op == Op::Sync).then_some(Fault::Io));
    for requests in ["SET k new\r\nGET k\r\nQUIT\r\n", "GET k\r\nQUIT\r\n"] {
        let replies = server.last_words(requests.as_bytes());
        assert!(replies.starts_with("-ERR ") && replies.lines().count() == 1, "{replies}");
    }
    server.client().expect("PING => PONG");
}
