//! The part of `dbkv serve` that ships its store, or follows another.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use data_bridge_kv::{Options, RemoteState, Store};
use kv_server::Config;
use kv_ship::internal::Waiter;
use kv_ship::{Follower, Remote, Shipper};

use super::remote::with_bar;
use crate::messages::{bar, note};
use crate::sizes::parse_size;

/// How long a stopping server goes on shipping.
const CLOSING_TIME: Duration = Duration::from_secs(25);

#[derive(Debug, Args)]
#[command(next_help_heading = "Object storage")]
pub struct Replication {
    /// Ship every change to s3://BUCKET/PREFIX or file:///PATH, restoring from there if DIR is empty
    #[arg(long, value_name = "URL", group = "remote")]
    replicate: Option<String>,
    /// Fence the writer of URL although it has not closed
    #[arg(long, requires = "replicate", conflicts_with = "follow")]
    take_over: bool,
    /// Serve reads only, and keep up with the store that ships to URL
    #[arg(long, value_name = "URL", group = "remote")]
    follow: Option<String>,
    /// How often to ship; a follower looks four times as often [default: 1s]
    #[arg(long, value_name = "D", requires = "remote", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// How far back a restore can go [default: 7d]
    #[arg(long, value_name = "D", requires = "replicate", conflicts_with = "follow", value_parser = humantime::parse_duration)]
    retention: Option<Duration>,
    /// The disk space for changes that wait to be shipped [default: 1GiB]
    #[arg(long, value_name = "SIZE", requires = "replicate", conflicts_with = "follow", value_parser = parse_size)]
    backlog: Option<usize>,
}

/// The store that is served, with whatever ties it to a copy.
#[derive(Debug)]
pub enum Served {
    Alone(Store),
    Shipping(Shipper),
    Following(Follower),
}

impl Replication {
    pub fn is_asked_for(&self) -> bool {
        self.replicate.is_some() || self.follow.is_some()
    }

    pub fn open(&self, options: Options, dir: &Path) -> Result<Served> {
        let Some(url) = self.replicate.as_ref().or(self.follow.as_ref()) else {
            return Ok(Served::Alone(options.open(dir)?));
        };
        let progress = bar("restoring", 0);
        let mut remote = with_bar(url, &progress)?.take_over(self.take_over);
        remote = self.interval.into_iter().fold(remote, Remote::interval);
        remote = self.retention.into_iter().fold(remote, Remote::retention);
        remote = self.backlog.into_iter().fold(remote, |it, bytes| it.backlog(bytes as u64));
        Ok(match self.follow {
            Some(_) => Served::Following(remote.follow(options, dir)?),
            None => Served::Shipping(remote.ship(options, dir)?),
        })
    }
}

impl Served {
    pub fn store(&self) -> &Store {
        match self {
            Served::Alone(store) => store,
            Served::Shipping(shipper) => shipper.store(),
            Served::Following(follower) => follower.store(),
        }
    }

    /// Says what the store does with its copy, above all if that is nothing.
    pub fn announce(&self) {
        let Some(remote) = data_bridge_kv::internal::remote_stats(self.store()) else { return };
        let url = remote.url;
        note(match remote.state {
            RemoteState::Shipping => format!("dbkv: shipping to {url}"),
            RemoteState::Following => format!("dbkv: following {url}"),
            RemoteState::Fenced => {
                format!("dbkv: the store is fenced from {url}, and takes no writes")
            }
            _ => format!(
                "dbkv: the store is linked to {url}, but without --replicate or --follow nothing is sent or taken"
            ),
        });
    }

    /// Lets `WAIT` wait for the shipper.
    pub fn configure(&self, config: Config) -> Config {
        let Served::Shipping(shipper) = self else { return config };
        let waiter = Waiter::of(shipper);
        config.wait_with(move |tenant| {
            let waiter = waiter.clone();
            async move { waiter.wait_for(&tenant).await }
        })
    }

    pub fn close(self) -> data_bridge_kv::Result<()> {
        match self {
            Served::Alone(store) => store.close(),
            Served::Shipping(shipper) => shipper.close(CLOSING_TIME),
            Served::Following(follower) => follower.close(),
        }
    }
}
