//! The commands about a whole store.

use crate::Shell;

fn filled() -> Shell {
    let shell = Shell::new();
    let people: String = (0..2000).map(|n| format!("{{\"id\":{n},\"n\":{}}}\n", n % 7)).collect();
    shell.import("people.jsonl", people, "--key id").ok();
    shell.ok("index db c n");
    shell.ok("set db settings theme dark --tenant t");
    shell
}

#[test]
fn a_backup_in_another_layout_and_a_compacted_store_hold_the_same() {
    let shell = filled();
    let before = shell.ok("export db c");
    shell.ok("backup db copy --layout file-per-tenant");
    shell.run("backup db copy").fails(2, &["copy"]);
    shell.ok("compact db");
    for store in ["db", "copy"] {
        assert_eq!(shell.ok(&format!("export {store} c")), before);
        assert_eq!(shell.ok(&format!(r#"find {store} c {{"n":6}} --count"#)), "285\n");
        assert_eq!(shell.ok(&format!("get {store} settings theme --tenant t")), "dark\n");
    }
    shell.ok("set copy settings k v --layout file-per-tenant");
}

#[test]
fn lost_documents_are_reported_and_repair_takes_them_out_of_the_index() {
    let shell = filled();
    shell.ok("compact db");
    assert!(shell.ok("verify db").starts_with("ok: ") && shell.ok("repair db").starts_with("ok: "));

    let files = std::fs::read_dir(shell.0.path().join("db/root")).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    let base = paths.find(|path| path.extension().is_some_and(|it| it == "base")).unwrap();
    let (mut bytes, victim) = (std::fs::read(&base).unwrap(), br#"{"id":500,"#);
    let at = bytes.windows(victim.len()).position(|window| window == victim).unwrap();
    bytes[at - at % 4096..][..4096].fill(0xAA);
    std::fs::write(base, bytes).unwrap();

    shell.run("get db c 500").fails(2, &["checksum"]);
    let verified = shell.run("verify db");
    assert!(verified.out.starts_with(b"damaged: "), "{verified:?}");
    verified.fails(1, &["dbkv repair db"]);
    let repaired = shell.run("repair db");
    assert!(String::from_utf8_lossy(&repaired.out).contains("\nlost: "), "{repaired:?}");
    repaired.fails(1, &["data was lost"]);

    shell.ok("verify db");
    let (left, everything) = (shell.ok("export db c").lines().count(), r#"{"n":{"$gte":0}}"#);
    assert!((1800..2000).contains(&left), "{left}");
    assert_eq!(
        shell.ok(&format!("find db c {everything} --explain")),
        format!("use the index on \"n\"; it expects up to {left} entries\n")
    );
    assert_eq!(shell.ok(&format!("find db c {everything} --count")), format!("{left}\n"));
}

#[test]
fn a_store_that_does_not_open_is_damage_and_a_repair_that_loses_nothing_succeeds() {
    let shell = filled();
    std::fs::remove_file(shell.0.path().join("db/root/MANIFEST")).unwrap();
    shell.run("verify db").fails(1, &["damaged"]);
    assert!(shell.ok("repair db").contains("kept in"));
    assert_eq!(shell.ok("export db c").lines().count(), 2000);
}
