//! SQLite in WAL mode with full syncs, and Litestream with its defaults.

use crate::minio::{KEY, SECRET};
use crate::peer::{Peer, Site};
use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// It is killed when this is dropped.
struct Litestream(Child);

impl Drop for Litestream {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Sqlite {
    path: PathBuf,
    /// A follower's file changes behind SQLite's back, so each of its reads has a new connection.
    connection: Option<Mutex<Connection>>,
    litestream: Option<Litestream>,
}

/// It is told its endpoint and its keys, and to look for them nowhere else.
fn litestream(site: &Site, verb: &str) -> Result<Command> {
    let (config, endpoint) = (site.path("litestream.yml"), &site.minio.variables()[0].1);
    let replica = format!(
        "{{type: s3, bucket: copies, path: sqlite, endpoint: \"{endpoint}\", region: us-east-1, \
         force-path-style: true, access-key-id: {KEY}, secret-access-key: {SECRET}}}"
    );
    std::fs::write(&config, format!("dbs: [{{path: {:?}, replica: {replica}}}]", site.path("db")))?;
    let mut command = Command::new("litestream");
    command.arg(verb).arg("-config").arg(config).env("AWS_EC2_METADATA_DISABLED", "true");
    // With this set it fails, although it uses no TLS here.
    command.env_remove("AWS_CA_BUNDLE").stdout(Stdio::null());
    Ok(command)
}

/// Whether its list of files has more than a heading.
fn has_shipped(site: &Site) -> Result<bool> {
    let list = litestream(site, "ltx")?.arg(site.path("db")).stdout(Stdio::piped()).output()?;
    Ok(list.stdout.split(|byte| *byte == b'\n').count() > 2)
}

impl Peer for Sqlite {
    const NAME: &str = "SQLite with Litestream";

    fn open(site: &Site, ships: bool) -> Result<Sqlite> {
        let connection = Connection::open(site.path("db"))?;
        connection.busy_timeout(Duration::from_secs(60))?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -262144;
             CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, value BLOB)",
        )?;
        let replicate = || anyhow::Ok(Litestream(litestream(site, "replicate")?.spawn()?));
        let litestream = ships.then(replicate).transpose()?;
        let began = Instant::now();
        while ships && !has_shipped(site)? {
            ensure!(began.elapsed().as_secs() < 120, "Litestream has shipped nothing");
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(Sqlite { path: site.path("db"), connection: Some(connection.into()), litestream })
    }

    fn follow(site: &Site) -> Result<Sqlite> {
        let (mut command, path) = (litestream(site, "restore")?, site.path("follower.db"));
        command.args(["-f", "-follow-interval", "250ms", "-o"]).arg(&path).arg(site.path("db"));
        let (litestream, began) = (Some(Litestream(command.spawn()?)), Instant::now());
        while !path.exists() {
            ensure!(began.elapsed().as_secs() < 60, "Litestream's follower did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(Sqlite { path, connection: None, litestream })
    }

    fn restore(site: &Site) -> Result<Sqlite> {
        let (mut command, path) = (litestream(site, "restore")?, site.path("restored.db"));
        ensure!(command.arg("-o").arg(&path).arg(site.path("db")).status()?.success());
        Ok(Sqlite { path, connection: None, litestream: None })
    }

    fn get(&self, tenant: usize, key: u64) -> Result<Option<Vec<u8>>> {
        let read = |connection: &Connection| {
            let mut select = connection.prepare_cached("SELECT value FROM rows WHERE id = ?")?;
            Ok(select.query_row([id(tenant, key)], |row| row.get(0)).optional()?)
        };
        match &self.connection {
            Some(connection) => read(&connection.lock()),
            None => {
                read(&Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
            }
        }
    }

    fn write(&self, tenant: usize, rows: &[(u64, Option<&[u8]>)]) -> Result<()> {
        let mut connection =
            self.connection.as_ref().expect("only the writer is written to").lock();
        let txn = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        for (key, value) in rows {
            let id = id(tenant, *key);
            match value {
                Some(value) => {
                    txn.prepare_cached("REPLACE INTO rows VALUES (?, ?)")?.execute((id, value))
                }
                None => txn.prepare_cached("DELETE FROM rows WHERE id = ?")?.execute([id]),
            }?;
        }
        Ok(txn.commit()?)
    }

    fn close(self) -> Result<()> {
        if let Some(mut litestream) = self.litestream {
            // It ships what is left before it ends.
            Command::new("kill").arg(litestream.0.id().to_string()).status()?;
            litestream.0.wait()?;
        }
        Ok(())
    }
}

fn id(tenant: usize, key: u64) -> i64 {
    ((tenant as u64) << 56 | key) as i64
}
