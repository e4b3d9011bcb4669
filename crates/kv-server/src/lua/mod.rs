//! Runs scripts in Lua 5.1, within bounds. It knows nothing of commands or of the store.
//!
//! - An interpreter serves one tenant, and keeps nothing from one run to the next but compiled scripts.
//! - Lua's hook stops a script that loops. The hook cannot interrupt a C function, so each one that
//!   could run for long is replaced or guarded: see `patterns` and `sandbox.lua`.
//! - Once a run has been stopped, nothing in it can catch that.

mod bridge;
mod budget;
mod cache;
mod cjson;
mod interpreter;
mod library;
mod patterns;
mod strings;
mod values;

pub use bridge::Reply;
pub use budget::{Allowance, Excess};
pub use cache::{Script, Scripts, Sha};
pub use interpreter::{Interpreter, Interpreters};
