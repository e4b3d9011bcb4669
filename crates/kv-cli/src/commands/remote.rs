//! `restore`, and `verify` of a URL.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use clap::Args;
use data_bridge_kv::ErrorKind;
use data_bridge_kv::internal::text::size;
use data_bridge_kv::internal::{Replica, request};
use indicatif::ProgressBar;
use kv_ship::{Remote, Restored};

use crate::access::Access;
use crate::messages::{bar, counted, labelled, note};
use crate::output::{Negative, Output};
use crate::place::{Creation, check_name};

#[derive(Debug, Args)]
pub struct Restore {
    /// The copy: s3://BUCKET/PREFIX or file:///PATH
    url: String,
    /// A new or empty directory; with --tenant, also a store, even one that is being served
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// Only this tenant [default: all]
    #[arg(long, value_name = "T")]
    tenant: Option<String>,
    /// Give the tenant this name
    #[arg(long = "as", value_name = "NAME", requires = "tenant")]
    new_name: Option<String>,
    /// As of this moment, such as 2026-03-01T14:30:00Z [default: the latest]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<SystemTime>,
    #[command(flatten)]
    creation: Creation,
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let time = DateTime::parse_from_rfc3339(text);
    time.map(SystemTime::from)
        .map_err(|_| "write a time with its zone, such as 2026-03-01T14:30:00Z")
}

fn written(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// The copy at `url`, whose progress shows on `bar`.
pub fn with_bar(url: &str, bar: &ProgressBar) -> Result<Remote> {
    let bar = bar.downgrade();
    Ok(Remote::new(url)?.progress(move |done_bytes, total_bytes| {
        if let Some(bar) = bar.upgrade() {
            bar.set_length(total_bytes);
            bar.set_position(done_bytes);
        }
    }))
}

pub fn restore(access: Access, args: Restore) -> Result<()> {
    let Restore { url, dir, tenant, new_name, at, creation } = args;
    let mut what = at.into_iter().fold(kv_ship::Restore::new(), kv_ship::Restore::at);
    if let Some(name) = &tenant {
        let new_name = new_name.as_ref().unwrap_or(name);
        check_name(new_name)?;
        what = what.tenant_as(name, new_name);
    }
    let (access, progress) = (creation.apply(access), bar("restoring", 0));
    let remote = with_bar(&url, &progress)?;
    let restored = match (Replica::exists(&access.options, &dir)?, tenant) {
        (false, _) => remote.restore(&what, access.options, &dir)?,
        (true, Some(_)) => add_tenant(access, (&remote, &what), &dir)?,
        (true, None) => bail!(
            "{} holds a store already; name a new directory, or add one tenant with --tenant",
            dir.display()
        ),
    };
    drop(progress);
    for (name, since) in &restored.behind {
        let since = written(*since);
        note(format!(
            "dbkv: tenant {name:?} was waiting for a snapshot, and lacks what came after {since}"
        ));
    }
    let (tenants, time) = (counted(restored.tenants, "tenant"), written(restored.time));
    note(format!("restored {tenants} as of {time}, from {}", size(restored.bytes)));
    let is_exact = at.is_none() || restored.behind.is_empty();
    ensure!(is_exact, Negative("not every tenant is as it was at that moment".into()));
    Ok(())
}

fn add_tenant(
    access: Access,
    (remote, what): (&Remote, &kv_ship::Restore),
    dir: &Path,
) -> Result<Restored> {
    let access = access.buffered();
    let store = access.open(dir)?;
    // The store refuses a name that is taken before it reads anything.
    let restored = remote.restore_with(what, &[], |name, history, input| {
        store.ask_with_input(request::LoadHistory { tenant: name.to_owned(), history }, input)
    });
    let restored = restored.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("{error} (dbkv drop-tenant, or --as NAME)"),
        _ => error.into(),
    })?;
    access.finish(store, Ok(())).map(|()| restored)
}

pub fn verify(url: &str) -> Result<()> {
    let progress = bar("verifying", 0);
    let report = with_bar(url, &progress)?.verify()?;
    drop(progress);
    if !report.damage.is_empty() {
        // A reader that stops early must not turn damage into success.
        let _ = Output::print(labelled("damaged", &report.damage).join("\n"));
        let advice =
            "put those objects back, or delete the writer's file REMOTE and ship to an empty URL";
        return Err(Negative(format!("the copy is damaged; {advice}")).into());
    }
    let reach = match report.since.zip(report.newest) {
        Some((since, newest)) => {
            format!("it reaches from {} to {}", written(since), written(newest))
        }
        None => "it cannot be restored before its writer has shipped every tenant once".to_owned(),
    };
    let (objects, bytes) = (counted(report.objects, "object"), size(report.bytes));
    Output::print(format!("ok: {objects} of {bytes} checked, no damage\n{reach}"))
}
