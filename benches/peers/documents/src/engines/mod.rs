//! The engines, each with a unique index on `email` and a plain one on `team`.

mod ours;
pub mod sqlite;

use std::path::Path;

use anyhow::Result;
use data_bridge_kv::Durability;

use crate::people::Person;
use sqlite::Table;

/// Is given the JSON text of each document found.
pub type Sink<'a> = &'a mut dyn FnMut(&str);

pub trait Engine {
    fn insert(&mut self, person: &Person) -> Result<()>;
    fn insert_together(&mut self, people: &[Person]) -> Result<()>;
    /// Moves the log into the main file, so that no work is left for after the clock stops.
    fn checkpoint(&mut self) -> Result<()>;
    fn get(&mut self, id: &str, sink: Sink) -> Result<()>;
    fn find_email(&mut self, email: &str, sink: Sink) -> Result<()>;
    fn find_team(&mut self, team: u64, sink: Sink) -> Result<()>;
}

#[derive(Clone, Copy)]
pub enum Contestant {
    Ours,
    Sqlite(Table),
}

/// In the order of every table's columns.
pub const CONTESTANTS: [Contestant; 3] =
    [Contestant::Ours, Contestant::Sqlite(Table::Rowid), Contestant::Sqlite(Table::WithoutRowid)];

impl Contestant {
    pub fn name(self) -> &'static str {
        match self {
            Contestant::Ours => "data-bridge-kv",
            Contestant::Sqlite(Table::Rowid) => "SQLite, rowid",
            Contestant::Sqlite(Table::WithoutRowid) => "SQLite, without rowid",
        }
    }

    pub fn open(
        self,
        dir: &Path,
        durability: Durability,
        budget_bytes: usize,
    ) -> Result<Box<dyn Engine>> {
        Ok(match self {
            Contestant::Ours => Box::new(ours::Ours::open(dir, durability, budget_bytes)?),
            Contestant::Sqlite(table) => {
                Box::new(sqlite::Sqlite::open(dir, table, durability, budget_bytes)?)
            }
        })
    }
}
