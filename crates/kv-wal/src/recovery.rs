//! Reading a log back, and making it fit to append to.
//!
//! Replay follows consecutive sequence numbers until a record does not verify. That place is
//! damage if the manifest, or any header after it, shows that it had been synced. Otherwise it is
//! the end, torn or not. New records go to a segment with a new salt, never after a tear.
//!
//! A record that reads back is not thereby on the disk, even after a sync: when a sync fails, Linux
//! keeps the pages and takes them for written. So records that nothing shows to have been synced
//! are written again.

use crate::append::segment_pool::SegmentPool;
use crate::append::tail::{Cut, TailState};
use crate::format::manifest::{self, Manifest};
use crate::format::record::{self, ALIGN_BYTES, HEADER_BYTES, Header};
use crate::format::segment::FIRST_OFFSET;
use crate::fs::Fs;
use crate::{Config, Error, Log, Result, Seq};
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Records are written again in stretches of about this size.
const STRETCH_BYTES: usize = 256 << 10;
static BLANK: [u8; 1024] = [0; _];

/// Consecutive records of one segment.
#[derive(Debug)]
struct Stretch {
    index: usize,
    bytes: Range<usize>,
    last: Seq,
}

/// A log being replayed. It writes to no file until [`Recovery::secure`] or [`Recovery::finish`].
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
    /// The place after the last good record.
    end: Cut,
    /// How many segments hold the records up to there.
    used: usize,
    /// The records read so far that may not be durable, oldest first.
    unproven: VecDeque<Stretch>,
    finished: bool,
}

impl Recovery {
    /// Starts an empty log in the existing directory `dir`. `note` is kept for the owner.
    pub fn create(fs: Arc<dyn Fs>, dir: &Path, note: &[u8]) -> Result<Recovery> {
        Recovery::create_after(fs, dir, note, Seq(0))
    }

    /// As [`Recovery::create`], and the first record will be the one after `last`.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn create_after(fs: Arc<dyn Fs>, dir: &Path, note: &[u8], last: Seq) -> Result<Recovery> {
        if Recovery::exists(&*fs, dir)? {
            return Err(Error::io("create a log in", dir)(ErrorKind::AlreadyExists.into()));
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

    /// Durably ends any log in `dir`, so that a crash while its files are deleted leaves no log
    /// that looks damaged.
    ///
    /// Internal: it may change in any release.
    #[doc(hidden)]
    pub fn abandon(fs: &dyn Fs, dir: &Path) -> Result<()> {
        if Recovery::exists(fs, dir)? {
            let path = dir.join(manifest::NAME);
            fs.remove_file(&path).map_err(Error::io("remove", &path))?;
        }
        fs.sync_dir(dir).map_err(Error::io("sync", dir))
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
            unproven: VecDeque::new(),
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

    /// The next record, or `None` at the end of the log. It may not be durable yet.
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

    /// Makes the records read so far durable. Call it before keeping anything drawn from them.
    pub fn secure(&mut self) -> Result<()> {
        for stretches in self.unproven.make_contiguous().chunk_by(|a, b| a.index == b.index) {
            let path = self.manifest.segments[stretches[0].index].path(&self.dir);
            let file = self.fs.open(&path).map_err(Error::listed("open", &path))?;
            for Stretch { bytes, .. } in stretches {
                let (offset, mut copy) = (bytes.start as u64, vec![0; bytes.len()]);
                file.read_at(offset, &mut copy).map_err(Error::listed("read", &path))?;
                file.write_at(offset, &copy).map_err(Error::io("write", &path))?;
            }
            file.sync().map_err(Error::io("sync", &path))?;
        }
        self.unproven.clear();
        Ok(())
    }

    /// Reads a segment from `offset` on. `false` if there is no such segment.
    fn load(&mut self, index: usize, offset: usize) -> Result<bool> {
        let Some(segment) = self.manifest.segments.get(index) else { return Ok(false) };
        let path = segment.path(&self.dir);
        let file = segment.open(&*self.fs, &self.dir, self.manifest.log_id)?;
        if self.bytes.len() != segment.size_bytes as usize {
            self.bytes = vec![0; segment.size_bytes as usize];
        }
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
        self.note_unproven(start - HEADER_BYTES..start + length, header);
        Some(start..start + length)
    }

    fn note_unproven(&mut self, bytes: Range<usize>, header: Header) {
        match self.unproven.back_mut() {
            Some(open) if open.index == self.index && open.bytes.len() < STRETCH_BYTES => {
                (open.bytes.end, open.last) = (bytes.end, header.seq);
            }
            _ => self.unproven.push_back(Stretch { index: self.index, bytes, last: header.seq }),
        }
        let proven = header.durable.max(self.manifest.durable);
        while self.unproven.pop_front_if(|oldest| oldest.last <= proven).is_some() {}
    }

    /// How far the headers in the rest of this segment show the log to have been durable.
    fn proof(&self) -> Option<Seq> {
        let salt = self.manifest.segments.get(self.index)?.salt;
        // No header is all zeros, so each starts in, or just before, a block that is not blank.
        let rest = self.bytes.get(self.offset..)?;
        let blocks = (self.offset..).step_by(BLANK.len()).zip(rest.chunks(BLANK.len()));
        (blocks.filter(|(_, block)| **block != BLANK))
            .flat_map(|(at, block)| {
                (at.saturating_sub(HEADER_BYTES).max(self.offset)..at + block.len())
                    .step_by(ALIGN_BYTES)
            })
            .filter_map(|at| Header::decode(&self.bytes[at..], salt, self.end.seq.next()))
            .map(|header| header.durable)
            .max()
    }

    /// Skips any records not yet read, and opens the log for appending after them.
    pub fn finish<T>(mut self, config: Config, owner: T) -> Result<Log<T>> {
        while self.next_record()?.is_some() {}
        self.secure()?;
        let tail = TailState::new(self.end, Some(config.mode), owner);
        let mut pool = SegmentPool::new(self.fs, self.dir, config, self.manifest);
        pool.remove_strays()?;
        if self.used == 0 {
            pool.clear(self.end.seq)?;
        } else {
            pool.amend(self.end.seq, |next| next.segments.truncate(self.used))?;
            pool.used = self.used;
        }
        Ok(Log::new(Some(pool), tail))
    }
}
