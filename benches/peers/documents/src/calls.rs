//! Times single calls. Each round visits every engine in turn, and every answer is checked.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use data_bridge_kv::Durability;
use rustix::time::{ClockId, clock_gettime};
use tempfile::TempDir;

use crate::engines::{CONTESTANTS, Engine};
use crate::people::{self, Person, TEAM_SIZE, person};

const ROUNDS: u64 = 3;
const LOAD_BATCH: u64 = 10_000;

/// What one operation cost an engine in each round, in seconds, least first.
#[derive(Default)]
pub struct Costs {
    pub elapsed: Vec<f64>,
    /// Of all threads.
    pub processor: Vec<f64>,
}

/// An operation, and what it cost each of [`CONTESTANTS`].
pub struct Row {
    pub name: &'static str,
    pub costs: [Costs; 3],
}

#[derive(Clone, Copy)]
enum Lookup {
    Id,
    Email,
    Team,
}

const LOOKUPS: [(Lookup, &str); 3] = [
    (Lookup::Id, "get by id"),
    (Lookup::Email, "find 1 document, unique index"),
    (Lookup::Team, "find 10 documents, plain index"),
];

/// The rows among `count` documents, and then the lookups among a tenth as many.
pub fn measure(
    count: u64,
    budget_bytes: usize,
    with_inserts: bool,
) -> Result<(Vec<Row>, Vec<Row>)> {
    let timed_documents = count / 10;
    let (mut large, load) = Field::loaded(count, budget_bytes)?;
    let mut rows = large.lookups(timed_documents)?;
    if with_inserts {
        rows.push(large.inserts("insert, buffered", count / 40)?);
        large.reopen(Durability::Sync)?;
        rows.push(large.inserts("insert, sync", count / 250)?);
    }
    rows.push(load);
    drop(large);
    Ok((rows, Field::loaded(count / 10, budget_bytes)?.0.lookups(timed_documents)?))
}

/// All engines, holding the people numbered from 0 up to `count`.
struct Field {
    engines: Vec<Box<dyn Engine>>,
    dirs: [TempDir; 3],
    count: u64,
    budget_bytes: usize,
}

impl Field {
    fn loaded(count: u64, budget_bytes: usize) -> Result<(Field, Row)> {
        let dirs = [TempDir::new()?, TempDir::new()?, TempDir::new()?];
        let mut field = Field { engines: Vec::new(), dirs, count, budget_bytes };
        field.reopen(Durability::Buffered)?;
        let row = field.time("insert, 10,000 a transaction", 1, count, |engine, _| {
            for start in (0..count).step_by(LOAD_BATCH as usize) {
                let numbers = start..count.min(start + LOAD_BATCH);
                engine.insert_together(&numbers.map(person).collect::<Vec<Person>>())?;
            }
            engine.checkpoint()
        })?;
        Ok((field, row))
    }

    fn reopen(&mut self, durability: Durability) -> Result<()> {
        self.engines.clear();
        for (contestant, dir) in CONTESTANTS.iter().zip(&self.dirs) {
            self.engines.push(contestant.open(dir.path(), durability, self.budget_bytes)?);
        }
        Ok(())
    }

    /// `work` is given the numbers of its round's operations.
    fn time(
        &mut self,
        name: &'static str,
        rounds: u64,
        each: u64,
        work: impl Fn(&mut dyn Engine, Range<u64>) -> Result<()>,
    ) -> Result<Row> {
        eprintln!("{} documents: {name}", self.count);
        let mut row = Row { name, costs: Default::default() };
        for round in 0..rounds {
            for (engine, costs) in self.engines.iter_mut().zip(&mut row.costs) {
                let (start, used) = (Instant::now(), processor_seconds());
                work(engine.as_mut(), round * each..(round + 1) * each)?;
                costs.elapsed.push(start.elapsed().as_secs_f64() / each as f64);
                costs.processor.push((processor_seconds() - used) / each as f64);
                costs.elapsed.sort_by(f64::total_cmp);
                costs.processor.sort_by(f64::total_cmp);
            }
        }
        Ok(row)
    }

    fn inserts(&mut self, name: &'static str, each: u64) -> Result<Row> {
        let first = self.count;
        let row = self.time(name, ROUNDS, each, |engine, mut numbers| {
            numbers.try_for_each(|number| engine.insert(&person(first + number)))?;
            engine.checkpoint()
        })?;
        self.count += ROUNDS * each;
        for engine in &mut self.engines {
            (first..self.count)
                .step_by(97)
                .try_for_each(|number| look_up(engine.as_mut(), Lookup::Email, number))?;
        }
        Ok(row)
    }

    /// Uniformly random lookups, each kind after an untimed pass over every document.
    fn lookups(&mut self, documents: u64) -> Result<Vec<Row>> {
        let (count, mut rows) = (self.count, Vec::new());
        for (lookup, name) in LOOKUPS {
            let (found_each, nth): (u64, fn(u64) -> u64) = match lookup {
                Lookup::Team => (TEAM_SIZE, people::founder),
                _ => (1, std::convert::identity),
            };
            self.time("warming up", 1, count / found_each, |engine, mut numbers| {
                numbers.try_for_each(|number| look_up(engine, lookup, nth(number)))
            })?;
            rows.push(self.time(name, ROUNDS, documents / found_each, |engine, mut numbers| {
                let mut random = fastrand::Rng::with_seed(numbers.start);
                numbers.try_for_each(|_| look_up(engine, lookup, random.u64(..count)))
            })?);
        }
        Ok(rows)
    }
}

fn look_up(engine: &mut dyn Engine, lookup: Lookup, number: u64) -> Result<()> {
    let id = people::id(number);
    let (mut found, mut right) = (0, 0);
    let sink = &mut |json: &str| {
        let rest = json.strip_prefix(r#"{"id":""#);
        found += 1;
        right += u64::from(rest.is_some_and(|rest| rest.starts_with(&id)));
    };
    let expected = match lookup {
        Lookup::Id => engine.get(&id, sink).map(|()| 1),
        Lookup::Email => engine.find_email(&people::email(number), sink).map(|()| 1),
        Lookup::Team => engine.find_team(people::team(number), sink).map(|()| TEAM_SIZE),
    }?;
    ensure!((found, right) == (expected, 1), "a wrong answer for person {number}");
    Ok(())
}

fn processor_seconds() -> f64 {
    let used = clock_gettime(ClockId::ProcessCPUTime);
    used.tv_sec as f64 + used.tv_nsec as f64 / 1e9
}
