//! SQLite, with each document as JSON text and an index on an expression for each field.

use std::io::{BufRead, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use data_bridge_kv::Durability;
use rusqlite::{Connection, Params};

use super::{Engine, Sink};
use crate::people::Person;

const BY_EMAIL: &str = "SELECT body FROM people WHERE json_extract(body, '$.email') = ?1";
const BY_TEAM: &str = "SELECT body FROM people WHERE json_extract(body, '$.team') = ?1";

/// Neither kind is the faster at everything, so both are measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Rowid,
    WithoutRowid,
}

pub struct Sqlite(Connection);

impl Sqlite {
    /// In WAL mode, NORMAL survives a killed process and FULL a power cut, as Buffered and Sync do.
    pub fn open(
        dir: &Path,
        table: Table,
        durability: Durability,
        cache_bytes: usize,
    ) -> Result<Sqlite> {
        let synchronous = if durability == Durability::Sync { "FULL" } else { "NORMAL" };
        let Sqlite(connection) = Sqlite::with_cache(dir, table, cache_bytes)?;
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = {synchronous};
             PRAGMA wal_autocheckpoint = 65536;
             CREATE UNIQUE INDEX IF NOT EXISTS by_email ON people (json_extract(body, '$.email'));
             CREATE INDEX IF NOT EXISTS by_team ON people (json_extract(body, '$.team'));"
        ))?;
        for query in [BY_EMAIL, BY_TEAM] {
            let explain = format!("EXPLAIN QUERY PLAN {query}");
            let plan: String = connection.query_row(&explain, [0], |row| row.get(3))?;
            ensure!(plan.starts_with("SEARCH"), "SQLite would not use its index: {plan}");
        }
        Ok(Sqlite(connection))
    }

    /// The bare table, with the rollback journal, which is the faster for one large transaction.
    pub fn with_cache(dir: &Path, table: Table, cache_bytes: usize) -> Result<Sqlite> {
        let connection = Connection::open(dir.join("people.db"))?;
        let kind = if table == Table::WithoutRowid { "WITHOUT ROWID" } else { "" };
        connection.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA cache_size = -{};
             CREATE TABLE IF NOT EXISTS people (id TEXT PRIMARY KEY, body TEXT NOT NULL) {kind};",
            cache_bytes >> 10
        ))?;
        Ok(Sqlite(connection))
    }

    /// Like `dbkv import`, it refuses bad JSON and repeated ids, and then keeps nothing.
    pub fn import(&self, lines: impl BufRead) -> Result<()> {
        self.0.execute_batch("BEGIN")?;
        let mut insert = self.0.prepare("INSERT INTO people VALUES (?1 ->> '$.id', ?1)")?;
        for line in lines.lines() {
            insert.execute([line?])?;
        }
        Ok(self.0.execute_batch("COMMIT")?)
    }

    pub fn export(&self, mut out: impl Write) -> Result<()> {
        let mut written = Ok(());
        self.select("SELECT body FROM people ORDER BY id", [], &mut |json| {
            if written.is_ok() {
                written = writeln!(out, "{json}");
            }
        })?;
        Ok(written.and_then(|()| out.flush())?)
    }

    fn select(&self, query: &str, parameters: impl Params, sink: Sink) -> Result<()> {
        let mut statement = self.0.prepare_cached(query)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            sink(row.get_ref(0)?.as_str()?);
        }
        Ok(())
    }
}

impl Engine for Sqlite {
    fn insert(&mut self, person: &Person) -> Result<()> {
        let mut statement = self.0.prepare_cached("INSERT INTO people VALUES (?1, ?2)")?;
        Ok(statement.execute((&person.id, serde_json::to_string(person)?)).map(drop)?)
    }

    fn insert_together(&mut self, people: &[Person]) -> Result<()> {
        self.0.execute_batch("BEGIN")?;
        people.iter().try_for_each(|person| self.insert(person))?;
        Ok(self.0.execute_batch("COMMIT")?)
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(RESTART)")?)
    }

    fn get(&mut self, id: &str, sink: Sink) -> Result<()> {
        self.select("SELECT body FROM people WHERE id = ?1", [id], sink)
    }

    fn find_email(&mut self, email: &str, sink: Sink) -> Result<()> {
        self.select(BY_EMAIL, [email], sink)
    }

    fn find_team(&mut self, team: u64, sink: Sink) -> Result<()> {
        self.select(BY_TEAM, [i64::try_from(team)?], sink)
    }
}
