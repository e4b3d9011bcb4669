//! Requests about a whole store.

use super::host::{Host, Request};
use crate::engine::Call;
use crate::engine::disk::claim::check_layout;
use crate::monitor::evidence::Evidence;
use crate::monitor::window::{Traffic, Whole, Window};
use crate::{Error, Layout, RemoteStats, Result};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::time::Duration;

fn layout(has_file_per_tenant: bool) -> Layout {
    if has_file_per_tenant { Layout::FilePerTenant } else { Layout::SingleFile }
}

/// Fails as opening the store with this layout would.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckLayout {
    pub has_file_per_tenant: bool,
}

impl Request for CheckLayout {
    const NAME: &str = "check_layout";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let (env, asked) = (&host.store.engine.env, layout(self.has_file_per_tenant));
        env.directory.iter().try_for_each(|directory| check_layout(directory, env.layout, asked))
    }
}

/// Makes a tenant's writes so far survive power loss. Another tenant's failure is not its concern.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flush {
    pub tenant: String,
}

impl Request for Flush {
    const NAME: &str = "flush";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        let tenant = host.store.existing_tenant(&self.tenant)?;
        tenant.map_or(Ok(()), |tenant| tenant.state.sync(Call::BLOCKING))
    }
}

/// The stats as JSON, after a checkpoint has made their counts exact.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stats;

impl Request for Stats {
    const NAME: &str = "stats";
    type Answer = String;

    fn run(self, host: Host<'_>) -> Result<String> {
        // A store that cannot checkpoint has the most need of showing its state.
        host.store
            .checkpoint()
            .or_else(|error| if host.is_shared { Ok(()) } else { Err(error) })?;
        serde_json::to_string_pretty(&host.store.stats()?)
            .map_err(|cause| Error::invalid(cause.to_string()))
    }
}

/// The rows that were checked, and a line for each damage.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verify;

impl Request for Verify {
    const NAME: &str = "verify";
    type Answer = (u64, Vec<String>);

    fn run(self, host: Host<'_>) -> Result<(u64, Vec<String>)> {
        if host.is_shared {
            // It counts the rows of the base. Whatever keeps them from there is for it to find.
            let _ = host.store.checkpoint();
        }
        let report = host.store.verify()?;
        Ok((report.checked_rows, report.damage.iter().map(ToString::to_string).collect()))
    }
}

/// Gives free space back.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compact;

impl Request for Compact {
    const NAME: &str = "compact";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        host.store.compact()
    }
}

/// Copies the store to an absolute path, in its own layout unless one is named.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    pub dir: OsString,
    pub has_file_per_tenant: Option<bool>,
}

impl Request for Backup {
    const NAME: &str = "backup";
    type Answer = ();

    fn run(self, host: Host<'_>) -> Result<()> {
        host.store
            .backup_as(&self.dir, self.has_file_per_tenant.map_or(host.store.layout(), layout))
    }
}

/// The metrics, in the format of Prometheus.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metrics;

impl Request for Metrics {
    const NAME: &str = "metrics";
    type Answer = String;

    fn run(self, host: Host<'_>) -> Result<String> {
        host.store.metrics()
    }
}

/// What the program's calls did during a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub evidence: Evidence,
    pub all: Traffic,
    /// The busiest first.
    pub tenants: Vec<Traffic>,
    pub remote: Option<RemoteStats>,
}

/// Observes the program for a time, and makes no load.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observe {
    pub window: Duration,
}

impl Request for Observe {
    const NAME: &str = "observe";
    type Answer = Observed;

    fn run(self, host: Host<'_>) -> Result<Observed> {
        let seen = Window::watch(host.store, self.window, host.is_abandoned)?;
        let (all, tenants) = seen.traffic();
        Ok(Observed {
            evidence: seen.evidence(Whole::Calls),
            all,
            tenants,
            remote: host.store.remote_stats(),
        })
    }
}
