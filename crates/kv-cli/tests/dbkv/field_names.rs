//! Fields that a plain dotted path cannot name.

use crate::{Shell, imported, in_both_layouts, refused};

const IRIS: &str = "Species,Petal.Length\nsetosa,1.4\nvirginica,6.0\n";

#[test]
fn import_says_how_to_name_a_column_with_a_dot_and_that_name_works_everywhere() {
    in_both_layouts(|shell, layout| {
        let notes = shell.import("iris.csv", IRIS, &format!("--key Species {layout}")).notes();
        assert!(notes.contains(".[Petal.Length]"), "{notes}");
        let longest = shell.ok("get db c virginica");
        for plan in [
            "scan the whole collection",
            "use the index on \".[Petal.Length]\"; it expects 1 entry",
        ] {
            let find = r#"find db c {".[Petal.Length]":{"$gt":2}}"#;
            assert_eq!(shell.ok(find), longest);
            assert_eq!(shell.ok(&format!("{find} --explain")).trim_end(), plan);
            assert_eq!(shell.ok("find db c {} --sort -.[Petal.Length] --limit 1"), longest);
            shell.ok("index db c .[Petal.Length]");
        }
        shell.ok("verify db");
        shell.ok("index db c .[Petal.Length] --drop");
    });
}

#[test]
fn the_flags_of_import_take_a_name_in_brackets() {
    let by_name = imported("iris.csv", IRIS, "--key Petal.Length");
    assert_eq!(imported("iris.csv", IRIS, "--key .[Petal.Length]"), by_name);
    assert_eq!(imported("iris.csv", IRIS, "--text .[Petal.Length]"), by_name);

    let json = r#"{"user":{"e.mail":"ada"},"":{"id":"bob"}}"#;
    refused("f.jsonl", json, "--key user.e.mail", &[".user.[e.mail]"]);
    let shell = Shell::new();
    assert!(
        shell.import("f.jsonl", json, "--key .user.[e.mail]").notes().contains(".user.[e.mail]")
    );
    shell.import("f.jsonl", json, "--key .id").ok();
    assert_eq!(shell.ok("get db c ada"), shell.ok("get db c bob"));
}

#[test]
fn a_plain_path_that_spells_a_name_with_a_dot_is_noted() {
    let shell = Shell::new();
    shell.import("iris.csv", IRIS, "").ok();
    for line in [
        r#"find db c {"Petal.Length":1.4}"#,
        r#"find db c {"$or":[{"Petal.Length":1.4}]} --count"#,
        "find db c {} --sort -Petal.Length",
        "index db c Petal.Length",
    ] {
        assert!(shell.run(line).notes().contains(".[Petal.Length]"), "{line}");
    }
    assert_eq!(shell.run(r#"find db c {"Species":"Petal.Length"}"#).notes(), "");
}
