//! Turns a file into documents. Nothing here writes to a store.

mod input;
mod json;
mod record;
mod source;
mod table;

pub use input::name_of;
pub use record::{Position, Record};
pub use source::{Reading, Records};
