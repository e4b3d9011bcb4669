//! `INFO`. Where tenants are isolated, it tells each only of itself.

mod fields;

use std::sync::atomic::Ordering::Relaxed;

use data_bridge_kv::internal::remote_stats;
use data_bridge_kv::{Durability, Layout};
use serde_json::json;

use super::{Keyspace, Outcome, REDIS_VERSION, Scope};
use crate::resp::{Args, Replies};

pub fn info(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let is_named = |name: &str| (1..args.len()).any(|at| args.is(at, name));
    let everything = args.len() == 1 || ["all", "default", "everything"].into_iter().any(is_named);
    let mut sections = Vec::new();
    for (title, lines) in SECTIONS {
        if everything || is_named(title) {
            sections.push(format!("# {title}\r\n{}\r\n", lines(keys.scope)?.join("\r\n")));
        }
    }
    out.text(&sections.join("\r\n"));
    Ok(())
}

type Section = fn(&Scope) -> Outcome<Vec<String>>;

const SECTIONS: [(&str, Section); 6] = [
    ("Server", server),
    ("Clients", clients),
    ("Persistence", persistence),
    ("Replication", replication),
    ("Stats", stats),
    ("Profile", profile),
];

fn server(scope: &Scope) -> Outcome<Vec<String>> {
    Ok(vec![
        format!("redis_version:{REDIS_VERSION}"),
        "redis_mode:standalone".into(),
        "server_name:dbkv".into(),
        concat!("dbkv_version:", env!("CARGO_PKG_VERSION")).into(),
        format!("uptime_in_seconds:{}", scope.server.started.elapsed().as_secs()),
    ])
}

fn clients(scope: &Scope) -> Outcome<Vec<String>> {
    let server = &scope.server;
    let mut lines = vec![format!("maxclients:{}", server.config.max_connections)];
    if !server.isolates_tenants() {
        lines.push(format!("connected_clients:{}", server.connections.load(Relaxed)));
    }
    Ok(lines)
}

fn persistence(scope: &Scope) -> Outcome<Vec<String>> {
    let store = &scope.server.store;
    let durability = if store.durability() == Durability::Sync { "sync" } else { "buffered" };
    let layout =
        if store.layout() == Layout::SingleFile { "single-file" } else { "file-per-tenant" };
    Ok(vec![
        "loading:0".into(),
        "aof_enabled:1".into(),
        format!("durability:{durability}"),
        format!("layout:{layout}"),
    ])
}

fn replication(scope: &Scope) -> Outcome<Vec<String>> {
    let role = if scope.server.is_follower { "slave" } else { "master" };
    let mut lines = vec![format!("role:{role}")];
    if let Some(remote) = remote_stats(&scope.server.store) {
        lines.push(format!("remote_state:{}", remote.state));
        lines.push(format!("remote_lag_ms:{}", remote.lag_ms));
    }
    Ok(lines)
}

fn stats(scope: &Scope) -> Outcome<Vec<String>> {
    let store = &scope.server.store;
    if !scope.server.isolates_tenants() {
        return Ok(fields::lines("", &json!(store.stats()?)));
    }
    let mut own = scope.served.tenant.stats()?;
    // The cause names files, of which an isolated tenant must learn nothing.
    own.volume.failure = own.volume.failure.map(|_| "yes".into());
    own.volume.reason = None;
    let mut own = json!(own);
    if store.layout() == Layout::SingleFile {
        own["volume"].take();
    }
    Ok(fields::lines("", &json!({ "tenants": [own] })))
}

fn profile(scope: &Scope) -> Outcome<Vec<String>> {
    let mut whole = scope.server.store.profile();
    let shown = if scope.server.isolates_tenants() {
        let name = scope.served.tenant.name();
        whole.tenants.retain(|tenant| tenant.name == name);
        whole.hot_keys.retain(|key| key.tenant == name);
        json!({
            "running": whole.running,
            "elapsed_ns": whole.elapsed_ns,
            "tenants": whole.tenants,
            "hot_keys": whole.hot_keys,
        })
    } else {
        let mut shown = json!(whole);
        let waited_for =
            whole.shards.iter().map(|shard| (shard.shard_lock.count > 0).then_some(shard));
        shown["shards"] = json!(Vec::from_iter(waited_for));
        shown
    };
    Ok(fields::lines("profile_", &shown))
}
