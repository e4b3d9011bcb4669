//! The same random writes go to a collection with indexes and one without; every query must agree.

use std::time::Duration;

use data_bridge_kv::internal::check;
use data_bridge_kv::{Collection, Durability, ErrorKind, Layout, Options, Patch, Query};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::ids;

const FIELDS: [&str; 12] =
    ["a", "a", "b", "b", "c", "c", "c", "a.x", "a.0", "a.1", "a.0.0", ".a.[x.y]"];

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
        let mut document: Value =
            present.into_iter().map(|name| (name, self.value(random, 3))).collect();
        // It is never an array, so it can be in a compound index with any other field.
        document["c"] = if random.bool() { json!(random.u8(..2)) } else { self.value(random, 0) };
        document
    }

    fn condition(self, random: &mut Rng) -> Value {
        let operator = |random: &mut Rng| match random.usize(..16) {
            12 => ("$all", (0..random.usize(..3)).map(|_| self.value(random, 1)).collect()),
            13 => ("$size", json!(random.u8(..3))),
            14 => ("$regex", json!(random.choice(["^a", "^ab?$", "b", "^xx", "^x+1$"]))),
            15 if random.bool() => ("$elemMatch", self.condition(random)),
            15 => ("$elemMatch", json!({["x", "0"][random.usize(..2)]: self.condition(random)})),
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
            // What a compound index serves: one field equal, and a condition on another.
            3 | 4 => {
                let equal = json!({field(random): self.value(random, 0)});
                json!({"$and": [equal, self.filter(random, 0)]})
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

fn create_compound_index(random: &mut Rng, collection: &Collection) {
    let mut fields = vec![["a", "b", "a.x", "a.0"][random.usize(..4)], "c"];
    // No document has this one.
    fields.extend((random.u8(..4) == 0).then_some("d"));
    random.shuffle(&mut fields);
    match random.u8(..4) {
        0 => match collection.create_unique_compound_index(&fields) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made.unwrap(),
        },
        _ => collection.create_compound_index(&fields).unwrap(),
    }
}

fn sorted(random: &mut Rng, mut query: Query) -> Query {
    let descends = random.bool();
    for _ in 0..random.choice([0, 0, 1, 1, 1, 2, 2, 3]).unwrap() {
        query = match descends == (random.u8(..6) > 0) {
            true => query.then_sort_descending(field(random)),
            false => query.then_sort(field(random)),
        };
    }
    query
}

/// The ids of all pages of `query`, which has a limit.
fn paged_ids(collection: &Collection, query: &Query) -> String {
    let (mut ids, mut cursor) = (Vec::new(), None);
    loop {
        let page = collection.page(&query.clone().after(cursor)).unwrap();
        ids.extend(page.documents.iter().map(|document| document.id().to_owned()));
        let Some(next) = page.next else { return ids.join(" ") };
        assert!(ids.len() <= 40, "the pages of {query:?} do not end");
        cursor = Some(next.to_string().parse().unwrap());
    }
}

fn compare(random: &mut Rng, query: &Query, [indexed, plain]: [&Collection; 2], context: &str) {
    let expected = ids(plain, query);
    assert_eq!(ids(indexed, query), expected, "{context}");
    assert_eq!(indexed.count(query).unwrap(), expected.split_whitespace().count(), "{context}");
    match random.u8(..4) {
        0 | 1 => {
            let all = ids(plain, &query.clone().limit(usize::MAX));
            let pages = query.clone().limit(random.usize(1..12));
            let paged = if random.u8(..4) == 0 { plain } else { indexed };
            assert_eq!(paged_ids(paged, &pages), all, "in pages, {context}");
        }
        2 => {
            let by = field(random);
            let [found, expected] = [indexed, plain].map(|it| it.count_by(by, query).unwrap());
            assert_eq!(found, expected, "counted by {by}, {context}");
        }
        _ => {
            let found = indexed.tenant().transaction(|txn| txn.collection(indexed).find(query));
            let found = Vec::from_iter(found.unwrap().iter().map(|it| it.id().to_owned()));
            assert_eq!(found.join(" "), expected, "in a transaction, {context}");
        }
    }
}

#[test]
fn an_index_never_changes_an_answer() {
    let seeds = std::env::var("INDEX_SEEDS").map_or(32, |count| count.parse().unwrap());
    let (mut through_index, mut through_compound, mut sorted_by_index) = (0, 0, 0);
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let values = Values { nested: seed & 1 != 0, long: seed & 2 != 0 };
        let layout = if seed & 4 == 0 { Layout::SingleFile } else { Layout::FilePerTenant };
        let dir = tempfile::tempdir().unwrap();
        let options = Options::new().layout(layout).durability(Durability::Buffered);
        let store = options.open(&dir).unwrap();
        let (indexed, plain) =
            (store.collection("indexed").unwrap(), store.collection("plain").unwrap());
        if seed & 8 == 0 {
            indexed.create_index("a").unwrap();
        }
        if seed % 3 == 0 {
            indexed.create_unique_index("b").unwrap();
        }
        if seed % 5 == 0 {
            indexed.create_unique_index("a.0").unwrap();
        }
        create_compound_index(random, &indexed);
        for round in 0..8 {
            (0..25).for_each(|_| write(values, random, [&indexed, &plain]));
            if round == 4 {
                indexed.drop_index(field(random)).unwrap();
                store.checkpoint().unwrap();
            }
            match random.bool() {
                true => indexed.create_index(field(random)).unwrap(),
                false => create_compound_index(random, &indexed),
            }
            assert_eq!(check::verify(&indexed).unwrap(), [""; 0], "seed {seed}");
            for _ in 0..60 {
                let filter = values.filter(random, 2);
                let limit = if random.bool() { usize::MAX } else { random.usize(..6) };
                let query = sorted(random, Query::new(&filter).unwrap().limit(limit));
                let plan = indexed.explain(&query).unwrap();
                let context = format!("seed {seed}: {filter}, to {plan}: {query:?}");
                compare(random, &query, [&indexed, &plain], &context);

                if !plan.indexes.is_empty() && plain.count(&query).unwrap() > 0 {
                    through_index += 1;
                    through_compound += usize::from(plan.indexes[0].contains(", "));
                    let is_sorted = plain.explain(&query).unwrap().sorts_in_memory;
                    sorted_by_index += usize::from(is_sorted && !plan.sorts_in_memory);
                }
            }
        }
    }
    let counts = [through_index, through_compound, sorted_by_index];
    assert!(through_index > 1000 && through_compound > 500 && sorted_by_index > 300, "{counts:?}");
}
