use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Desk, list, number, shared};

const MONITOR: &str = r#"OK
1700000000.000001 [0 [::1]:6001] "mset" "a" "1" "b\x00\"" "22"
1700000000.000002 [0 10.0.0.1:6002] "GET" "a"
1700000000.000003 [0 10.0.0.1:6002] "EVAL" "return 1" "0"
1700000000.000004 [0 lua] "INCR" "a"
1700000000.000005 [3 unix:/run/my redis.sock] "SET" "a" "" "EX" "60" "NX"
1700000000.000006 [3 10.0.0.1:6002] "HSET" "h" "f" "v"
"#;
const META: &str =
    "op_time,key,key_size,op,op_count,size,ttl\n1,k,1,GET,3,10,0\n2,j,1,SET,1,10,60\n";
const TWITTER: &str = "0,k,1,10,7,get,0\n0,a,b,3,10,8,cas,60\n";
const YCSB: &str = "# mine\nrecordcount=50\nreadproportion=0.25\nupdateproportion=0.75\n";
const TOML: &str = "records = 50\nworkers_per_tenant = [5, 1]\n[mix]\nread = 1\nscan = 3.0\n";

fn inspect(content: impl AsRef<[u8]>) -> Value {
    Desk::with("w", content).json("inspect w")
}

#[test]
fn the_shared_traces_have_their_known_counts() {
    let known = [
        (
            "cache-traces/twitter_sample.csv",
            "twitter",
            [100, 85, 81, 4],
            json!({"GET": 91, "ADD": 5, "GETS": 2, "CAS": 2}),
        ),
        (
            "cache-traces/meta_kvcache.csv",
            "meta",
            [691, 52, 0, 448],
            json!({"GET_LEASE": 511, "GET": 167, "SET": 8, "DELETE": 3, "SET_LEASE": 2}),
        ),
        (
            "redis-monitor/redis_benchmark.monitor.txt",
            "redis-monitor",
            [1600, 369, 32, 38],
            json!({"SET": 400, "GET": 400, "INCR": 400, "MSET": 400}),
        ),
    ];
    for (name, format, counts, commands) in known {
        let Some(desk) = shared(name) else { return };
        let found = desk.json("inspect w");
        assert_eq!(
            json!([
                found["requests"],
                found["keys"],
                found["clients"],
                found["hot_keys"][0]["requests"]
            ]),
            json!(counts)
        );
        assert_eq!(
            (&found["format"], &found["commands"], &found["notes"]),
            (&json!(format), &commands, &json!([]))
        );
        match format {
            "meta" => assert_eq!(found["hot_keys"][0]["key"], "40e66a458581a103"),
            "twitter" => assert_eq!(
                found["mix"],
                json!({"read": 0.93, "create": 0.05, "read_modify_write": 0.02})
            ),
            _ => assert_eq!(
                (&found["hot_keys"][0]["key"], &found["key_uses"]),
                (&json!("key:000000000136"), &json!(5200))
            ),
        }
    }
}

#[test]
fn the_shared_ycsb_files_have_their_known_mixes() {
    let known = [
        ("workloada", json!({"read": 0.5, "update": 0.5})),
        ("workloadb", json!({"read": 0.95, "update": 0.05})),
        ("workloadc", json!({"read": 1.0})),
        ("workloade", json!({"scan": 0.95, "create": 0.05})),
        ("workload_template", json!({"read": 0.95, "update": 0.05})),
    ];
    for (name, mix) in known {
        let Some(desk) = shared(&format!("ycsb/{name}")) else { return };
        let found = desk.json("inspect w");
        assert_eq!(
            json!([found["format"], found["mix"], found["distribution"], found["value_bytes"]]),
            json!(["ycsb", mix, "zipfian", 1000])
        );
    }
}

#[test]
fn redis_databases_are_tenants_and_other_commands_are_counted_by_name() {
    let found = inspect(MONITOR);
    assert_eq!(
        json!([found["requests"], found["keys"], found["tenants"], found["clients"]]),
        json!([4, 3, 2, 2])
    );
    assert_eq!(found["mix"], json!({"read": 0.25, "create": 0.25, "update": 0.25, "incr": 0.25}));
    assert_eq!(found["skipped"], json!({"EVAL": 1, "HSET": 1}));
    assert_eq!(found["hot_keys"][0], json!({"key": "a", "tenant": "db0", "requests": 3}));
    assert_eq!(found["hot_keys"][1]["key"], "b\\x00\"");
    assert!(
        Desk::with("w", MONITOR)
            .text("inspect w")
            .contains("2 commands cannot be replayed: EVAL 1, HSET 1.")
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for clean in [MONITOR, META, TWITTER, YCSB, TOML] {
        let expected = inspect(clean);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            windows.into_bytes(),
            utf16,
            format!("\n{}", clean.replace('\n', "\n \n")).into(),
            clean.trim_end().into(),
        ] {
            assert_eq!(inspect(&saved), expected, "{}", String::from_utf8_lossy(&saved));
        }
    }
    assert_eq!(
        inspect("\"Size\"; OP ;Key;Op_Count\n10;get;\"k\";3\n10.0;Set;j;1\n"),
        inspect(META)
    );
    assert_eq!(inspect("Client ID,Operation,Key\n7,GET,k\n8,CAS,\"a,b\"\n"), inspect(TWITTER));
    assert_eq!(
        inspect("RecordCount 50\n! mine\nreadproportion : .25\nupdateproportion = 0.75 \n"),
        inspect(YCSB)
    );
    assert_eq!(
        inspect(TOML.replace("records", "Records").replace("[mix]", "[MIX]")),
        inspect(TOML)
    );
    assert_eq!(
        inspect(MONITOR.lines().map(|line| format!("+{line}\r\n")).collect::<String>()),
        inspect(MONITOR)
    );
}

#[test]
fn a_last_line_cut_short_is_left_out_with_a_note() {
    for (clean, cut) in
        [(MONITOR, "1700000000.1 [0 a:1] \"GET\" \"ke"), (META, "3,k,1,GE"), (TWITTER, "0,k,1")]
    {
        let (found, expected) = (inspect(format!("{clean}{cut}")), inspect(clean));
        assert_eq!(found["hot_keys"], expected["hot_keys"]);
        assert!(
            list(&found["notes"]).iter().any(|note| note.as_str().unwrap().contains("cut short"))
        );
    }
}

#[test]
fn what_comes_before_a_trace_is_left_out_with_a_note_unless_it_is_a_comment() {
    for (first, notes) in [("# mine", 0), ("Monday", 1), ("#N/A,k,1,10,7,get,0", 1)] {
        let found = inspect(format!("{first}\n{TWITTER}"));
        assert_eq!((number(&found["requests"]), list(&found["notes"]).len()), (2.0, notes));
    }
}

#[test]
fn a_trace_can_be_piped_in_and_still_replayed() {
    let desk = Desk::new();
    let mut child = desk
        .command("run - --duration 50ms --json -")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(MONITOR.as_bytes()).unwrap();
    let run: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!((number(&run["errors"]), &run["tenants"][1]["name"]), (0.0, &json!("db3")));
}
