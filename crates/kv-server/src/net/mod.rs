//! Sockets: listening, and the loop that carries one client's requests and replies.

pub mod connection;
pub mod listen;
pub mod socket;
