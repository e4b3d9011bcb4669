//! Whether the diagnostic's advice comes true, as Markdown: the table of
//! `kb/60-kv-store/benchmarks/advice.md`. It takes about 25 minutes.
//!
//! ```sh
//! cargo run --release --example advice
//! ```

use std::time::Duration;

use anyhow::{Context, Result, bail};
use data_bridge_kv::{Durability, Layout};
use kv_bench::{Settings, Workload};
use serde_json::Value;

const LONG_RUN: Duration = Duration::from_secs(30);

/// The diagnostic was not tuned on any of these.
const LOADS: [(&str, &str); 7] = [
    (
        "Sessions: 4 × 4, 400 B, 70% reads",
        "tenants = 4\nworkers_per_tenant = 4\nrecords = 50000\nvalue_bytes = 400\nkeys = 'zipfian'\nmemory_budget = '64MiB'\n[mix]\nread = 70\nupdate = 30",
    ),
    (
        "Uploads: 2 × 3, 20 KB, half creates",
        "tenants = 2\nworkers_per_tenant = 3\nrecords = 2000\nvalue_bytes = 20000\nmemory_budget = '128MiB'\n[mix]\nread = 30\ncreate = 50\ndelete = 20",
    ),
    (
        "Documents: 3 × 2, 600 B, 25% changed",
        "workers_per_tenant = 2\nvalue_bytes = 600\ndocuments = true\nmemory_budget = '64MiB'\n[mix]\nread = 75\nread_modify_write = 25",
    ),
    (
        "Catalogue: 110 MB read under 16 MiB",
        "tenants = 2\nworkers_per_tenant = 1\nrecords = 100000\nvalue_bytes = 550\nmemory_budget = '16MiB'\n[mix]\nread = 1",
    ),
    (
        "Events: 200 B creates under 8 MiB",
        "tenants = 2\nworkers_per_tenant = 2\nrecords = 0\nvalue_bytes = 200\ndurability = 'buffered'\nmemory_budget = '8MiB'\n[mix]\ncreate = 1",
    ),
    (
        "Small tenants: 48 in a pool of 8",
        "tenants = 48\nworkers_per_tenant = 1\nrecords = 100\ndurability = 'buffered'\nmax_open_tenants = 8\nthink_time = '10ms'\n[mix]\nread = 1\nupdate = 1",
    ),
    (
        "Slow clients: 3 × 2, 3 ms apart",
        "workers_per_tenant = 2\nthink_time = '3ms'\n[mix]\nread = 9\nscan = 1",
    ),
];

/// The settings with the change that a trial names.
fn changed(mut settings: Settings, setting: &str, tenants: usize) -> Result<Settings> {
    match Vec::from_iter(setting.split(' '))[..] {
        ["buffered", "durability"] => settings.durability = Some(Durability::Buffered),
        ["file-per-tenant"] => settings.layout = Some(Layout::FilePerTenant),
        ["a", "pool", "of", count] => settings.max_open_tenants = Some(count.parse()?),
        ["a", "budget", "of", size] => {
            let (count, unit) = size.split_at(size.len() - 3);
            settings.memory_budget =
                Some(count.parse::<usize>()? << if unit == "GiB" { 30 } else { 20 });
        }
        [count, _] => settings.workers_per_tenant = Some(count.parse::<usize>()? / tenants),
        _ => bail!("{setting} is not a setting"),
    }
    Ok(settings)
}

fn main() -> Result<()> {
    kv_bench::stop_on_signals()?;
    let file = tempfile::NamedTempFile::new()?;
    println!(
        "| Load | Finding | Setting | Promised | Its interval | Got in 30 s | Promised over got |"
    );
    println!("|{}", " --- |".repeat(7));
    for (name, toml) in LOADS {
        std::fs::write(&file, toml)?;
        let workload = Workload::load(&file)?;
        let diagnosis = serde_json::to_value(workload.diagnose(&Settings::default())?)?;
        let tenants = diagnosis["layouts"][0]["tenants"].as_array().map_or(1, Vec::len);
        for finding in diagnosis["findings"].as_array().into_iter().flatten() {
            let (trial, is_advised) = match &finding["trial"] {
                Value::Null => (&finding["refuted"], false),
                trial => (trial, true),
            };
            let Some(setting) = trial["setting"].as_str() else { continue };
            let mut before = Settings::default();
            before.duration = Some(LONG_RUN);
            before.layout =
                (finding["layout"] == "file-per-tenant").then_some(Layout::FilePerTenant);
            let after = changed(before.clone(), setting, tenants)?;
            let got = workload.run(&after)?.ops_per_s() / workload.run(&before)?.ops_per_s();
            let [gain, low, high] = [&trial["gain"], &trial["interval"][0], &trial["interval"][1]]
                .map(|it| it.as_f64().unwrap_or(f64::NAN));
            let (cause, refuted) = (
                finding["cause"].as_str().context("no cause")?,
                if is_advised { "" } else { ", not advised" },
            );
            println!(
                "| {name} | `{cause}` | {setting}{refuted} | {gain:.2} | {low:.2} to {high:.2} | {got:.2} | {:.2} |",
                gain / got
            );
        }
    }
    Ok(())
}
