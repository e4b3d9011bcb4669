//! Each command's output and exit status.

use std::io::Read;

use crate::Shell;

#[test]
fn keys_are_set_read_scanned_and_deleted_within_their_tenant() {
    let shell = Shell::new();
    shell.ok("set db c b -2 --layout file-per-tenant");
    shell.ok(r"set db c a1 C:\new --ttl 1h");
    shell.ok("set db c a2 gone --ttl 0s");
    shell.ok("set db c a3 other --tenant t");
    assert_eq!(shell.ok("get db c a1"), "C:\\new\n");
    assert_eq!(shell.ok("scan db c"), "a1\tC:\\new\nb\t-2\n");
    assert_eq!(shell.ok("scan db c --limit 1"), shell.ok("scan db c --prefix a"));
    assert_eq!(shell.ok("scan db c --tenant t"), "a3\tother\n");
    shell.ok("delete db c b");
    for absent in
        ["get db c b", "delete db c b", "get db c a2", "get db d b", "get db c b --tenant u"]
    {
        shell.run(absent).fails(1, &["has no"]);
    }
    shell.run("set db c k v --layout single-file").fails(2, &["layout"]);
}

#[test]
fn binary_keys_and_values_survive_printing_and_pasting() {
    let shell = Shell::new();
    let every_byte: Vec<u8> = (0..=255).collect();
    shell.pipe(r#"set db c b"\x00\xff" -"#, &every_byte).ok();
    let printed = shell.ok("scan db c");
    let (key, value) = printed.trim_end().split_once('\t').unwrap();
    assert_eq!(key, r#"b"\x00\xff""#);
    assert!(!value.contains(char::is_control));
    assert!(shell.command("set db copy").args([key, value]).status().unwrap().success());
    assert_eq!(shell.run(&format!("get db copy {key} --raw")).out, every_byte);
}

#[test]
fn documents_are_put_patched_indexed_and_found() {
    let shell = Shell::new();
    shell.ok(r#"put db c a {"z":1.50,"n":1}"#);
    shell.pipe("put db c b -", "\u{FEFF}{\n  \"n\": 2,\n  \"s\": \"x \\\" y\"\n}\n").ok();
    assert_eq!(shell.ok(r#"patch db c a {"n":3}"#), "{\"z\":1.50,\"n\":3}\n");
    shell
        .run(r#"patch db c a [{"op":"remove","path":"/z"},{"op":"remove","path":"/z"}]"#)
        .fails(2, &["operation 2"]);
    shell.run("patch db c absent {}").fails(1, &["absent"]);
    assert_eq!(shell.ok("get db c a"), "{\"z\":1.50,\"n\":3}\n");
    assert_eq!(shell.ok("scan db c --prefix b"), "b\t{\"n\":2,\"s\":\"x \\\" y\"}\n");

    shell.ok("index db c n --unique");
    shell.run(r#"put db c twin {"n":2}"#).fails(2, &["unique"]);
    assert_eq!(shell.ok("find db c {} --sort -n --limit 1"), shell.ok("get db c a"));
    assert_eq!(shell.ok(r#"find db c {"n":{"$gt":0}} --count"#), "2\n");
    assert_eq!(shell.ok(r#"find db c {"n":9}"#), "");
    assert_eq!(
        shell.ok(r#"find db c {"n":2} --explain"#),
        "use the index on \"n\"; it expects 1 entry\n"
    );
    shell.run(r#"find db c {"n":{"$near":1}}"#).fails(2, &["$near"]);
    shell.ok("index db c n --drop");
    shell.run("index db c n --drop").fails(1, &["no index"]);
    shell.run("set db c k v").fails(2, &["collection"]);
    shell.ok("delete db c a");
    assert_eq!(shell.ok("export db c").lines().count(), 1);
}

#[test]
fn reading_and_bad_input_create_nothing() {
    let shell = Shell::new();
    let reads = ["get db c k", "scan db c", "find db c {}", "export db c", "stats db"];
    for line in reads.iter().chain(&[
        "compact db",
        "verify db",
        "repair db",
        "backup db copy",
        "delete db c k",
        "patch db c k {}",
        "index db c f",
        "put db c k {oops",
        "import db c absent.csv",
    ]) {
        shell.run(line).fails(2, &["dbkv: "]);
        assert!(!shell.has_store(), "{line}");
    }
    shell.ok("set db kept k v");
    shell.run("export db typo").fails(2, &["typo", "kept"]);
    shell.run("scan db kept --tenant typo").fails(2, &["typo", "default"]);
    shell.run("export db kept").fails(2, &["family"]);
    let stats = shell.ok("stats db");
    assert!(stats.contains("kept") && !stats.contains("typo"), "{stats}");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::new();
    shell.import("many.jsonl", format!("\"{}\"\n", "x".repeat(1000)).repeat(1000), "").ok();
    let mut child = shell.command("export db c").spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn help_and_completions_cover_the_commands() {
    let shell = Shell::new();
    assert!(shell.ok("find --help").contains("$gte"));
    assert!(shell.ok("completions bash").contains("--header-line"));
    shell.run("frobnicate").fails(2, &["Usage"]);
}

#[test]
fn the_cause_of_an_io_error_is_printed_once() {
    let too_long = "x".repeat(300);
    let ran = Shell::new().run(&format!("set {too_long} c k v"));
    assert_eq!(ran.err.matches("os error").count(), 1, "{ran:?}");
}
