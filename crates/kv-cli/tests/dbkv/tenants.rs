//! Paging, watching, and moving and metering tenants.

use crate::{Shell, in_both_layouts};

const TICKETS: &str = "id,state,at,body\na,open,1,x\nb,open,1,x\nc,done,2,x\nd,open,3,x\n";

#[test]
fn a_page_ends_with_the_flag_that_gives_the_next() {
    let shell = Shell::new();
    shell.import("t.csv", TICKETS, "--key id").ok();
    shell.ok("index db c state at");
    let find = r#"find db c {"state":"open"} --sort -at --fields id --limit 2"#;
    assert!(shell.ok(&format!("{find} --explain")).starts_with(r#"use the index on "state, at";"#));
    let first = shell.run(find);
    let cursor = first.err.trim_end().split_once(" --after ").unwrap().1.to_owned();
    assert_eq!(first.ok(), "{\"id\":\"d\"}\n{\"id\":\"b\"}\n");
    let last = shell.run(&format!("{find} --after {cursor}"));
    assert_eq!((last.err.clone(), last.ok()), (String::new(), "{\"id\":\"a\"}\n".to_owned()));
    shell.run(&format!("find db c {{}} --after {cursor}")).fails(2, &["another sort"]);
}

#[test]
fn a_tenant_moves_through_a_pipe_and_a_cut_dump_leaves_nothing() {
    in_both_layouts(|shell, layout| {
        shell.import("t.csv", TICKETS, "--key id --tenant acme").ok();
        let dump = shell.run("dump db - --tenant acme").out;
        let load = format!("load new - --tenant other {layout}");
        shell.pipe(&load, &dump[..dump.len() - 1]).fails(2, &["cut short"]);
        shell.pipe(&load, TICKETS).fails(2, &["not the dump"]);
        assert!(!shell.0.path().join("new").exists());
        shell.pipe(&load, &dump).ok();
        assert_eq!(shell.ok("export new c --tenant other"), shell.ok("export db c --tenant acme"));
        shell.pipe(&load, &dump).fails(2, &["already"]);
    });
}

#[test]
fn a_quota_refuses_growth_and_shows_in_the_statistics() {
    let shell = Shell::new();
    shell.ok("set db f a 12345");
    shell.ok("quota db 10");
    shell.run("set db f b 12345").fails(2, &["quota of 10"]);
    let stats: serde_json::Value = serde_json::from_str(&shell.ok("stats db")).unwrap();
    let tenant = &stats["tenants"][0];
    assert_eq!([&tenant["usage_bytes"], &tenant["quota_bytes"]], [6, 10]);
    shell.run("quota db lots").fails(2, &["64MiB"]);
    shell.ok("quota db none");
    shell.ok("set db f b 12345");
}

#[cfg(unix)]
#[test]
fn watch_prints_each_change_and_goes_on_after_it_was_killed() {
    use std::io::{BufRead, BufReader};
    // Runs the commands once it is listening, and gives its first lines with their positions apart.
    let watch = |shell: &Shell, flags: &str, commands: &[&str], count: usize| {
        let mut child = shell.command(&format!("watch db f --prefix k {flags}")).spawn().unwrap();
        let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(notes.next().unwrap().unwrap().contains("listening"));
        commands.iter().for_each(|command| drop(shell.ok(command)));
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().take(count).map(|line| {
            let line = line.unwrap();
            let (position, rest) = line.split_once("\",").unwrap();
            (position.strip_prefix(r#"{"position":""#).unwrap().to_owned(), rest.to_owned())
        });
        let lines: (Vec<String>, Vec<String>) = lines.unzip();
        child.kill().and_then(|()| child.wait()).unwrap();
        lines
    };
    in_both_layouts(|shell, layout| {
        shell.ok(&format!("set db f k0 0 {layout}"));
        let commands = ["set db f k1 1", "set db f other 1", "delete db f k0"];
        let (positions, seen) = watch(shell, "", &commands, 2);
        let deleted = r#""op":"delete","key":"k0","value":null}"#;
        assert_eq!(seen, [r#""op":"set","key":"k1","value":"1"}"#, deleted]);
        shell.ok("set db f k2 2");
        let (_, seen) = watch(shell, &format!("--after {}", positions[0]), &[], 2);
        assert_eq!(seen, [deleted, r#""op":"set","key":"k2","value":"2"}"#]);
    });
}
