//! `import`: checks the whole file and only then writes it, in bounded memory.

mod checked;
mod hints;
mod read;
mod sorter;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use data_bridge_kv::{Collection, Durability, ErrorKind, Options, Store};

use crate::messages::{counted, note};
use crate::place::{Creation, Place};
use checked::Checked;
use hints::Hints;
use read::{Reading, Records};

const IMPORT_HELP: &str = "\
The whole file is checked before anything is written, so a bad row or a repeated key leaves the
collection as it was. The format, encoding and delimiter are recognised; where a file is ambiguous,
the message names the flag that settles it.";

#[derive(Debug, Args)]
#[command(after_help = IMPORT_HELP)]
pub struct Import {
    #[command(flatten)]
    place: Place,
    /// The file, or - for standard input
    file: PathBuf,
    /// Replace documents whose ids are already in the collection
    #[arg(long, requires = "ids")]
    replace: bool,
    #[command(flatten)]
    creation: Creation,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(options: Options, args: Import) -> Result<()> {
    let place = &args.place;
    place.check_names()?;
    let options = args.creation.apply(options).durability(Durability::Buffered);
    let refused = || format!("nothing was imported from {}", read::name_of(&args.file));
    let records = Records::open(&args.file, &args.reading).with_context(refused)?;

    let existing = match options.clone().open(&place.dir) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let collection =
        existing.as_ref().map(|store| existing_collection(store, place)).transpose()?.flatten();
    records.doubts(collection.as_ref())?.iter().for_each(note);
    let mut hints = Hints::default();
    let checked = Checked::new(&records, collection.as_ref(), args.replace, |it| hints.add(it))
        .with_context(refused)?;
    hints.print();

    let store = existing.map_or_else(|| options.create(true).open(&place.dir), Ok)?;
    let collection = store.tenant(&place.tenant)?.collection(&place.name)?;
    let mut written = 0;
    checked
        .write(&collection, &mut written)
        .with_context(|| format!("the import stopped after {}", counted(written, "document")))?;
    store.sync()?;
    store.close()?;
    note(format!("imported {} into {:?}", counted(written, "document"), place.name));
    Ok(())
}

fn existing_collection(store: &Store, place: &Place) -> Result<Option<Collection>> {
    let Some(tenant) = store.existing_tenant(&place.tenant)? else { return Ok(None) };
    Ok(tenant.existing_collection(&place.name)?)
}
