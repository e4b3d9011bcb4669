//! What the table says of a command.

use super::failure::Outcome;
use super::keyspace::Keyspace;
use crate::resp::{Args, Replies};

#[derive(Debug)]
pub struct Command {
    pub name: &'static str,
    /// As in Redis: the number of words with the name, or its negative for "at least".
    pub arity: i32,
    pub run: Run,
}

impl Command {
    /// Whether `args` has the right number of words.
    #[inline]
    pub fn takes(&self, args: Args) -> bool {
        let words = self.arity.unsigned_abs() as usize;
        args.len() == words || (self.arity < 0 && args.len() > words)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Run {
    /// Reads or changes the connection's state.
    Session(Verb),
    /// Needs no tenant.
    Local(LocalHandler),
    Data(Data),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Auth,
    Client,
    Discard,
    Exec,
    Hello,
    Multi,
    Quit,
    Select,
    Unwatch,
    Wait,
    Watch,
}

pub type LocalHandler = fn(Args, &mut Replies) -> Outcome;
pub type Handler = fn(&mut Keyspace, Args, &mut Replies) -> Outcome;

#[derive(Clone, Copy, Debug)]
pub struct Data {
    pub handler: Handler,
    /// Whether a request needs a transaction, given whether the database has documents.
    pub needs_transaction: fn(Args, bool) -> bool,
    /// May take long, so it never runs on the runtime's threads.
    pub is_long: bool,
    /// May write, so a follower refuses it.
    pub writes: bool,
    pub creates_documents: bool,
    pub allowed_in_multi: bool,
    /// Whether no database may get its first document while it runs, even if it is long or its own has some.
    pub freezes_collections: bool,
    /// Whether it runs a script or changes the tenant's scripts, which no script may.
    #[cfg_attr(not(feature = "lua"), expect(dead_code))]
    pub is_of_scripts: bool,
}
