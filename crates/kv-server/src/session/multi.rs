//! `MULTI` and `EXEC`. The queued commands are one transaction, so they are whole after a crash too.

use data_bridge_kv::Result;

use super::login::{Login, transact};
use super::watch::Watched;
use crate::commands::{
    Command, Keyspace, Outcome, Run, Scope, Verb, answer, check_reply_size, database_number, refuse,
};
use crate::limits::{QUICK_BYTES, REQUEST};
use crate::resp::{Args, OwnedArgs, Replies};
use crate::tenant::ServedTenant;

#[derive(Default)]
pub struct Queue {
    commands: Vec<(&'static Command, OwnedArgs)>,
    size_bytes: usize,
    /// A command was refused, so `EXEC` will run none.
    pub is_aborted: bool,
}

impl Queue {
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn push(&mut self, command: &'static Command, args: Args, out: &mut Replies) -> Outcome {
        if !self.is_aborted {
            self.size_bytes += args.size_bytes() + size_of::<(&Command, OwnedArgs)>();
            if self.size_bytes > REQUEST.total_bytes {
                self.abort();
                return refuse("ERR the transaction is larger than 128 MiB");
            }
            self.commands.push((command, args.owned()));
        }
        out.status("QUEUED");
        Ok(())
    }

    pub fn abort(&mut self) {
        *self = Queue { is_aborted: true, ..Queue::default() };
    }

    /// The databases that the commands use, and whether each command needs a collection there.
    fn databases(&self, mut database: usize) -> impl Iterator<Item = (usize, bool)> {
        self.commands.iter().filter_map(move |(command, args)| match command.run {
            Run::Data(data) => Some((database, data.creates_documents)),
            Run::Session(Verb::Select) => {
                database = database_number(args.args()).unwrap_or(database);
                None
            }
            _ => None,
        })
    }

    fn is_quick(&self, served: &ServedTenant, database: usize) -> bool {
        let is_long = |command: &Command| matches!(command.run, Run::Data(data) if data.is_long);
        let is_open = |(number, with_documents)| served.is_open(number, with_documents);
        self.size_bytes <= QUICK_BYTES
            && !self.commands.iter().any(|(command, _)| is_long(command))
            && self.databases(database).all(is_open)
    }

    /// Runs the commands, starting in the database `first`. Returns the one that is selected after.
    pub async fn exec(
        self,
        login: &mut Login,
        watched: Watched,
        first: usize,
        out: &mut Replies,
    ) -> Result<usize> {
        if watched.size_bytes() <= QUICK_BYTES
            && self.is_quick(&login.served, first)
            && let Some(result) = login.attempt(|scope| self.run(scope, &watched, first, out))
        {
            return result;
        }
        login
            .offload(out, move |scope, out| {
                scope.on_thread(|| self.run(scope, &watched, first, out))
            })
            .await
    }

    fn run(
        &self,
        scope: &Scope,
        watched: &Watched,
        first: usize,
        out: &mut Replies,
    ) -> Result<usize> {
        for (number, with_documents) in self.databases(first) {
            scope.served.database(number, with_documents)?;
        }
        let _frozen = scope.served.freeze_collections();
        transact(scope, out, |txn, touched, out| {
            let mut database = first;
            if !watched.is_unchanged(scope, txn)? {
                out.null_array();
                return Ok(database);
            }
            out.array(self.commands.len());
            for (command, args) in &self.commands {
                let args = args.args();
                answer(out, |out| match command.run {
                    Run::Data(data) => {
                        let mut keys = Keyspace::new(scope, database, Some(txn), touched)?;
                        (data.handler)(&mut keys, args, out)
                    }
                    Run::Local(handler) => handler(args, out),
                    // `UNWATCH` is the only other verb that can be queued, and `EXEC` does its work.
                    Run::Session(verb) => {
                        if verb == Verb::Select {
                            database = database_number(args)?;
                        }
                        out.ok();
                        Ok(())
                    }
                })?;
                check_reply_size(out)?;
            }
            Ok(database)
        })
    }
}
