//! JSON Patch and Merge Patch.

use std::path::PathBuf;
use std::time::Duration;

use data_bridge_kv::{Document, ErrorKind, Patch, Result, Ttl};
use serde_json::{Value, json};

use crate::{collection, in_both_layouts, kind, raw, text};

/// Also checks that the result is what was stored, and that a failure stored nothing.
fn patched(document: &str, patch: Result<Patch>) -> Result<Document> {
    let things = collection();
    things.put("d", raw(document)).unwrap();
    let outcome = patch.and_then(|patch| things.patch("d", &patch));
    assert_eq!(text(&things, "d"), outcome.as_ref().map_or(document, Document::json));
    outcome
}

#[test]
fn the_published_cases_of_rfc_6902_pass() {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let folder = std::env::var_os("SHARED_DATA").map_or_else(beside, PathBuf::from);
    if !folder.is_dir() {
        return eprintln!("skipped: there is no shared data; set SHARED_DATA");
    }
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(folder.join("json-patch/spec_tests.json")).unwrap())
            .unwrap();
    let enabled: Vec<&Value> = cases.iter().filter(|case| case["disabled"] != true).collect();
    assert_eq!(enabled.len(), 16);
    for case in enabled {
        let outcome = patched(&case["doc"].to_string(), Patch::operations(&case["patch"]));
        let result = outcome.ok().map(|document| document.parse::<Value>().unwrap());
        assert_eq!(result.as_ref(), case.get("expected"), "{}", case["comment"]);
    }
}

#[test]
fn operations_apply_in_order_and_leave_the_rest_of_the_text_alone() {
    let document = r#"{"z":1.10,"big":123456789012345678901234567890,"l":[1,2],"a/b":{"~":0}}"#;
    let patch = r#"[
        {"op":"test","path":"/z","value":1.1},
        {"op":"add","path":"/l/-","value":1e2},
        {"op":"move","from":"/l/0","path":"/l/2"},
        {"op":"copy","from":"/l","path":"/new"},
        {"op":"remove","path":"/new/1"},
        {"op":"move","from":"/z","path":"/z"},
        {"op":"replace","path":"/a~1b/~0","value":null}]"#;
    assert_eq!(
        patched(document, Patch::operations(raw(patch))).unwrap().json(),
        r#"{"z":1.10,"big":123456789012345678901234567890,"l":[2,1e2,1],"a/b":{"~":null},"new":[2,1]}"#
    );
}

#[test]
fn a_failed_patch_changes_nothing_and_names_its_step() {
    for (second, expected) in [
        (json!({"op": "test", "path": "/l/0", "value": "1"}), ErrorKind::Conflict),
        (json!({"op": "remove", "path": "/absent"}), ErrorKind::InvalidInput),
        (json!({"op": "remove", "path": ""}), ErrorKind::InvalidInput),
        (json!({"op": "replace", "path": "/l/-", "value": 1}), ErrorKind::InvalidInput),
        (json!({"op": "add", "path": "/l/2", "value": 1}), ErrorKind::InvalidInput),
        (json!({"op": "add", "path": "/l/00", "value": 1}), ErrorKind::InvalidInput),
        (json!({"op": "add", "path": "l", "value": 1}), ErrorKind::InvalidInput),
        (json!({"op": "add", "path": "/~2", "value": 1}), ErrorKind::InvalidInput),
        (json!({"op": "add", "path": "/x"}), ErrorKind::InvalidInput),
        (json!({"op": "move", "from": "/l", "path": "/l/0"}), ErrorKind::InvalidInput),
        (json!({"op": "spam", "path": "/l"}), ErrorKind::InvalidInput),
    ] {
        let patch =
            Patch::operations(&json!([{"op": "add", "path": "/first", "value": 1}, second]));
        let error = patched(r#"{"l":[1]}"#, patch).unwrap_err();
        assert_eq!(error.kind(), expected, "{second}");
        assert!(error.to_string().starts_with("operation 2 "), "{error}");
    }
}

#[test]
fn an_operation_that_repeats_a_member_is_refused() {
    in_both_layouts(|things| {
        things.put("d", raw(r#"{"a":1,"b":2}"#)).unwrap();
        let apply = |operation: &str| {
            things.patch("d", &Patch::operations(raw(&format!("[{operation}]")))?)
        };
        for (operation, name) in [
            (r#"{"op":"add","path":"/a","value":0,"op":"remove"}"#, "op"),
            (r#"{"op":"remove","\u006fp":"remove","path":"/a"}"#, "op"),
            (r#"{"op":"remove","path":"/a","path":"/b"}"#, "path"),
            (r#"{"op":"add","path":"/a","value":0,"value":1}"#, "value"),
            (r#"{"op":"move","from":"/a","from":"/b","path":"/c"}"#, "from"),
        ] {
            let error = apply(operation).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(&format!("more than one {name:?}")), "{error}");
        }
        // The RFC has members that an operation does not define ignored.
        let unused = apply(r#"{"op":"remove","path":"/a","value":0,"value":1}"#);
        assert_eq!(unused.unwrap().json(), r#"{"b":2}"#);
    });
}

#[test]
fn a_patch_that_grows_without_bound_is_too_large() {
    let double = json!({"op": "copy", "from": "", "path": "/-"});
    let deepen = json!({"op": "copy", "from": "", "path": "/0"});
    let wide = json!(["x".repeat(1 << 20)]).to_string();
    assert_eq!(kind(patched(&wide, Patch::operations(&vec![double; 60]))), ErrorKind::TooLarge);
    let deep = format!("{}{}", "[".repeat(100), "]".repeat(100));
    assert_eq!(kind(patched(&deep, Patch::operations(&[deepen]))), ErrorKind::TooLarge);
}

#[test]
fn a_merge_patch_replaces_members_and_null_removes_them() {
    for (document, patch, expected) in [
        (
            r#"{"z":1.0,"a":2,"m":3}"#,
            r#"{"a":null,"z":[null],"b":4}"#,
            r#"{"z":[null],"m":3,"b":4}"#,
        ),
        (r#"{"a":{"x":1,"y":2}}"#, r#"{"a":{"x":null,"z":{"n":null}}}"#, r#"{"a":{"y":2,"z":{}}}"#),
        (r#"{"kept":null}"#, r#"{"absent":null}"#, r#"{"kept":null}"#),
        ("[1]", r#"{"a":1}"#, r#"{"a":1}"#),
        (r#"{"a":1}"#, "null", "null"),
    ] {
        assert_eq!(patched(document, Patch::merge(raw(patch))).unwrap().json(), expected);
    }
}

#[test]
fn concurrent_patches_all_land_and_keep_the_expiry() {
    let things = collection();
    let append = Patch::operations(&json!([{"op": "add", "path": "/-", "value": 0}])).unwrap();
    assert_eq!(kind(things.patch("d", &append)), ErrorKind::NotFound);
    things.put_with_ttl("d", raw("[]"), Duration::from_secs(3600)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| _ = things.patch("d", &append).unwrap()));
        }
    });
    assert_eq!(things.get("d").unwrap(), Some(vec![0; 200]));
    assert!(matches!(things.ttl("d").unwrap(), Some(Ttl::In(_))));
}

#[test]
fn increments_from_many_threads_all_count_and_leave_the_rest_of_the_text() {
    let things = collection();
    things.put("d", raw(r#"{"big":9007199254740993,"f":0.5,"s":"x","kept":1.10}"#)).unwrap();
    let add = Patch::increment(raw(r#"{"big":1,"f":0.25,"new.n":-1}"#)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| _ = things.patch("d", &add).unwrap()));
        }
    });
    let expected = r#"{"big":9007199254741193,"f":50.5,"s":"x","kept":1.10,"new":{"n":-200}}"#;
    for amounts in [r#"{"f":1,"s":1}"#, r#"{"s.n":1}"#, r#"{"f":"1"}"#, r#"{"f":1e999}"#] {
        let patched = Patch::increment(raw(amounts)).and_then(|add| things.patch("d", &add));
        assert!(patched.is_err(), "{amounts}");
    }
    assert_eq!(text(&things, "d"), expected);
}
