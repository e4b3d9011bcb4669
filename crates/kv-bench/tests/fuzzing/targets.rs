//! Feeds any bytes to the readers of workloads and traces. The fuzz targets `workloads` and `traces` run this very
//! function. A file is recognised by its content, so they differ only in the inputs that they start from.

use std::io::{Seek, Write};

use kv_bench::Workload;
use serde_json::Value;
use tempfile::NamedTempFile;

thread_local!(static FILE: NamedTempFile = NamedTempFile::new().unwrap());

/// What `kv-bench inspect` would print: its text and its JSON, or its refusal.
fn inspect(bytes: &[u8]) -> Result<(String, Value), String> {
    FILE.with(|named| {
        let mut file = named.as_file();
        file.rewind().and_then(|()| file.write_all(bytes)).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        let inspection = Workload::load(named.path()).map_err(|error| error.to_string())?.inspect();
        Ok((inspection.to_string(), serde_json::to_value(&inspection).unwrap()))
    })
}

fn sum(figures: &Value) -> f64 {
    figures.as_object().unwrap().values().map(|figure| figure.as_f64().unwrap()).sum()
}

pub fn load(bytes: &[u8]) {
    let outcome = inspect(bytes);
    let printed = outcome.as_ref().map_or_else(|refusal| refusal, |(text, _)| text);
    assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    match &outcome {
        Ok((_, json)) => {
            assert!((sum(&json["mix"]) - 1.0).abs() < 1e-9, "{json}");
            assert!(
                json["commands"].is_null() || json["requests"] == sum(&json["commands"]),
                "{json}"
            );
        }
        Err(refusal) => FILE.with(|file| assert!(refusal.contains(file.path().to_str().unwrap()))),
    }
    // Other bytes may be UTF-16, or a line ending of their own.
    if bytes.iter().all(|byte| byte.is_ascii() && !b"\0\r".contains(byte)) {
        let lines = Vec::from_iter(bytes.split(|byte| *byte == b'\n'));
        assert_eq!(inspect(&lines.join(&b"\r\n"[..])), outcome, "it reads otherwise with CR LF");
    }
}

/// A name, the function to feed, and valid inputs to start from.
pub type Target = (&'static str, fn(&[u8]), Vec<Vec<u8>>);

fn target(name: &'static str, valid: &[&str]) -> Target {
    valid.iter().for_each(|text| drop(inspect(text.as_bytes()).unwrap()));
    (name, load, valid.iter().map(|text| text.as_bytes().to_vec()).collect())
}

pub fn workloads() -> [Target; 2] {
    let toml = [
        "tenants = 2\nworkers_per_tenant = [5, 1]\nrecords = 0x50\nvalue_bytes = \"1.5KiB\"\nkeys = \"one-shard\"\n\
         [mix]\nread = 1\nscan = 3.0\nread_modify_write = 1e2\n",
        "max_scan_rows = 9\ndocuments = true\ndurability = \"buffered\"\nmemory_budget = \"64MiB\"\n\
         max_open_tenants = 4\nduration = \"1m 5s\"\nthink_time = '2.5ms' # a pause\nmix = { incr = 1 }\n",
    ];
    let ycsb = [
        "# mine\nworkload=site.ycsb.\\\n  CoreWorkload\nrecordcount 50\nreadproportion: .25\nscanproportion=0.75\n\
         minscanlength=2\nmaxscanlength=9\nscanlengthdistribution=zipfian\nrequestdistribution=hotspot\n\
         hotspotdatafraction=0.1\nhotspotopnfraction=0.9\n",
        "! mine\nfieldcount=\\u0032\nfieldlength=90\nfieldlengthdistribution=zipfian\noperationcount=7\nthreadcount=2\n\
         maxexecutiontime=60\nrequestdistribution=exponential\nexponential.frac=0.5\nexponential.percentile=90\n\
         insertorder=ordered\na\\ b=\\t\n",
    ];
    [target("toml", &toml), target("ycsb", &ycsb)]
}

pub fn traces() -> [Target; 3] {
    let monitor = [
        r#"OK
1700000000.000001 [0 [::1]:6001] "mset" "a" "1" "b\x00\"" "22"
1700000000.000002 [0 lua] "INCRBY" "a" "2"
1700000000.000003 [3 unix:/run/r.sock] "SET" "a" "" "PXAT" "1700000060000" "NX"
1700000000.000004 [3 c:2] "SCAN" "0" "COUNT" "5"
1700000000.000005 [3 c:2] "GET" "aError: Server closed the connection
$ exit
"#,
        r#"+1.5 [0 c:1] "MSETEX" "1" "a" "v" "EX" "60"
^C1.6 [0 c:1] "GETEX" "a" "PERSIST"
"1.7 [0 c:1] \"EXPIREAT\" \"a\" \"9\""
1.8 [0 c:1] "PSETEX" "a" "150" "v"
1.9 [0 c:1] "HSET" "h" "f" "v""#,
    ];
    let cache = [
        "0,k,1,10,7,get,0\n0,a,b,3,10,8,cas,60\n1,k,1,0,7,prepend,0,\n",
        "Monday\n\"Key\";op;op_count;size;ttl\n\"k;\"\"\";GET_LEASE;3;10.0;0\nj;SET;1;10;60\nj;touch;1;;\n",
    ];
    let recorded = [
        "# data-bridge-kv trace 1\ntime_us,thread,tenant,family,operation,key,key_size,size,part\n\
         12,1,acme,sessions,update,alice,5,32,0\n12,1,acme,sessions,update,bob,3,32,1\n\
         40,2,%2Dt,,read,bob%20b,5,absent,0\n41,2,acme,f,scan,,0,10,0\n# dropped 3\n",
        "# data-bridge-kv trace 2\ntime_us,thread,tenant,family,operation,key,size,part,ttl_ms,indexes,examined,plan,call\n\
         12,1,t,c,query,0f,5,0,,2,9,index_sort,transaction\n12,1,t,f,expire,k,0,1,60,,,,transaction\n\
         9,2,t,c,count,1e,3,0,,0,7,scan,\n20,2,t,f,update,k,3,0,,,,,batch\n21,2,t,f,clear,,0,0,,,,,\n",
        "family,op,key,tenant\n%41,incr,%00%ff,%c3%a9\n",
    ];
    [target("monitor", &monitor), target("cache", &cache), target("recorded", &recorded)]
}
