//! Draws one window of `dbkv top`.

use data_bridge_kv::internal::evidence::{stages, work};
use data_bridge_kv::internal::request::Observed;
use data_bridge_kv::internal::rules::symptoms;
use data_bridge_kv::internal::text::{counted, grouped, latency, percent, printable, size};
use data_bridge_kv::internal::window::Traffic;
use data_bridge_kv::{RemoteState, RemoteStats};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Row, Table, Widget};

/// The height of the waits and of the hot keys, with their borders.
const PANEL_ROWS: u16 = 9;
const BAR_CELLS: f64 = 10.0;
/// The width of a screen that is printed as text.
const TEXT_COLUMNS: u16 = 110;
/// What is not a tenant's row: the summary, the panels, and the table's borders, header and total.
const OTHER_ROWS: u16 = 7 + PANEL_ROWS;
/// A narrower screen leaves out the median and the log's rate, to have room for the names.
const WIDE_COLUMNS: u16 = 100;

#[derive(Debug)]
pub struct Screen {
    pub title: String,
    pub seen: Observed,
    /// How far the tenants have been scrolled.
    pub first_tenant: usize,
}

impl Widget for &Screen {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let [summary, tenants, panels] =
            Layout::vertical([Length(3 + self.remote_rows()), Fill(1), Length(PANEL_ROWS)])
                .areas(area);
        let [waits, hot_keys] = Layout::horizontal([Length(38), Fill(1)]).areas(panels);
        self.summary().render(summary, buffer);
        self.tenants(area).render(tenants, buffer);
        self.waits().render(waits, buffer);
        self.hot_keys().render(hot_keys, buffer);
    }
}

impl Screen {
    /// How far the tenants can be scrolled on a screen of so many rows.
    pub fn most_scrolled(&self, rows: u16) -> usize {
        self.seen
            .tenants
            .len()
            .saturating_sub(rows.saturating_sub(OTHER_ROWS + self.remote_rows()).max(1).into())
    }

    /// The whole screen, with a line for every tenant.
    pub fn to_text(&self) -> String {
        let area = Rect::new(
            0,
            0,
            TEXT_COLUMNS,
            self.seen.tenants.len() as u16 + OTHER_ROWS + self.remote_rows(),
        );
        let mut buffer = Buffer::empty(area);
        self.render(area, &mut buffer);
        let line = |cells: &[ratatui::buffer::Cell]| {
            let (mut line, mut cells) = (String::new(), cells.iter());
            while let Some(cell) = cells.next() {
                line += cell.symbol();
                // A wide character covers the cell after it.
                cells.by_ref().take(Line::raw(cell.symbol()).width().saturating_sub(1)).count();
            }
            line.trim_end().to_owned()
        };
        Vec::from_iter(buffer.content.chunks(TEXT_COLUMNS.into()).map(line)).join("\n")
    }

    fn summary(&self) -> Text<'_> {
        let (seen, vitals) = (&self.seen.evidence, &self.seen.evidence.vitals);
        let layout = if seen.has_file_per_tenant { "file-per-tenant" } else { "single-file" };
        let durability = if seen.is_buffered { "buffered" } else { "sync" };
        let setup = format!("  {layout}, {durability}, {}", counted(vitals.tenants, "tenant"));
        let sizes = format!(
            "cache {} of {}, dirty {}, stored {}, garbage {}, {} syncs/s",
            size(vitals.cached_bytes),
            size(vitals.cache_limit_bytes),
            size(vitals.dirty_bytes),
            size(vitals.stored_bytes),
            size(vitals.garbage_bytes),
            grouped(seen.contention.load.syncs_per_s)
        );
        let found =
            symptoms(seen).into_iter().map(|it| format!("{} {}", it.cause, percent(it.share)));
        let findings = match Vec::from_iter(found).join(", ") {
            none if none.is_empty() => "no findings".green(),
            some => format!("findings: {some}").yellow(),
        };
        let title = Line::from(vec![self.title.as_str().bold(), setup.into()]);
        let lines = [title, sizes.into(), findings.into()].into_iter();
        lines.chain(self.seen.remote.iter().flat_map(remote_lines)).collect()
    }

    fn remote_rows(&self) -> u16 {
        self.seen.remote.as_ref().map_or(0, |remote| remote_lines(remote).count() as u16)
    }

    fn tenants(&self, screen: Rect) -> Table<'_> {
        let header =
            ["tenant", "reads/s", "writes/s", "p50", "p99", "hits", "log/s", "longest wait"];
        let if_wide = u16::from(screen.width >= WIDE_COLUMNS);
        let figures = [9, 9, 7 * if_wide, 7, 4, 8 * if_wide, 17];
        // Each figure has a space before it, and the table has two borders.
        let name_columns = screen.width.saturating_sub(figures.iter().sum::<u16>() + 9);
        let widths = [Fill(1)].into_iter().chain(figures.map(Length));
        let all = row(traffic("all tenants".to_owned(), &self.seen.all)).bold();
        let first = self.first_tenant.min(self.most_scrolled(screen.height));
        let each = self.seen.tenants.iter().skip(first).map(|it| {
            row(traffic(shortened(printable(it.tenant.as_bytes()), name_columns.into()), it))
        });
        let rows = [all].into_iter().chain(each);
        table(" Tenants ", rows, widths).header(row(header.map(str::to_owned)).cyan()).block(
            Block::bordered()
                .title(" Tenants ")
                .title_bottom(Line::raw(" ↑↓ scroll, q quit ").right_aligned()),
        )
    }

    fn waits(&self) -> Table<'_> {
        let seen = &self.seen.evidence;
        let mut shares = Vec::from(stages(&seen.contention.waits));
        shares.extend((seen.callers > 0.0).then(|| ("work", work(&seen.contention.waits))));
        shares.retain(|(_, share)| *share >= 0.0005);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let rows = shares.into_iter().map(|(stage, share)| {
            let bar = "█".repeat((share * BAR_CELLS).round() as usize);
            Row::new([
                Line::raw(stage),
                Line::raw(percent(share)).right_aligned(),
                Line::raw(bar).cyan(),
            ])
        });
        table(" Waits, of the time in calls ", rows, [Length(18), Length(5), Fill(1)])
    }

    fn hot_keys(&self) -> Table<'_> {
        let rows = self.seen.evidence.contention.outstanding_keys().map(|hot| {
            let [key, tenant, family] =
                [&hot.key, &hot.tenant, &hot.family].map(|text| printable(text.as_bytes()));
            Row::new([
                Line::raw(percent(hot.share)).right_aligned(),
                key.into(),
                format!("{tenant}/{family}").dim().into(),
            ])
        });
        table(" Hot keys, of all key uses ", rows, [Length(5), Fill(1), Fill(1)])
    }
}

/// A failure has a line of its own, as it is long.
fn remote_lines(remote: &RemoteStats) -> impl Iterator<Item = Line<'_>> {
    let RemoteStats { url, state, lag_ms, failure, failures, .. } = remote;
    let (lag_s, failures) = (*lag_ms as f64 / 1000.0, counted(*failures as usize, "failure"));
    let summary = format!("{state}, lag {lag_s:.1} s, {failures}: {}", printable(url.as_bytes()));
    let is_well = failure.is_none() && *state != RemoteState::Stopped;
    let failure = failure.as_ref().map(|why| printable(why.as_bytes()).red().into());
    [if is_well { summary.green() } else { summary.red() }.into()].into_iter().chain(failure)
}

fn table<'a>(
    title: &'a str,
    rows: impl Iterator<Item = Row<'a>>,
    widths: impl IntoIterator<Item = Constraint>,
) -> Table<'a> {
    Table::new(rows, widths).block(Block::bordered().title(title))
}

/// A name, and then figures.
fn row(cells: [String; 8]) -> Row<'static> {
    let cell = |(column, text)| {
        if column == 0 { Line::raw(text) } else { Line::raw(text).right_aligned() }
    };
    Row::new(cells.into_iter().enumerate().map(cell))
}

/// Takes the middle out of a name that is too wide, as names often differ only at their ends.
fn shortened(name: String, columns: usize) -> String {
    let chars = Vec::from_iter(name.chars());
    let keeping = |count: usize| {
        let (start, end) = (&chars[..count / 2], &chars[chars.len() - count.div_ceil(2)..]);
        String::from_iter(start.iter().chain(&['…']).chain(end))
    };
    let shorter = (0..chars.len().min(columns)).rev().map(keeping);
    [name]
        .into_iter()
        .chain(shorter)
        .find(|it| Line::raw(it).width() <= columns)
        .unwrap_or_default()
}

fn traffic(name: String, calls: &Traffic) -> [String; 8] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let took =
        |micros| or_dash((calls.reads_per_s + calls.writes_per_s > 0.0).then(|| latency(micros)));
    [
        name,
        grouped(calls.reads_per_s),
        grouped(calls.writes_per_s),
        took(calls.p50_us),
        took(calls.p99_us),
        or_dash(calls.hit_rate.map(percent)),
        size(calls.log_bytes_per_s as u64),
        or_dash(
            calls
                .longest_wait
                .as_ref()
                .map(|(stage, share)| format!("{stage} {}", percent(*share))),
        ),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_is_too_wide_keeps_both_of_its_ends() {
        for (name, columns, shown) in [
            ("customer-149", 12, "customer-149"),
            ("customer-149", 8, "cus…-149"),
            ("日本語です", 5, "日…す"),
        ] {
            assert_eq!(super::shortened(name.to_owned(), columns), shown);
        }
    }
}
