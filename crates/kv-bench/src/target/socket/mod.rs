//! A server on a Unix socket: `dbkv serve`, Valkey or Redis.
//!
//! The server may hold real data, so every key starts with a prefix of this run's own, and is
//! deleted afterwards. On `dbkv serve` each tenant is also a user, `kv-bench-N`.

mod wire;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use data_bridge_kv::Store;

use super::interface::{Check, Client, Schema, Target};
use crate::system::{interrupt, terminal};
use crate::workload::{Operation, Requests};
use crate::{Error, Result, Workload};
use wire::Wire;

const NO_SCANS: &str = "the Redis protocol has no ordered scan; run this workload without --socket";

/// What a server says of itself.
pub(crate) struct Server {
    path: PathBuf,
    is_dbkv: bool,
    pub layout: &'static str,
    pub durability: &'static str,
}

impl Server {
    /// Refuses a workload that cannot be sent, before anything is loaded.
    pub(crate) fn at(path: &Path, workload: &Workload) -> Result<Server> {
        if let Requests::Trace(trace) = &workload.requests
            && [Operation::Query, Operation::Transaction]
                .iter()
                .any(|it| trace.summary.mix().contains_key(it))
        {
            return Err(Error::new(
                "--socket cannot send the trace's queries or transactions; leave it out",
            ));
        }
        if workload.documents {
            return Err(Error::new("--socket sends bytes, not documents; leave one of them out"));
        }
        if matches!(&workload.requests, Requests::Generated(spec) if spec.mix.share(Operation::Scan) > 0.0)
        {
            return Err(Error::new(NO_SCANS));
        }
        let mut wire = Wire::connect(path)?;
        let about = info(&mut wire, "server").map_err(|cause| Error::io("use", path, cause))?;
        let is_dbkv = field(&about, "server_name") == Some("dbkv");
        let (layout, durability) = if is_dbkv {
            let about = info(&mut wire, "persistence")?;
            let one_of = |name, known: [&'static str; 2]| {
                known
                    .into_iter()
                    .find(|word| field(&about, name) == Some(word))
                    .unwrap_or("unknown")
            };
            (
                one_of("layout", ["single-file", "file-per-tenant"]),
                one_of("durability", ["sync", "buffered"]),
            )
        } else {
            ("external", redis_durability(&mut wire).unwrap_or("unknown"))
        };
        Ok(Server { path: path.to_owned(), is_dbkv, layout, durability })
    }

    pub(crate) fn open(&self, schema: &Schema) -> Result<Box<dyn Target>> {
        let prefix = format!("kv-bench:{:08x}:", fastrand::u32(..));
        let user_of = |tenant| if self.is_dbkv { Some(tenant) } else { None };
        let tables = schema.tables.iter().enumerate().map(|(index, table)| Namespace {
            user: user_of(table.tenant),
            prefix: format!("{prefix}{index}:").into_bytes(),
        });
        let target = Socket {
            path: self.path.clone(),
            tables: tables.collect(),
            users: if self.is_dbkv { schema.tenants.clone() } else { Vec::new() },
            prefix,
        };
        // A tenant is made on first use, which must not fall in the timed run.
        let mut connection = target.connect()?;
        for table in 0..target.tables.len() {
            interrupt::check()?;
            connection.get(table, b"", &mut |_, _| Ok(()))?;
        }
        Ok(Box::new(target))
    }
}

fn info(wire: &mut Wire, section: &str) -> Result<String> {
    let text = wire.command("INFO", 2).word(section.as_bytes()).text()?;
    Ok(String::from_utf8_lossy(text.unwrap_or_default()).into_owned())
}

fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

/// Reads a tenant's name and log bytes from a line such as `tenant0:log_bytes=12,name=acme`.
fn tenant_log_bytes(line: &str) -> Option<(&str, u64)> {
    let pairs = line.split_once(':')?.1.split(',');
    let value = |name: &str| pairs.clone().find_map(|pair| pair.strip_prefix(name));
    value("name=").zip(value("log_bytes=")?.parse().ok())
}

/// Names the durability that matches Redis's settings for its append-only file.
fn redis_durability(wire: &mut Wire) -> Result<&'static str> {
    let mut setting_is = |name: &str, value: &str| {
        let mut found = false;
        for _ in 0..wire.command("CONFIG", 3).word(b"GET").word(name.as_bytes()).array()? {
            found |= wire.text()? == Some(value.as_bytes());
        }
        Result::<bool>::Ok(found)
    };
    Ok(match (setting_is("appendonly", "yes")?, setting_is("appendfsync", "always")?) {
        (false, _) => "none",
        (true, true) => "sync",
        (true, false) => "buffered",
    })
}

struct Socket {
    path: PathBuf,
    prefix: String,
    tables: Vec<Namespace>,
    /// The workload's name for each user; none on a server without tenants.
    users: Vec<String>,
}

/// Where a table's keys are on the server: under which user, and behind which prefix.
struct Namespace {
    user: Option<usize>,
    prefix: Vec<u8>,
}

fn user_name(user: usize) -> String {
    format!("kv-bench-{user}")
}

impl Socket {
    fn connect(&self) -> Result<Connection<'_>> {
        Ok(Connection { wire: Wire::connect(&self.path)?, tables: &self.tables, user: None })
    }

    fn delete_keys(&self) -> Result<()> {
        let mut connection = self.connect()?;
        if self.users.is_empty() {
            return delete_with_prefix(&mut connection.wire, &self.prefix);
        }
        (0..self.users.len())
            .try_for_each(|user| delete_with_prefix(connection.as_user(Some(user))?, &self.prefix))
    }
}

fn delete_with_prefix(wire: &mut Wire, prefix: &str) -> Result<()> {
    let mut cursor = b"0".to_vec();
    loop {
        wire.command("SCAN", 6).word(&cursor).word(b"MATCH").joined(prefix.as_bytes(), b"*");
        wire.word(b"COUNT").word(b"5000").array()?;
        cursor = wire.text()?.unwrap_or(b"0").to_vec();
        let keys = (0..wire.array()?).map(|_| Ok(wire.text()?.unwrap_or_default().to_vec()));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        if !keys.is_empty() {
            keys.iter()
                .fold(wire.command("DEL", 1 + keys.len()), |wire, key| wire.word(key))
                .integer()?;
        }
        if cursor == b"0" {
            return Ok(());
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Err(cause) = self.delete_keys() {
            terminal::say(format_args!("keys starting with {} are left: {cause}", self.prefix));
        }
    }
}

impl Target for Socket {
    fn client(&self) -> Result<Box<dyn Client + '_>> {
        Ok(Box::new(self.connect()?))
    }

    fn store(&self) -> Option<&Store> {
        None
    }

    fn log_bytes(&self) -> Result<HashMap<String, u64>> {
        if self.users.is_empty() {
            return Ok(HashMap::new());
        }
        let about = info(&mut self.connect()?.wire, "stats")?;
        let by_user: HashMap<&str, u64> = about.lines().filter_map(tenant_log_bytes).collect();
        let logged =
            |(user, name): (usize, &String)| Some((name.clone(), *by_user.get(&*user_name(user))?));
        Ok(self.users.iter().enumerate().filter_map(logged).collect())
    }
}

struct Connection<'a> {
    wire: Wire,
    tables: &'a [Namespace],
    user: Option<usize>,
}

impl Connection<'_> {
    fn as_user(&mut self, user: Option<usize>) -> Result<&mut Wire> {
        if let Some(number) = user.filter(|_| user != self.user) {
            self.wire.command("AUTH", 3).word(user_name(number).as_bytes()).word(b"any").ok()?;
            self.user = user;
        }
        Ok(&mut self.wire)
    }

    /// Starts a command on `keys` of the table, which `more` words will follow.
    fn on_keys(
        &mut self,
        name: &str,
        table: usize,
        keys: &[&[u8]],
        more: usize,
    ) -> Result<&mut Wire> {
        let Namespace { user, prefix } = &self.tables[table];
        let wire = self.as_user(*user)?.command(name, 1 + keys.len() + more);
        Ok(keys.iter().fold(wire, |wire, key| wire.joined(prefix, key)))
    }
}

impl Client for Connection<'_> {
    fn get(&mut self, table: usize, key: &[u8], check: Check<'_>) -> Result<()> {
        check(key, self.on_keys("GET", table, &[key], 0)?.text()?)
    }

    fn set(&mut self, table: usize, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        let Some(ttl) = ttl else { return self.on_keys("SET", table, &[key], 1)?.word(value).ok() };
        let wire = self.on_keys("SET", table, &[key], 3)?.word(value);
        wire.word(b"PX").word(itoa::Buffer::new().format(ttl.as_millis()).as_bytes()).ok()
    }

    fn set_keeping_ttl(&mut self, table: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.on_keys("SET", table, &[key], 2)?.word(value).word(b"KEEPTTL").ok()
    }

    fn expire(&mut self, table: usize, key: &[u8], ttl: Option<Duration>) -> Result<()> {
        let Some(ttl) = ttl else {
            return self.on_keys("PERSIST", table, &[key], 0)?.integer().map(drop);
        };
        let wire = self.on_keys("PEXPIRE", table, &[key], 1)?;
        wire.word(itoa::Buffer::new().format(ttl.as_millis()).as_bytes()).integer().map(drop)
    }

    fn delete(&mut self, table: usize, key: &[u8]) -> Result<()> {
        self.delete_many(table, &[key])
    }

    fn incr(&mut self, table: usize, key: &[u8]) -> Result<i64> {
        self.on_keys("INCR", table, &[key], 0)?.integer()
    }

    fn scan(&mut self, _: usize, _: &[u8], _: usize, _: Check<'_>) -> Result<()> {
        Err(Error::new(NO_SCANS))
    }

    fn get_many(&mut self, table: usize, keys: &[&[u8]], check: Check<'_>) -> Result<()> {
        let wire = self.on_keys("MGET", table, keys, 0)?;
        if wire.array()? != keys.len() {
            return Err(wire.hang_up("it gave the wrong number of values"));
        }
        // Every value is read, even after a wrong one, so that the next reply is the next request's.
        let mut checked = Ok(());
        for key in keys {
            checked = checked.and(check(key, wire.text()?));
        }
        checked
    }

    fn set_many(&mut self, table: usize, rows: &[(&[u8], &[u8])]) -> Result<()> {
        let prefix = &self.tables[table].prefix;
        let wire = self.on_keys("MSET", table, &[], 2 * rows.len())?;
        rows.iter().fold(wire, |wire, (key, value)| wire.joined(prefix, key).word(value)).ok()
    }

    fn delete_many(&mut self, table: usize, keys: &[&[u8]]) -> Result<()> {
        self.on_keys("DEL", table, keys, 0)?.integer().map(drop)
    }
}
