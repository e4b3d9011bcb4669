//! The server as its clients meet it, each test on a store and a socket of its own.

#![cfg(unix)]

mod differential;
mod documents;
mod durability;
mod harness;
mod listening;
mod protocol;
#[cfg(feature = "lua")]
mod scripts;
mod sequences;
mod tenants;
mod transactions;
mod valkey;
