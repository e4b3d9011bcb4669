//! The segment pool: it makes, lists, recycles and deletes the log's files.
//!
//! A file is synced before the manifest lists it and listed before it is used, and it leaves the
//! list before it is deleted. When a write of the manifest fails, the disk may hold the old one or
//! the new. Both describe the records so far, and the old one is written again before anything else
//! changes.

use super::tail::{Cut, OpenSegment};
use crate::format::manifest::Manifest;
use crate::format::segment::{FIRST_OFFSET, MIN_BYTES, Segment};
use crate::fs::Fs;
use crate::{Config, Error, Mode, Result, Seq};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct SegmentPool {
    fs: Arc<dyn Fs>,
    dir: PathBuf,
    config: Config,
    manifest: Manifest,
    /// How many of the listed segments have been handed out. The rest are empty.
    pub used: usize,
    /// How the segments that it hands out are written. They are made as the configuration says.
    pub mode: Mode,
    /// No segment under this number is reused.
    oldest_reusable: u64,
    next_size_bytes: u64,
    /// Whether the file on disk may differ from `manifest`.
    in_doubt: bool,
}

impl SegmentPool {
    pub fn new(fs: Arc<dyn Fs>, dir: PathBuf, config: Config, manifest: Manifest) -> SegmentPool {
        let (used, mode) = (manifest.segments.len(), config.mode);
        SegmentPool {
            fs,
            dir,
            config,
            manifest,
            used,
            mode,
            oldest_reusable: 0,
            next_size_bytes: MIN_BYTES,
            in_doubt: false,
        }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Makes sure that the disk holds `manifest`. The file is made anew, so this does not depend
    /// on the data of a sync that failed.
    pub fn restore(&mut self) -> Result<()> {
        if self.in_doubt {
            self.manifest.write(&*self.fs, &self.dir)?;
            self.in_doubt = false;
            // A segment that was made for the failed change would only take space.
            let _ = self.remove_strays();
        }
        Ok(())
    }

    /// Changes the manifest durably, then deletes the segments that it no longer lists.
    pub fn amend(&mut self, durable: Seq, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        self.restore()?;
        let mut next = self.manifest.clone();
        change(&mut next);
        next.durable = next.durable.max(durable);
        if next == self.manifest {
            return Ok(());
        }
        next.write(&*self.fs, &self.dir).inspect_err(|_| self.in_doubt = true)?;
        for old in std::mem::replace(&mut self.manifest, next).segments {
            if !self.manifest.segments.iter().any(|kept| kept.number == old.number) {
                // A file that cannot be removed now is removed at the next opening.
                let _ = self.fs.remove_file(&old.path(&self.dir));
            }
        }
        Ok(())
    }

    /// Hands out the next empty segment, with room for a record of `stored_bytes`.
    pub fn take(&mut self, stored_bytes: usize, durable: Seq) -> Result<OpenSegment> {
        self.restore()?;
        let needed = FIRST_OFFSET + stored_bytes as u64;
        let fits = |segment: &Segment| segment.size_bytes >= needed;
        let at = self.used;
        match self.manifest.segments[at..].iter().position(fits) {
            Some(0) => {}
            Some(later) => self.amend(durable, |next| next.segments.swap(at, at + later))?,
            None => self.add(needed, durable)?,
        }
        let segment = self.manifest.segments[at];
        let path = segment.path(&self.dir);
        let file = match self.mode {
            Mode::Sync => self.fs.open_for_synced_appends(&path),
            Mode::Buffered => self.fs.open(&path),
        };
        let file = file.map_err(Error::listed("open", &path))?;
        // A segment made for one huge record is not mapped, as that would double its memory.
        let usual = segment.size_bytes <= 2 * self.usual_bytes();
        let mapped = self.mode == Mode::Buffered && usual;
        let mapping = mapped.then(|| file.map(segment.size_bytes as usize)).flatten();
        self.used += 1;
        Ok(OpenSegment::new(segment, path.into(), file, mapping))
    }

    fn usual_bytes(&self) -> u64 {
        self.config.sizing.segment_bytes().max(MIN_BYTES)
    }

    fn add(&mut self, needed_bytes: u64, durable: Seq) -> Result<()> {
        let usual_bytes = self.next_size_bytes.min(self.usual_bytes());
        // The slack lets a large record fit even if small ones get to the segment first.
        let size_bytes = usual_bytes.max(needed_bytes + needed_bytes / 8);
        let segment = Segment {
            number: self.manifest.next_number,
            size_bytes: size_bytes.next_multiple_of(MIN_BYTES),
            salt: self.fs.random(),
        };
        segment.create(&*self.fs, &self.dir, self.manifest.log_id, self.config.mode)?;
        // Buffered segments grow faster, as they fill quickly and need no zeros written to them.
        self.next_size_bytes = usual_bytes * if self.config.mode == Mode::Sync { 4 } else { 8 };
        let at = self.used;
        self.amend(durable, |next| {
            next.next_number += 1;
            next.segments.insert(at, segment);
        })
    }

    /// Moves the start of the log to `cut`. The segments before it go to the end, to be reused.
    pub fn truncate(&mut self, cut: Cut, durable: Seq) -> Result<()> {
        let segments = &self.manifest.segments;
        let emptied = segments[..self.used].iter().position(|s| s.number == cut.segment);
        let Some(emptied) = emptied.filter(|_| cut.seq > self.manifest.truncated) else {
            return Ok(());
        };
        let mut kept = segments[emptied..self.used].to_vec();
        let mut total_bytes: u64 = kept.iter().map(|segment| segment.size_bytes).sum();
        let reusable = self.usual_bytes() / 2..=self.usual_bytes() * 2;
        for segment in segments[self.used..].iter().chain(&segments[..emptied]) {
            let room = total_bytes + segment.size_bytes <= self.config.sizing.retained_bytes();
            if room
                && segment.number >= self.oldest_reusable
                && reusable.contains(&segment.size_bytes)
            {
                total_bytes += segment.size_bytes;
                kept.push(Segment { salt: self.fs.random(), ..*segment });
            }
        }
        self.amend(durable, |next| {
            (next.truncated, next.start_offset, next.segments) = (cut.seq, cut.offset, kept);
        })?;
        self.used -= emptied;
        Ok(())
    }

    /// Deletes the empty segments, and has the others deleted once they are empty.
    pub fn stop_reusing(&mut self, durable: Seq) -> Result<()> {
        let used = self.used;
        self.oldest_reusable = self.manifest.next_number;
        self.amend(durable, |next| next.segments.truncate(used))
    }

    /// Deletes every segment, and with them every record up to `last`.
    pub fn clear(&mut self, last: Seq) -> Result<()> {
        self.amend(last, |next| {
            (next.truncated, next.start_offset, next.segments) = (last, FIRST_OFFSET, Vec::new());
        })?;
        (self.used, self.next_size_bytes) = (0, MIN_BYTES);
        Ok(())
    }

    /// Deletes the segments that a crash or a failure left unlisted.
    pub fn remove_strays(&self) -> Result<()> {
        for name in self.fs.list(&self.dir).map_err(Error::io("list", &self.dir))? {
            let listed = |number| self.manifest.segments.iter().any(|s| s.number == number);
            if Segment::number_of(&name).is_some_and(|number| !listed(number)) {
                let _ = self.fs.remove_file(&self.dir.join(name));
            }
        }
        Ok(())
    }
}
