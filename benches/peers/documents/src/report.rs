//! The figures as Markdown tables.

use crate::calls::{Costs, Row};
use crate::engines::CONTESTANTS;
use crate::transfer::{BUDGET_MIB, Transfers, Usage};

pub fn calls(count: u64, large: &[Row], small: &[Row]) {
    println!("\n## Calls a second\n\nThe median of the rounds, and their range.");
    heading("Operation", "Ratio to the faster SQLite");
    for row in large {
        let rate = |Costs { elapsed, .. }: &Costs| match elapsed[..] {
            [least, .., most] => {
                format!("{:.0} ({:.0}–{:.0})", 1.0 / median(elapsed), 1.0 / most, 1.0 / least)
            }
            _ => format!("{:.0}", 1.0 / median(elapsed)),
        };
        let seconds = row.costs.each_ref().map(|costs| median(&costs.elapsed));
        line(row.name, row.costs.iter().map(rate), &ratio(&seconds));
    }

    println!(
        "\n## Processor time of a call\n\nMicroseconds, with background threads and the kernel."
    );
    heading("Operation", "Ratio to the faster SQLite");
    for row in large {
        let seconds = row.costs.each_ref().map(|costs| median(&costs.processor));
        line(row.name, seconds.map(|each| format!("{:.2}", each * 1e6)), &ratio(&seconds));
    }

    println!(
        "\n## Growth\n\nA lookup's time among {count} documents, over that among {}.",
        count / 10
    );
    heading("Operation", "Target");
    for (large, small) in large.iter().zip(small) {
        let growth = |(large, small): (&Costs, &Costs)| {
            format!("{:.2}", median(&large.elapsed) / median(&small.elapsed))
        };
        let target = if large.name.starts_with("find") { "at most 2" } else { "" };
        line(large.name, large.costs.iter().zip(&small.costs).map(growth), target);
    }
}

pub fn transfers(Transfers { file_mib, usages }: &Transfers) {
    println!(
        "\n## Import and export\n\n{file_mib} MiB of JSON Lines, with a budget of {BUDGET_MIB} MiB. \
         The bound on memory is 1.5 × budget + 48 MiB."
    );
    heading("Figure", "Ratio to the faster SQLite, or bound");
    for (at, action) in ["import", "export"].into_iter().enumerate() {
        let used = || usages.iter().map(|usage| &usage[at]);
        let seconds = |figure: &str, of: fn(&Usage) -> f64| {
            let seconds: Vec<f64> = used().map(of).collect();
            let cells = seconds.iter().map(|each| format!("{each:.2}"));
            line(&format!("{action}, {figure}"), cells, &ratio(&seconds));
        };
        seconds("seconds", |usage| usage.elapsed_seconds);
        seconds("processor seconds", |usage| usage.processor_seconds);
        let peaks = used().map(|usage| usage.peak_mib.to_string());
        line(&format!("{action}, peak RSS in MiB"), peaks, &(BUDGET_MIB * 3 / 2 + 48).to_string());
    }
}

fn median(ascending: &[f64]) -> f64 {
    ascending[ascending.len() / 2]
}

/// Above 1 if ours, which is first, takes less time than all the others.
fn ratio(seconds: &[f64]) -> String {
    let best = seconds[1..].iter().copied().fold(f64::INFINITY, f64::min);
    format!("{:.2}", best / seconds[0])
}

fn heading(first: &str, last: &str) {
    println!();
    line(first, CONTESTANTS.map(|contestant| contestant.name().to_owned()), last);
    line("---", CONTESTANTS.map(|_| "---:".to_owned()), "---:");
}

fn line(first: &str, cells: impl IntoIterator<Item = String>, last: &str) {
    println!("| {first} | {} | {last} |", Vec::from_iter(cells).join(" | "));
}
