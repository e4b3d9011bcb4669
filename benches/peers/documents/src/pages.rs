//! "Open tickets of this agent, newest first, 50 a page", with the same index in each engine.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use data_bridge_kv::{Collection, Durability, Options, PageCursor, Query};
use rusqlite::Connection;
use serde_json::json;
use tempfile::TempDir;

use crate::engines::{CONTESTANTS, Sink};

const ROUNDS: usize = 5;
const PAGE: usize = 50;
const AGENTS: u64 = 10;
const LOAD_BATCH: u64 = 10_000;

/// An agent's inbox, a page at a time.
trait Inbox {
    /// Gives the page after the last that it gave, or with `restarts` the first.
    fn page(&mut self, agent: u64, restarts: bool, sink: Sink) -> Result<()>;
}

/// About 250 bytes. Half are open, and a hundred are opened in each second.
fn ticket(number: u64) -> (String, String) {
    let drawn = number
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        .rotate_left(29)
        .wrapping_mul(0xD6E8_FEB8_6659_FD93);
    let ticket = json!({
        "agent": (drawn >> 20) % AGENTS,
        "body": format!("Ticket {number}: {}", "the parcel has not come yet. ".repeat(5)),
        "opened": 1_800_000_000 + number / 100,
        "status": if (drawn >> 40).is_multiple_of(2) { "open" } else { "closed" },
        "subject": format!("Order {}", drawn % 1_000_000),
    });
    (format!("{drawn:016x}"), ticket.to_string())
}

struct Ours(Collection, Option<PageCursor>);

impl Ours {
    fn loaded(dir: &TempDir, count: u64, budget_bytes: usize) -> Result<Ours> {
        let store = Options::new()
            .durability(Durability::Buffered)
            .memory_budget(budget_bytes)
            .open(dir)?;
        let tickets = store.collection("tickets")?;
        tickets.create_compound_index(&["agent", "status", "opened"])?;
        for start in (0..count).step_by(LOAD_BATCH as usize) {
            tickets.tenant().try_transaction(|txn| -> Result<()> {
                for (id, json) in (start..start + LOAD_BATCH).map(ticket) {
                    txn.collection(&tickets)
                        .insert(&id, &serde_json::value::RawValue::from_string(json)?)?;
                }
                Ok(())
            })?;
        }
        store.checkpoint()?;
        Ok(Ours(tickets, None))
    }
}

impl Inbox for Ours {
    fn page(&mut self, agent: u64, restarts: bool, sink: Sink) -> Result<()> {
        let open = Query::new(&json!({"agent": agent, "status": "open"}))?;
        let after = self.1.take().filter(|_| !restarts);
        let page = self.0.page(&open.sort_descending("opened").limit(PAGE).after(after))?;
        page.documents.iter().for_each(|ticket| sink(ticket.json()));
        self.1 = page.next;
        Ok(())
    }
}

/// With the time and the id of the last ticket that it gave.
struct Sqlite(Connection, (i64, String));

const SELECT: &str = "SELECT body, body ->> 'opened', id FROM tickets
    WHERE body ->> 'agent' = ?1 AND body ->> 'status' = 'open'
        AND body ->> 'opened' <= ?2 AND (body ->> 'opened' < ?2 OR id < ?3)
    ORDER BY body ->> 'opened' DESC, id DESC LIMIT 50";

impl Sqlite {
    fn loaded(dir: &TempDir, kind: &str, count: u64, cache_bytes: usize) -> Result<Sqlite> {
        let connection = Connection::open(dir.path().join("tickets.db"))?;
        connection.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA cache_size = -{};
             CREATE TABLE tickets (id TEXT PRIMARY KEY, body TEXT NOT NULL) {kind};
             BEGIN",
            cache_bytes >> 10
        ))?;
        for row in (0..count).map(ticket) {
            connection.prepare_cached("INSERT INTO tickets VALUES (?1, ?2)")?.execute(row)?;
        }
        connection.execute_batch(
            "CREATE INDEX inbox ON tickets (body ->> 'agent', body ->> 'status', body ->> 'opened', id);
             COMMIT;
             PRAGMA journal_mode = WAL;",
        )?;
        let steps: Vec<String> = connection
            .prepare(&format!("EXPLAIN QUERY PLAN {SELECT}"))?
            .query_map((0, 0, ""), |row| row.get(3))?
            .collect::<Result<_, _>>()?;
        ensure!(steps.len() == 1 && steps[0].contains("inbox"), "SQLite would {steps:?}");
        Ok(Sqlite(connection, (0, String::new())))
    }
}

impl Inbox for Sqlite {
    fn page(&mut self, agent: u64, restarts: bool, sink: Sink) -> Result<()> {
        let mut statement = self.0.prepare_cached(SELECT)?;
        let before = if restarts { i64::MAX } else { self.1.0 };
        let mut rows = statement.query((i64::try_from(agent)?, before, &self.1.1))?;
        for nth in 1..=PAGE {
            let row = rows.next()?.context("a page is short")?;
            sink(row.get_ref(0)?.as_str()?);
            if nth == PAGE {
                self.1 = (row.get(1)?, row.get(2)?);
            }
        }
        Ok(())
    }
}

/// The pages a second, and a digest of the tickets on them. It reads `depth` pages of each inbox.
fn read(inbox: &mut dyn Inbox, depth: u64, pages: u64) -> Result<(f64, u64)> {
    let (began, mut digest) = (Instant::now(), 0_u64);
    for nth in 0..pages {
        inbox.page(nth / depth % AGENTS, nth % depth == 0, &mut |json| {
            digest = json
                .bytes()
                .skip(26)
                .take(7)
                .fold(digest, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        })?;
    }
    Ok((pages as f64 / began.elapsed().as_secs_f64(), digest))
}

pub fn report(count: u64, budget_bytes: usize) -> Result<()> {
    let dirs = [TempDir::new()?, TempDir::new()?, TempDir::new()?];
    let mut inboxes: [Box<dyn Inbox>; 3] = [
        Box::new(Ours::loaded(&dirs[0], count, budget_bytes)?),
        Box::new(Sqlite::loaded(&dirs[1], "", count, budget_bytes)?),
        Box::new(Sqlite::loaded(&dirs[2], "WITHOUT ROWID", count, budget_bytes)?),
    ];
    let names = CONTESTANTS.map(|contestant| contestant.name()).join(" | ");
    println!("\n## Pages a second\n\nThe median of the rounds, and their range.\n");
    println!("| Pages | {names} | Ratio to the faster SQLite |\n| --- |{}", " ---: |".repeat(4));
    // Each agent has about a twentieth of the tickets open.
    let deepest = count / 21 / PAGE as u64;
    for (name, depth) in
        [("the first".to_owned(), 1), (format!("each of the first {deepest}"), deepest)]
    {
        let mut rates = [const { Vec::new() }; 3];
        for round in 0..=ROUNDS {
            let reads =
                inboxes.iter_mut().map(|inbox| read(inbox.as_mut(), depth, AGENTS * deepest));
            let reads = reads.collect::<Result<Vec<_>>>()?;
            ensure!(reads.iter().all(|it| it.1 == reads[0].1), "the engines give different pages");
            // The first round warms the caches.
            rates.iter_mut().zip(reads).filter(|_| round > 0).for_each(|(all, it)| all.push(it.0));
        }
        rates.iter_mut().for_each(|all| all.sort_by(f64::total_cmp));
        let [ours, rowid, without] = rates.each_ref().map(|all| all[ROUNDS / 2]);
        let cells = rates
            .map(|all| format!("{:.0} ({:.0}–{:.0})", all[ROUNDS / 2], all[0], all[ROUNDS - 1]));
        println!("| {name} | {} | {:.2} |", cells.join(" | "), ours / rowid.max(without));
    }
    Ok(())
}
