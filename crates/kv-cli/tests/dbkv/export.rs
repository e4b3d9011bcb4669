//! Exporting, and importing what was exported.

use crate::{Shell, in_both_layouts, refused};

#[test]
fn export_says_that_ids_are_left_out_and_how_to_keep_them() {
    in_both_layouts(|shell, layout| {
        shell.ok(&format!(r#"put db c ada {{"born":1815}} {layout}"#));
        let ran = shell.run("export db c");
        assert!(ran.err.contains("ids are left out") && ran.err.contains("--with-ids"), "{ran:?}");
        assert_eq!(ran.ok(), "{\"born\":1815}\n");
    });
}

#[test]
fn with_ids_an_export_imports_as_the_same_documents_under_the_same_ids() {
    let deepest = format!("{}{}", "[".repeat(100), "]".repeat(100));
    let documents = [
        ("", "null"),
        ("007", "[{\"id\":1}, 2]"),
        (
            "ada",
            r#"{"id":"other", "z":1.10,"document":123456789012345678901234567890,"z":"\ud800"}"#,
        ),
        ("deep", &deepest),
        ("tab\t\"é\n", "\"text\""),
    ];
    in_both_layouts(|shell, layout| {
        for (id, json) in documents {
            let put = shell.command(&format!("put db c {layout}")).args([id, json]).status();
            assert!(put.unwrap().success());
        }
        let export = shell.run("export db c --with-ids");
        assert_eq!(export.err, "");
        let export = export.ok();
        assert!(export.starts_with("{\"id\":\"\",\"document\":null}\n"), "{export}");
        shell.pipe(&format!("import copy c - --with-ids {layout}"), &export).ok();
        assert_eq!(shell.ok("scan copy c"), shell.ok("scan db c"));

        shell.pipe("import copy c - --with-ids", &export).fails(2, &["line 1", "--replace"]);
        shell.pipe("import copy c - --with-ids --replace", &export).ok();
        assert_eq!(shell.ok("scan copy c"), shell.ok("scan db c"));
        let line = export.lines().next().unwrap();
        assert!(shell.pipe("import copy bare -", line).notes().contains("--with-ids"));
    });
}

#[test]
fn a_document_of_the_greatest_size_comes_back_with_its_id() {
    let shell = Shell::new();
    let largest = format!("\"{}\"", "x".repeat((16 << 20) - 2));
    let id = "\"".repeat(65_000);
    let line = format!("{{\"id\":{},\"document\":{largest}}}\n", serde_json::json!(id));
    shell.import("f.jsonl", &line, "--with-ids").ok();
    assert!(shell.ok("export db c --with-ids") == line);
}

#[test]
fn with_ids_a_line_of_another_shape_is_refused() {
    let first = r#"{"id":"","document":1}"#;
    for (second, cause) in [
        (r#"{"id":"b"}"#, "document"),
        (r#"{"id":"b","document":1,"more":2}"#, "more"),
        (r#"{"id":2,"document":1}"#, "string"),
        (r#"["b",1]"#, "export --with-ids"),
        (first, "duplicate"),
    ] {
        refused("f.jsonl", format!("{first}\n{second}\n"), "--with-ids", &["line 2", cause]);
    }
    refused("f.csv", "id,document\na,b\n", "--with-ids", &["--key"]);
}
