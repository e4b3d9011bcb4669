//! Importing JSON, and the checks that every import makes before it writes.

use crate::{Shell, imported, refused, resaved};

const LINES: &str = "{\"id\": \"b\", \"city\": \"Orléans ]\\\"\"}\n{\"id\":10,\"n\":1.10}\n";

#[test]
fn json_as_people_save_it_gives_the_same_documents() {
    for content in resaved(LINES) {
        assert_eq!(imported("f.txt", content, ""), LINES);
    }
    for name in ["f.json", "f.jsonl"] {
        assert_eq!(imported(name, format!("[{}]", LINES.trim().replace('\n', ",\n")), ""), LINES);
    }
    assert_eq!(
        imported("f.json", "[\n {\n  \"a\": \"x y\"\n },\n 2\n]", ""),
        "{\"a\":\"x y\"}\n2\n"
    );
    assert_eq!(
        imported("f.json", "{\n \"a\": 1\n}\n\u{FEFF}{\n \"a\": 2\n}", ""),
        "{\"a\":1}\n{\"a\":2}\n"
    );
    assert_eq!(imported("f.txt", "[1,2]\n[3]\n", ""), "[1,2]\n[3]\n");
    assert_eq!(imported("f.json", " [ ] ", "") + &imported("f.csv", "", ""), "");
}

#[test]
fn a_key_is_a_strings_text_or_a_numbers_digits() {
    let shell = Shell::new();
    shell.pipe("import db c - --key id", LINES).ok();
    assert_eq!(shell.ok("get db c 10"), "{\"id\":10,\"n\":1.10}\n");
    shell.pipe("import db c - --key a.id", r#"{"a":{"id":"\u00e9"}}"#).ok();
    shell.ok("get db c é");
}

#[test]
fn bad_json_names_its_line() {
    let deep = format!("1\n{}{}", "[".repeat(101), "]".repeat(101));
    let huge = format!("1\n\"{}\"", "x".repeat(17 << 20));
    for (content, flags, mentions) in [
        ("{\"a\":1}\n\n{\"a\":\n{\"a\":3}\n", "", ["line 3", "not valid JSON"]),
        ("{\"a\":1}\n{\"a\":\"x}\n{\"a\":3}\n", "", ["line 2", "not valid JSON"]),
        ("{\"a\":1}\n{\"a\":NaN}\n", "", ["line 2", "near {\"a\":NaN}"]),
        ("[1,\n2", "", ["line 2", "cut short"]),
        ("[1,\n2,]", "", ["line 2", "comma"]),
        ("[1,\n2 3]", "", ["line 2", "comma"]),
        ("[1,\n2] [3]", "", ["line 2", "--format jsonl"]),
        ("[{\"k\":1},{}]", "--key k", ["element 2", "no key field"]),
        ("{\"k\":1}\n{\"k\":null}", "--key k", ["line 2", "string or a number"]),
        ("{\"k\":1}\n{\"k\":2}\n{\"k\":\"1\"}", "--key k", ["line 3", "on line 1"]),
        ("[{\"k\":2},{\"k\":1},{\"k\":2},{\"k\":1}]", "--key k", ["(element 3):", "(element 1)"]),
        (&deep, "", ["line 2", "100 deep"]),
        (&huge, "", ["line 2", "16 MiB"]),
    ] {
        refused("f.json", content, flags, &mentions);
    }
}

#[test]
fn an_uncertain_encoding_names_the_flag_that_settles_it() {
    let russian = "{\"city\":\"Нижний Новгород\"}\n";
    let saved = encoding_rs::WINDOWS_1251.encode(russian).0;
    refused("f.jsonl", &saved, "", &["line 1", "--encoding windows-1251"]);
    assert_eq!(imported("f.jsonl", &saved, "--encoding windows-1251"), russian);
    refused("f.jsonl", b"\"caf\xC3\xA9\"\n\"caf\xE9\"\n", "", &["line 2", "--encoding"]);
    refused("f.jsonl", b"\xEF\xBB\xBF1\n\"caf\xE9\"\n", "", &["line 2", "not valid UTF-8"]);
    refused("f.csv", b"PK\x03\x04rest", "", &["workbook"]);
}

#[test]
fn a_clash_with_the_collection_leaves_it_as_it_was() {
    let shell = Shell::new();
    shell.ok(r#"put db c old {"id":"old","mail":"m"}"#);
    shell.ok("index db c mail --unique");
    let before = shell.ok("export db c");
    let good: String = (0..600).map(|n| format!("{{\"id\":{n},\"mail\":{n}}}\n")).collect();
    for (last, flags, cause) in [
        (r#"{"id":"old"}"#, "--key id", "--replace"),
        (r#"{"id":"new","mail":"m"}"#, "--key id --replace", "unique"),
        (r#"{"mail":7.0}"#, "", "on line 8"),
    ] {
        shell.import("f.jsonl", format!("{good}{last}"), flags).fails(2, &["line 601", cause]);
        assert_eq!(shell.ok("export db c"), before);
    }
    shell.import("f.jsonl", r#"{"id":"old","mail":"m","v":2}"#, "--key id --replace").ok();
    assert!(shell.ok("get db c old").contains("\"v\":2"));
}
