//! One connection's state, and the commands that change it: `AUTH`, `SELECT`, `MULTI`, `WATCH`.
//!
//! Requests run one at a time, in order, and each appends exactly one reply.

mod dispatch;
mod handshake;
mod login;
mod multi;
mod state;
mod wait;
mod watch;

pub use state::Session;
