//! What a connection remembers between requests.

use std::sync::Arc;

use super::login::Login;
use super::multi::Queue;
use super::watch::Watched;
use crate::commands::{Failure, Outcome, refuse};
use crate::resp::Replies;
use crate::shared::Shared;
use crate::tenant::Share;

pub const DEFAULT_TENANT: &str = "default";

pub struct Session {
    pub server: Arc<Shared>,
    pub(super) id: u64,
    pub is_local: bool,
    pub(super) client_name: Vec<u8>,
    /// `None` until `AUTH`, on a server that requires it.
    pub(super) tenant_name: Option<String>,
    /// How often the auth file had been read again when its tenant was last found there.
    admitted_at: u64,
    /// Made by the first command that needs the tenant.
    pub(super) login: Option<Login>,
    pub(super) database: usize,
    pub(super) queue: Option<Queue>,
    pub(super) watched: Watched,
    pub(super) is_over: bool,
}

impl Session {
    pub fn new(server: Arc<Shared>, id: u64, is_local: bool) -> Session {
        Session {
            tenant_name: (!server.isolates_tenants()).then(|| DEFAULT_TENANT.to_owned()),
            server,
            id,
            is_local,
            client_name: Vec::new(),
            admitted_at: 0,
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

    /// Ends the connection if its tenant has been taken out of the auth file.
    pub fn check_still_admitted(&mut self, out: &mut Replies) {
        let Some((file, name)) =
            self.server.config.auth_file.as_ref().zip(self.tenant_name.as_ref())
        else {
            return;
        };
        let readings = file.readings();
        if std::mem::replace(&mut self.admitted_at, readings) != readings && !file.has(name) {
            self.end(out, "NOAUTH The user has been removed.");
        }
    }

    /// Has the processor fetch these keys of its database, which requests are about to name.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        if let Some(database) = self.login.as_ref().and_then(|it| it.served.if_open(self.database))
        {
            data_bridge_kv::internal::prefetch(&database.strings, keys);
        }
    }

    /// No further request is to be run.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn share(&self) -> &Arc<Share> {
        self.login.as_ref().map_or(&self.server.tenantless, |login| &login.served.share)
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
            && let Err(error) = login.await_syncs().await
        {
            out.discard_unreleased();
            self.end(out, &Failure::Store(error).into_text(self.server.isolates_tenants()));
        }
        out.release();
    }

    pub(super) async fn login(&mut self) -> Outcome<&mut Login> {
        let server = &self.server;
        self.login.take_if(|login| server.is_follower && login.served.is_outdated(&server.store));
        match (&mut self.login, &self.tenant_name) {
            (Some(login), _) => Ok(login),
            (empty, Some(name)) => {
                Ok(empty.insert(Box::pin(Login::open(&self.server, name, self.is_local)).await?))
            }
            (None, None) => refuse("NOAUTH Authentication required."),
        }
    }
}
