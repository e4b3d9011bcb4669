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
