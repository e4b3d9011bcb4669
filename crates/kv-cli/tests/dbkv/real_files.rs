//! Three published data sets import, export unchanged, and give their known counts.

use std::path::PathBuf;

use serde_json::value::RawValue;

use crate::Shell;

fn load(name: &str, key: &str) -> Option<(Shell, String)> {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let folder = std::env::var_os("SHARED_DATA").map_or_else(beside, PathBuf::from);
    if !folder.is_dir() {
        eprintln!("skipped: there is no shared data; set SHARED_DATA");
        return None;
    }
    let (shell, content) =
        (Shell::new(), std::fs::read_to_string(folder.join("documents").join(name)).unwrap());
    shell.import(name, &content, &format!("--key {key}")).ok();
    Some((shell, content))
}

fn assert_exports(shell: &Shell, mut expected: Vec<&str>) {
    let export = shell.ok("export db c");
    let mut lines: Vec<&str> = export.lines().collect();
    lines.sort_unstable();
    expected.sort_unstable();
    assert!(lines == expected, "the export differs from the file");
}

/// Each count is a field, a condition and how many match; without an index, and then with one.
fn assert_counts(shell: &Shell, counts: &[(&str, &str, usize)]) {
    for indexed in [false, true] {
        for (field, condition, expected) in counts {
            if indexed {
                shell.ok(&format!("index db c {field}"));
            }
            let filter = format!(r#"{{"{field}":{condition}}}"#);
            assert_eq!(
                shell.pipe("find db c - --count", &filter).ok(),
                format!("{expected}\n"),
                "{filter}"
            );
            assert_eq!(
                shell.pipe("find db c -", &filter).ok().lines().count(),
                *expected,
                "{filter}"
            );
        }
    }
}

#[test]
fn earthquakes() {
    let Some((shell, content)) = load("earthquakes.jsonl", "id") else { return };
    assert_exports(&shell, content.lines().collect());
    let strongest = || shell.ok("find db c {} --sort -properties.mag --limit 1");
    assert_eq!(strongest(), shell.ok("get db c us1000chhc"));
    assert_counts(
        &shell,
        &[
            ("properties.net", r#""ci""#, 386),
            ("properties.type", r#""quarry blast""#, 13),
            ("properties.felt", "null", 1580),
            ("properties.mag", r#"{"$gte":4.5}"#, 85),
            ("properties.mag", r#"{"$lt":0}"#, 44),
            ("properties.mag", "2.0", 15),
            ("properties.mag", r#"{"$gte":1,"$lte":2}"#, 565),
        ],
    );
    assert_eq!(strongest(), shell.ok("get db c us1000chhc"));
}

#[test]
fn countries() {
    let Some((shell, content)) = load("countries.json", "cca3") else { return };
    let elements: Vec<&RawValue> = serde_json::from_str(&content).unwrap();
    assert_exports(&shell, elements.iter().map(|element| element.get()).collect());
    assert_counts(
        &shell,
        &[
            ("region", r#""Europe""#, 53),
            ("landlocked", "true", 45),
            ("borders", r#""DEU""#, 9),
            ("currencies.EUR", r#"{"$exists":true}"#, 37),
            ("currencies", "[]", 4),
            ("area", r#"{"$gt":1000000}"#, 31),
            ("area", "-1", 1),
            ("cioc", r#""""#, 45),
            ("independent", "true", 194),
            ("independent", "false", 55),
            ("independent", "null", 1),
            ("name.native.jpn.common", r#""日本""#, 1),
        ],
    );
}

#[test]
fn airports() {
    let Some((shell, content)) = load("airports.csv", "iata") else { return };
    let rows: Vec<String> = csv::Reader::from_reader(content.as_bytes())
        .records()
        .map(|row| {
            let row = row.unwrap();
            let [iata, name, city, state, country] =
                [0, 1, 2, 3, 4].map(|at| serde_json::json!(row[at]));
            let text = format!(
                r#""iata":{iata},"name":{name},"city":{city},"state":{state},"country":{country}"#
            );
            format!(r#"{{{text},"latitude":{},"longitude":{}}}"#, &row[5], &row[6])
        })
        .collect();
    assert_eq!(rows.len(), 3376);
    assert_exports(&shell, rows.iter().map(String::as_str).collect());
    assert_eq!(shell.ok("scan db c --prefix S").lines().count(), 220);
    assert_counts(
        &shell,
        &[
            ("state", r#""AK""#, 263),
            ("state", r#""TX""#, 209),
            ("state", r#""CA""#, 205),
            ("state", r#""NA""#, 12),
            ("iata", r#"{"$in":["0E0","0E8"]}"#, 2),
        ],
    );
}
