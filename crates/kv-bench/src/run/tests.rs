//! The runner against a target that notes what it is asked, and that can be made to fail or to lie.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use data_bridge_kv::Store;

use super::{Manner, Run, Runner};
use crate::target::interface::{Check, Client, Target};
use crate::workload::{Operation, Pacing};
use crate::{Error, Result, Settings, Workload};

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Refuses,
    Forgets,
    Garbles,
    SlowWrites,
    Stalls,
}

#[derive(Default)]
struct State {
    rows: BTreeMap<(usize, Vec<u8>), Vec<u8>>,
    /// The keys that each client read, in order. The first client is the loader.
    reads: Vec<Vec<String>>,
    loaded: Vec<String>,
    /// What the workers asked of each key's expiry, in order.
    expiries: Vec<String>,
}

impl State {
    fn note(&mut self, call: &str, key: &[u8], ttl: Option<Duration>) {
        let ttl = ttl.map_or(String::new(), |ttl| format!(" {}", ttl.as_millis()));
        self.expiries.push(format!("{call} {}{ttl}", key.escape_ascii()));
    }
}

#[derive(Clone, Default)]
struct Fake {
    state: Arc<Mutex<State>>,
    fault: Fault,
    client: usize,
}

impl Target for Fake {
    fn client(&self) -> Result<Box<dyn Client + '_>> {
        let reads = &mut self.state.lock().unwrap().reads;
        reads.push(Vec::new());
        Ok(Box::new(Fake { client: reads.len() - 1, ..self.clone() }))
    }

    fn store(&self) -> Option<&Store> {
        None
    }
}

impl Fake {
    fn admit(&self) -> Result<std::sync::MutexGuard<'_, State>> {
        if self.fault == Fault::Refuses && self.client > 0 {
            Err(Error::new("refused"))
        } else {
            Ok(self.state.lock().unwrap())
        }
    }
}

impl Client for Fake {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        let mut state = self.admit()?;
        state.reads[self.client].push(String::from_utf8_lossy(key).into_owned());
        if self.fault == Fault::Stalls && state.reads[self.client].len() == 10 {
            std::thread::sleep(Duration::from_millis(300));
        }
        match (self.fault, state.rows.get(&(table, key.to_vec()))) {
            (Fault::Forgets, _) => check(key, None),
            (Fault::Garbles, value) => {
                check(key, value.map(|value| value.to_ascii_uppercase()).as_deref())
            }
            (_, value) => check(key, value.map(Vec::as_slice)),
        }
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        if self.fault == Fault::SlowWrites {
            std::thread::sleep(Duration::from_micros(100));
        }
        let mut state = self.admit()?;
        if self.client == 0 {
            state.loaded.push(String::from_utf8_lossy(key).into_owned());
        } else {
            state.note("set", key, ttl);
        }
        state.rows.insert((table, key.to_vec()), value.to_vec());
        Ok(())
    }

    fn set_keeping_ttl(&mut self, _: usize, key: &[u8], _: &[u8]) -> Result<()> {
        self.admit().map(|mut state| state.note("keep", key, None))
    }

    fn expire(&mut self, _: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        self.admit().map(|mut state| state.note("expire", key, ttl))
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        self.admit()?
            .rows
            .remove(&(table, key.to_vec()))
            .map(drop)
            .ok_or_else(|| Error::new("nothing to delete"))
    }

    fn incr(&mut self, _: usize, _: &[u8]) -> Result<i64> {
        self.admit().map(|_| 1)
    }

    fn scan(&mut self, table: usize, from: &[u8], rows: usize, check: Check<'_>) -> Result<()> {
        let state = self.admit()?;
        let found = state.rows.range((table, from.to_vec())..(table + 1, Vec::new()));
        found
            .skip(usize::from(self.fault == Fault::Forgets))
            .take(rows)
            .try_for_each(|((_, key), value)| check(key, Some(value)))
    }
}

/// Runs a generated workload for `operations`, and a trace for a time.
fn run(text: &str, operations: Option<u64>, fault: Fault) -> (Run, State) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    let duration = operations.is_none().then_some(Duration::from_millis(200));
    let mut workload =
        Workload { operation_count: operations, duration, ..Workload::load(file.path()).unwrap() };
    loop {
        let fake = Fake { fault, ..Fake::default() };
        let run = Runner::new(&Settings::default())
            .unwrap()
            .run_on(&workload, Manner::default(), |_| Ok(Box::new(fake.clone())))
            .unwrap()
            .run;
        // On a loaded machine a trace may need longer to get anywhere.
        if operations.is_some() || run.all.ops + run.errors >= 1000 {
            return (run, std::mem::take(&mut fake.state.lock().unwrap()));
        }
        workload.duration = workload.duration.map(|duration| duration * 2);
    }
}

fn share(run: &Run, operation: Operation) -> f64 {
    run.operations[&operation].ops as f64 / run.all.ops as f64
}

#[test]
fn crud_keeps_its_mix_and_every_create_and_delete_changes_a_record() {
    let (run, state) = run("records = 50\nworkers_per_tenant = [2, 1]", Some(20_000), Fault::None);
    assert_eq!((run.all.ops, run.errors, run.misses), (20_000, 0, 0));
    for (operation, expected) in Operation::ALL.into_iter().zip([0.4, 0.3, 0.2, 0.1]) {
        assert!((share(&run, operation) - expected).abs() < 0.015, "{operation:?}");
    }
    let ops = |operation| run.operations[&operation].ops as usize;
    assert_eq!(state.rows.len(), 100 + ops(Operation::Create) - ops(Operation::Delete));
    assert_eq!(run.tenants.iter().map(|tenant| tenant.all.ops).collect::<Vec<_>>(), [13_334, 6666]);
    assert_eq!(run.ops_by_second.iter().sum::<u64>(), 20_000);
}

#[test]
fn failed_and_wrong_answers_are_errors_and_never_work() {
    let cases = [
        ("", Fault::Refuses),
        ("[mix]\nread = 1", Fault::Forgets),
        ("[mix]\nread = 1", Fault::Garbles),
        ("[mix]\nscan = 1", Fault::Forgets),
    ];
    for (mix, fault) in cases {
        let (run, _) = run(&format!("records = 20\n{mix}"), Some(600), fault);
        assert_eq!((run.all.ops, run.ops_per_s(), run.errors), (0, 0.0, 600), "{mix}");
        assert!(run.operations.is_empty() && !run.error_messages.is_empty());
    }
}

#[test]
fn every_ycsb_distribution_reads_only_records_that_exist() {
    for distribution in ["uniform", "zipfian", "latest", "sequential", "hotspot", "exponential"] {
        let text = format!(
            "recordcount=100\nthreadcount=3\ninsertproportion=0.2\nscanproportion=0.1\nmaxscanlength=5\nrequestdistribution={distribution}"
        );
        let (run, state) = run(&text, Some(3000), Fault::None);
        assert_eq!((run.errors, run.misses), (0, 0), "{distribution}: {:?}", run.error_messages);
        let reads_new_records = state.reads.concat().iter().any(|key| !state.loaded.contains(key));
        assert_eq!(
            reads_new_records,
            matches!(distribution, "latest" | "exponential"),
            "{distribution}"
        );
    }
}

#[test]
fn a_replay_keeps_each_clients_order_through_its_blocks_and_laps() {
    let padding = "x".repeat(600);
    let trace: String = (0..900)
        .map(|n| format!("0,{}-{}-{padding},1,10,{},get,0\n", n % 3, n / 3, n % 3))
        .collect();
    let (run, state) = run(&trace, None, Fault::None);
    assert_eq!((run.workers, run.errors, run.misses), (3, 0, 0));
    for reads in state.reads[1..].iter().filter(|reads| !reads.is_empty()) {
        let client = &reads[0][..1];
        assert!(
            reads
                .iter()
                .enumerate()
                .all(|(n, key)| key.starts_with(&format!("{client}-{}-", n % 300)))
        );
    }
}

#[test]
fn a_replay_preloads_only_the_keys_that_are_found_before_they_are_written() {
    let trace = "0,hit,3,10,1,get,0\n0,miss,4,0,1,get,0\n0,new,3,10,1,set,0\n0,new,3,10,1,get,0\n0,n,1,1,1,incr,0\n";
    assert_eq!(run(trace, None, Fault::None).1.loaded, ["hit", "n"]);
}

#[test]
fn a_fast_client_does_not_outrun_a_slow_one() {
    let (run, _) = run("0,a,1,10,1,get,0\n0,b,1,10,2,set,0\n", None, Fault::SlowWrites);
    assert!((share(&run, Operation::Read) - 0.5).abs() < 0.03, "{:?}", run.operations);
}

#[test]
fn every_expiry_that_a_redis_command_gives_is_replayed() {
    let cases: [(&str, &[&str]); 22] = [
        ("SET a v PXAT 1700000060250", &["set a 60000"]),
        ("set a v nx exat 1700000060", &["set a 59750"]),
        ("SET a v EXAT 5", &["set a 1"]),
        ("SET a v EX 60", &["set a 60000"]),
        ("SET a v PX 150", &["set a 150"]),
        ("SET a v PX 31536000000", &["set a 31536000000"]),
        ("SET a v IFEQ ex EX 60", &["set a 60000"]),
        ("SET a v KEEPTTL", &["keep a"]),
        ("SET a v GET EX 60", &["set a", "expire a 60000"]),
        ("SETEX a 60 v", &["set a 60000"]),
        ("PSETEX a 31536000000 v", &["set a 31536000000"]),
        ("MSETEX 2 a v ex v NX EX 60", &["set a 60000", "set ex 60000"]),
        ("GETEX a PXAT 1700000060250", &["expire a 60000"]),
        ("GETEX a PERSIST", &["expire a"]),
        ("GETEX a", &[]),
        ("EXPIRE a 60 NX", &["expire a 60000"]),
        ("EXPIRE a -1", &["expire a 1"]),
        ("PEXPIRE a 150", &["expire a 150"]),
        ("EXPIREAT a 1700000060", &["expire a 59750"]),
        ("PEXPIREAT a 1700000060250", &["expire a 60000"]),
        ("PERSIST a", &["expire a"]),
        // Redis refuses this one, so it writes nothing.
        ("SET a v EX 0", &[]),
    ];
    let line = |command: &str| {
        format!("1700000000.250000 [0 c:1] \"{}\"\n", command.replace(' ', "\" \""))
    };
    let log: String =
        cases.iter().map(|(command, _)| line(command) + &line("SET next v")).collect();
    let (run, state) = run(&log, None, Fault::None);
    assert_eq!(run.errors, 0);
    let replayed = state.expiries.split(|call| call == "set next");
    let replayed = Vec::from_iter(replayed.take(cases.len()));
    for (number, (command, expected)) in cases.into_iter().enumerate() {
        assert_eq!(replayed[number], expected, "{command}");
    }
}

#[test]
fn a_cache_trace_gives_a_ttl_only_to_the_requests_that_store_a_value() {
    let trace = ["get", "append", "cas", "set"].map(|name| format!("0,{name},1,10,1,{name},60\n"));
    let expiries = run(&trace.concat(), None, Fault::None).1.expiries;
    assert_eq!(expiries[..4], ["set append", "set cas", "expire cas 60000", "set set 60000"]);
}

/// One worker reads for a second, and the tenth read takes 300 ms.
fn run_through_a_stall(pacing: Pacing, warm_up: Duration) -> Run {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(
        b"tenants = 1\nworkers_per_tenant = 1\nrecords = 1\nthink_time = '1ms'\n[mix]\nread = 1",
    )
    .unwrap();
    let duration = Some(Duration::from_secs(1));
    let workload = Workload { pacing, warm_up, duration, ..Workload::load(file.path()).unwrap() };
    let open = |_: &_| Ok(Box::new(Fake { fault: Fault::Stalls, ..Fake::default() }) as _);
    Runner::new(&Settings::default())
        .unwrap()
        .run_on(&workload, Manner::default(), open)
        .unwrap()
        .run
}

#[test]
fn at_a_set_rate_a_stall_counts_for_every_request_that_it_delays() {
    let run = run_through_a_stall(Pacing::Rate(1000.0), Duration::ZERO);
    // The first 200 that it delays each wait for 100 ms or more.
    assert!(run.all.ops <= 1000 && run.all.p95_us >= 100e3, "{:?}", run.all);
}

#[test]
fn what_happens_during_the_warm_up_is_not_measured() {
    let run = run_through_a_stall(Pacing::Rate(20.0), Duration::from_secs(2));
    assert!(run.warm_up_s >= 2.0 && run.all.ops <= 21, "{} in {} s", run.all.ops, run.duration_s);
    assert_eq!(run.timeline_ops_per_s.len(), run.duration_s.round() as usize);
}
