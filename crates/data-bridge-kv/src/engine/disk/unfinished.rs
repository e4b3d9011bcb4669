//! A directory that a copy of a store is written into. It does not open until the copy is whole.

use super::directory::{self, Directory, REMOTE, StoreLock, UNFINISHED, UNFINISHED_NEW};
use super::link::Link;
use crate::model::{Error, ErrorKind, Result};
use std::io;
use std::path::Path;

/// Locks a directory that is vacant, or holds only a copy that was never finished.
pub fn claim(target: &Directory) -> Result<StoreLock> {
    check_vacant(target)?;
    let lock = target.lock().map_err(|error| match error.kind() {
        ErrorKind::Locked => occupied(target),
        _ => error,
    })?;
    check_vacant(target).map(|()| lock)
}

fn check_vacant(target: &Directory) -> Result<()> {
    let mut names = match target.fs.list(&target.path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => return Err(occupied(target)),
        names => names.map_err(Error::io("list", &target.path))?,
    };
    if names.iter().any(|name| name == UNFINISHED) {
        let is_link = |name: &Path| name.file_stem().is_some_and(|stem| stem == REMOTE);
        names.retain(|name| {
            !target.is_among_volumes(&target.path.join(name)) && !is_link(name.as_ref())
        });
    }
    let is_marker = |name: &Path| name == UNFINISHED || name == UNFINISHED_NEW;
    let vacant = names.iter().all(|name| directory::is_ignored(name) || is_marker(name.as_ref()));
    if vacant { Ok(()) } else { Err(occupied(target)) }
}

fn occupied(target: &Directory) -> Error {
    let path = target.path.display();
    let message = format!("{path} is occupied; copy the store into a new or an empty directory");
    Error::new(ErrorKind::AlreadyExists, message)
}

pub fn remove_volumes(target: &Directory) -> Result<()> {
    Link::remove(target)?;
    target.remove_dir(&target.root_volume())?;
    target.remove_dir(&target.tenants())
}
