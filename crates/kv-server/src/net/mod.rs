//! Sockets: listening, and the loop that carries one client's requests and replies.

pub mod connection;
#[cfg(feature = "tls")]
mod encrypted;
pub mod listen;
pub mod socket;
mod stream;
