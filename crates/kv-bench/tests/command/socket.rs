//! `run --socket`, against a server in this process.

use data_bridge_kv::{Durability, Layout, Options, Store};
use kv_server::Config;
use tokio::runtime::{Builder, Runtime};

use crate::{Desk, list, number};

/// Serves on the desk's socket `s` until the runtime is dropped.
fn serve(desk: &Desk, config: Config) -> (Store, Runtime) {
    let options = Options::new().layout(Layout::FilePerTenant).durability(Durability::Buffered);
    let store = options.open(desk.path("store")).unwrap();
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let server = runtime.block_on(config.socket(desk.path("s")).bind(store.clone())).unwrap();
    runtime.spawn(server.serve(std::future::pending()));
    (store, runtime)
}

#[test]
fn a_run_through_a_socket_reaches_each_tenant_and_deletes_only_its_own_keys() {
    let mix = "read = 1\ncreate = 2\nupdate = 1\ndelete = 1\nincr = 1\nread_modify_write = 1";
    let desk =
        Desk::with("w", format!("tenants = 2\nworkers_per_tenant = 2\nrecords = 50\n[mix]\n{mix}"));
    let (store, _runtime) = serve(&desk, Config::new());
    let family = |tenant| store.tenant(tenant).unwrap().family("0").unwrap();
    family("kv-bench-0").set("kv-bench:mine", "1").unwrap();

    let run = desk.run_for(400, "w --socket s");
    assert_eq!(
        (&run["layout"], &run["durability"]),
        (&"file-per-tenant".into(), &"buffered".into())
    );
    assert_eq!(run["operations"].as_object().unwrap().len(), 6);
    assert!(list(&run["tenants"]).iter().all(|tenant| number(&tenant["log_bytes"]) > 0.0), "{run}");
    assert_eq!(["kv-bench-0", "kv-bench-1"].map(|tenant| family(tenant).iter().count()), [1, 0]);
}

#[test]
fn what_cannot_go_through_a_socket_is_refused_with_its_cause() {
    let desk = Desk::with("auth.toml", "acme = \"sesame\"");
    assert!(desk.refusal("run crud --socket s").contains("cannot connect to s"));
    let _server = serve(&desk, Config::new().auth_file(desk.path("auth.toml")).unwrap());
    assert!(desk.refusal("run crud --socket s").contains("NOAUTH"));
    assert!(desk.refusal("run ycsb-e --socket s").contains("scan"));
}

#[test]
fn a_server_takes_every_change_of_a_time_to_live() {
    let commands = ["SET a v PX 999999999999999999", "SET a v KEEPTTL", "PERSIST a", "EXPIRE a -1"];
    let line = |command: &str| format!("1.0 [0 c:1] \"{}\"\n", command.replace(' ', "\" \""));
    let desk = Desk::with("w", commands.map(line).concat());
    let _server = serve(&desk, Config::new());
    let run = desk.run_for(8, "w --socket s");
    assert!(run["errors"] == 0 && number(&run["operations"]["read_modify_write"]["ops"]) >= 4.0);
}
