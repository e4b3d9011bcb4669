//! The same random writes go to a collection with indexes and one without; every query must agree.

use std::time::Duration;

use data_bridge_kv::internal::check;
use data_bridge_kv::{Collection, Durability, ErrorKind, Layout, Options, Patch, Query};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::ids;

const FIELDS: [&str; 7] = ["a", "b", "a.x", "a.0", "a.1", "a.0.0", ".a.[x.y]"];

/// Which of the index's special cases a run's values bring about.
#[derive(Clone, Copy)]
struct Values {
    nested: bool,
    long: bool,
}

impl Values {
    fn value(self, random: &mut Rng, depth: usize) -> Value {
        match random.usize(..if self.nested && depth > 0 { 14 } else { 8 }) {
            0 => Value::Null,
            1 => json!(random.bool()),
            2 | 3 => json!(random.i8(-2..4)),
            4 => json!(f64::from(random.i8(-4..8)) / 2.0),
            5 => json!((1_u64 << 53) + random.u64(..3)),
            // Keys are cut at 512 bytes, so these fall on both sides of that length.
            6 if self.long => {
                json!(format!("{}{}", "x".repeat(random.usize(508..513)), random.u8(..3)))
            }
            6 | 7 => json!(["", "a", "a\0", "ab", "y"][random.usize(..5)]),
            8 | 9 => {
                let name = ["x", "x.y", "0", "0", "1"][random.usize(..5)];
                json!({name: self.value(random, depth - 1)})
            }
            _ => (0..random.usize(..4)).map(|_| self.value(random, depth - 1)).collect(),
        }
    }

    fn document(self, random: &mut Rng) -> Value {
        let present: Vec<&str> = ["a", "b"].into_iter().filter(|_| random.u8(..6) > 0).collect();
        present.into_iter().map(|name| (name, self.value(random, 3))).collect()
    }

    fn condition(self, random: &mut Rng) -> Value {
        let operator = |random: &mut Rng| match random.usize(..12) {
            0 => ("$exists", json!(random.bool())),
            1 => ("$not", json!({"$gt": self.value(random, 1)})),
            n @ 2..=4 => {
                (["$in", "$in", "$nin"][n - 2], (0..3).map(|_| self.value(random, 1)).collect())
            }
            n => {
                (["$eq", "$eq", "$ne", "$gt", "$gte", "$lt", "$lte"][n - 5], self.value(random, 2))
            }
        };
        (0..random.usize(1..3)).map(|_| operator(random)).collect()
    }

    fn filter(self, random: &mut Rng, depth: usize) -> Value {
        match random.usize(..8) {
            0 => json!({}),
            n @ 1..=2 if depth > 0 => {
                json!({["$and", "$or"][n - 1]: [self.filter(random, depth - 1), self.filter(random, depth - 1)]})
            }
            _ => json!({field(random): self.condition(random)}),
        }
    }
}

fn field(random: &mut Rng) -> &'static str {
    FIELDS[random.usize(..FIELDS.len())]
}

fn write(values: Values, random: &mut Rng, [indexed, plain]: [&Collection; 2]) {
    let (id, document, choice) =
        (random.u8(..40).to_string(), values.document(random), random.u8(..10));
    let ttl = Duration::from_secs(if random.bool() { 0 } else { 3600 });
    let apply = |collection: &Collection| match choice {
        0 => collection.delete(&id).map(drop),
        1 => collection.expire(&id, ttl).map(drop),
        2 => collection.put_with_ttl(&id, &document, ttl).map(drop),
        3 | 4 => collection.patch(&id, &Patch::merge(&document)?).map(drop),
        _ => collection.put(&id, &document).map(drop),
    };
    match apply(indexed).map_err(|error| error.kind()) {
        Err(ErrorKind::AlreadyExists) => {}
        outcome => assert_eq!(outcome, apply(plain).map_err(|error| error.kind())),
    }
}

#[test]
fn an_index_never_changes_an_answer() {
    let (mut through_index, mut sorted_by_index) = (0, 0);
    for seed in 0..32 {
        let random = &mut Rng::with_seed(seed);
        let values = Values { nested: seed & 1 != 0, long: seed & 2 != 0 };
        let layout = if seed & 4 == 0 { Layout::SingleFile } else { Layout::FilePerTenant };
        let dir = tempfile::tempdir().unwrap();
        let options = Options::new().layout(layout).durability(Durability::Buffered);
        let store = options.open(&dir).unwrap();
        let (indexed, plain) =
            (store.collection("indexed").unwrap(), store.collection("plain").unwrap());
        indexed.create_index("a").unwrap();
        if seed % 3 == 0 {
            indexed.create_unique_index("b").unwrap();
        }
        if seed % 5 == 0 {
            indexed.create_unique_index("a.0").unwrap();
        }
        for round in 0..8 {
            (0..25).for_each(|_| write(values, random, [&indexed, &plain]));
            if round == 4 {
                indexed.drop_index(field(random)).unwrap();
                store.checkpoint().unwrap();
            }
            indexed.create_index(field(random)).unwrap();
            assert_eq!(check::verify(&indexed).unwrap(), [""; 0], "seed {seed}");
            for _ in 0..60 {
                let filter = values.filter(random, 2);
                let (sort, by) = (random.u8(..4), field(random));
                let limit = if random.bool() { usize::MAX } else { random.usize(..6) };
                let query = Query::new(&filter).unwrap().limit(limit);
                let query = match sort {
                    0 => query.sort(by),
                    1 => query.sort_descending(by),
                    _ => query,
                };
                let expected = ids(&plain, &query);
                let context = format!("seed {seed}: {filter}, sort {sort} by {by}, limit {limit}");
                assert_eq!(ids(&indexed, &query), expected, "{context}");
                assert_eq!(
                    indexed.count(&query).unwrap(),
                    expected.split_whitespace().count(),
                    "{context}"
                );

                let plan = indexed.explain(&query).unwrap();
                through_index += usize::from(!plan.indexes.is_empty() && !expected.is_empty());
                sorted_by_index +=
                    usize::from(sort < 2 && !plan.sorts_in_memory && !expected.is_empty());
            }
        }
    }
    assert!(through_index > 1000 && sorted_by_index > 300, "{through_index}, {sorted_by_index}");
}
