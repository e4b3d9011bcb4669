//! One connection's state, and the way from a request to the code that answers it.

mod handshake;
mod login;
mod multi;
mod watch;

use std::sync::Arc;

use data_bridge_kv::ErrorKind;

use crate::commands::{self, Command, Failure, Outcome, Run, Verb, integer, refuse};
use crate::limits::DATABASES;
use crate::resp::{Args, Replies};
use crate::shared::Shared;
use crate::tenant::Share;
use login::Login;
use multi::Queue;
use watch::Watched;

pub struct Session {
    server: Arc<Shared>,
    id: u64,
    is_local: bool,
    client_name: Vec<u8>,
    /// `None` until `AUTH`, on a server that requires it.
    tenant_name: Option<String>,
    /// Made by the first command that needs the tenant.
    login: Option<Login>,
    database: usize,
    queue: Option<Queue>,
    watched: Watched,
    is_over: bool,
}

impl Session {
    pub fn new(server: Arc<Shared>, id: u64, is_local: bool) -> Session {
        Session {
            tenant_name: (!server.isolates_tenants()).then(|| handshake::DEFAULT_TENANT.to_owned()),
            server,
            id,
            is_local,
            client_name: Vec::new(),
            login: None,
            database: 0,
            queue: None,
            watched: Watched::default(),
            is_over: false,
        }
    }

    pub fn needs_auth(&self) -> bool {
        self.tenant_name.is_none()
    }

    /// No further request is to be run.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn share(&self) -> &Arc<Share> {
        self.login.as_ref().map_or(&self.server.lobby, |login| &login.scope.served.share)
    }

    /// The memory of queued commands and watched keys.
    pub fn held_bytes(&self) -> usize {
        self.queue.as_ref().map_or(0, Queue::size_bytes) + self.watched.size_bytes()
    }

    /// Makes `error` the last reply.
    pub fn end(&mut self, out: &mut Replies, error: &str) {
        out.error(error);
        (self.queue, self.watched, self.is_over) = (None, Watched::default(), true);
    }

    /// Lets the replies go, once all that they tell of is as durable as the store promises. If that
    /// fails, an error takes their place and ends the connection.
    pub async fn release(&mut self, out: &mut Replies) {
        if out.has_unreleased()
            && let Some(login) = &mut self.login
            && let Err(error) = login.settle().await
        {
            out.discard_unreleased();
            self.end(out, &Failure::Store(error).into_text(self.server.isolates_tenants()));
        }
        out.release();
    }

    /// [`Session::execute`] for the common case, without a future: a command on data that needs
    /// no wait. False if it has done nothing.
    #[inline]
    pub fn execute_now(&mut self, args: Args, out: &mut Replies) -> bool {
        let (Some(login), None) = (&mut self.login, &self.queue) else { return false };
        let Ok(Command { run: Run::Data(data), .. }) = commands::find(args) else { return false };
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
        let was_dropped =
            matches!(&failure, Failure::Store(error) if error.kind() == ErrorKind::Dropped);
        out.error(&failure.into_text(self.server.isolates_tenants()));
        if was_dropped && let Some(login) = &self.login {
            // The client's next connection gets fresh handles.
            self.server.forget(&login.scope.served);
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
            Run::Session(Verb::Client) => (false, false),
            Run::Data(data) => (false, data.allowed_in_multi),
            Run::Session(_) | Run::Local(_) => (false, true),
        };
        if self.needs_auth() && !is_open_to_all {
            return refuse("NOAUTH Authentication required.");
        }
        if self.queue.is_some() && !fits_in_multi {
            return refuse(format!(
                "ERR Command '{}' not allowed inside a transaction",
                command.name
            ));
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
                Run::Session(Verb::Multi) => return refuse("ERR MULTI calls can not be nested"),
                Run::Session(Verb::Watch) => {
                    return refuse("ERR WATCH inside MULTI is not allowed");
                }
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

    async fn login(&mut self) -> Outcome<&mut Login> {
        match (&mut self.login, &self.tenant_name) {
            (Some(login), _) => Ok(login),
            (empty, Some(name)) => {
                Ok(empty.insert(Box::pin(Login::open(&self.server, name, self.is_local)).await?))
            }
            (None, None) => refuse("NOAUTH Authentication required."),
        }
    }
}

/// The database that a `SELECT` names.
fn database_number(args: Args) -> Outcome<usize> {
    match usize::try_from(integer(&args[1])?) {
        Ok(number @ ..DATABASES) => Ok(number),
        _ => refuse("ERR DB index is out of range"),
    }
}
