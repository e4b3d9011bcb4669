//! The commands that do not change a connection's state, and the table of all commands.

mod about;
mod backup;
mod command;
mod expiry;
mod failure;
mod floats;
mod glob;
mod info;
mod json;
mod keys;
mod keyspace;
mod listing;
mod scope;
#[cfg(feature = "lua")]
mod scripts;
mod strings;
mod table;

pub use about::REDIS_VERSION;
pub use command::{Command, Data, Run, Verb};
pub use failure::{
    FENCED, FOLLOWER, Failure, Outcome, SYNTAX, answer, check_reply_size, database_number, integer,
    quoted, refuse, unknown_subcommand, wrong_arity,
};
pub use keyspace::{Keyspace, Touched};
pub use scope::Scope;
pub use table::find;
