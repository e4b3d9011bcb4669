//! Random operations on rows, each done to the store and to the oracle.

use super::oracle::{Oracle, Pair};
use data_bridge_kv::{Error, Family, Scan, Transaction};
use fastrand::Rng;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};
use std::time::Duration;

/// A few hundred keys, with the lowest and highest bytes, and many that start with another.
pub fn key(random: &mut Rng) -> Vec<u8> {
    (0..random.usize(..5)).map(|_| random.choice([0, b'a', b'b', 255]).unwrap()).collect()
}

fn value(random: &mut Rng) -> Vec<u8> {
    match random.u8(..20) {
        0 => Vec::new(),
        1..6 => random.i8(..).to_string().into_bytes(),
        6..9 => vec![random.u8(128..); random.usize(..9000)],
        // It does not compress.
        9 => (0..random.usize(..3000)).map(|_| random.u8(128..)).collect(),
        _ => vec![random.u8(128..); random.usize(..300)],
    }
}

fn ttl(random: &mut Rng) -> Duration {
    Duration::from_millis(random.u64(..30) * 10)
}

fn bounds(random: &mut Rng) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
    let mut bound = || match random.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 => Bound::Included(key(random)),
        _ => Bound::Excluded(key(random)),
    };
    (bound(), bound())
}

/// Reads the scan to its end, and sometimes only its keys.
pub fn check_scan(scan: Scan, expected: Vec<Pair>, random: &mut Rng) {
    if random.u8(..4) == 0 {
        let keys = expected.into_iter().map(|(key, _)| key).collect();
        return check_items(scan.keys().map(|key| key.unwrap().to_vec()), keys, random);
    }
    let rows = scan.map(Result::unwrap).map(|(key, value)| (key.to_vec(), value.to_vec()));
    check_items(rows, expected, random);
}

/// Takes them from the front, the back or both.
fn check_items<T: Debug + PartialEq>(
    mut scan: impl DoubleEndedIterator<Item = T>,
    expected: Vec<T>,
    random: &mut Rng,
) {
    let (mut expected, backwards) = (VecDeque::from(expected), random.u8(..3));
    loop {
        let (found, wanted) = match random.u8(..2) < backwards {
            true => (scan.next_back(), expected.pop_back()),
            false => (scan.next(), expected.pop_front()),
        };
        assert_eq!(found, wanted);
        if found.is_none() {
            return;
        }
    }
}

pub fn operate(family: &Family, oracle: &mut Oracle, random: &mut Rng) {
    let (one, new, ttl) = (key(random), value(random), ttl(random));
    let several = Vec::from_iter((0..random.usize(..12)).map(|_| (key(random), value(random))));
    let keys = several.iter().map(|(key, _)| key);
    match random.u8(..106) {
        0..20 => family.set(&one, &new).map(|()| oracle.set(&one, &new, None)),
        20..28 => family.set_with_ttl(&one, &new, ttl).map(|()| oracle.set(&one, &new, Some(ttl))),
        28..34 => family.delete(&one).map(|()| oracle.replace(&one, None)),
        34..48 => family.get(&one).map(|found| assert_eq!(found.map(Vec::from), oracle.get(&one))),
        48..50 => family.contains(&one).map(|found| assert_eq!(found, oracle.get(&one).is_some())),
        50..54 => family.ttl(&one).map(|found| assert_eq!(found, oracle.ttl(&one))),
        54..58 => {
            family.expire(&one, ttl).map(|was| assert_eq!(was, oracle.expire(&one, Some(ttl))))
        }
        58..62 => family.persist(&one).map(|was| assert_eq!(was, oracle.persist(&one))),
        62..68 => return assert_eq!(family.incr(&one, 3).ok(), oracle.incr(&one, 3)),
        68..73 => {
            let expected = if random.bool() { oracle.get(&one) } else { None };
            let (new, matches) = (random.bool().then_some(new), expected == oracle.get(&one));
            let swapped = family.compare_and_swap(&one, expected.as_deref(), new.as_deref());
            if matches {
                oracle.replace(&one, new);
            }
            swapped.map(|swapped| assert_eq!(swapped, matches))
        }
        73..78 => {
            let change = |now: Option<&[u8]>| match now {
                Some([]) => None,
                now => Some([now.unwrap_or_default(), b"x"].concat()),
            };
            oracle.replace(&one, change(oracle.get(&one).as_deref()));
            family.update(&one, change).map(|now| assert_eq!(now.map(Vec::from), oracle.get(&one)))
        }
        78..86 => {
            several.iter().for_each(|(key, value)| oracle.set(key, value, None));
            family.set_many(several)
        }
        86..88 => {
            keys.clone().for_each(|key| oracle.replace(key, None));
            family.delete_many(keys)
        }
        88..92 => family.get_many(keys.clone()).map(|found| {
            let found = found.into_iter().map(|value| value.map(Vec::from));
            assert!(found.eq(keys.map(|key| oracle.get(key))));
        }),
        92..95 => {
            let expected = oracle.matching(|key| key.starts_with(&one));
            return check_scan(family.prefix(&one), expected, random);
        }
        95..99 => {
            let bounds = bounds(random);
            let expected = oracle.matching(|key| bounds.contains(key));
            return check_scan(family.range(bounds), expected, random);
        }
        99..103 => family
            .value_len(&one)
            .map(|found| assert_eq!(found, oracle.get(&one).map(|it| it.len()))),
        // A narrow range, so that tombstones pile up between rows that stay.
        103..105 => {
            let bounds = one.clone()..[&one[..], b"b"].concat();
            let doomed = oracle.matching(|key| bounds.contains(key));
            doomed.iter().for_each(|(key, _)| oracle.replace(key, None));
            family.delete_range(bounds)
        }
        _ => {
            let bounds = bounds(random);
            let doomed = oracle.matching(|key| bounds.contains(key));
            doomed.iter().for_each(|(key, _)| oracle.replace(key, None));
            family.delete_range(bounds)
        }
    }
    .unwrap()
}

/// Changes the expiry of a few large values. Returns how many of them the log got a pointer to.
pub fn expire_large(family: &Family, oracle: &mut Oracle, random: &mut Rng) -> u64 {
    let logged = || family.tenant().stats().unwrap().log_bytes;
    let large = oracle.all().into_iter().filter(|(_, value)| value.len() >= 256);
    let mut pointers = 0;
    for (key, _) in random.choose_multiple(large, 3) {
        let (ttl, before) = (ttl(random), logged());
        assert_eq!(family.expire(&key, ttl).unwrap(), oracle.expire(&key, Some(ttl)));
        pointers += u64::from((1..256).contains(&(logged() - before)));
        if random.bool() {
            assert_eq!(family.persist(&key).unwrap(), oracle.persist(&key));
        }
    }
    pointers
}

/// A batch or a transaction over two families.
pub fn operate_together(families: [&Family; 2], oracles: &mut [Oracle; 2], random: &mut Rng) {
    let (tenant, length) = (families[0].tenant(), random.usize(..10));
    if random.u8(..3) == 0 {
        let mut batch = tenant.batch();
        for _ in 0..length {
            let (at, key, value, ttl) =
                (random.usize(..2), key(random), value(random), ttl(random));
            oracles[at].set(&key, &value, [None, Some(ttl), Some(Duration::ZERO)][length % 3]);
            match length % 3 {
                0 => batch.set(families[at], key, value),
                1 => batch.set_with_ttl(families[at], key, value, ttl),
                _ => batch.delete(families[at], key),
            };
        }
        return batch.commit().unwrap();
    }
    let commits = random.u8(..4) > 0;
    let outcome = tenant.try_transaction(|txn| {
        let mut changed = oracles.clone();
        for _ in 0..2 * length {
            let at = random.usize(..2);
            transact(txn, families[at], &mut changed[at], random);
        }
        if commits { Ok(changed) } else { Err(None::<Error>) }
    });
    match outcome {
        Ok(changed) => *oracles = changed,
        Err(error) => assert!(error.is_none() && !commits, "{error:?}"),
    }
}

fn transact(txn: &mut Transaction, f: &Family, oracle: &mut Oracle, random: &mut Rng) {
    let (key, new, ttl, bounds) = (key(random), value(random), ttl(random), bounds(random));
    match random.u8(..11) {
        0 | 1 => txn.set(f, &key, &new).map(|()| oracle.set(&key, &new, None)),
        2 => txn.set_with_ttl(f, &key, &new, ttl).map(|()| oracle.set(&key, &new, Some(ttl))),
        3 => txn.delete(f, &key).map(|()| oracle.replace(&key, None)),
        4 => txn.get(f, &key).map(|found| assert_eq!(found.map(Vec::from), oracle.get(&key))),
        5 => txn.ttl(f, &key).map(|found| assert_eq!(found, oracle.ttl(&key))),
        6 => txn.expire(f, &key, ttl).map(|was| assert_eq!(was, oracle.expire(&key, Some(ttl)))),
        7 => txn.persist(f, &key).map(|was| assert_eq!(was, oracle.persist(&key))),
        8 => return assert_eq!(txn.incr(f, &key, -2).ok(), oracle.incr(&key, -2)),
        9 => {
            return check_scan(
                txn.prefix(f, &key),
                oracle.matching(|k| k.starts_with(&key)),
                random,
            );
        }
        _ => {
            let expected = oracle.matching(|key| bounds.contains(key));
            return check_scan(txn.range(f, bounds), expected, random);
        }
    }
    .unwrap()
}
