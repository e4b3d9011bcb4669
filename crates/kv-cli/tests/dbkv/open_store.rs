//! Commands on a store that another process has open.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use data_bridge_kv::Store;

use crate::serve::{ask, connect, serve};
use crate::{Shell, in_both_layouts};

const FILES: [(&str, &str); 4] = [
    ("a.csv", "id,n,mail\na,1,a@x\nb,2,b@x\nc,3,c@x\n"),
    ("text.csv", "id,n\nd,four\n"),
    ("clash.jsonl", "{\"id\":\"x\",\"mail\":\"b@x\"}\nnot JSON\n"),
    ("plain.jsonl", "{\"a.b\":1}\n"),
];

const SCRIPT: &str = r#"set db f k v --tenant t
    set db f b"\x00" b"\xff\n" --tenant t --ttl 1h
    get db f k --tenant t
    get db f b"\x00" --tenant t --raw
    get db f absent --tenant t
    get db absent k --tenant t
    get db f k --tenant absent
    scan db f --tenant t
    scan db f --tenant t --prefix k --limit 1
    delete db f k --tenant t
    delete db f k --tenant t
    import db c a.csv --key id
    import db c a.csv --key id
    import db c a.csv --key id --replace
    import db c text.csv --key id
    index db c mail --unique
    import db c clash.jsonl --key id
    import db f a.csv --tenant t
    import db dotted plain.jsonl
    find db dotted {"a.b":1}
    index db new n
    put db c e {"n":5,"mail":"a@x"}
    put db c e {"n":5}
    put db f e {} --tenant t
    set db c k v
    patch db c e {"n":6}
    patch db c e [{"op":"test","path":"/n","value":0}]
    patch db c absent {}
    get db c e
    find db c {"n":{"$gt":1}} --sort -n --limit 2
    index db c mail n
    find db c {} --sort mail --sort -n --fields mail --limit 1
    find db c {} --after cAAAAAAAA
    index db c mail n --drop
    dump db t.dump --tenant t
    dump db t.dump --tenant absent
    load db t.dump --tenant u
    load db t.dump --tenant u
    load db a.csv --tenant v
    scan db f --tenant u
    quota db 1 --tenant u
    set db f k v --tenant u
    quota db none --tenant u
    watch db absent
    find db c {"mail":"b@x"} --explain
    find db c {} --count
    find db c {"$wrong":1}
    find db f {} --tenant t
    scan db c --prefix b
    export db c
    export db c --with-ids
    index db c mail --drop
    index db c mail --drop
    delete db c e
    verify db
    compact db
    backup db copy --layout file-per-tenant
    backup db copy
    export copy c --with-ids
    set db f k v --layout single-file
    set db f k v --layout file-per-tenant"#;

/// What each line of the script gave.
fn transcript(shell: &Shell) -> Vec<String> {
    FILES.iter().for_each(|(name, text)| std::fs::write(shell.0.path().join(name), text).unwrap());
    let run = |line: &str| {
        let ran = shell.run(line);
        let said = ran.err.replace(shell.0.path().to_str().unwrap(), "");
        format!("{line}: {:?} {} {said}", ran.status, ran.out.escape_ascii())
    };
    SCRIPT.lines().map(run).collect()
}

#[test]
fn every_command_gives_the_same_output_on_an_open_store() {
    in_both_layouts(|shell, layout| {
        let alone = Shell::new();
        for shell in [shell, &alone] {
            shell.ok(&format!("set db first k v {layout}"));
        }
        let store = Store::open(shell.0.path().join("db")).unwrap();
        store.listen().unwrap();
        transcript(shell)
            .into_iter()
            .zip(transcript(&alone))
            .for_each(|(open, closed)| assert_eq!(open, closed));
        assert_eq!(store.collection("c").unwrap().prefix("").count(), 4);
        assert!(shell.ok("verify db").starts_with("ok: "));
        let rows = |shell: &Shell| {
            Vec::from_iter(
                shell
                    .ok("stats db")
                    .lines()
                    .filter(|it| it.contains("stored_rows"))
                    .map(str::to_owned),
            )
        };
        assert_eq!(rows(shell), rows(&alone));
        shell.run("repair db").fails(2, &["open elsewhere"]);
    });
}

#[test]
fn without_the_socket_the_message_says_how_to_switch_it_on() {
    let shell = Shell::new();
    let _store = Store::open(shell.0.path().join("db")).unwrap();
    for line in ["get db f k", "set db f k v", "stats db", "verify db", "metrics db", "top db"] {
        shell.run(line).fails(2, &["Store::listen"]);
    }
}

#[test]
fn the_server_and_the_commands_see_each_others_writes() {
    let shell = Shell::new();
    let server = serve(&shell, "--durability buffered");
    let mut client = connect(&shell);
    assert_eq!(ask(&mut client, "SET greeting hello", 1).unwrap(), "+OK");
    assert_eq!(shell.ok("get db 0 greeting"), "hello\n");
    shell.ok(r#"put db 0.json ada {"born":1815}"#);
    assert_eq!(ask(&mut client, "JSON.GET ada", 2).unwrap(), r#"{"born":1815}"#);
    drop(server);
    assert!(shell.0.path().join("db/live.sock").exists());
    assert_eq!(shell.ok("get db 0 greeting"), "hello\n");
    let _again = serve(&shell, "");
    assert_eq!(shell.ok("get db 0 greeting"), "hello\n");
}

#[test]
fn top_shows_tenants_and_hot_keys_as_text() {
    let shell = Shell::new();
    let store = Store::open(shell.0.path().join("db")).unwrap();
    let family = store.tenant("日本\x1b[2J").unwrap().family("f").unwrap();
    store.tenant("idle").map(drop).and(store.listen()).unwrap();
    let mut top = shell.command("top db").spawn().unwrap();
    while top.try_wait().unwrap().is_none() {
        family.get("hot\x07").unwrap();
    }
    let screen = String::from_utf8(top.wait_with_output().unwrap().stdout).unwrap();
    for part in ["2 tenants", "│日本\\x1b[2J ", "│idle ", "100% hot\\x07", "work"] {
        assert!(screen.contains(part), "{part} in {screen}");
    }
    assert!(!screen.contains(|c: char| c.is_control() && c != '\n'));
}

#[test]
fn the_metrics_page_is_what_the_command_prints_and_prometheus_accepts_it() {
    let shell = Shell::new();
    let (_server, said) = serve(&shell, "--metrics 127.0.0.1:0 --layout file-per-tenant");
    let address = said.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let mut odd = shell.command("set db f k v --tenant");
    assert!(odd.arg("a\"b\\\n\r\x1b日").status().unwrap().success());
    let _silent = Vec::from_iter((0..50).map(|_| TcpStream::connect(address).unwrap()));
    let fetch = |request: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(format!("{request}\r\nHost: here\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    };
    assert!(fetch("GET / HTTP/1.1").starts_with("HTTP/1.1 404"));
    assert!(fetch("\0garbled").starts_with("HTTP/1.1 400"));
    let reply = fetch("GET /metrics HTTP/1.1");
    let (head, page) = reply.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && head.contains("text/plain; version=0.0.4"));
    assert!(page.contains("\ndbkv_operations_total{operation=\"set\"} 1\n"));
    let series = |page: &str| {
        Vec::from_iter(page.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()))
    };
    assert_eq!(series(page), series(&shell.ok("metrics db")));

    let promtool =
        Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn();
    let Ok(mut promtool) = promtool else {
        assert!(std::env::var_os("REQUIRE_PROMTOOL").is_none(), "promtool is not installed");
        return eprintln!("skipped: promtool is not installed");
    };
    promtool.stdin.take().unwrap().write_all(page.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}
