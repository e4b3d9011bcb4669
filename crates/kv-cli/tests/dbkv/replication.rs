//! The fail-over that the manual rehearses, and the other commands on a copy.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use crate::Shell;
use crate::serve::{ask, connect_dir, serve_dir};

fn url(shell: &Shell) -> String {
    format!("file://{}/copy", shell.0.path().display())
}

#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never came about");
        sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_follower_serves_reads_and_then_takes_over_from_a_writer_that_is_still_running() {
    let shell = Shell::new();
    let (url, fast) = (url(&shell), "--interval 50ms");
    let (old, said) = serve_dir(&shell, "a", &format!("--replicate {url} {fast}"));
    assert!(said.contains(&format!("shipping to {url}")));
    let (follower, _) = serve_dir(&shell, "b", &format!("--follow {url} {fast}"));
    let (mut writer, mut reader) = (connect_dir(&shell, "a"), connect_dir(&shell, "b"));
    // The one connection sees its tenant, and then a further database, come into being.
    for database in ["SELECT 0", "SELECT 3"] {
        assert_eq!(ask(&mut writer, database, 1), ask(&mut reader, database, 1));
        assert_eq!(ask(&mut reader, "GET k", 1).unwrap(), "$-1");
        assert_eq!(ask(&mut writer, "SET k v\r\nWAIT 1 0", 2).unwrap(), ":1");
        eventually(|| ask(&mut reader, "EXISTS k", 1).unwrap() == ":1");
    }
    assert!(ask(&mut reader, "SET k w", 1).unwrap().starts_with("-READONLY"));
    assert!(
        ask(&mut reader, "EVAL \"return redis.call('del', 'k')\" 0", 1)
            .unwrap()
            .starts_with("-READONLY")
    );
    shell.run("set b 0 k w").fails(2, &["follows", &url]);
    assert!(shell.ok("top b").contains("following, lag"));
    assert!(shell.ok("metrics a").contains("\ndbkv_remote_lag_seconds "));
    let stats: serde_json::Value = serde_json::from_str(&shell.ok("stats a")).unwrap();
    assert_eq!(stats["remote"]["state"], "shipping");

    assert_eq!(follower.stop(), Some(0));
    shell.run(&format!("serve b --replicate {url}")).fails(2, &["has not closed", "--take-over"]);
    let (new, _) = serve_dir(&shell, "b", &format!("--replicate {url} --take-over"));
    assert_eq!(ask(&mut connect_dir(&shell, "b"), "SET k new", 1).unwrap(), "+OK");
    let refusal = ask(&mut writer, "SET lost v\r\nWAIT 1 0", 2).unwrap();
    assert_eq!(ask(&mut writer, "SET k stale", 1).unwrap(), refusal);
    assert!(refusal.starts_with("-READONLY") && refusal.contains("fenced"));
    assert_eq!((old.stop(), new.stop()), (Some(2), Some(0)));

    let _third = serve_dir(&shell, "c", &format!("--replicate {url}"));
    assert_eq!((shell.ok("get c 0 k"), shell.ok("scan c 3")), ("new\n".into(), "k\tv\n".into()));
}

#[test]
fn a_copy_is_verified_and_restored_whole_or_by_tenant_as_of_any_moment() {
    let shell = Shell::new();
    let url = url(&shell);
    shell.run(&format!("verify {url}")).fails(2, &["holds no store"]);
    let (server, _) = serve_dir(&shell, "a", &format!("--replicate {url}"));
    shell.ok("set a c k early --tenant acme");
    let then = humantime::format_rfc3339_nanos(SystemTime::now());
    shell.ok("set a c k late --tenant acme");
    shell.ok("set a c k other");
    assert_eq!(ask(&mut connect_dir(&shell, "a"), "WAIT 1 0", 1).unwrap(), ":1");

    shell.ok(&format!("restore {url} a --tenant acme --as undone --at {then}"));
    assert_eq!(shell.ok("get a c k --tenant undone"), "early\n");
    shell.run(&format!("restore {url} a --tenant acme")).fails(2, &["\"acme\" already"]);
    shell.ok("drop-tenant a --tenant undone");
    shell.run("drop-tenant a --tenant undone").fails(1, &["no tenant"]);
    shell.ok(&format!("restore {url} a --tenant acme --as undone"));
    shell.run(&format!("restore {url} a")).fails(2, &["holds a store already"]);
    shell.run(&format!("restore {url} b --tenant nobody")).fails(2, &["no tenant \"nobody\""]);
    shell.run(&format!("restore {url} b --at yesterday")).fails(2, &["write a time"]);
    shell
        .run(&format!("restore {url} b --at 2001-01-01T01:00:00+01:00"))
        .fails(2, &["reaches back"]);
    assert_eq!(server.stop(), Some(0));

    let restored = shell.run(&format!("restore {url} b --layout file-per-tenant")).notes();
    assert!(restored.starts_with("restored 3 tenants as of 2"));
    assert_eq!(shell.ok("get b c k --tenant acme"), "late\n");
    assert!(shell.ok(&format!("verify {url}")).contains("no damage\nit reaches from"));
    std::fs::remove_file(shell.0.path().join("copy/log/000000000/000000000001")).unwrap();
    let verified = shell.run(&format!("verify {url}"));
    assert!(String::from_utf8_lossy(&verified.out).contains("000000000001 is missing"));
    verified.fails(1, &["the copy is damaged"]);
    shell.run(&format!("restore {url} c")).fails(2, &["is missing"]);
    shell.run("stats c").fails(2, &["no store"]);
}
