//! Commands about the server itself, most of which clients send as they connect.

use std::sync::atomic::Ordering::Relaxed;

use data_bridge_kv::{Durability, Layout};

use super::failure::{Outcome, quoted, refuse, wrong_arity};
use super::table::{self, COMMANDS, Command};
use super::{Keyspace, Scope, glob};
use crate::limits::PATTERN_BYTES;
use crate::resp::{Args, Replies};

/// The release whose replies these are. Clients choose their commands by it.
pub const REDIS_VERSION: &str = "7.2.0";

pub fn ping(args: Args, out: &mut Replies) -> Outcome {
    match args.len() {
        1 => out.status("PONG"),
        2 => out.bulk(&args[1]),
        _ => return wrong_arity("ping"),
    }
    Ok(())
}

pub fn echo(args: Args, out: &mut Replies) -> Outcome {
    out.bulk(&args[1]);
    Ok(())
}

pub fn command(args: Args, out: &mut Replies) -> Outcome {
    if args.len() == 1 || (args.len() == 2 && args.is(1, "info")) {
        out.array(COMMANDS.len());
        COMMANDS.iter().for_each(|command| describe(command, out));
    } else if args.is(1, "info") {
        out.array(args.len() - 2);
        for name in args.from(2) {
            match table::named(name) {
                Some(command) => describe(command, out),
                None => out.null(),
            }
        }
    } else if args.is(1, "count") {
        out.integer(COMMANDS.len());
    } else if args.is(1, "docs") {
        out.map(0);
    } else {
        return refuse(format!(
            "ERR unknown subcommand '{}'. COMMAND has COUNT, DOCS and INFO.",
            quoted(&args[1])
        ));
    }
    Ok(())
}

/// Name and arity. The flags and key positions that follow serve only clusters, and are left empty.
fn describe(command: &Command, out: &mut Replies) {
    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity);
    out.array(0);
    (0..3).for_each(|_| out.integer(0));
    (0..4).for_each(|_| out.array(0));
}

pub fn config(args: Args, out: &mut Replies) -> Outcome {
    const SETTINGS: [(&str, &str); 5] = [
        ("appendonly", "yes"),
        ("databases", "16"),
        ("maxmemory", "0"),
        ("maxmemory-policy", "noeviction"),
        ("save", ""),
    ];
    if !args.is(1, "get") {
        return refuse(format!(
            "ERR unknown subcommand '{}'. CONFIG has only GET.",
            quoted(&args[1])
        ));
    }
    if args.len() < 3 {
        return wrong_arity("config|get");
    }
    if args.size_bytes() > PATTERN_BYTES {
        return refuse(format!("ERR the patterns are longer than {PATTERN_BYTES} bytes"));
    }
    let is_asked = |name: &str| {
        args.from(2).any(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name.as_bytes()))
    };
    let asked: Vec<_> = SETTINGS.into_iter().filter(|(name, _)| is_asked(name)).collect();
    out.map(asked.len());
    asked.into_iter().flat_map(<[_; 2]>::from).for_each(|word| out.bulk(word));
    Ok(())
}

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
    ("Replication", |_| Ok(vec!["role:master".into()])),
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

fn stats(scope: &Scope) -> Outcome<Vec<String>> {
    if scope.server.isolates_tenants() {
        json_line("tenant_stats", serde_json::to_string(&scope.served.tenant.stats()?))
    } else {
        json_line("store_stats", serde_json::to_string(&scope.server.store.stats()?))
    }
}

fn profile(scope: &Scope) -> Outcome<Vec<String>> {
    let mut whole = scope.server.store.profile();
    if !scope.server.isolates_tenants() {
        return json_line("store_profile", serde_json::to_string(&whole));
    }
    let name = scope.served.tenant.name();
    whole.hot_keys.retain(|key| key.tenant == name);
    let own = whole.tenants.into_iter().find(|tenant| tenant.name == name).unwrap_or_default();
    let profile = serde_json::json!({
        "running": whole.running,
        "elapsed_ns": whole.elapsed_ns,
        "operations": own.operations,
        "waits": own.waits,
        "hot_keys": whole.hot_keys,
    });
    json_line("tenant_profile", serde_json::to_string(&profile))
}

/// Clients split a value that has `=` in it into fields, so names and keys get it as an escape.
fn json_line(name: &str, json: serde_json::Result<String>) -> Outcome<Vec<String>> {
    match json {
        Ok(json) => Ok(vec![format!("{name}:{}", json.replace('=', "\\u003d"))]),
        Err(error) => refuse(format!("ERR cannot write {name}: {error}")),
    }
}
