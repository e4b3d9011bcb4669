//! `MULTI`, `EXEC` and `WATCH` among clients that really run at once.

use std::thread;

use crate::harness::start;

#[test]
fn watched_increments_and_plain_ones_lose_no_update() {
    let server = start();
    server.client().expect("SET n 0 => OK");
    thread::scope(|scope| {
        for _ in 0..4 {
            let mut client = server.client();
            scope.spawn(move || {
                for _ in 0..50 {
                    client.say("INCR n");
                    while {
                        client.expect("WATCH n => OK");
                        let next = client.say("GET n").parse::<u32>().unwrap() + 1;
                        client.expect(&format!("MULTI => OK\nSET n {next} => QUEUED"));
                        client.say("EXEC") == "nil"
                    } {}
                }
            });
        }
    });
    server.client().expect("GET n => 400");
}

#[test]
fn no_reader_sees_half_of_an_exec() {
    let server = start();
    let (mut writer, mut reader) = (server.client(), server.client());
    let writing = thread::spawn(move || {
        (0..300).for_each(|_| {
            writer.expect("MULTI => OK\nINCR a => QUEUED\nINCR b => QUEUED\nEXEC => […")
        });
    });
    while !writing.is_finished() {
        let (a, b): (Option<u32>, Option<u32>) =
            redis::cmd("MGET").arg("a").arg("b").query(&mut reader.0).unwrap();
        assert_eq!(a, b);
    }
    writing.join().unwrap();
}

#[test]
fn any_change_to_a_watched_key_stops_the_exec() {
    let server = start();
    let (mut client, mut rival) = (server.client(), server.client());
    let changes: [&mut dyn FnMut(); 3] = [
        &mut || server.client().expect("SET k 1 => OK"),
        &mut || server.client().expect("FLUSHDB => OK"),
        &mut || server.store.family("0").unwrap().set("k", "2").unwrap(),
    ];
    for change in changes {
        rival.expect("SET k 1 => OK");
        client.expect("WATCH k => OK");
        change();
        client.expect("MULTI => OK\nSET done 1 => QUEUED\nEXEC => nil\nGET done => nil");
    }
}

#[test]
fn a_command_that_cannot_be_part_of_a_transaction_spoils_it() {
    start().client().expect(
        "MULTI => OK
         SET a 1 => QUEUED
         EXEC => [OK]
         MULTI => OK
         WATCH a => ERR Command 'watch' not allowed inside a transaction
         EXEC => EXECABORT …
         MULTI => OK
         MULTI => ERR Command 'multi' not allowed inside a transaction
         EXEC => EXECABORT …
         MULTI => OK
         DEL a => QUEUED
         DBKV.FIND {} => ERR Command 'dbkv.find' not allowed inside a transaction
         EXEC => EXECABORT Transaction discarded because of previous errors.
         GET a => 1",
    );
}

#[test]
fn time_stands_still_within_a_transaction() {
    // This clock goes on by a millisecond each time that it is read.
    let ticks = std::sync::atomic::AtomicU64::new(1 << 40);
    let clock = move || {
        std::time::Duration::from_millis(ticks.fetch_add(1, std::sync::atomic::Ordering::SeqCst))
    };
    let options = data_bridge_kv::internal::with_clock(data_bridge_kv::Options::new(), clock);
    let server = crate::harness::start_with(options, |config, _| config);
    let mut client = server.client();
    client.expect("MULTI => OK\nSET k v PX 2 => QUEUED\nTIME => QUEUED");
    (0..5).for_each(|_| client.expect("PTTL k => QUEUED"));
    client.expect("RENAME k l => QUEUED\nGET l => QUEUED\nPTTL l => QUEUED\nTIME => QUEUED");
    let replies = client.say("EXEC");
    let (first, rest) = replies.strip_prefix("[OK ").unwrap().split_once("] ").unwrap();
    assert_eq!(rest, format!("2 2 2 2 2 OK v 2 {first}]]"));
}
