//! The commands that do not change a connection's state, and the table of all commands.

mod about;
mod backup;
mod expiry;
mod failure;
mod glob;
mod info;
mod json;
mod keys;
mod keyspace;
mod strings;
mod table;

pub use about::REDIS_VERSION;
pub use failure::{
    FENCED, FOLLOWER, Failure, Outcome, SYNTAX, check_reply_size, database_number, integer, quoted,
    refuse, unknown_subcommand, wrong_arity,
};
pub use keyspace::{Keyspace, Scope, Touched};
pub use table::{Command, Data, Run, Verb, find};

use crate::resp::Replies;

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
