//! What a store reports of its link to object storage.

use serde::{Deserialize, Serialize};

/// How a store stands with its copy in object storage, which the crate `kv-ship` keeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RemoteStats {
    /// Where the copy is.
    pub url: String,
    /// What the store does with it.
    pub state: RemoteState,
    /// For a writer, the age of its oldest write that a restore would miss. For a follower, the
    /// time since it last had all that was shipped.
    pub lag_ms: u64,
    /// Why the last attempt failed, until one succeeds.
    pub failure: Option<String>,
    /// The attempts that have failed since the store was opened.
    pub failures: u64,
    /// The requests that it has made.
    pub requests: u64,
    /// The bytes that those have sent and received.
    pub bytes: u64,
}

/// What a store does with its copy in object storage.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RemoteState {
    /// It sends its changes there.
    Shipping,
    /// It takes its changes from there, and no other writes.
    Following,
    /// Another writer has taken over, so it takes no writes.
    Fenced,
    /// It was opened without `kv-ship`, so nothing is sent or taken for now.
    #[default]
    Stopped,
}
