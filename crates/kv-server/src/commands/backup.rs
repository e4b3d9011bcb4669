//! `DBKV.BACKUP [path]`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use super::Keyspace;
use super::failure::{Outcome, fault, refuse, wrong_arity};
use crate::resp::{Args, Replies};

/// Replies with the path that was given, or the name that the server chose in its backup directory.
pub fn backup(keys: &mut Keyspace, args: Args, out: &mut Replies) -> Outcome {
    let server = &keys.scope.server;
    let isolated = server.isolates_tenants();
    if server.config.operator.as_ref().is_some_and(|name| name != keys.scope.served.name()) {
        return refuse("NOPERM only the operator may run the 'dbkv.backup' command");
    }
    let made_name =
        format!("backup-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
    let destination = match (args.get(1), &server.config.backup_dir) {
        _ if args.len() > 2 => return wrong_arity("dbkv.backup"),
        (Some(path), _) if keys.scope.is_local && !isolated => {
            Path::new(OsStr::from_bytes(path)).to_owned()
        }
        (Some(_), _) => {
            return refuse(
                "ERR this client cannot name a path on the server; send DBKV.BACKUP alone",
            );
        }
        (None, Some(dir)) => dir.join(&made_name),
        (None, None) => {
            return refuse("ERR the server has no place for backups; start it with --backup-dir");
        }
    };
    let Some(_alone) = server.backup.try_lock() else {
        return refuse("ERR a backup is already in progress");
    };
    if let Err(error) = server.store.backup(destination) {
        return refuse(fault(&error, isolated));
    }
    out.bulk(args.get(1).unwrap_or(made_name.as_bytes()));
    Ok(())
}
