//! Every bound on what a client can make the server hold or do. `docs/server.md` states them.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

pub const DATABASES: usize = 16;

/// The size of one request.
#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub arguments: usize,
    pub argument_bytes: usize,
    pub total_bytes: usize,
}

pub const REQUEST: RequestLimits =
    RequestLimits { arguments: 1 << 20, argument_bytes: 64 * MIB, total_bytes: 128 * MIB };
pub const REQUEST_BEFORE_AUTH: RequestLimits =
    RequestLimits { arguments: 10, argument_bytes: 16 * KIB, total_bytes: 32 * KIB };
pub const INLINE_BYTES: usize = 64 * KIB;

/// A larger request would keep other clients waiting if it ran on the runtime.
pub const QUICK_BYTES: usize = 32 * KIB;

pub const REPLY_BYTES: usize = 128 * MIB;
/// With this much unread, a client's further requests wait.
pub const UNREAD_BYTES: usize = 4 * MIB;
/// A client that has replies waiting and takes none for this long is disconnected.
pub const UNREAD_TIME: Duration = Duration::from_secs(60);
/// Requests that wait to run: unparsed, or queued by `MULTI`.
pub const WAITING_BYTES: usize = 129 * MIB;

/// What any connection may hold, even before `AUTH` or when its tenant is at its limit.
pub const FREE_BUFFER_BYTES: usize = 256 * KIB;
/// What one tenant's connections may hold together beyond that.
pub const TENANT_BUFFER_BYTES: usize = 1024 * MIB;
/// Tenants that may be being opened at once, each on a thread.
pub const OPENING_TENANTS: usize = 8;

pub const AUTH_TIME: Duration = Duration::from_secs(10);
/// The longest that `WAIT` waits, so that a client which has gone does not keep its connection.
pub const WAIT_TIME: Duration = Duration::from_secs(60);
pub const SCRIPT_TIME: Duration = Duration::from_secs(5);
pub const PASSWORD_BYTES: usize = 512;
pub const CLIENT_NAME_BYTES: usize = KIB;
pub const WATCHED_KEYS: usize = 10_000;
pub const PATTERN_BYTES: usize = KIB;
/// Rows that one `SCAN` looks at, whatever its `COUNT`.
pub const SCAN_ROWS: usize = 100_000;
/// A tenant's unfinished scans.
pub const CURSOR_BYTES: usize = MIB;

/// How long a stopping server waits for clients to take their replies.
pub const DRAIN_TIME: Duration = Duration::from_secs(5);
