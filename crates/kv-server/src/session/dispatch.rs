//! The way from a request to the code that answers it.

use std::mem;

use data_bridge_kv::internal::remote_stats;
use data_bridge_kv::{ErrorKind, RemoteState};

use super::Session;
use super::multi::Queue;
use super::watch::Watched;
use crate::commands::{
    self, Command, FENCED, FOLLOWER, Failure, Outcome, Run, Verb, database_number, refuse,
};
use crate::resp::{Args, Replies};

impl Session {
    /// [`Session::execute`] for the common case, without a future: a command on data that needs
    /// no wait. False if it has done nothing.
    #[inline]
    pub fn execute_now(&mut self, args: Args, out: &mut Replies) -> bool {
        let (Some(login), None) = (&mut self.login, &self.queue) else { return false };
        let Ok(Command { run: Run::Data(data), .. }) = commands::find(args) else { return false };
        if self.server.is_follower && (data.writes || login.served.is_outdated(&self.server.store))
        {
            return false;
        }
        let Some(result) = login.run_now(data, self.database, args, out) else { return false };
        if let Err(error) = result {
            self.report(error.into(), out);
        }
        true
    }

    /// Appends the request's reply to `out`.
    pub async fn execute(&mut self, args: Args<'_>, out: &mut Replies) {
        let outcome = match self.admit(args) {
            Ok(command) => self.run(command, args, out).await,
            Err(refusal) => Err(self.refuse_in_multi(args, refusal)),
        };
        if let Err(failure) = outcome {
            self.report(failure, out);
        }
    }

    fn report(&mut self, failure: Failure, out: &mut Replies) {
        let is_of = |kind| matches!(&failure, Failure::Store(error) if error.kind() == kind);
        // A follower's next command gets fresh handles by itself.
        let was_dropped = is_of(ErrorKind::Dropped) && !self.server.is_follower;
        let is_fenced = is_of(ErrorKind::ReadOnly)
            && remote_stats(&self.server.store).is_some_and(|it| it.state == RemoteState::Fenced);
        let failure = if is_fenced { FENCED } else { failure };
        out.error(&failure.into_text(self.server.isolates_tenants()));
        if was_dropped && let Some(login) = &self.login {
            // The client's next connection gets fresh handles.
            self.server.forget(&login.served);
            self.is_over = true;
        }
    }

    fn admit(&mut self, args: Args) -> Outcome<&'static Command> {
        // A web page can make a browser send an HTTP request here, with commands in its body.
        self.is_over = args.is(0, "post") || args.is(0, "host:");
        let command = commands::find(args)?;
        let (is_open_to_all, fits_in_multi) = match command.run {
            Run::Session(Verb::Quit) => (true, true),
            Run::Session(Verb::Auth | Verb::Hello) => (true, false),
            Run::Session(Verb::Client | Verb::Multi | Verb::Wait | Verb::Watch) => (false, false),
            Run::Data(data) => (false, data.allowed_in_multi),
            Run::Session(_) | Run::Local(_) => (false, true),
        };
        if self.needs_auth() && !is_open_to_all {
            return refuse("NOAUTH Authentication required.");
        }
        if self.server.is_follower && matches!(command.run, Run::Data(data) if data.writes) {
            return Err(FOLLOWER);
        }
        if self.queue.is_some() && !fits_in_multi {
            let name = command.name;
            return refuse(format!("ERR Command '{name}' not allowed inside a transaction"));
        }
        Ok(command)
    }

    async fn run(
        &mut self,
        command: &'static Command,
        args: Args<'_>,
        out: &mut Replies,
    ) -> Outcome {
        if let Some(queue) = &mut self.queue {
            match command.run {
                Run::Session(Verb::Exec | Verb::Discard | Verb::Quit) => {}
                _ => return queue.push(command, args, out),
            }
        }
        match command.run {
            Run::Data(data) => {
                let database = self.database;
                Ok(self.login().await?.run(data, database, args, out).await?)
            }
            Run::Local(handler) => handler(args, out),
            Run::Session(verb) => self.run_verb(verb, args, out).await,
        }
    }

    async fn run_verb(&mut self, verb: Verb, args: Args<'_>, out: &mut Replies) -> Outcome {
        match verb {
            Verb::Hello => return self.hello(args, out).await,
            Verb::Client => return self.client(args, out),
            Verb::Exec => return self.exec(out).await,
            Verb::Wait => return Box::pin(self.wait(args, out)).await,
            Verb::Auth => self.auth(args, out).await?,
            Verb::Watch => self.watch(args).await?,
            Verb::Select => self.database = database_number(args)?,
            Verb::Multi => self.queue = Some(Queue::default()),
            Verb::Discard if self.queue.is_none() => return refuse("ERR DISCARD without MULTI"),
            Verb::Discard | Verb::Unwatch => {
                (self.queue, self.watched) = (None, Watched::default())
            }
            Verb::Quit => self.is_over = true,
        }
        out.ok();
        Ok(())
    }

    async fn exec(&mut self, out: &mut Replies) -> Outcome {
        let Some(queue) = self.queue.take() else { return refuse("ERR EXEC without MULTI") };
        let (watched, database) = (mem::take(&mut self.watched), self.database);
        if queue.is_aborted {
            return refuse("EXECABORT Transaction discarded because of previous errors.");
        }
        self.database = queue.exec(self.login().await?, watched, database, out).await?;
        Ok(())
    }

    async fn watch(&mut self, args: Args<'_>) -> Outcome {
        self.watched.check_room(args)?;
        let (mut watched, database) = (mem::take(&mut self.watched), self.database);
        let added = watched.add(self.login().await?, database, args).await;
        self.watched = watched;
        Ok(added?)
    }

    /// A command that cannot even be queued aborts the transaction; a bad `EXEC` ends it.
    fn refuse_in_multi(&mut self, args: Args, refusal: Failure) -> Failure {
        match (&mut self.queue, refusal) {
            (_, Failure::Refused(text)) if args.is(0, "exec") && text.starts_with("ERR ") => {
                (self.queue, self.watched) = (None, Watched::default());
                let text = format!("EXECABORT Transaction discarded because of: {}", &text[4..]);
                Failure::Refused(text.into())
            }
            (queue, refusal) => {
                queue.iter_mut().for_each(Queue::abort);
                refusal
            }
        }
    }
}
