//! Collections against SQLite with JSON and expression indexes; see `method.md`.

#![forbid(unsafe_code)]

mod calls;
mod engines;
mod pages;
mod people;
mod report;
mod transfer;

use anyhow::{Result, bail, ensure};

const USAGE: &str = "usage: benches/peers/documents/run [--documents N] [--budget-mib N] \
    [--only calls|lookups|pages|transfer]";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if let ["sqlite", action, table] = arguments[..] {
        return transfer::as_sqlite(action, table);
    }
    let (mut count, mut budget_mib, mut only) = (1_000_000_u64, 512_usize, None);
    for option in arguments.chunks(2) {
        match *option {
            ["--documents", number] => count = number.parse()?,
            ["--budget-mib", number] => budget_mib = number.parse()?,
            ["--only", part @ ("calls" | "lookups" | "pages" | "transfer")] => only = Some(part),
            _ => bail!(USAGE),
        }
    }
    let step = 10 * people::COHORT;
    ensure!(count > 0 && count.is_multiple_of(step), "--documents takes a multiple of {step}");

    let transfers =
        matches!(only, None | Some("transfer")).then(|| transfer::measure(count)).transpose()?;
    let calls = matches!(only, None | Some("calls" | "lookups"))
        .then(|| calls::measure(count, budget_mib << 20, only != Some("lookups")))
        .transpose()?;
    println!(
        "# Documents beside SQLite\n\n{count} documents, {budget_mib} MiB for each engine's calls, SQLite {}, {} cores of {}.",
        rusqlite::version(),
        std::thread::available_parallelism()?,
        processor().as_deref().unwrap_or("an unknown processor")
    );
    calls.inspect(|(large, small)| report::calls(count, large, small));
    if matches!(only, None | Some("pages")) {
        pages::report(count, budget_mib << 20)?;
    }
    transfers.inspect(report::transfers);
    print!("\n{}", include_str!("method.md"));
    Ok(())
}

fn processor() -> Option<String> {
    let described = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let (_, name) =
        described.lines().find(|line| line.starts_with("model name"))?.split_once(':')?;
    Some(name.trim().to_owned())
}
