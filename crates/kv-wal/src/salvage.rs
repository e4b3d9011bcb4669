//! Internal: reads whatever a damaged log still holds, and says what is wrong. It writes nothing.

use crate::format::manifest::{self, Manifest};
use crate::format::record::{self, ALIGN_BYTES, HEADER_BYTES, Header};
use crate::format::segment::{FIRST_OFFSET, Segment};
use crate::fs::{File, Fs};
use crate::{Error, MAX_RECORD_BYTES, Result, Seq};
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const BLOCK_BYTES: usize = 4096;
/// Mending takes time that grows with the square of the length.
const MAX_MENDED_BYTES: u64 = 2048;

/// Fills `out`, with zeros where the file ends or a block keeps failing. `false` if there were any.
pub fn read_what_is_there(file: &dyn File, offset: u64, out: &mut [u8]) -> bool {
    if file.read_at(offset, out).is_ok() {
        return true;
    }
    let size = file.size().unwrap_or(u64::MAX);
    let read = |(at, block): (u64, &mut [u8])| {
        let (held, beyond) =
            block.split_at_mut(size.saturating_sub(at).min(block.len() as u64) as usize);
        let failed = !held.is_empty() && (0..2).all(|_| file.read_at(at, held).is_err());
        if failed {
            held.fill(0);
        }
        beyond.fill(0);
        !failed && beyond.is_empty()
    };
    let blocks = (offset..).step_by(BLOCK_BYTES).zip(out.chunks_mut(BLOCK_BYTES));
    blocks.map(read).filter(|whole| !whole).count() == 0
}

/// `None` if the file is missing.
pub fn open_if_there(fs: &dyn Fs, path: &Path) -> Result<Option<Arc<dyn File>>> {
    match fs.open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        file => file.map(Some).map_err(Error::io("open", path)),
    }
}

/// Tries every change of one byte, and keeps the first that `accept` takes. That must check at
/// least 64 bits of checksum, or it would be fooled.
fn mend_byte<T>(bytes: &mut [u8], accept: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    for (at, mask) in (0..bytes.len()).flat_map(|at| (1..=u8::MAX).map(move |mask| (at, mask))) {
        bytes[at] ^= mask;
        if let Some(accepted) = accept(bytes) {
            return Some(accepted);
        }
        bytes[at] ^= mask;
    }
    None
}

/// One record, as it was found.
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    /// Its number.
    pub seq: Seq,
    /// What it holds, which is true only if it is `intact`.
    pub payload: &'a [u8],
    /// Whether the payload matches its checksum.
    pub intact: bool,
}

/// Which records can be replayed, and which are lost.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// From here up to the owner's position, every record is intact.
    pub first: Seq,
    /// Whatever comes later was never synced, and follows a tear.
    pub last: Seq,
    /// The records past the owner's position that were synced, and are damaged or gone.
    pub lost: Vec<RangeInclusive<u64>>,
    /// Whether the end of the log is gone, with any records after `last`.
    pub lost_end: bool,
}

/// The files of a log that may be damaged.
#[derive(Debug)]
pub struct Salvage {
    fs: Arc<dyn Fs>,
    dir: PathBuf,
    manifest: Option<Manifest>,
    /// In the order of use, each with its salt if the manifest is there to give it.
    segments: Vec<(PathBuf, Option<u64>)>,
    /// A number within 2^31 of every record in the log, since a header stores only the low half.
    near: Seq,
    /// All that is wrong, as far as it is known.
    pub faults: Vec<Error>,
}

/// What a pass over the segments meets.
enum Met<'a> {
    Record {
        found: Found<'a>,
        path: &'a Path,
        mended: bool,
    },
    /// A header shows that the log was durable this far.
    Proof(Seq),
    /// Part of a segment is missing or unreadable. It may have held more records.
    Hole(&'a Path),
}

impl Salvage {
    /// Reads the manifest, and checks that its files are there. Damage is no error here.
    pub fn open(fs: Arc<dyn Fs>, dir: &Path) -> Result<Salvage> {
        let mut faults = Vec::new();
        let mut note = |error| match error {
            Error::Corrupt { .. } => {
                faults.push(error);
                Ok(())
            }
            error => Err(error),
        };
        let manifest = match Manifest::read(&*fs, dir) {
            Ok(manifest) => Some(manifest),
            Err(error) => note(error).and_then(|()| mend_manifest(&*fs, dir))?,
        };
        let mut segments = Vec::new();
        if let Some(manifest) = &manifest {
            for segment in &manifest.segments {
                segment.open(&*fs, dir, manifest.log_id).map(drop).or_else(&mut note)?;
                segments.push((segment.path(dir), Some(segment.salt)));
            }
        }
        let near = manifest.as_ref().map_or(Seq(0), |manifest| manifest.truncated);
        Ok(Salvage { fs, dir: dir.to_owned(), manifest, segments, near, faults })
    }

    /// The owner's bytes, unless the manifest is lost.
    pub fn note(&self) -> Option<&[u8]> {
        Some(&self.manifest.as_ref()?.note)
    }

    /// The last record that was truncated, unless the manifest is lost.
    pub fn truncated(&self) -> Option<Seq> {
        Some(self.manifest.as_ref()?.truncated)
    }

    /// Reads every record. The owner has those up to `covered`. For a log that is in use, `until`
    /// is its last durable record, and nothing later is looked at.
    pub fn outline(&mut self, covered: Seq, until: Option<Seq>) -> Result<Outline> {
        if self.manifest.is_none() {
            self.near = covered;
            self.find_segments()?;
        }
        let listed = self.manifest.as_ref().map_or(Seq(0), |manifest| manifest.durable);
        let mut proven = until.unwrap_or(listed).max(covered);
        let (mut gaps, mut faults, mut hole) = (Vec::new(), Vec::new(), false);
        let (mut next, mut place) = (Seq(1), self.dir.join(manifest::NAME));
        self.pass(until.unwrap_or(Seq(u64::MAX)), |met| match met {
            Met::Proof(durable) => proven = proven.max(durable),
            Met::Hole(path) => {
                hole = true;
                faults.push((None, Error::corrupt(path, "part of it cannot be read")));
            }
            Met::Record { found: Found { seq, intact, .. }, path, mended } => {
                if place != path {
                    place = path.to_owned();
                }
                if mended {
                    let reason = format!("the header of record {} fails its checksum", seq.0);
                    faults.push((Some(seq), Error::corrupt(path, reason)));
                }
                if intact && seq >= next {
                    gaps.extend((seq > next).then(|| (next.0..=seq.0 - 1, place.clone())));
                    (next, hole) = (seq.next(), false);
                }
            }
        })?;
        gaps.push((next.0..=u64::MAX, place));
        let mut outline = Outline { first: Seq(1), lost_end: hole, ..Outline::default() };
        let truncated = self.truncated().unwrap_or(covered);
        for (gap, path) in gaps {
            let synced = *gap.start()..=proven.0.min(*gap.end());
            let past = |seq: Seq| (seq.0 + 1).max(*synced.start())..=*synced.end();
            if *gap.start() <= covered.0 {
                outline.first = Seq(covered.0.min(*gap.end()) + 1);
            }
            outline.lost.extend(Some(past(covered)).filter(|lost| !lost.is_empty()));
            if !past(truncated).is_empty() {
                let (from, to) = past(truncated).into_inner();
                let reason =
                    format!("records {from} to {to} were synced, but are not there intact");
                self.faults.push(Error::corrupt(&path, reason));
            }
            if *gap.end() > proven.0 {
                outline.last = proven.max(Seq(gap.start() - 1));
                break;
            }
        }
        let counts = |seq: &Option<Seq>| seq.is_none_or(|seq| truncated < seq && seq <= proven);
        let already_known = !self.faults.is_empty();
        faults.retain(|(seq, _)| counts(seq) && (seq.is_some() || !already_known));
        self.faults.extend(faults.into_iter().map(|(_, fault)| fault));
        Ok(outline)
    }

    /// Gives the records of `outline` in order, and those of its lost ones that left a trace.
    pub fn replay(&self, outline: &Outline, mut visit: impl FnMut(Found<'_>)) -> Result<()> {
        let mut next = outline.first;
        let mut intact = 0;
        self.pass(outline.last, |met| {
            if let Met::Record { found, .. } = met
                && found.seq >= next
            {
                next = found.seq.next();
                intact += u64::from(found.intact);
                visit(found);
            }
        })?;
        let lost: u64 = outline.lost.iter().map(|lost| lost.end() - lost.start() + 1).sum();
        if intact + lost + outline.first.0 != outline.last.0 + 1 {
            let cause = std::io::Error::other("its files read differently each time");
            return Err(Error::io("replay", &self.dir)(cause));
        }
        Ok(())
    }

    /// With no manifest, puts the segments that are there in the order of their first records.
    fn find_segments(&mut self) -> Result<()> {
        let mut found = Vec::new();
        for name in self.fs.list(&self.dir).map_err(Error::io("list", &self.dir))? {
            let path = self.dir.join(&name);
            if Segment::number_of(&name).is_some()
                && let Some(first) = Header::guess(&self.load(&path)?.0, self.least())
            {
                found.push((first.seq, path));
            }
        }
        found.sort();
        self.segments = found.into_iter().map(|(_, path)| (path, None)).collect();
        Ok(())
    }

    fn least(&self) -> Seq {
        Seq(self.near.0.saturating_sub(1 << 31))
    }

    /// The part of a segment that holds records, and whether all of it could be read.
    fn load(&self, path: &Path) -> Result<(Vec<u8>, bool)> {
        let Some(file) = open_if_there(&*self.fs, path)? else { return Ok((Vec::new(), false)) };
        let mut listed = self.manifest.iter().flat_map(|manifest| &manifest.segments);
        let found = file.size().map_err(Error::io("measure", path))?;
        let listed = listed.find(|segment| segment.path(&self.dir) == path);
        let stated = listed.map_or(found, |segment| segment.size_bytes);
        // Some zeros past the end of a short file let the record that it cuts be recognised.
        let size = stated.min(found.saturating_mul(2)).min(2 * MAX_RECORD_BYTES as u64);
        let mut bytes = vec![0; size.saturating_sub(FIRST_OFFSET) as usize];
        let whole = read_what_is_there(&*file, FIRST_OFFSET, &mut bytes) && found >= stated;
        Ok((bytes, whole))
    }

    fn pass(&self, until: Seq, mut meet: impl FnMut(Met<'_>)) -> Result<()> {
        let least = self.least();
        for (path, salt) in &self.segments {
            let (mut bytes, whole) = self.load(path)?;
            // `expected` is whether a record, if there are any more, starts at `at`.
            let (mut at, mut expected, mut previous) = (0, true, None);
            while at + HEADER_BYTES <= bytes.len() {
                let rest = &mut bytes[at..];
                let follows =
                    |header: &Header| previous.is_none_or(|seq: Seq| header.seq == seq.next());
                let (header, mended) = match *salt {
                    Some(salt) => match Header::decode(rest, salt, least) {
                        None if expected => (mend_header(rest, salt, least), true),
                        header => (header, false),
                    },
                    None => (Header::guess(rest, least).filter(follows), false),
                };
                let record = header.and_then(|header| Some((header, header.payload_bytes()?)));
                header.iter().for_each(|header| meet(Met::Proof(header.durable.min(until))));
                expected = record.is_some();
                match record {
                    Some((header, _)) if header.seq > until => return Ok(()),
                    Some((header, length)) => {
                        let (seq, intact) = (header.seq, header.payload(rest).is_some());
                        let found = Found { seq, payload: &rest[HEADER_BYTES..][..length], intact };
                        meet(Met::Record { found, path, mended });
                        (at, previous) = (at + record::stored_bytes(length), Some(seq));
                    }
                    None if salt.is_none() => break,
                    None => at += ALIGN_BYTES,
                }
            }
            if !whole {
                meet(Met::Hole(path));
            }
        }
        Ok(())
    }
}

/// Mends one byte of a header. Its own checksum and its payload's must then both match.
fn mend_header(bytes: &mut [u8], salt: u64, least: Seq) -> Option<Header> {
    let (stored, rest) = bytes.split_first_chunk_mut::<HEADER_BYTES>()?;
    mend_byte(stored, |stored| {
        let header = Header::decode_within(stored, rest.len(), salt, least)?;
        header.matches(rest.get(..header.payload_bytes()?)?).then_some(header)
    })
}

fn mend_manifest(fs: &dyn Fs, dir: &Path) -> Result<Option<Manifest>> {
    let path = dir.join(manifest::NAME);
    let Some(file) = open_if_there(fs, &path)? else { return Ok(None) };
    let size = file.size().map_err(Error::io("measure", &path))?;
    let mut bytes = vec![0; size.min(MAX_MENDED_BYTES) as usize];
    read_what_is_there(&*file, 0, &mut bytes);
    Ok(mend_byte(&mut bytes, |bytes| {
        Manifest::decode(manifest::ENVELOPE.unseal(&path, bytes).ok()?)
    }))
}
