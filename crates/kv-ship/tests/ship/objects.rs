//! An object store in memory, which counts its requests and can fail, delay and repeat them.

use data_bridge_kv::{Error, ErrorKind, Result};
use kv_ship::internal::{Bytes, Found, Listing, Objects, Part, Pending};
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A request that has not arrived yet.
pub enum Late {
    Create(String, Bytes),
    Delete(Vec<String>),
}

#[derive(Default)]
pub struct Server {
    pub objects: BTreeMap<String, Bytes>,
    pub late: Vec<Late>,
    pub ignores_conditions: bool,
    pub creates: u64,
    pub reads: u64,
    pub lists: u64,
    pub deleted: u64,
    pub read_bytes: u64,
}

impl Server {
    pub fn requests(&self) -> u64 {
        self.creates + self.reads + self.lists + self.deleted
    }

    pub fn carry_out(&mut self, request: &Late) -> bool {
        match request {
            Late::Create(name, bytes) => {
                self.creates += 1;
                let is_made = self.ignores_conditions || !self.objects.contains_key(name);
                self.objects.extend(is_made.then(|| (name.clone(), bytes.clone())));
                is_made
            }
            Late::Delete(names) => {
                self.deleted +=
                    names.iter().filter_map(|it| self.objects.remove(it)).count() as u64;
                true
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Served,
    Lost,
    /// It is carried out, and then its answer is lost.
    Unanswered,
    /// It fails for the client, and arrives later.
    Delayed,
    /// The client sends it twice, and sees the second answer.
    Repeated,
    /// It is served, and arrives once more later.
    Echoed,
}

/// One process's way to the server.
#[derive(Clone)]
pub struct Line {
    pub server: Arc<Mutex<Server>>,
    pub fate: Arc<dyn Fn() -> Fate + Send + Sync>,
}

fn failure() -> Error {
    Error::new(ErrorKind::Io, "simulated failure of a request")
}

impl Line {
    fn change(&self, request: Late) -> Result<bool> {
        let (fate, mut server) = ((self.fate)(), self.server.lock());
        let is_done = !matches!(fate, Fate::Lost | Fate::Delayed) && server.carry_out(&request);
        let is_done = if fate == Fate::Repeated { server.carry_out(&request) } else { is_done };
        server.late.extend(matches!(fate, Fate::Delayed | Fate::Echoed).then_some(request));
        Line::answer(fate).map(|()| is_done)
    }

    fn answer(fate: Fate) -> Result<()> {
        matches!(fate, Fate::Served | Fate::Repeated | Fate::Echoed)
            .then_some(())
            .ok_or_else(failure)
    }

    fn reach(&self) -> Result<MutexGuard<'_, Server>> {
        Line::answer((self.fate)()).map(|()| self.server.lock())
    }
}

impl Objects for Line {
    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.change(Late::Create(name.to_owned(), bytes))
    }

    fn start_reading(&self, parts: Vec<(String, Part)>) -> Pending<Vec<Option<Found>>> {
        let found = self.reach().map(|mut server| {
            let read = |(name, part): (String, Part)| {
                server.reads += 1;
                let whole = server.objects.get(&name)?.clone();
                let size_bytes = whole.len() as u64;
                let range = match part {
                    Part::Whole => 0..size_bytes,
                    Part::Range(range) => range.start.min(size_bytes)..range.end.min(size_bytes),
                    Part::Tail(bytes) => size_bytes.saturating_sub(bytes)..size_bytes,
                };
                server.read_bytes += range.end - range.start;
                Some(Found {
                    bytes: whole.slice(range.start as usize..range.end as usize),
                    size_bytes,
                })
            };
            parts.into_iter().map(read).collect()
        });
        Box::new(|| found)
    }

    fn list(&self, folder: &str) -> Result<Listing> {
        let (mut server, mut folders, mut objects) = (self.reach()?, BTreeSet::new(), Vec::new());
        server.lists += 1;
        for (name, bytes) in &server.objects {
            match name.strip_prefix(&format!("{folder}/")).map(|rest| rest.split_once('/')) {
                Some(Some((inner, _))) => drop(folders.insert(format!("{folder}/{inner}"))),
                Some(None) => objects.push((name.clone(), bytes.len() as u64)),
                None => {}
            }
        }
        Ok(Listing { folders: folders.into_iter().collect(), objects })
    }

    fn delete(&self, names: Vec<String>) -> Result<()> {
        self.change(Late::Delete(names)).map(drop)
    }
}
