//! Turns a file of any supported format into a series of records. Nothing here writes to a store.

mod input;
mod json;
mod record;
mod table;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use data_bridge_kv::internal::import::value_at;
use encoding_rs::Encoding;

use crate::messages::note;
use crate::{dotted, with_id};
use input::Input;
pub use input::name_of;
pub use record::{Position, Record};
use table::Table;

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
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    table: table::Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// One array of documents
    Json,
    /// One document after another, usually a line each
    Jsonl,
    /// A header, then rows; separated by commas, semicolons, tabs or bars
    Csv,
    /// The same, separated by tabs
    Tsv,
}

pub struct Records<'a> {
    input: Input,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Empty,
    Json { in_array: bool, ids: Ids<'a> },
    Table(Table<'a>),
}

/// Where the ids of JSON documents come from.
#[derive(Clone, Copy)]
enum Ids<'a> {
    Generated,
    Field(&'a str),
    Beside,
}

impl<'a> Records<'a> {
    pub fn open(path: &Path, args: &'a Reading) -> Result<Records<'a>> {
        const SAMPLE_BYTES: u64 = 1 << 20;
        let input = Input::open(path, args.encoding)?;
        let mut sample = Vec::new();
        input.read("reading")?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let is_whole = (sample.len() as u64) < SAMPLE_BYTES;
        let sample = String::from_utf8_lossy(&sample);
        let key = args.key.as_deref();
        let ids = if args.with_ids { Ids::Beside } else { key.map_or(Ids::Generated, Ids::Field) };
        let shape =
            match args.format.unwrap_or_else(|| recognise(&input.extension, sample.trim_start())) {
                _ if is_whole && sample.trim().is_empty() => Shape::Empty,
                Format::Json => Shape::Json { in_array: sample.trim_start().starts_with('['), ids },
                Format::Jsonl => Shape::Json { in_array: false, ids },
                _ if args.with_ids => bail!(
                    "it is a table, and --with-ids reads JSON; name the column of ids with --key"
                ),
                Format::Tsv => Shape::Table(Table::survey(&input, &args.table, key, Some('\t'))?),
                Format::Csv => Shape::Table(Table::survey(&input, &args.table, key, None)?),
            };
        Ok(Records { input, shape })
    }

    /// Returns notes on the columns of a table whose type may be wrong. JSON states its types, so
    /// it has none. `sample` gives some of the documents that the collection holds.
    pub fn doubts(&self, sample: impl FnOnce() -> Result<Vec<String>>) -> Result<Vec<String>> {
        match &self.shape {
            Shape::Table(table) => Ok(table.doubts(&sample()?)),
            _ => Ok(Vec::new()),
        }
    }

    /// Visits every record from the start of the file. An error is prefixed with the record's position.
    pub fn each(
        &self,
        activity: &'static str,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let text = self.input.read(activity)?;
        let mut visit = |record: &Record| visit(record).with_context(|| record.at.to_string());
        match &self.shape {
            Shape::Empty => Ok(()),
            Shape::Table(table) => table.each(text, visit),
            Shape::Json { in_array, ids } => json::each(text, *in_array, |at, json| {
                let identified = match ids {
                    Ids::Generated => Ok((None, json)),
                    Ids::Field(field) => id_in(json, field).map(|id| (Some(id), json)),
                    Ids::Beside => with_id::split(json).map(|(id, json)| (Some(id), json)),
                };
                let (id, json) = identified.with_context(|| at.to_string())?;
                visit(&Record { at, id: id.as_deref(), json })
            }),
        }
    }
}

fn recognise(extension: &str, start: &str) -> Format {
    let is_json = |line: &str| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
    let mut lines = start.lines().filter(|line| !line.trim().is_empty());
    let first_is_whole = lines.next().is_some_and(is_json);
    let has_more = lines.next().is_some();
    let is_one_array = start.starts_with('[') && !(first_is_whole && has_more);
    match extension {
        "jsonl" | "ndjson" if is_one_array && start[1..].trim_start().starts_with('{') => {
            note(
                "the file is one array, so each element is a document; --format jsonl keeps it whole",
            );
            Format::Json
        }
        "jsonl" | "ndjson" => Format::Jsonl,
        "csv" | "tsv" | "tab" if !(first_is_whole && start.starts_with(['{', '['])) => Format::Csv,
        _ if is_one_array => Format::Json,
        "json" => Format::Jsonl,
        _ if start.starts_with(['{', '[']) || start.lines().all(is_json) => Format::Jsonl,
        _ => Format::Csv,
    }
}

/// A string is the id, and a number's own digits are.
fn id_in(json: &str, field: &str) -> Result<String> {
    let value = value_at(json, field).with_context(|| {
        let meant = dotted::fields_in(json).into_iter().find(|other| other.joined == field);
        let advice = meant.map(|meant| format!("; {}", meant.advice())).unwrap_or_default();
        format!("the document has no key field {field:?}{advice}")
    })?;
    let id = match value.as_bytes() {
        [b'"', ..] => serde_json::from_str(value).context("the key is not valid text")?,
        [b'-' | b'0'..=b'9', ..] => value.to_owned(),
        _ => bail!("the key {field:?} is {value:.40}, and must be a string or a number"),
    };
    ensure!(!id.is_empty(), "the key {field:?} is empty");
    Ok(id)
}

fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("name an encoding such as utf-8, windows-1252 or shift_jis")
}
