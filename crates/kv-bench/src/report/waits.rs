//! The tables that a diagnosis has whether it made its own runs or observed a running store.

use data_bridge_kv::internal::evidence::{Contention, Evidence, stages, work};

use crate::text::excerpt;
use crate::text::grid::Grid;
use crate::text::units::{percent, size};

const HOT_KEYS: usize = 5;
pub(super) const NO_FINDINGS: &str =
    "No findings: no wait takes enough of the time to be worth a change.";
pub(super) const NO_CURVE: &str = "Hit rate: no key was read by itself, so there is no curve.";

/// A layout, and what was seen in it.
pub(super) type Column<'a> = (&'static str, &'a Evidence);

type Cell<'a> = &'a dyn Fn(&Contention) -> String;

/// What the shares are of.
pub(super) fn whole(seen: &Evidence) -> &'static str {
    if seen.is_live { "the time in calls" } else { "worker time" }
}

pub(super) fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

/// Each wait's name and share, and then those of the rest.
pub(super) fn shares(seen: &Evidence) -> impl Iterator<Item = (&'static str, f64)> + Clone {
    let waits = &seen.contention.waits;
    stages(waits).into_iter().chain([("work", if seen.callers > 0.0 { work(waits) } else { 0.0 })])
}

fn table<const ROWS: usize>(
    title: &str,
    columns: &[Column<'_>],
    rows: [(&str, Cell<'_>); ROWS],
) -> Grid {
    let mut table = Grid::new([title].into_iter().chain(columns.iter().map(|(layout, _)| *layout)));
    for (name, cell) in rows {
        table.row(
            [name.to_owned()]
                .into_iter()
                .chain(columns.iter().map(|(_, seen)| cell(&seen.contention))),
        );
    }
    table
}

pub(super) fn waits_table(columns: &[Column<'_>]) -> Grid {
    let first = columns[0].1;
    let mut table = table(&format!("Share of {}", whole(first)), columns, []);
    for (row, (stage, _)) in
        shares(first).enumerate().filter(|(_, it)| !first.is_live || it.0 != "client")
    {
        let cells = columns
            .iter()
            .filter_map(|(_, seen)| shares(seen).nth(row))
            .map(|(_, share)| percent(share));
        table.row([stage.to_owned()].into_iter().chain(cells));
    }
    table
}

pub(super) fn shards_table(columns: &[Column<'_>]) -> Grid {
    let most = |shares: &[f64]| percent(shares.iter().copied().fold(0.0, f64::max));
    let in_use =
        |it: &Contention| it.shard_uses.iter().filter(|uses| **uses > 0.0).count().to_string();
    table(
        "Shards and cores",
        columns,
        [
            ("shards in use, of 256", &in_use),
            ("key uses of the busiest (even: 0.4%)", &|it| most(&it.shard_uses)),
            ("time waiting for the most awaited", &|it| most(&it.shard_waits)),
            ("use of the cores", &|it| or_dash(it.load.cpu_use.map(percent))),
        ],
    )
}

pub(super) fn hot_keys_table((layout, seen): Column<'_>) -> Grid {
    let title = format!("Hot keys, in {layout}");
    let mut table = Grid::new([&title, "tenant", "family", "key uses", "shard", "its wait"]);
    for hot in seen.contention.outstanding_keys().take(HOT_KEYS) {
        let wait = or_dash(seen.contention.shard_waits.get(hot.shard).copied().map(percent));
        let names = [&hot.key, &hot.tenant, &hot.family].map(excerpt);
        table.row(names.into_iter().chain([percent(hot.share), hot.shard.to_string(), wait]));
    }
    if table.rows.len() == 1 { Grid::new(["Hot keys: none stands out."]) } else { table }
}

/// It shows each doubling.
pub(super) fn curve_table(seen: &Evidence) -> Grid {
    if seen.key_reads == 0 {
        return Grid::new([NO_CURVE]);
    }
    let mut table = Grid::new(["Memory budget", "expected hit rate"]);
    for point in seen.budget_curve.iter().step_by(2) {
        let own = if point.budget_bytes == seen.vitals.budget_bytes { " (now)" } else { "" };
        table.row([size(point.budget_bytes) + own, format!("{:.1}%", point.hit_rate * 100.0)]);
    }
    table
}
