//! A collection of data-bridge-kv.

use std::path::Path;

use anyhow::Result;
use data_bridge_kv::{Collection, Durability, Options, Query, Store};
use serde_json::json;

use super::{Engine, Sink};
use crate::people::Person;

pub struct Ours {
    store: Store,
    people: Collection,
}

impl Ours {
    pub fn open(dir: &Path, durability: Durability, budget_bytes: usize) -> Result<Ours> {
        let store = Options::new().durability(durability).memory_budget(budget_bytes).open(dir)?;
        let people = store.collection("people")?;
        people.create_unique_index("email")?;
        people.create_index("team")?;
        Ok(Ours { store, people })
    }

    /// The filter is built and parsed for every call, as an application would.
    fn find(&self, filter: &serde_json::Value, sink: Sink) -> Result<()> {
        for found in self.people.find(&Query::new(filter)?)? {
            sink(found?.json());
        }
        Ok(())
    }
}

impl Engine for Ours {
    fn insert(&mut self, person: &Person) -> Result<()> {
        Ok(self.people.insert(&person.id, person).map(drop)?)
    }

    fn insert_together(&mut self, people: &[Person]) -> Result<()> {
        Ok(self.people.tenant().transaction(|txn| {
            let mut collection = txn.collection(&self.people);
            people.iter().try_for_each(|person| collection.insert(&person.id, person).map(drop))
        })?)
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.store.checkpoint()?)
    }

    fn get(&mut self, id: &str, sink: Sink) -> Result<()> {
        self.people.document(id)?.inspect(|document| sink(document.json()));
        Ok(())
    }

    fn find_email(&mut self, email: &str, sink: Sink) -> Result<()> {
        self.find(&json!({"email": email}), sink)
    }

    fn find_team(&mut self, team: u64, sink: Sink) -> Result<()> {
        self.find(&json!({"team": team}), sink)
    }
}
