use crate::Desk;

#[test]
fn a_bad_file_is_refused_with_its_name_line_and_setting() {
    let cases = [
        ("tenants = 2\n\nrecord = 5\n", "line 3: record: unknown setting"),
        ("tenants = 0\n", "line 1: tenants: 0 is outside the limits"),
        ("tenants = \"two\"\n", "line 1: tenants: expected a whole number"),
        ("records = 99999999999999\n", "line 1: records: 99999999999999 is outside"),
        ("# none\nrecords = 0\n", "line 2: records: there are 0 records"),
        ("value_bytes = \"65MiB\"\n", "line 1: value_bytes:"),
        (
            "tenants = 2\nworkers_per_tenant = [1, 2, 3]\n",
            "line 2: workers_per_tenant: 3 counts for 2 tenants",
        ),
        ("duration = 5\n", "line 1: duration: expected a duration"),
        ("keys = zipfian\n", "line 1: \"keys = zipfian\" is not valid TOML"),
        ("[mix]\nread = -1\n", "line 2: mix.read: -1.0 is not a weight"),
        ("[mix]\nread = nan\n", "line 2: mix.read:"),
        ("[mix]\nread = 1\ntenants = 2\n", "line 3: mix.tenants: unknown operation"),
        ("[mix]\nread = 0\n", "line 1: mix: no operation"),
        (
            "recordcount=10\nreadproportion=half\n",
            "line 2: readproportion: \"half\" is not a number",
        ),
        ("recordcount=10\nrequestdistribution=zip", "line 2: requestdistribution:"),
        ("recordcount=1e400\n", "line 1: recordcount:"),
        (
            "workload=site.ycsb.workloads.TimeSeriesWorkload\n",
            "line 1: workload: only CoreWorkload",
        ),
        ("key,op,op_count\nk,GET,1\nk,GET,99999999999\n", "line 3: op_count:"),
        ("0,k,1,10,7,get,0\n0,k,1,99999999999,7,set,0\n", "line 2: size:"),
        ("0,k,1,10,7,get,0\n0,k,1\n0,k,1,10,7,get,0\n", "line 2: expected 7 columns, found 3"),
        ("key,op\n\"a\nb\",GET\n", "line 2: expected 2 columns, found 1; a quote is not closed"),
        ("get,0,k,1,10,7,0\n", "line 1: the columns are not in Twitter's order"),
        (
            "1.0 [0 a:1] \"GET\" \"k\"\n1.0 [0 a:1] \"GET\" \"k\n",
            "line 2: an argument has no closing quote",
        ),
        ("# data-bridge-kv trace 3\n", "line 1: the trace has format 3"),
        ("Dear \x1b[2Jdiary\n", "line 1: \"Dear \\x1b[2Jdiary\" starts none of the known formats"),
    ];
    for (content, expected) in cases {
        let message = Desk::with("w", content).refusal("inspect w");
        assert!(message.contains(&format!("w, {expected}")), "{content:?}: {message}");
    }
}

#[test]
fn a_file_with_nothing_to_run_says_so() {
    let cases: [(&[u8], &str); 3] = [
        (b"\n", "w is empty"),
        (b"\x1f\x8b\x08\x00", "w: it is compressed"),
        (b"1.0 [0 a:1] \"PING\"\n", "cannot be replayed: PING 1"),
    ];
    for (content, expected) in cases {
        assert!(Desk::with("w", content).refusal("run w").contains(expected), "{expected}");
    }
}

#[test]
fn bad_flags_are_refused_before_anything_runs() {
    let desk = Desk::with("w", "records = 1000000000\nvalue_bytes = \"1MiB\"\n");
    let cases = [
        ("run ycsb-z", "neither a file nor a preset"),
        ("run crud --tenants 0", "tenants: 0 is outside"),
        ("run crud --tenants 5000 --workers-per-tenant 5000", "workers in all tenants"),
        ("run crud --duration 0s", "longer than 0s"),
        ("run crud --duration 5", "like 500ms"),
        ("run crud --memory-budget 1KiB", "memory budget"),
        ("run crud --layout both", "single-file or file-per-tenant"),
        ("run crud --json nowhere/run.json", "its directory does not exist"),
        ("run crud --dir w", "cannot make a scratch directory"),
        ("inspect w --json w", "it is the workload"),
        ("diagnose --json - --html -", "the same place"),
    ];
    for (line, expected) in cases {
        assert!(desk.refusal(line).contains(expected), "{line}");
    }
    if cfg!(unix) {
        assert!(desk.refusal("run w").contains("the scratch disk has"));
    }
}
