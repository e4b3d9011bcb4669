//! Reading a log back, and making it fit to append to.
//!
//! Replay follows consecutive sequence numbers until a record does not verify. That place is
//! damage if the manifest, or any header after it, shows that it had been synced. Otherwise it is
//! the end, torn or not. New records go to a segment with a new salt, never after a tear.

use crate::fs::Fs;
use crate::manifest::{self, Manifest};
use crate::record::{self, ALIGN_BYTES, HEADER_BYTES, Header};
use crate::segment::FIRST_OFFSET;
use crate::shelf::Shelf;
use crate::tail::{Cut, TailState};
use crate::{Config, Error, Log, Result, Seq};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A log being replayed. It changes no file until [`Recovery::finish`].
///
/// The caller must make sure that nobody else has the log open, with [`Fs::lock`] for example.
#[derive(Debug)]
pub struct Recovery {
    fs: Arc<dyn Fs>,
    dir: PathBuf,
    manifest: Manifest,
    /// The segment that `bytes` holds, and the place in it.
    index: usize,
    bytes: Vec<u8>,
    offset: usize,
    /// After the last good record, and how many segments reach up to it.
    end: Cut,
    used: usize,
    finished: bool,
}

impl Recovery {
    /// Starts an empty log in the existing directory `dir`. `note` is kept for the owner.
    pub fn create(fs: Arc<dyn Fs>, dir: &Path, note: &[u8]) -> Result<Recovery> {
        Recovery::create_after(fs, dir, note, Seq(0))
    }

    /// As [`Recovery::create`], and the first record will be the one after `last`.
    pub fn create_after(fs: Arc<dyn Fs>, dir: &Path, note: &[u8], last: Seq) -> Result<Recovery> {
        if Recovery::exists(&*fs, dir)? {
            return Err(Error::io("create a log in", dir)(
                std::io::ErrorKind::AlreadyExists.into(),
            ));
        }
        let manifest = Manifest {
            log_id: fs.random(),
            truncated: last,
            start_offset: FIRST_OFFSET,
            durable: last,
            next_number: 1,
            segments: Vec::new(),
            note: note.to_vec(),
        };
        manifest.write(&*fs, dir)?;
        Recovery::new(fs, dir, manifest)
    }

    /// Whether the directory `dir` holds a log.
    pub fn exists(fs: &dyn Fs, dir: &Path) -> Result<bool> {
        Ok(fs.list(dir).map_err(Error::io("list", dir))?.iter().any(|name| name == manifest::NAME))
    }

    /// Opens the log in `dir`, and checks that its files are all there.
    pub fn open(fs: Arc<dyn Fs>, dir: &Path) -> Result<Recovery> {
        let manifest = Manifest::read(&*fs, dir)?;
        for segment in &manifest.segments {
            segment.open(&*fs, dir, manifest.log_id)?;
        }
        // The last owner may have died between renaming the manifest and syncing that.
        fs.sync_dir(dir).map_err(Error::io("sync", dir))?;
        Recovery::new(fs, dir, manifest)
    }

    fn new(fs: Arc<dyn Fs>, dir: &Path, manifest: Manifest) -> Result<Recovery> {
        let offset = manifest.start_offset as usize;
        let mut recovery = Recovery {
            fs,
            dir: dir.to_owned(),
            end: Cut { seq: manifest.truncated, ..Cut::default() },
            manifest,
            index: 0,
            bytes: Vec::new(),
            offset,
            used: 0,
            finished: false,
        };
        recovery.load(0, offset)?;
        Ok(recovery)
    }

    /// The owner's bytes in the manifest.
    pub fn note(&self) -> &[u8] {
        &self.manifest.note
    }

    /// The last record that was truncated. Replay starts after it.
    pub fn truncated(&self) -> Seq {
        self.manifest.truncated
    }

    /// The next record, which is durable by now, or `None` at the end of the log.
    pub fn next_record(&mut self) -> Result<Option<(Seq, &[u8])>> {
        if self.finished {
            return Ok(None);
        }
        if let Some(payload) = self.step() {
            return Ok(Some((self.end.seq, &self.bytes[payload])));
        }
        let stopped_in = self.index;
        let mut proven = self.proof().unwrap_or_default().max(self.manifest.durable);
        while self.load(self.index + 1, FIRST_OFFSET as usize)? {
            if self.index == stopped_in + 1
                && let Some(payload) = self.step()
            {
                return Ok(Some((self.end.seq, &self.bytes[payload])));
            }
            let Some(durable) = self.proof() else { break };
            proven = proven.max(durable);
        }
        if proven > self.end.seq {
            let segment = self.manifest.segments.get(stopped_in);
            let path = segment.map_or(self.dir.join(manifest::NAME), |s| s.path(&self.dir));
            let lost = self.end.seq.next().0;
            let reason = format!("record {lost} was synced, but it is not there intact");
            return Err(Error::corrupt(&path, reason));
        }
        self.finished = true;
        Ok(None)
    }

    /// Reads a segment from `offset` on, and syncs it. `false` if there is no such segment.
    fn load(&mut self, index: usize, offset: usize) -> Result<bool> {
        let Some(segment) = self.manifest.segments.get(index) else { return Ok(false) };
        let path = segment.path(&self.dir);
        let file = segment.open(&*self.fs, &self.dir, self.manifest.log_id)?;
        file.sync().map_err(Error::io("sync", &path))?;
        self.bytes.resize(segment.size_bytes as usize, 0);
        let unread = self.bytes.get_mut(offset..).unwrap_or_default();
        file.read_at(offset as u64, unread).map_err(Error::listed("read", &path))?;
        (self.index, self.offset) = (index, offset);
        Ok(true)
    }

    /// Passes the record here, if it is the next one and intact, and gives its payload's place.
    fn step(&mut self) -> Option<Range<usize>> {
        let (segment, seq) = (self.manifest.segments.get(self.index)?, self.end.seq.next());
        let rest = self.bytes.get(self.offset..)?;
        let header = Header::decode(rest, segment.salt, seq).filter(|header| header.seq == seq)?;
        let (start, length) = (self.offset + HEADER_BYTES, header.payload(rest)?.len());
        self.offset += record::stored_bytes(length);
        self.end = Cut { seq, segment: segment.number, offset: self.offset as u64 };
        self.used = self.index + 1;
        Some(start..start + length)
    }

    /// How far the headers in the rest of this segment show the log to have been durable.
    fn proof(&self) -> Option<Seq> {
        let salt = self.manifest.segments.get(self.index)?.salt;
        (self.offset..self.bytes.len())
            .step_by(ALIGN_BYTES)
            .filter_map(|at| Header::decode(&self.bytes[at..], salt, self.end.seq.next()))
            .map(|header| header.durable)
            .max()
    }

    /// Skips any records not yet read, and opens the log for appending after them.
    pub fn finish<T>(mut self, config: Config, owner: T) -> Result<Log<T>> {
        while self.next_record()?.is_some() {}
        let tail = TailState::new(self.end, Some(config.mode), owner);
        let mut shelf = Shelf::new(self.fs, self.dir, config, self.manifest);
        shelf.remove_strays()?;
        if self.used == 0 {
            shelf.clear(self.end.seq)?;
        } else {
            shelf.amend(self.end.seq, |next| next.segments.truncate(self.used))?;
            shelf.used = self.used;
        }
        Ok(Log::new(Some(shelf), tail))
    }
}
