//! The commands and their help. Each command's own arguments stand beside its code.

use clap::{Parser, Subcommand};

use crate::commands::{documents, remote, rows, tenants, upkeep, watch};
use crate::import;
use crate::sizes::parse_size;

const EXAMPLES: &str = r#"Examples:
  dbkv import data airports airports.csv --key iata
  dbkv index  data airports state
  dbkv find   data airports '{"state": "AK"}' --sort -latitude --limit 3
  dbkv set    data settings theme dark

Every command but repair and serve also works on a store that is open
in dbkv serve, or in a program that has called Store::listen.

Exit status: 0 for success, 1 for a negative answer
(absent key, damage found, data lost), 2 for any error."#;

/// Load, query and look after a data-bridge-kv store.
#[derive(Debug, Parser)]
#[command(name = "dbkv", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Memory for the store's cache and write buffer, such as 64MiB [default: 256MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, display_order = 900)]
    pub memory_budget: Option<usize>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Set a key in a family
    Set(rows::Set),
    /// Print a value or a document
    Get(rows::Get),
    /// Delete a key or a document
    Delete(rows::Keyed),
    /// Print rows in key order: the key, a tab, and the value or document
    Scan(rows::Scan),
    /// Store a JSON document, in place of any other with its id
    Put(documents::Put),
    /// Change part of a document, and print the result
    Patch(documents::Edit),
    /// Index a field of a collection, or several together
    Index(documents::Index),
    /// Print the documents that match a filter, one a line
    Find(documents::Find),
    /// Load a JSON, JSON Lines, CSV or TSV file into a collection
    Import(import::Import),
    /// Print every document of a collection as JSON Lines
    Export(documents::Export),
    /// Print each change to a family or collection as it happens, a line of JSON each
    Watch(watch::Watch),
    /// Write one tenant to a file, whole
    Dump(tenants::Dump),
    /// Make a tenant from a dump
    Load(tenants::Load),
    /// Delete a tenant, with all that it holds
    DropTenant(tenants::DropTenant),
    /// Set or remove a tenant's quota
    Quota(tenants::Quota),
    /// Print what a store holds, as JSON
    Stats(upkeep::Whole),
    /// Print a store's metrics, in the text format of Prometheus
    Metrics(upkeep::Whole),
    /// Watch a store that a program has open: its tenants, waits and hot keys
    Top(upkeep::Whole),
    /// Check every file and index of a store, or every object of its copy at a URL
    Verify(upkeep::Verify),
    /// Salvage a damaged store, and list what was lost
    Repair(upkeep::Whole),
    /// Give free space back to the file system
    Compact(upkeep::Whole),
    /// Copy a store into a new directory, in another layout if asked
    Backup(upkeep::Backup),
    /// Make a store, or add one tenant to it, from a copy in object storage
    Restore(remote::Restore),
    /// Share the store with other processes, over the Redis protocol
    #[cfg(unix)]
    Serve(crate::commands::serve::Serve),
    /// Print a completion script, as in: source <(dbkv completions bash)
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}
