//! A process that is killed loses no write that it acknowledged.

use crate::child::{self, Child, run_and_kill};
use crate::support::*;
use data_bridge_kv::{Durability, ErrorKind, Family, Store};
use std::time::Duration;

const WRITERS: u64 = 4;
const ACCOUNTS: u64 = 10;
const LARGE: [(&str, usize); 3] = [("empty", 0), ("wide", 65_536), ("huge", 32 * MIB)];

fn pattern(bytes: usize) -> Vec<u8> {
    let mut pattern = Vec::from_iter(0..=250).repeat(bytes / 251 + 1);
    pattern.truncate(bytes);
    pattern
}

#[test]
#[ignore = "a child process"]
fn script() {
    let store = child::open(|options| options.memory_budget(8 * MIB));
    let tenant = store.tenant("t").unwrap();
    let family = tenant.family("f").unwrap();
    match child::argument().as_str() {
        "clear" => {
            family.set("a", "1").unwrap();
            family.clear().unwrap();
            family.set("b", "2").unwrap();
        }
        "drop" => {
            family.set("a", "1").unwrap();
            assert!(tenant.drop_family("f").unwrap());
            tenant.family("f").unwrap();
            assert_eq!(kind(family.set("b", "2")), ErrorKind::Dropped);
            assert_eq!(kind(family.get("a")), ErrorKind::Dropped);
        }
        "large" => LARGE.iter().for_each(|(key, bytes)| family.set(key, pattern(*bytes)).unwrap()),
        "tear" => {
            family.set("a", "1").unwrap();
            family.set("b", [b'#'; 400]).unwrap();
        }
        "lease" => {
            let lease = tenant.acquire_lease("job", "me", Duration::from_micros(1)).unwrap();
            family.set("token", lease.unwrap().token.to_string()).unwrap();
        }
        key => family.set(key, "3").unwrap(),
    }
    child::await_kill()
}

fn after(script: &str, site: &Site) -> Family {
    run_and_kill("killed::script", site, script);
    let store = site.open_with(|options| options.memory_budget(8 * MIB));
    store.tenant("t").unwrap().existing_family("f").unwrap().unwrap()
}

#[test]
fn a_clear_is_replayed_in_its_place() {
    for site in sites() {
        assert_eq!(keys(after("clear", &site).iter()), ["b"]);
    }
}

#[test]
fn a_family_made_again_takes_nothing_from_the_dropped_one() {
    for site in sites() {
        assert_eq!(after("drop", &site).iter().count(), 0);
    }
}

#[test]
fn values_at_the_edges_of_lengths_and_of_the_budget_come_back() {
    for site in sites() {
        let family = after("large", &site);
        for (key, bytes) in LARGE {
            assert!(family.get(key).unwrap().unwrap() == pattern(bytes), "{key}");
        }
    }
}

#[test]
fn a_log_with_a_torn_record_is_fit_to_append_to() {
    for site in sites() {
        run_and_kill("killed::script", &site, "tear");
        let mut torn = 0;
        for (path, _) in site.files() {
            let mut bytes = std::fs::read(&path).unwrap();
            if let Some(at) = bytes.windows(400).position(|value| value == [b'#'; 400]) {
                bytes[at + 200..].fill(0);
                std::fs::write(path, bytes).unwrap();
                torn += 1;
            }
        }
        assert_eq!(torn, 1);
        assert_eq!(keys(after("c", &site).iter()), ["a", "c"]);
    }
}

#[test]
fn lease_tokens_rise_across_kills() {
    for site in sites() {
        let tokens = [(); 3].map(|()| get(&after("lease", &site), "token").unwrap());
        assert_eq!(tokens, ["1", "2", "3"]);
    }
}

/// Each writer numbers its steps. A step is a transfer, a row, and a note of its number.
#[test]
#[ignore = "a child process"]
fn writers() {
    let durability =
        if child::argument() == "Sync" { Durability::Sync } else { Durability::Buffered };
    let store = child::open(|options| {
        options.durability(durability).memory_budget(MIB).max_open_tenants(1)
    });
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (accounts, rows) = families(&store, writer);
            scope.spawn(move || {
                for step in last_step(&rows, writer) + 1.. {
                    rows.set(format!("{writer}/{step:08}"), row(step)).unwrap();
                    let transfer = accounts.tenant().transaction(|txn| {
                        txn.incr(&accounts, (step % ACCOUNTS).to_string(), -7)?;
                        txn.incr(&accounts, (step * step % ACCOUNTS).to_string(), 7)?;
                        txn.set(&rows, format!("last {writer}"), step.to_string())
                    });
                    transfer.unwrap();
                    child::say(format_args!("{writer} {step}"));
                }
            });
        }
    });
}

fn families(store: &Store, writer: u64) -> (Family, Family) {
    let tenant = store.tenant(&format!("bank {}", writer % 2)).unwrap();
    (tenant.family("accounts").unwrap(), tenant.family("rows").unwrap())
}

fn last_step(rows: &Family, writer: u64) -> u64 {
    get(rows, &format!("last {writer}")).map_or(0, |step| step.parse().unwrap())
}

fn row(step: u64) -> String {
    step.to_string().repeat(step as usize % 700)
}

#[test]
fn a_kill_at_any_moment_keeps_every_acknowledged_write_and_the_banks_sum() {
    let mut random = fastrand::Rng::with_seed(1);
    for site in sites() {
        let mut acknowledged = [0; WRITERS as usize];
        for round in 0..12 {
            let durability = if round % 3 == 2 { "Sync" } else { "Buffered" };
            let mut child = Child::start("killed::writers", &site, durability);
            // Some kills land while it makes or recovers the store.
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            let wanted = if round % 4 == 0 { 0 } else { random.usize(1..1200) };
            let mut heard = Vec::from_iter((0..wanted).map(|_| child.hear().unwrap()));
            heard.extend(child.kill());
            for line in heard {
                let (writer, step) = line.split_once(' ').unwrap();
                acknowledged[writer.parse::<usize>().unwrap()] = step.parse().unwrap();
            }
            // Every other time, the next child is the one to recover.
            if round % 2 == 1 {
                check(&site.open(), acknowledged);
            }
        }
        assert!(acknowledged.iter().sum::<u64>() > 1000);
    }
}

fn check(store: &Store, acknowledged: [u64; WRITERS as usize]) {
    for (writer, acknowledged) in (0..).zip(acknowledged) {
        let (accounts, rows) = families(store, writer);
        let balances = accounts.iter().map(|row| text(row.unwrap().1).parse::<i64>().unwrap());
        assert_eq!(balances.sum::<i64>(), 0);
        let (last, mut step) = (last_step(&rows, writer), 0);
        assert!(last >= acknowledged, "writer {writer} is back at {last} from {acknowledged}");
        for found in rows.prefix(format!("{writer}/")) {
            step += 1;
            let (key, value) = found.unwrap();
            assert_eq!((text(key), text(value)), (format!("{writer}/{step:08}"), row(step)));
        }
        assert!(step == last || step == last + 1, "{step} rows after step {last}");
    }
}
