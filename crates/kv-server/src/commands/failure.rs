//! The two ways in which a command fails.

use std::borrow::Cow;

use data_bridge_kv::{Error, ErrorKind};

use crate::limits::{DATABASES, REPLY_BYTES, SCRIPT_TIME};
use crate::resp::{self, Args, Replies};

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The command's own answer, given before it wrote anything. The rest of an `EXEC` goes on.
    Refused(Cow<'static, str>),
    /// From the store. It ends an `EXEC` with nothing written.
    Store(Error),
}

pub const SYNTAX: Failure = Failure::Refused(Cow::Borrowed("ERR syntax error"));
pub const NOT_AN_INTEGER: Failure =
    Failure::Refused(Cow::Borrowed("ERR value is not an integer or out of range"));
pub const WRONG_TYPE: Failure = Failure::Refused(Cow::Borrowed(
    "WRONGTYPE Operation against a key holding the wrong kind of value",
));

pub const FOLLOWER: Failure =
    Failure::Refused(Cow::Borrowed("READONLY You can't write against a read only replica."));
pub const FENCED: Failure = Failure::Refused(Cow::Borrowed(
    "READONLY The store is fenced, as another writer has taken over.",
));

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Store(error)
    }
}

impl Failure {
    /// The error reply. A fault of the store names files and may name other tenants, so where
    /// tenants are `isolated` its details go to the log alone.
    pub fn into_text(self, isolated: bool) -> Cow<'static, str> {
        match self {
            Failure::Refused(text) => text,
            Failure::Store(error) if error.kind() == ErrorKind::QuotaExceeded => {
                format!("OOM {error}").into()
            }
            Failure::Store(error) if is_about_the_request(&error) => format!("ERR {error}").into(),
            Failure::Store(error) => fault(&error, isolated),
        }
    }
}

pub fn fault(error: &Error, isolated: bool) -> Cow<'static, str> {
    tracing::error!(%error, "a command failed");
    if isolated {
        format!("ERR the store failed ({:?}); the server's log has the details", error.kind())
            .into()
    } else {
        format!("ERR {error}").into()
    }
}

pub fn is_about_the_request(error: &Error) -> bool {
    use ErrorKind::{AlreadyExists, Conflict, InvalidInput, NotFound, TooLarge};
    matches!(error.kind(), InvalidInput | TooLarge | NotFound | AlreadyExists | Conflict)
}

pub fn refuse<T>(text: impl Into<Cow<'static, str>>) -> Outcome<T> {
    Err(Failure::Refused(text.into()))
}

pub fn wrong_arity<T>(name: &str) -> Outcome<T> {
    refuse(format!("ERR wrong number of arguments for '{name}' command"))
}

pub fn unknown_subcommand(args: Args, known: &str) -> Outcome {
    refuse(format!("ERR unknown subcommand '{}'. {known}.", quoted(&args[1])))
}

pub fn integer(word: &[u8]) -> Outcome<i64> {
    resp::integer(word).ok_or(NOT_AN_INTEGER)
}

/// The start of a client's word, for a message.
pub fn quoted(word: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(128)])
}

/// A command whose reply has many parts calls this after each, so that the reply stays bounded.
pub fn check_reply_size(out: &Replies) -> Result<(), Error> {
    if out.len() > REPLY_BYTES {
        let message = "the reply would be larger than 128 MiB; ask for less at once";
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}

/// As an error of the store, it undoes the script's writes.
pub fn script_stopped(why: &str) -> Error {
    let message = format!("the script {why}, so it was stopped, and has changed nothing");
    Error::new(ErrorKind::TooLarge, message)
}

pub fn script_ran_too_long() -> Error {
    script_stopped(&format!("ran for longer than {SCRIPT_TIME:?}"))
}

/// The database that a `SELECT` names.
pub fn database_number(args: Args) -> Outcome<usize> {
    match usize::try_from(integer(&args[1])?) {
        Ok(number @ ..DATABASES) => Ok(number),
        _ => refuse("ERR DB index is out of range"),
    }
}

/// Runs one command. A refusal becomes its reply; after an error of the store it has left no reply.
pub fn answer(
    out: &mut Replies,
    command: impl FnOnce(&mut Replies) -> Outcome,
) -> data_bridge_kv::Result<()> {
    let start = out.mark();
    let Err(failure) = command(out) else { return Ok(()) };
    out.rewind(start);
    match failure {
        Failure::Refused(text) => out.error(&text),
        Failure::Store(error) => return Err(error),
    }
    Ok(())
}
