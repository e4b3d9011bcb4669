//! Turns a file into documents. Nothing here writes to a store.

mod cells;
mod columns;
mod encoding;
mod header;
mod held;
mod input;
mod json;
mod notation;
mod records;
mod table;
mod text;

use clap::Args;
use encoding_rs::Encoding;

pub use input::name_of;
use records::Format;
pub use records::{Position, Record, Records};

/// The library's limit on a document, and so on what is read in search of the end of one.
const MAX_RECORD_BYTES: usize = 16 << 20;

/// The flags that say how a file is read.
#[derive(Debug, Args)]
pub struct Reading {
    /// The field or column that holds each document's id [default: ids are generated, in file order]
    #[arg(long, value_name = "FIELD", group = "ids")]
    key: Option<String>,
    /// Each line is {"id": ..., "document": ...}, as export --with-ids prints it
    #[arg(long, group = "ids")]
    with_ids: bool,
    /// What the file holds
    #[arg(long)]
    format: Option<Format>,
    /// Its encoding, such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME", value_parser = encoding::by_name)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    table: table::Flags,
}
