//! The size of real JSON in a store.

use std::{fs, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{bench::Bench, disk::bytes_beyond_log};
use crate::{
    data::key,
    engines::{Engine, Ours},
    machine::MIB,
};

/// A line of the sample, and its event's code, which recurs in its id and its addresses.
struct Event<'a> {
    json: &'a str,
    code: String,
}

impl<'a> Event<'a> {
    fn parse(json: &'a str) -> Result<Self> {
        let event: serde_json::Value = serde_json::from_str(json)?;
        let code = event["properties"]["code"].as_str().context("an event has no code")?;
        Ok(Self { json, code: code.to_owned() })
    }
}

fn sample_path() -> PathBuf {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/data");
    std::env::var_os("SHARED_DATA")
        .map_or_else(beside, PathBuf::from)
        .join("documents/earthquakes.jsonl")
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let path = sample_path();
    if !path.exists() {
        eprintln!("compression skipped: there is no {}; set SHARED_DATA", path.display());
        return Ok(());
    }
    let text = fs::read_to_string(&path)?;
    let events = text
        .lines()
        .map(Event::parse)
        .collect::<Result<Vec<_>>>()
        .with_context(|| format!("reading {}", path.display()))?;
    ensure!(!events.is_empty(), "{} is empty", path.display());
    let document = |id: u64| {
        let event = &events[id as usize % events.len()];
        event.json.replace(&event.code, &format!("{id:08}"))
    };

    let engine = Ours::open(&bench.buffered_within(64, 1))?;
    let (documents, mut json_bytes) = (bench.scaled(300_000), 0);
    for id in 0..documents {
        let json = document(id);
        json_bytes += json.len();
        engine.set(0, &key(id), json.as_bytes())?;
    }
    engine.settle()?;
    for id in (0..documents).step_by(100) {
        let right = engine.get(0, &key(id), |value| value == document(id).as_bytes())?;
        ensure!(right, "document {id} is missing or wrong");
    }
    bench.note("JSON, MiB", json_bytes as f64 / MIB as f64);
    // The pages that the writes have freed go back to the file system once the store is idle.
    for (name, wait) in [("JSON just written, MiB", 0.0), ("JSON at rest, MiB", 30.0)] {
        thread::sleep(Duration::from_secs_f64(bench.seconds(wait)));
        bench.note(name, bytes_beyond_log(&engine, &bench.dir)? as f64 / MIB as f64);
    }
    Ok(())
}
