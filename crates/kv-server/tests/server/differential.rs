//! The same commands, through the same client library, get the same replies from us and from a real server.

use data_bridge_kv::{Durability, Layout, Options};
use fastrand::Rng;
use redis::Value;

use crate::harness::{Client, show, start_with};
use crate::sequences::{Words, any_command, fill, pattern};
use crate::valkey::Reference;

/// One client, connected to both servers.
struct Pair {
    ours: Client,
    theirs: Client,
    seed: u64,
}

impl Pair {
    /// `asked` are the commands whose replies this reply holds: itself, or those that `EXEC` ran.
    fn compare(&mut self, words: &Words, asked: &[Words]) -> Value {
        let (ours, theirs) = (self.ours.call(words), self.theirs.call(words));
        let agrees = match (&ours, &theirs) {
            (Value::Array(ours), Value::Array(theirs))
                if words[0].eq_ignore_ascii_case(b"exec") =>
            {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).zip(asked).all(|((a, b), words)| same(words, a, b))
            }
            _ => same(words, &ours, &theirs),
        };
        let shown = |words: &Words| words.join(&b' ').escape_ascii().to_string();
        let asked: Vec<_> = asked.iter().map(shown).collect();
        assert!(
            agrees,
            "seed {}: {} {asked:?} gave {ours:?}, not {theirs:?}",
            self.seed,
            shown(words)
        );
        ours
    }

    fn send(&mut self, words: &Words) -> Value {
        self.compare(words, &[])
    }
}

/// Times to live run down between the two calls, so they may differ by ten minutes; the ones that
/// are set differ from each other by more than an hour.
fn same(words: &Words, ours: &Value, theirs: &Value) -> bool {
    match (words[0].to_ascii_lowercase().as_slice(), ours, theirs) {
        (b"keys", Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().all(|key| theirs.contains(key))
        }
        (b"time", Value::Array(ours), Value::Array(theirs)) => {
            let seconds = |time: &[Value]| show(&time[0]).parse::<u64>().unwrap();
            ours.len() == 2 && seconds(ours).abs_diff(seconds(theirs)) < 600
        }
        (b"ttl" | b"expiretime", Value::Int(ours @ 1..), Value::Int(theirs @ 1..)) => {
            ours.abs_diff(*theirs) < 600
        }
        (b"pttl" | b"pexpiretime", Value::Int(ours @ 1..), Value::Int(theirs @ 1..)) => {
            ours.abs_diff(*theirs) < 600_000
        }
        _ => ours == theirs,
    }
}

fn transaction(main: &mut Pair, rival: &mut Pair, random: &mut Rng) {
    for _ in 0..random.usize(..3) {
        main.send(&fill("WATCH k k", random));
    }
    for _ in 0..random.usize(..3) {
        if random.bool() { &mut *main } else { &mut *rival }.send(&any_command(random));
    }
    if random.u8(..10) == 0 {
        main.send(&fill("UNWATCH", random));
    }
    main.send(&fill("MULTI", random));
    let mut queued = Vec::new();
    for _ in 0..random.usize(..7) {
        let words = any_command(random);
        if show(&main.send(&words)) == "QUEUED" {
            queued.push(words);
        }
    }
    main.compare(&fill(if random.u8(..8) == 0 { "DISCARD" } else { "EXEC" }, random), &queued);
}

#[test]
fn random_sequences_get_the_same_replies_as_from_a_real_server() {
    let Some(reference) = Reference::start() else { return };
    let seeds = std::env::var("DIFFERENTIAL_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let layout = if seed % 2 == 0 { Layout::SingleFile } else { Layout::FilePerTenant };
        let server = start_with(
            Options::new().layout(layout).durability(Durability::Buffered),
            |config, _| config,
        );
        let [mut main, mut rival] = [2 + (seed % 2) as u8, 2].map(|protocol| Pair {
            ours: Client::connect(&server.socket, protocol),
            theirs: Client::connect(&reference.socket, protocol),
            seed,
        });
        main.theirs.expect("FLUSHALL => OK\nSCRIPT FLUSH => OK");
        if seed % 4 >= 2 {
            // A database that has held a document takes another path for every command.
            main.ours.expect("JSON.SET d $ 1 => OK\nDEL d => 1");
        }
        let mut random = Rng::with_seed(seed);
        for _ in 0..1500 {
            match random.u8(..100) {
                0..12 => transaction(&mut main, &mut rival, &mut random),
                12..18 => {
                    let options =
                        [b"MATCH".to_vec(), pattern(&mut random), b"COUNT".to_vec(), b"3".to_vec()];
                    let mut theirs = main.theirs.scan(&options);
                    theirs.dedup();
                    assert_eq!(
                        main.ours.scan(&options),
                        theirs,
                        "seed {seed}: {}",
                        options[1].escape_ascii()
                    );
                }
                18 => drop(
                    main.send(&fill(if random.bool() { "EXEC" } else { "DISCARD" }, &mut random)),
                ),
                19 if cfg!(feature = "lua") && random.u8(..4) == 0 => {
                    main.send(&fill("SCRIPT FLUSH", &mut random));
                }
                19 if random.u8(..4) == 0 => server.store.checkpoint().unwrap(),
                _ => drop(main.send(&any_command(&mut random))),
            }
        }
    }
}
