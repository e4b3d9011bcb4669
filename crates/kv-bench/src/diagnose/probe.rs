//! What one file costs against one file each on this machine, with no engine involved.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::compare::{Comparison, Rounds};
use crate::system::interrupt;
use crate::system::scratch::Scratch;
use crate::text::grid::Grid;
use crate::text::units::grouped;
use crate::{Error, Result};

const THREADS: usize = 8;
const ROUNDS: usize = 3;
const BLOCK: [u8; 4096] = [0x5a; 4096];
/// Each thread overwrites this many blocks of its own, as a log overwrites a recycled segment.
const BLOCKS: usize = 64;

#[derive(Debug, Serialize)]
pub(crate) struct Probe {
    pub threads: usize,
    pub writes: Sides,
    /// Each write is followed by a sync.
    pub syncs: Sides,
}

#[derive(Debug, Serialize)]
pub(crate) struct Sides {
    pub one_file_per_s: f64,
    pub file_each_per_s: f64,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Probe {
    pub(crate) fn table(&self) -> Grid {
        let title = format!("File system alone, {} threads", self.threads);
        let mut table = Grid::new([title.as_str(), "one file", "a file each", "gain"]);
        for (name, sides) in [("4KiB writes/s", &self.writes), ("writes and syncs/s", &self.syncs)]
        {
            let gain = if sides.comparison.within_noise {
                "within noise".to_owned()
            } else {
                format!("{:.2} times", sides.comparison.gain)
            };
            table.row([
                name.to_owned(),
                grouped(sides.one_file_per_s),
                grouped(sides.file_each_per_s),
                gain,
            ]);
        }
        table
    }
}

pub(super) fn probe(scratch: &Scratch, length: Duration) -> Result<Probe> {
    let dir = scratch.subdirectory()?;
    let fail = |cause| Error::io("probe the file system in", dir.path(), cause);
    let sides = |synced: bool| -> Result<Sides> {
        let (mut one_file, mut file_each) = (Rounds::default(), Rounds::default());
        for _ in 0..ROUNDS {
            interrupt::check()?;
            one_file.add(measure(dir.path(), true, synced, length).map_err(fail)?, &[]);
            file_each.add(measure(dir.path(), false, synced, length).map_err(fail)?, &[]);
        }
        let comparison = Comparison::new(&one_file, &file_each);
        Ok(Sides {
            one_file_per_s: one_file.median(),
            file_each_per_s: file_each.median(),
            comparison,
        })
    };
    Ok(Probe { threads: THREADS, writes: sides(false)?, syncs: sides(true)? })
}

/// Returns how many writes a second all the threads make together.
fn measure(dir: &Path, shared: bool, synced: bool, length: Duration) -> io::Result<f64> {
    let prepare = |writer: usize| -> io::Result<(File, u64)> {
        let (name, region) = if shared { (THREADS, writer) } else { (writer, 0) };
        let mut file = OpenOptions::new()
            .create(true)
            .truncate(false)
            .write(true)
            .open(dir.join(name.to_string()))?;
        let start = file.seek(SeekFrom::Start((region * BLOCKS * BLOCK.len()) as u64))?;
        (0..BLOCKS).try_for_each(|_| file.write_all(&BLOCK))?;
        file.sync_all()?;
        Ok((file, start))
    };
    let files = (0..THREADS).map(prepare).collect::<io::Result<Vec<_>>>()?;
    let gate = &OnceLock::<Instant>::new();
    let write = move |(mut file, start): (File, u64)| -> io::Result<usize> {
        let (began, mut writes) = (*gate.wait(), 0);
        while writes == 0 || began.elapsed() < length {
            if writes % BLOCKS == 0 {
                file.seek(SeekFrom::Start(start))?;
            }
            file.write_all(&BLOCK)?;
            if synced {
                file.sync_data()?;
            }
            writes += 1;
        }
        Ok(writes)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = files
            .into_iter()
            .map(|file| thread::Builder::new().spawn_scoped(scope, move || write(file)))
            .collect();
        let began = *gate.get_or_init(Instant::now);
        let mut writes = 0;
        for thread in threads {
            writes += thread?.join().map_err(|_| io::Error::other("a writer panicked"))??;
        }
        Ok(writes as f64 / began.elapsed().as_secs_f64())
    })
}
