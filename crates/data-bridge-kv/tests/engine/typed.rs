//! Typed families.

use data_bridge_kv::{DecodeKey, ErrorKind, Store};
use serde::{Deserialize, Serialize};
use std::fmt::Debug;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct User {
    name: String,
    logins: u32,
}

fn sorts_naturally<K: DecodeKey + Ord + Debug>(mut keys: Vec<K>) {
    let family = Store::in_memory().unwrap().family("f").unwrap().typed::<K, ()>();
    keys.iter().for_each(|key| family.set(key, &()).unwrap());
    keys.sort();
    keys.dedup();
    assert_eq!(Vec::from_iter(family.iter().map(|row| row.unwrap().0)), keys);
}

#[test]
fn keys_sort_in_their_natural_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || -> String {
        (0..random.usize(..4)).map(|_| random.choice(['\0', '\u{1}', 'a', 'ÿ']).unwrap()).collect()
    };
    sorts_naturally(vec![i64::MAX, -1, 0, 256, 1, -256, i64::MIN]);
    sorts_naturally(vec![256_u32, 1, u32::MAX, 0]);
    sorts_naturally((0..200).map(|_| word()).collect());
    sorts_naturally((0..500).map(|n| (word(), word(), n % 5 - 2_i16)).collect());
}

#[test]
fn ranges_and_prefixes_follow_the_keys_parts() {
    let family = Store::in_memory().unwrap().family("f").unwrap().typed::<(String, u32), u32>();
    for (at, (name, day)) in (0..).zip([("a", 9), ("a", 10), ("a", 300), ("ab", 1)]) {
        family.set(&(name.to_owned(), day), &at).unwrap();
    }
    assert!(family.prefix("a").map(|row| row.unwrap().1).eq([0, 1, 2]));
    assert!(family.range(("a".to_owned(), 10)..).rev().map(|row| row.unwrap().1).eq([3, 2, 1]));
}

#[test]
fn values_come_back_and_the_wrong_type_is_an_error() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    let users = family.typed::<u64, User>();
    users.set(&7, &User { name: "Ada".into(), logins: 1 }).unwrap();
    users.update(&7, |user| user.map(|user| User { logins: user.logins + 1, ..user })).unwrap();
    assert_eq!(users.get(&7).unwrap(), Some(User { name: "Ada".into(), logins: 2 }));
    assert_eq!(family.typed::<u64, u8>().get(&7).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(family.typed::<u16, User>().iter().next().unwrap().is_err());
}

#[test]
fn no_bytes_make_a_typed_read_panic_or_ask_for_huge_memory() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = || -> Vec<u8> {
        (0..random.usize(..14))
            .map(|_| random.choice([0, 1, 2, 97, 252, 253, 255]).unwrap())
            .collect()
    };
    (0..3000)
        .for_each(|n: u16| family.set([&n.to_be_bytes()[..], &bytes()].concat(), bytes()).unwrap());
    assert!(family.typed::<(u16, String), User>().iter().filter(Result::is_err).count() > 2000);
    let lists = family.typed::<u16, Vec<String>>();
    assert!(
        family.iter().filter(|row| lists.decode_value(&row.as_ref().unwrap().1).is_err()).count()
            > 2000
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Event {
    Opened { by: String },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct LaterUser {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mail: Option<String>,
}

#[test]
fn a_value_that_bincode_could_not_read_back_is_refused_for_a_codec_that_takes_it() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    let event = Event::Opened { by: "Ada".into() };
    let user = LaterUser { name: "Ada".into(), mail: None };
    let refused = [family.typed::<u8, _>().set(&1, &event), family.typed::<u8, _>().set(&2, &user)];
    for error in refused.map(Result::unwrap_err) {
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("Cbor"));
    }
    assert_eq!(family.iter().count(), 0);
}

#[cfg(feature = "cbor")]
#[test]
fn with_cbor_a_struct_can_gain_and_lose_fields_and_an_enum_can_be_tagged() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    family.typed_cbor::<u8, _>().set(&1, &User { name: "Ada".into(), logins: 1 }).unwrap();
    let later = family.typed_cbor::<u8, LaterUser>().get(&1).unwrap();
    assert_eq!(later, Some(LaterUser { name: "Ada".into(), mail: None }));
    let events = family.typed_cbor::<u8, Event>();
    assert_eq!(events.get(&1).unwrap_err().kind(), ErrorKind::InvalidInput);
    events.set(&2, &Event::Opened { by: "Ada".into() }).unwrap();
    assert_eq!(events.get(&2).unwrap(), Some(Event::Opened { by: "Ada".into() }));
}

#[cfg(feature = "cbor")]
#[test]
fn neither_codec_misreads_the_others_number() {
    let family = Store::in_memory().unwrap().family("f").unwrap();
    let (bincode, cbor) = (family.typed::<u8, i64>(), family.typed_cbor::<u8, i64>());
    bincode.set(&1, &7).and(cbor.set(&2, &7)).unwrap();
    for crossed in [cbor.get(&1), bincode.get(&2)] {
        assert_eq!(crossed.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
