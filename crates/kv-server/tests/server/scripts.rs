//! Scripts: their answers beside a real server's, their transaction, and their bounds.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use data_bridge_kv::Options;
use data_bridge_kv::internal::with_clock;
use fastrand::Rng;

use crate::harness::{Client, show, start, start_on, start_with};
use crate::valkey::Reference;

fn eval(client: &mut Client, script: &str) -> String {
    show(&client.call(&["EVAL", script, "0"]))
}

#[test]
fn conversions_errors_and_the_library_are_as_on_a_real_server() {
    let (Some(reference), server) = (Reference::start(), start()) else { return };
    for protocol in [2, 3] {
        let [mut ours, mut theirs] =
            [&server.socket, &reference.socket].map(|it| Client::connect(it, protocol));
        let differing = include_str!("scripts.txt").lines().filter_map(|line| {
            let script =
                if line.starts_with("#!") { line.replace("\\n", "\n") } else { line.into() };
            let [ours, theirs] =
                [&mut ours, &mut theirs].map(|it| it.call(&["EVAL", &script, "0"]));
            (ours != theirs).then(|| format!("{script} gave {ours:?}, not {theirs:?}"))
        });
        assert_eq!(Vec::from_iter(differing), [""; 0]);
    }
}

#[test]
fn random_patterns_match_as_on_a_real_server() {
    const SCRIPT: &str = "local text, pattern, all = ARGV[1], ARGV[2], {}
        local walked = pcall(function() for a, b in text:gmatch(pattern) do all[#all + 1] = {a, b} end end)
        return {walked, all, {pcall(string.find, text, pattern, 2)}, {pcall(string.match, text, pattern)},
            {pcall(string.gsub, text, pattern, '<%1%0>')}}";
    let pieces =
        "a b . %a %d %S [ab] [^a] [a-c%d] []] * + - ? ( ) () (a*) (.) %1 ^ $ %b() %f[%w] % [ %. 1";
    let (Some(reference), server) = (Reference::start(), start()) else { return };
    let (mut random, pieces) = (Rng::with_seed(0), Vec::from_iter(pieces.split(' ')));
    let mut clients = [&server.socket, &reference.socket].map(|it| Client::connect(it, 2));
    for _ in 0..3000 {
        let pattern =
            String::from_iter((0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]));
        let text = String::from_iter(
            (0..random.usize(..8)).filter_map(|_| random.choice(*b"aaab1( ).]").map(char::from)),
        );
        let [ours, theirs] =
            clients.each_mut().map(|it| it.call(&["EVAL", SCRIPT, "0", &text, &pattern]));
        assert_eq!(ours, theirs, "{pattern:?} in {text:?}");
    }
}

#[test]
fn a_script_that_loops_or_grows_is_stopped_and_changes_nothing_however_it_hides() {
    // Thirty elements make this table's length 2^29.
    let sparse = String::from_iter((0..30).map(|power| format!("[2^{power}] = 1, ")));
    let server = start();
    let scripts = [
        "while true do end".into(),
        "while true do pcall(function() while true do end end) end".into(),
        "local function spin() while true do end end xpcall(spin, spin)".into(),
        "while true do redis.pcall('get', 'k') end".into(),
        "pcall(string.find, ('a'):rep(60), ('a*'):rep(30) .. 'b') return 1".into(),
        "string.gsub(('a'):rep(1e6), '.-b', '')".into(),
        "local s = 'x' while true do pcall(function() s = s .. s end) end".into(),
        "local t, s = {}, ('x'):rep(1e3) for n = 1, 1e9 do t = {t, s .. redis.sha1hex(n)} end".into(),
        "return pcall(string.rep, 'x', 2^30)".into(),
        "return ('x'):rep(1e5):gsub('x', ('y'):rep(1e5))".into(),
        "local t = {('x'):rep(1e5)} for _ = 1, 60 do t = {t, t} end return t".into(),
        "local t = {('x'):rep(1e5)} for _ = 1, 60 do t = {t, t} end cjson.encode(t)".into(),
        "local t, s = {}, ('x'):rep(1e6) for n = 1, 5000 do t[n] = s end redis.call('del', unpack(t))".into(),
        "local t = {} for n = 1, 2^14 - 1 do t['k' .. n] = 1 end table.insert(t, -4e6, 1)".into(),
        "local t = {} for n = 1, 1e6 do t[n] = 1 end t[1] = t return t".into(),
        "local k = ('k'):rep(6e4) for n = 1, 1e9 do redis.call('exists', k .. n) end".into(),
        "local k = ('a'):rep(3e4) for n = 1, 2000 do redis.call('set', k .. n, 1) end
         redis.call('keys', '*' .. ('a'):rep(1000) .. 'b')".into(),
        "loadstring(('x = 1 '):rep(1e6))".into(),
        format!("table.remove({{{sparse}}}, 1)"),
        format!("table.sort({{{sparse}}}, function() end)"),
    ];
    std::thread::scope(|scope| {
        for (nth, script) in scripts.iter().enumerate() {
            let mut client = server.client();
            scope.spawn(move || {
                client.expect(&format!("AUTH t{nth} any => OK"));
                let reply = eval(&mut client, &format!("redis.call('set', 'k', 1) {script}"));
                assert!(reply.contains("has changed nothing"), "{script}: {reply}");
                client.expect("GET k => nil");
                assert_eq!(eval(&mut client, "return 1"), "1");
            });
        }
    });
}

#[test]
fn a_script_reaches_nothing_outside_and_leaves_nothing_behind() {
    let server = start();
    let mut client = server.client();
    for name in "os io debug package require dofile loadfile load module newproxy getfenv setfenv print coroutine".split(' ') {
        assert!(eval(&mut client, &format!("return {name}")).contains("nonexistent global"), "{name}");
    }
    for (script, mention) in [
        ("return string.dump(function() end)", "nil value"),
        ("\x1bLuaQ", "Error compiling"),
        ("return select(2, loadstring('\\27LuaQ'))", "binary"),
        ("redis.call = 1", "readonly"),
        ("rawset(_G, 'x', 1)", "readonly"),
        ("getmetatable('').__index.len = 1", "attempt to index"),
        ("setmetatable(_G, nil)", "protected"),
        ("unpack({1}, -2, 2^31 - 1)", "too many"),
        ("local function f() return f() + 1 end f()", "stack overflow"),
        ("local function f() return (('x'):gsub('x', f)) end f()", "stack overflow"),
        ("return ('a'):rep(1e5):find(('a?'):rep(1e5))", "too complex"),
        ("return cjson.decode(('['):rep(1e5))", "invalid JSON"),
        ("local t = {} t[1] = t return cjson.encode(t)", "excessive nesting"),
        ("return redis.call('auth', 'other', 'any')", "not allowed from script"),
        ("return redis.call('dbkv.backup', 'somewhere')", "not allowed from script"),
        ("return redis.call('eval', 'return 1', 0)", "not allowed from script"),
    ] {
        let reply = eval(&mut client, script);
        assert!(reply.contains(mention), "{script}: {reply}");
    }
    let sha = show(&client.call(&["SCRIPT", "LOAD", "return 7"]));
    server.client().expect(&format!(
        "AUTH other any => OK\nEVALSHA {sha} 0 => NOSCRIPT …\nSCRIPT FLUSH => OK"
    ));
    client.expect(&format!("EVALSHA {} 0 => 7", sha.to_uppercase()));
}

#[test]
fn a_script_runs_once_although_it_moves_to_a_thread_and_makes_a_collection() {
    let server = start();
    let script =
        "local n = redis.call('incr', 'n') redis.call('select', 5) local big = ('x'):rep(1e6)
        redis.call('json.set', 'd', '$', cjson.encode({n = n})) return redis.call('json.get', 'd')";
    let mut client = server.client();
    client.expect("SET n 0 => OK");
    assert_eq!(
        [eval(&mut client, script), eval(&mut client, script)],
        [r#"{"n":1}"#, r#"{"n":2}"#]
    );
    client.expect("GET n => 2\nMULTI => OK\nINCR n => QUEUED");
    eval(&mut client, "return ('x'):rep(2^30)");
    client.expect("EXEC => ERR the script needed more …\nGET n => 2");
}

#[test]
fn scripts_are_atomic_among_clients_and_whole_after_a_crash() {
    const SCRIPT: &str = "local n = (redis.call('get', 'a') or 0) + 1 redis.call('set', 'a', n)
        for _ = 1, ARGV[1] do end redis.call('set', 'b', n) return n";
    let disk = kv_wal::sim::SimDisk::new(0);
    let open = |disk: &kv_wal::sim::SimDisk| {
        data_bridge_kv::internal::with_fs(Options::new(), std::sync::Arc::new(disk.clone()))
            .open("/store")
            .unwrap()
    };
    let server = start_on(open(&disk), tempfile::tempdir().unwrap(), |config, _| config);
    std::thread::scope(|scope| {
        for spins in ["0", "0", "200000"] {
            let mut client = server.client();
            scope.spawn(move || {
                (0..60).for_each(|_| drop(client.call(&["EVAL", SCRIPT, "0", spins])))
            });
        }
        for seed in 0..10 {
            let acknowledged: u32 = server.client().say("GET a").parse().unwrap_or(0);
            let family = open(&disk.after_power_loss(seed)).family("0").unwrap();
            let [a, b] = ["a", "b"].map(|key| {
                family
                    .get(key)
                    .unwrap()
                    .map_or(0, |it| str::from_utf8(&it).unwrap().parse().unwrap())
            });
            assert!(a == b && a >= acknowledged);
        }
    });
    server.client().expect("MGET a b => [180 180]");
}

#[test]
fn a_script_commits_although_keys_that_it_has_read_keep_expiring() {
    // This clock goes on by a millisecond each time that it is read.
    let ticks = AtomicU64::new(1 << 40);
    let clock = move || Duration::from_millis(ticks.fetch_add(1, SeqCst));
    let server = start_with(with_clock(Options::new(), clock), |config, _| config);
    let mut client = server.client();
    eval(&mut client, "for n = 1, 3000 do redis.call('set', 'c' .. n, 1, 'px', n) end");
    assert_eq!(eval(&mut client, "return redis.call('set', 'n', #redis.call('keys', 'c*'))"), "OK");
    client
        .expect("MULTI => OK\nSCRIPT FLUSH => QUEUED\nEXEC => [ERR SCRIPT FLUSH is not allowed …");
}
