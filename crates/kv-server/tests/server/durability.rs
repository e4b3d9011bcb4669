//! Replies and syncs.

use std::io::{Read, Write};

use data_bridge_kv::{Options, Store};

use crate::harness::{read_until_closed, start_with};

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
