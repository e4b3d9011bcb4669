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
         WATCH a => ERR WATCH inside MULTI is not allowed
         MULTI => ERR MULTI calls can not be nested
         EXEC => [OK]
         MULTI => OK
         DEL a => QUEUED
         DBKV.FIND {} => ERR Command 'dbkv.find' not allowed inside a transaction
         EXEC => EXECABORT Transaction discarded because of previous errors.
         GET a => 1",
    );
}
