//! `AUTH`, `HELLO` and `CLIENT`: who the client is, and which protocol it speaks.

use std::time::Duration;

use super::state::{DEFAULT_TENANT, Session};
use super::watch::Watched;
use crate::commands::{
    Outcome, REDIS_VERSION, SYNTAX, quoted, refuse, unknown_subcommand, wrong_arity,
};
use crate::limits::CLIENT_NAME_BYTES;
use crate::resp::{self, Args, Replies};

/// Slows a client that is guessing passwords.
const WRONG_PASSWORD_DELAY: Duration = Duration::from_millis(50);

impl Session {
    pub(super) async fn auth(&mut self, args: Args<'_>, out: &mut Replies) -> Outcome {
        match args.len() {
            2 if !self.server.isolates_tenants() => refuse(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ),
            2 => self.become_tenant(DEFAULT_TENANT.as_bytes(), &args[1], out).await,
            3 => self.become_tenant(&args[1], &args[2], out).await,
            _ => Err(SYNTAX),
        }
    }

    /// Without an auth file, any password will do.
    async fn become_tenant(&mut self, name: &[u8], password: &[u8], out: &mut Replies) -> Outcome {
        if let Some(passwords) = &self.server.config.auth_file
            && !passwords.accept(name, password)
        {
            tokio::time::sleep(WRONG_PASSWORD_DELAY).await;
            return refuse("WRONGPASS invalid username-password pair or user is disabled.");
        }
        let Some(name) = str::from_utf8(name).ok().filter(|name| (1..=255).contains(&name.len()))
        else {
            return refuse("ERR a user name is a tenant's name: 1 to 255 bytes of UTF-8");
        };
        if self.tenant_name.as_deref() != Some(name) {
            // The replies so far wait on the old tenant's log.
            self.release(out).await;
            if self.is_over {
                return refuse("ERR the connection is closing");
            }
            (self.tenant_name, self.login, self.watched) =
                (Some(name.to_owned()), None, Watched::default());
        }
        Ok(())
    }

    pub(super) async fn hello(&mut self, args: Args<'_>, out: &mut Replies) -> Outcome {
        let resp3 = match args.get(1).map(resp::integer) {
            None => out.resp3,
            Some(Some(version @ (2 | 3))) => version == 3,
            Some(Some(_)) => return refuse("NOPROTO unsupported protocol version"),
            Some(None) => return refuse("ERR Protocol version is not an integer or out of range"),
        };
        let (mut credentials, mut client_name, mut at) = (None, None, 2);
        while at < args.len() {
            if args.is(at, "auth") && at + 2 < args.len() {
                (credentials, at) = (Some((&args[at + 1], &args[at + 2])), at + 3);
            } else if args.is(at, "setname") && at + 1 < args.len() {
                (client_name, at) = (Some(plain_word(&args[at + 1], "Client names")?), at + 2);
            } else {
                return refuse(format!("ERR Syntax error in HELLO option '{}'", quoted(&args[at])));
            }
        }
        if let Some((name, password)) = credentials {
            self.become_tenant(name, password, out).await?;
        }
        if self.needs_auth() {
            return refuse(
                "NOAUTH HELLO needs an authenticated client: send AUTH first, or HELLO 3 AUTH user password",
            );
        }
        if let Some(name) = client_name {
            self.client_name = name;
        }
        out.resp3 = resp3;
        out.map(7);
        ["server", "redis", "version", REDIS_VERSION, "proto"]
            .into_iter()
            .for_each(|word| out.bulk(word));
        out.integer(if resp3 { 3 } else { 2 });
        out.bulk("id");
        out.integer(self.id);
        let role = if self.server.is_follower { "replica" } else { "master" };
        ["mode", "standalone", "role", role, "modules"].into_iter().for_each(|word| out.bulk(word));
        out.array(0);
        Ok(())
    }

    pub(super) fn client(&mut self, args: Args, out: &mut Replies) -> Outcome {
        let subcommand = quoted(&args[1]).to_ascii_lowercase();
        match (subcommand.as_str(), args.len()) {
            ("id", 2) => out.integer(self.id),
            ("getname", 2) => {
                out.bulk_or_null(Some(&self.client_name).filter(|name| !name.is_empty()))
            }
            ("setname", 3) => {
                self.client_name = plain_word(&args[2], "Client names")?;
                out.ok();
            }
            // Nothing here lists clients, so a library's name is checked and not kept.
            ("setinfo", 4) if args.is(2, "lib-name") || args.is(2, "lib-ver") => {
                plain_word(&args[3], &quoted(&args[2]))?;
                out.ok();
            }
            ("setinfo", 4) => {
                return refuse(format!("ERR Unrecognized option '{}'", quoted(&args[2])));
            }
            ("id" | "getname" | "setname" | "setinfo", _) => {
                return wrong_arity(&format!("client|{subcommand}"));
            }
            _ => return unknown_subcommand(args, "CLIENT has GETNAME, ID, SETINFO and SETNAME"),
        }
        Ok(())
    }
}

fn plain_word(word: &[u8], what: &str) -> Outcome<Vec<u8>> {
    if word.len() > CLIENT_NAME_BYTES {
        return refuse(format!("ERR {what} cannot be longer than {CLIENT_NAME_BYTES} bytes."));
    }
    if !word.iter().all(u8::is_ascii_graphic) {
        return refuse(format!(
            "ERR {what} cannot contain spaces, newlines or special characters."
        ));
    }
    Ok(word.to_vec())
}
