//! What is left of one volume: its base and its log, read through and not changed.

use crate::base::salvage::{Salvage, Table};
use crate::base::{Access, Base, Resources};
use crate::engine::disk::volume_files::{base_number, resources_alone};
use crate::engine::{Directory, Note};
use crate::maintenance::report::Damage;
use crate::maintenance::values::{self, Faults};
use crate::model::op::Op;
use crate::model::{
    Block, Compression, Entry, Error, ErrorKind, FileId, Key, Pointer, Result, Row, Seq, TableId,
};
use crate::shard::OnMiss;
use crate::values::ValueFiles;
use kv_wal::salvage::{self, Found, Outline};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;

type Mended = (Block, Option<Vec<u8>>);

pub(super) struct Remains {
    /// `None` if the manifest is lost.
    pub note: Option<Note>,
    pub base: Salvage,
    /// The catalog, and every other table that the base is known to have held.
    pub tables: BTreeMap<TableId, Table>,
    resources: Resources,
    /// For each value file, its last damaged block and what that held, as its rows come together.
    last_mended: RefCell<BTreeMap<FileId, Mended>>,
    /// For each table that has damaged values.
    pub value_faults: BTreeMap<TableId, Faults>,
    /// For each table, the keys for which the log has a pointer that cannot be read.
    pub dangling: BTreeMap<TableId, BTreeSet<Key>>,
    log: salvage::Salvage,
    pub outline: Outline,
    /// All that belongs to no table.
    pub damage: Vec<Damage>,
}

/// A directory that is missing holds nothing.
pub(super) fn names_in(directory: &Directory, dir: &Path) -> Result<Vec<OsString>> {
    match directory.fs.list(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        names => names.map_err(Error::io("list", dir)),
    }
}

fn unless_corrupt<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn open_base(
    directory: &Directory,
    dir: &Path,
    note: Option<&Note>,
    least: Option<Seq>,
) -> Result<Salvage> {
    let fs = &*directory.fs;
    if let Some(file) = note.map(|note| note.base_file(directory, dir)) {
        return Salvage::open(fs, &file.path, Some(file.salt), least);
    }
    // There are two only during a compaction, and then the one that is further on has it all.
    let names = names_in(directory, dir)?.into_iter().filter(|name| base_number(name).is_some());
    let bases = names.map(|name| Salvage::open(fs, &dir.join(name), None, None));
    let newest = bases.collect::<Result<Vec<_>>>()?.into_iter().max_by_key(Salvage::position);
    newest.map_or_else(|| Salvage::open(fs, &dir.join("00000001.base"), None, None), Ok)
}

impl Remains {
    pub fn read(directory: &Directory, dir: &Path) -> Result<Remains> {
        let mut log = salvage::Salvage::open(directory.fs.clone(), dir).map_err(Error::log)?;
        let (note, truncated) = (log.note().and_then(Note::decode), log.truncated());
        let base = open_base(directory, dir, note.as_ref(), truncated)?;
        if base.position().is_some() && base.position() < truncated {
            return Err(Error::misplaced(&base.path, "is older than its log"));
        }
        let covered = base.position().or(truncated).unwrap_or_default();
        let outline = log.outline(covered, None).map_err(Error::log)?;
        let in_base = |reason: &String| Damage::new(reason).in_file(&base.path);
        let mut damage: Vec<_> = log.faults.iter().map(Damage::in_log).collect();
        damage.extend(base.faults.iter().map(in_base));
        let ids = base.table_ids().into_iter().chain([TableId::CATALOG]);
        let tables: BTreeMap<_, _> = ids.map(|id| (id, base.check(id))).collect();
        let resources = resources_alone(&directory.read_only(), dir, (1 << 20, Compression::None))?;
        let check =
            |(id, table): (&TableId, _)| Ok((*id, values::check(&base, table, &resources.values)?));
        let mut value_faults = tables.iter().map(check).collect::<Result<BTreeMap<_, _>>>()?;
        value_faults.retain(|_, faults| !faults.is_empty());
        let last_mended = RefCell::default();
        let mut remains = Remains {
            note,
            base,
            tables,
            resources,
            last_mended,
            value_faults,
            dangling: BTreeMap::new(),
            log,
            outline,
            damage,
        };
        remains.check_logged_pointers()?;
        if remains.is_sound() {
            remains.try_opening(directory, dir)?;
        }
        Ok(remains)
    }

    /// A pointer in a record that the base covers may have outlived its file, which is no damage.
    /// A later one will be replayed, even if collection has moved the base's row to another file.
    fn check_logged_pointers(&mut self) -> Result<()> {
        let (mut dangling, mut files) = (BTreeMap::<_, BTreeSet<Key>>::new(), BTreeSet::new());
        self.replay_numbered(|seq, op, _| {
            if let Op::Put(id, row) = op
                && let Some(pointer) = Pointer::of(row)
                && unless_corrupt(self.values().resolve(Entry::new(row), OnMiss::Bypass))?.is_none()
            {
                dangling.entry(id).or_default().insert(row.key.into());
                files.extend((Some(seq) > self.base.position()).then_some(pointer.block.file));
            }
            Ok(())
        })?;
        let damage = Damage::new("the log points to a value in it that cannot be read");
        let paths = files.into_iter().map(|file| self.resources.values.path(file));
        self.damage.extend(paths.map(|path| damage.clone().in_file(&path)));
        self.dangling = dangling;
        Ok(())
    }

    /// redb also minds what no row depends on, such as the length of the file.
    fn try_opening(&mut self, directory: &Directory, dir: &Path) -> Result<()> {
        let file = self.note.as_ref().map(|note| note.base_file(&directory.read_only(), dir));
        let file = file.ok_or_else(|| Error::corrupt(dir, "its manifest names no base"));
        match file.and_then(|file| Base::open(file, &self.resources, Access::ReadOnly)) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.damage.push(Damage::new("it does not open").in_file(&self.base.path));
                Ok(())
            }
            opened => opened.map(drop),
        }
    }

    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
            && self.value_faults.is_empty()
            && self.tables.values().all(|table| table.faults.is_empty())
    }

    pub fn values(&self) -> &ValueFiles {
        &self.resources.values
    }

    /// The entry with its value in place of any pointer, and whether that had to be mended. `None`
    /// if it is lost.
    pub fn resolve(&self, entry: Entry) -> Result<Option<(Entry, bool)>> {
        let Some(pointer) = Pointer::of(entry.row()) else { return Ok(Some((entry, false))) };
        let Some(whole) = unless_corrupt(self.values().resolve(entry.clone(), OnMiss::Bypass))?
        else {
            let (mut mended, block) = (self.last_mended.borrow_mut(), pointer.block);
            if mended.get(&block.file).is_none_or(|(last, _)| *last != block) {
                mended.insert(block.file, (block, unless_corrupt(self.values().mend(&block))?));
            }
            let whole = |raw: &Vec<u8>| {
                Entry::new(Row::new(entry.key(), &raw[pointer.range()], entry.expiry))
            };
            return Ok(mended[&block.file].1.as_ref().map(|raw| (whole(raw), true)));
        };
        Ok(Some((whole, false)))
    }

    /// Whether records that only the log had may be gone.
    pub fn lost_writes(&self) -> bool {
        self.outline.lost_end || !self.outline.lost.is_empty()
    }

    /// Whether the log holds every write that the base's table had. A table's id is the number of
    /// a record that came no later than its first.
    pub fn log_covers(&self, id: TableId) -> bool {
        self.outline.first.0 <= id.0.max(1)
    }

    /// Gives the operations that the log holds, in order, and whether each is sure.
    ///
    /// Of a damaged record nothing is sure, but the keys that it seems to name were most likely
    /// written, so what they held before is out of date. Those come as deletions.
    pub fn replay(&self, mut visit: impl FnMut(Op<'_>, bool) -> Result<()>) -> Result<()> {
        self.replay_numbered(|_, op, sure| visit(op, sure))
    }

    fn replay_numbered(
        &self,
        mut visit: impl FnMut(Seq, Op<'_>, bool) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        let record = |Found { seq, mut payload, intact, .. }: Found<'_>| {
            while outcome.is_ok()
                && let Some(op) = Op::decode(&mut payload)
            {
                outcome = match op {
                    op if intact => visit(seq, op, true),
                    Op::Put(id, row) if id != TableId::CATALOG => {
                        visit(seq, Op::Put(id, Row::deleted(row.key)), false)
                    }
                    // A damaged range could name any keys, so all of them stay as they were.
                    _ => Ok(()),
                };
            }
        };
        self.log.replay(&self.outline, record).map_err(Error::log).and(outcome)
    }
}
