//! Both layouts under loads that should favour one or the other, as Markdown: the measurements of
//! `kb/60-kv-store/benchmarks/04-contention-analysis.md`. Its runs are steady, and take about 15 minutes.
//!
//! ```sh
//! cargo run --release --example layouts [-- DURATION_MS]    # with a duration, bursts of that length
//! ```

use std::time::Duration;

use anyhow::{Result, ensure};
use kv_bench::{Settings, Workload};
use serde_json::Value;

const UPDATES: &str = "records = 1000\nvalue_bytes = 100\n[mix]\nupdate = 1";
const BUFFERED: &str = "durability = \"buffered\"";

/// A name, the tenants, the workers of each, and further settings.
const LOADS: [(&str, usize, &str, &[&str]); 13] = [
    ("CRUD, sync", 3, "10", &[]),
    ("CRUD, sync", 6, "1", &[]),
    ("CRUD, sync", 3, "[50, 1, 1]", &[]),
    ("CRUD, buffered", 3, "10", &[BUFFERED]),
    ("100 B updates, sync", 2, "1", &[UPDATES]),
    ("100 B updates, sync", 8, "1", &[UPDATES]),
    ("100 B updates, sync", 2, "32", &[UPDATES]),
    ("100 B updates, sync", 64, "1", &[UPDATES]),
    ("100 B updates, buffered", 2, "1", &[BUFFERED, UPDATES]),
    ("100 B updates, buffered", 8, "1", &[BUFFERED, UPDATES]),
    ("Cached reads", 2, "1", &["[mix]\nread = 1"]),
    (
        "Ingest, buffered, 16 MiB budget",
        3,
        "[6, 1, 1]",
        &[BUFFERED, "memory_budget = \"16MiB\"\nrecords = 0\n[mix]\ncreate = 1"],
    ),
    (
        "Updates 1 ms apart, buffered, pool of 4",
        16,
        "1",
        &[BUFFERED, "max_open_tenants = 4\nthink_time = \"1ms\"", UPDATES],
    ),
];

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

fn percent(share: &Value) -> String {
    format!("{:.0}%", number(share) * 100.0)
}

/// One layout's cells in the table of causes.
fn causes(run: &Value) -> String {
    let stages = ["sync", "log_lock", "shard_lock", "back_pressure", "log_segment", "tenant_open"];
    let shares = stages.map(|stage| percent(&run["waits"][stage])).join(" | ");
    let (load, quiet) = (&run["load"], &run["fairness"]["quiet"]);
    format!(
        "{shares} | {} | {:.0} | {:.1} | {:.1} | {:.1}",
        percent(&load["cpu_use"]),
        number(&load["syncs_per_s"]),
        number(&load["records_per_sync"]),
        number(&run["p99_us"]),
        number(&quiet["p99_us"])
    )
}

fn main() -> Result<()> {
    let millis = std::env::args().nth(1).map(|millis| millis.parse()).transpose()?;
    let mut settings = Settings::default();
    settings.duration = millis.map(Duration::from_millis);
    kv_bench::stop_on_signals()?;
    let (file, mut details) = (tempfile::NamedTempFile::new()?, Vec::new());

    println!(
        "| Load | Tenants × workers | single-file ops/s | file-per-tenant ops/s | Ratio | Interval | Verdict | Steady |"
    );
    println!("|{}", " --- |".repeat(8));
    for (name, tenants, workers, more) in LOADS {
        let toml = format!("tenants = {tenants}\nworkers_per_tenant = {workers}\n");
        std::fs::write(&file, toml + &more.join("\n"))?;
        let found = kv_bench::internal::compare_layouts(&Workload::load(&file)?, &settings)?;
        ensure!(found["errors"] == 0, "operations failed in {name}");
        let (load, runs) = (format!("{name} | {tenants} × {workers}"), &found["layouts"]);
        println!(
            "| {load} | {:.0} | {:.0} | {:.2} | {:.2} to {:.2} | {} | {} |",
            number(&runs[0]["ops_per_s"]),
            number(&runs[1]["ops_per_s"]),
            number(&found["comparison"]["gain"]),
            number(&found["comparison"]["interval"][0]),
            number(&found["comparison"]["interval"][1]),
            match found["comparison"]["outcome"] == "too-noisy" {
                true => "too noisy",
                false => found["recommended_layout"].as_str().unwrap_or_default(),
            },
            if runs[0]["steady"] == true && runs[1]["steady"] == true { "yes" } else { "no" }
        );
        for run in [&runs[0], &runs[1]] {
            let layout = run["layout"].as_str().unwrap_or_default();
            details.push(format!("| {load} | {layout} | {} |", causes(run)));
        }
    }

    println!(
        "\nWaits are shares of worker time. The quiet tenant has the fewest workers or operations.\n"
    );
    println!(
        "| Load | Tenants × workers | Layout | Sync | Log lock | Shard lock | Back-pressure | Log segment | Tenant open \
         | Use of the cores | Syncs/s | Records a sync | p99 µs | Quiet tenant's p99 µs |"
    );
    println!("|{}\n{}", " --- |".repeat(14), details.join("\n"));
    println!("\n```text\n{}```", kv_bench::internal::probe_file_system(&settings)?);
    Ok(())
}
