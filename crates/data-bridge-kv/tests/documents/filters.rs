//! What each operator means, with and without an index.

use data_bridge_kv::{Collection, ErrorKind, Query};

use crate::{collection, ids, in_both_layouts, kind, query, raw};

/// `documents` has a line of "id json" each, and `cases` a line of "filter => ids".
fn check(field: &str, documents: &str, cases: &str) {
    in_both_layouts(|things| check_in(&things, field, documents, cases));
}

fn check_in(things: &Collection, field: &str, documents: &str, cases: &str) {
    for (id, json) in documents.lines().filter_map(|line| line.trim().split_once(' ')) {
        things.put(id, raw(json)).unwrap();
    }
    for indexed in [false, true] {
        for case in cases.trim().lines() {
            let (filter, expected) = case.split_once("=>").unwrap();
            let asked = match filter.trim().split_once(' ') {
                Some(("sort", "up")) => Query::all().sort(field),
                Some(("sort", "down")) => Query::all().sort_descending(field),
                _ => query(filter),
            };
            assert_eq!(ids(things, &asked), expected.trim(), "{filter}, indexed: {indexed}");
            assert_eq!(things.count(&asked).unwrap(), expected.split_whitespace().count());
        }
        things.create_index(field).unwrap();
    }
}

#[test]
fn null_matches_missing_and_negations_match_whatever_the_positive_does_not() {
    check(
        "v",
        r#"a {"v":null}
           b {}
           c {"v":0}
           d {"v":[]}
           e {"v":[null,1]}
           f {"v":false}
           g 7"#,
        r#"{"v":null} => a b e g
           {"v":{"$ne":null}} => c d f
           {"v":{"$exists":true}} => a c d e f
           {"v":{"$exists":false}} => b g
           {"v":{"$gte":null}} => a b e g
           {"v":{"$gt":null}} =>
           {"v":{"$in":[null,false]}} => a b e f g
           {"v":{"$in":[]}} =>
           {"v":{"$nin":[0,1]}} => a b d f g
           {"v":{"$not":{"$gt":0}}} => a b c d f g
           {"v":[]} => d
           sort up => d a b e g c f
           sort down => f e c g b a d"#,
    );
}

#[test]
fn numbers_compare_by_value_and_ranges_stay_within_a_type() {
    check(
        "v",
        r#"a {"v":2}
           b {"v":2.0}
           c {"v":"2"}
           d {"v":9007199254740993}
           e {"v":9007199254740992.0}
           f {"v":-0.0}
           g {"v":true}
           h {"\u0076":"\u0032"}"#,
        r#"{"v":2e0} => a b
           {"v":"2"} => c h
           {"v":0} => f
           {"v":9007199254740992} => e
           {"v":{"$gt":9007199254740992}} => d
           {"v":{"$lt":3}} => a b f
           {"v":{"$gte":""}} => c h
           {"v":{"$gt":false}} => g
           {"v":{"$gt":0,"$lt":"9"}} =>
           {"$or":[{"v":0},{"v":{"$lte":2}},{"v":true}]} => a b f g
           {"$and":[{"v":{"$gte":2}},{"$not":{"v":2}}]} => d e
           sort up => f a b e d c h g"#,
    );
}

#[test]
fn an_array_matches_as_a_whole_or_by_any_element() {
    check(
        "v",
        r#"a {"v":[1,9]}
           b {"v":[9,1]}
           c {"v":[[1,9],3]}
           d {"v":5}
           e {"v":{"x":1,"y":2}}"#,
        r#"{"v":1} => a b
           {"v":[1,9]} => a c
           {"v":{"$gt":4,"$lt":6}} => a b d
           {"v":{"$ne":9}} => c d e
           {"v":{"$in":[1,9,3]}} => a b c
           {"v.0":9} => b
           {"v.0.1":9} => c
           {"v":{"y":2,"x":1.0}} => e
           {"v":{"x":1}} =>
           sort up => a b c d e
           sort down => c e b a d"#,
    );
}

#[test]
fn a_path_goes_through_the_objects_of_an_array() {
    check(
        "v.w",
        r#"a {"v":[{"w":1},{"w":[2,3]}]}
           b {"v":[{"w":1},{}]}
           c {"v":[4]}
           d {"v":4}
           e {"v":[[{"w":1}]]}
           f {"v":{"w":0,"w":3}}"#,
        r#"{"v.w":1} => a b
           {"v.w":3} => a f
           {"v.w":null} => b d
           {"v.w":{"$exists":false}} => c d e
           {"v.1.w":2} => a"#,
    );
}

/// MongoDB 8.3 gives these answers, except that it also takes "d" to have null at `v.0`.
#[test]
fn a_numeric_part_is_both_a_position_and_a_name() {
    check(
        "v.0",
        r#"a {"v":[{"0":1}]}
           b {"v":[1]}
           c {"v":[5,{"0":1}]}
           d {"v":[{"x":1}]}
           e {"v":[[1]]}
           f {"v":{"0":1}}
           g {"v":[{"0":[1,7]}]}
           h {"v":[{"0":{"x":1}}]}
           i {"v":[[{"0":1}]]}
           j {"v":[5,{"0":null}]}"#,
        r#"{"v.0":1} => a b c f g
           {"v.0":7} => g
           {"v.0":{"0":1}} => a
           {"v.0":{"$ne":1}} => d e h i j
           {"v.0":{"$gt":1,"$lt":6}} => c g j
           {"v.0":null} => j
           {"v.0.x":1} => d h
           {"v.0.0":1} => a e g i"#,
    );
}

#[test]
fn a_path_that_reads_both_ways_at_every_level_is_followed_in_little_time() {
    let document = format!("a {}1{}", r#"[{"0":"#.repeat(50), "}]".repeat(50));
    let path = ["0"; 75].join(".");
    check(&path, &document, &format!("{{\"{path}\":1}} => a\n{{\"{path}\":2}} =>"));
}

#[test]
fn objects_compare_by_their_names_before_their_values() {
    check(
        "v",
        r#"a {"v":{"a":"x"}}
           b {"v":{"b":1}}
           c {"v":{"z":0,"a":2}}"#,
        r#"{"v":{"$lt":{"b":1}}} => a c
           sort up => c a b"#,
    );
}

#[test]
fn after_a_leading_dot_brackets_name_any_field() {
    check(
        ".[v.w]",
        r#"a {"v.w":2}
           b {"v":{"w":2}}
           c {"v.w":1,"$ref":1,"":{"a]b.":[{"[x]":1}]}}
           d {"[v":{"w]":2},"v\\":{"w":2}}"#,
        r#"{".[v.w]":2} => a
           {"v.w":2} => b
           {".[v].w":2} => b
           {"[v.w]":2} => d
           {"v\\.w":2} => d
           {".[$ref]":1} => c
           {".[].[a]]b.].0.[[x]]]":1} => c
           sort up => b d c a"#,
    );
}

#[test]
fn all_size_and_elem_match_look_at_an_array_as_a_whole() {
    check(
        "v",
        r#"a {"v":[1,5,9]}
           b {"v":[1,9]}
           c {"v":5}
           d {"v":[[1,5]]}
           e {"v":[]}
           f {"v":[{"n":1,"m":2},{"n":2,"m":1}]}
           g {"v":[{"n":1,"m":1}]}"#,
        r#"{"v":{"$all":[9,1]}} => a b
           {"v":{"$all":[5]}} => a c
           {"v":{"$all":[[1,5]]}} => d
           {"v":{"$all":[]}} =>
           {"v":{"$size":1}} => d g
           {"v":{"$size":0}} => e
           {"v":{"$not":{"$size":2}}} => a c d e g
           {"v":{"$gt":2,"$lt":8}} => a b c
           {"v":{"$elemMatch":{"$gt":2,"$lt":8}}} => a
           {"v.n":1,"v.m":1} => f g
           {"v":{"$elemMatch":{"n":1,"m":1}}} => g
           {"v":{"$all":[{"$elemMatch":{"n":1}},{"$elemMatch":{"n":2}}]}} => f"#,
    );
}

#[test]
fn a_regex_matches_strings_as_in_mongodb() {
    check(
        "v",
        r#"a {"v":"Refund now"}
           b {"v":["x","refund"]}
           c {"v":"no\nrefund\n"}
           d {"v":7}
           e {"v":"\u0663"}
           f {"v":"r7"}"#,
        r#"{"v":{"$regex":"^refund"}} => b
           {"v":{"$regex":"^refund","$options":"i"}} => a b
           {"v":{"$regex":"^refund","$options":"m"}} => b c
           {"v":{"$regex":"fund$"}} => b c
           {"v":{"$regex":"^re?"}} => b f
           {"v":{"$regex":"\\d"}} => f
           {"v":{"$not":{"$regex":"fund"}}} => d e f"#,
    );
}

#[test]
fn a_regex_that_would_backtrack_without_end_ends() {
    let things = collection();
    things.put("a", &serde_json::json!({"v": "a".repeat(20_000) + "!"})).unwrap();
    assert_eq!(ids(&things, &query(r#"{"v":{"$regex":"^(a+)+$"}}"#)), "");
}

#[test]
fn a_bad_filter_is_refused_by_name() {
    for (filter, named) in [
        (r#"{"a":{"$type":"string"}}"#, "$type"),
        (r#"{"a":{"$regex":"(x"}}"#, "unclosed group"),
        (r#"{"a":{"$regex":"(x)\\1"}}"#, "backreferences"),
        (r#"{"a":{"$regex":"(x{1000}){1000}"}}"#, "size limit"),
        (r#"{"a":{"$regex":"x","$options":"g"}}"#, "'g'"),
        (r#"{"a":{"$options":"i"}}"#, "needs a $regex"),
        (r#"{"a":{"$all":1}}"#, "$all"),
        (r#"{"a":{"$elemMatch":1}}"#, "$elemMatch"),
        (r#"{"$nor":[{}]}"#, "$nor"),
        (r#"{"$or":[{"a":{"$not":{"$size":-1}}}]}"#, "$size"),
        (r#"{"a":{"$gt":1,"plain":2}}"#, "plain"),
        (r#"{"a":{"$in":1}}"#, "$in"),
        (r#"{"a":{"$exists":"no"}}"#, "$exists"),
        (r#"{"a":{"$not":1}}"#, "$not"),
        (r#"{"$and":[]}"#, "$and"),
        (r#"{"a..b":1}"#, "a..b"),
        (r#"{".[a.b":1}"#, "bracket"),
        (r#"{".[a]b":1}"#, "bracket"),
        (r#"{".[a].":1}"#, "empty part"),
        ("[]", "object"),
        ("{a:1}", "not valid JSON"),
    ] {
        let error = Query::parse(filter).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(named), "{error}");
    }
    assert_eq!(kind(Query::parse(&r#"{"$not":"#.repeat(100_000))), ErrorKind::TooLarge);
    assert_eq!(kind(collection().find(&Query::all().sort(""))), ErrorKind::InvalidInput);
}
