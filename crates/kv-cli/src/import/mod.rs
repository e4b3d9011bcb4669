//! `import`: checks the whole file and only then writes it, in bounded memory.

mod checked;
mod existing;
mod hints;
mod read;
mod sorter;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::ErrorKind;
use data_bridge_kv::internal::request::CreateCollection;

use crate::access::Access;
use crate::messages::{counted, note};
use crate::place::{Creation, Kind, Place};
use checked::Checked;
use existing::Existing;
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

pub fn run(access: Access, args: Import) -> Result<()> {
    let place = &args.place;
    place.check_names()?;
    let access = args.creation.apply(access).buffered().writing_to(&place.tenant);
    let refused = || format!("nothing was imported from {}", read::name_of(&args.file));
    let records = Records::open(&args.file, &args.reading).with_context(refused)?;

    let opened = match access.open(&place.dir) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let mut existing = None;
    if let Some(store) = &opened
        && let Ok(kind) = place.look_up(store)?
    {
        ensure!(
            kind == Kind::Collection,
            "{:?} in tenant {:?} is a family, not a collection",
            place.name,
            place.tenant
        );
        existing = Some(Existing { store, target: place.target(), replace: args.replace });
    }
    let sample = || existing.as_ref().map_or(Ok(Vec::new()), Existing::sample);
    records.doubts(sample)?.iter().for_each(note);
    let mut hints = Hints::default();
    let checked =
        Checked::new(&records, existing.as_ref(), |it| hints.add(it)).with_context(refused)?;
    hints.print();

    let store = opened.map_or_else(|| access.clone().creating().open(&place.dir), Ok)?;
    store.ask(CreateCollection { target: place.target() })?;
    let (collection, mut written) =
        (Existing { store: &store, target: place.target(), replace: args.replace }, 0);
    let outcome = checked
        .write(&collection, &mut written)
        .with_context(|| format!("the import stopped after {}", counted(written, "document")));
    access.finish(store, outcome)?;
    note(format!("imported {} into {:?}", counted(written, "document"), place.name));
    Ok(())
}
