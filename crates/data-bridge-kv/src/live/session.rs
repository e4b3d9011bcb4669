//! A store as a command reaches it: opened here, or through the socket of the process that has it open.

#[cfg(unix)]
use super::connection::connect;
#[cfg(not(unix))]
use super::no_connection::connect;
use super::request::{Host, Request};
use crate::{Error, ErrorKind, Options, Result, Store};
use std::io;
use std::path::{Path, PathBuf};

const HOW_TO_LISTEN: &str =
    "a program shares its open store by calling Store::listen, as dbkv serve does";

/// Internal: where requests run.
#[derive(Debug)]
pub enum Session {
    /// On a store that nobody else has open.
    Own(Store),
    /// In the process that listens in this directory.
    Shared(PathBuf),
}

impl Session {
    /// Opens the store, unless a process that listens has it open.
    pub fn open(options: Options, dir: &Path) -> Result<Session> {
        match options.open(dir) {
            Err(error) if error.kind() == ErrorKind::Locked => match connect(dir)? {
                Some(_) => Ok(Session::Shared(dir.to_owned())),
                None => {
                    Err(error.advising(&format!("or work on it while it is open: {HOW_TO_LISTEN}")))
                }
            },
            opened => opened.map(Session::Own),
        }
    }

    /// The process that has the store open. It opens nothing itself.
    pub fn of_running(dir: &Path) -> Result<Session> {
        connect(dir)?.map(|_| Session::Shared(dir.to_owned())).ok_or_else(|| not_listening(dir))
    }

    /// Runs a request that gives no rows.
    pub fn ask<R: Request>(&self, request: R) -> Result<R::Answer> {
        self.ask_for_rows(request, |_, _| Ok(()))
    }

    /// Runs a request, and shows `each` its rows. An error from that ends it.
    pub fn ask_for_rows<R: Request, E: From<Error>>(
        &self,
        request: R,
        each: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<R::Answer, E> {
        self.run(request, &mut io::empty(), each)
    }

    /// Runs a request that takes input.
    pub fn ask_with_input<R: Request>(
        &self,
        request: R,
        mut input: impl io::Read,
    ) -> Result<R::Answer> {
        self.run(request, &mut input, |_, _| Ok(()))
    }

    fn run<R: Request, E: From<Error>>(
        &self,
        request: R,
        input: &mut dyn io::Read,
        mut each: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<R::Answer, E> {
        let mut refusal = None;
        let mut rows = |key: &[u8], value: &[u8]| {
            refusal = each(key, value).err();
            if refusal.is_none() { Ok(()) } else { Err(Error::closed()) }
        };
        let answer = match self {
            Session::Own(store) => request.run(Host {
                store,
                is_shared: false,
                rows: &mut rows,
                flush: &|| Ok(()),
                input,
                is_abandoned: &|| false,
            }),
            Session::Shared(dir) => {
                connect(dir)?.ok_or_else(|| not_listening(dir))?.ask(&request, input, &mut rows)
            }
        };
        refusal.map_or_else(|| Ok(answer?), Err)
    }

    /// Closes the store if it was opened here.
    pub fn close(self) -> Result<()> {
        match self {
            Session::Own(store) => store.close(),
            Session::Shared(_) => Ok(()),
        }
    }
}

fn not_listening(dir: &Path) -> Error {
    let message = format!("no process is sharing a store at {}; {HOW_TO_LISTEN}", dir.display());
    Error::new(ErrorKind::NotFound, message)
}
