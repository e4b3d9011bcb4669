//! A new volume, written straight into its base. Its log starts where the base ends.

use crate::base::Loader;
use crate::engine::disk::volume_files::resources_alone;
use crate::engine::{Directory, Note};
use crate::model::catalog::Listing;
use crate::model::{Compression, Entry, Error, Result, Row, Seq, TableId};
use kv_wal::Recovery;
use std::path::PathBuf;

pub(super) struct VolumeBuilder<'a> {
    pub loader: Loader,
    directory: &'a Directory,
    dir: PathBuf,
    note: Note,
    catalog: Vec<Entry>,
    /// The log starts past this, as ids are drawn from it.
    last_id: u64,
}

impl<'a> VolumeBuilder<'a> {
    /// `tenant` is empty for the root.
    pub fn create(
        directory: &'a Directory,
        dir: PathBuf,
        tenant: &str,
        tuning: (usize, Compression),
    ) -> Result<VolumeBuilder<'a>> {
        directory.create_dir(&dir)?;
        let note = Note::first(directory, tenant);
        let loader = Loader::create(
            note.base_file(directory, &dir),
            &resources_alone(directory, &dir, tuning)?,
        )?;
        Ok(VolumeBuilder { loader, directory, dir, note, catalog: Vec::new(), last_id: 0 })
    }

    pub fn list(&mut self, listing: Listing<'_>) {
        let id = listing.value();
        self.last_id = self.last_id.max(u64::from_le_bytes(id));
        self.catalog.push(Entry::new(Row::lasting(&listing.key(), &id)));
    }

    pub fn finish(mut self) -> Result<()> {
        self.catalog.sort_by(|a, b| a.key().cmp(b.key()));
        self.loader.apply(TableId::CATALOG, self.catalog.into_iter(), 0)?;
        let position = Seq(self.last_id);
        self.loader.finish(position)?;
        self.directory.sync(&self.dir)?;
        let fs = self.directory.fs.clone();
        let log = Recovery::create_after(fs, &self.dir, &self.note.encode(), position);
        log.map(drop).map_err(Error::log)
    }
}
