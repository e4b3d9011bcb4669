//! The machine's own limits, with no engine: sequential writes, syncs of a zero-filled file, and copies into memory.

use std::{fs::File, hint::black_box, io::Write, os::unix::fs::FileExt, time::Instant};

use anyhow::Result;

use super::bench::Bench;
use crate::{data::Payload, machine::MIB, timed};

const LOG_RECORD_BYTES: usize = 140;

/// The bytes a second at which a new file of 1 GiB is written and synced.
pub fn sequential_write(bench: &Bench) -> Result<f64> {
    let mut file = tempfile::tempfile_in(&bench.dir)?;
    let (mut payload, chunks) = (Payload::new(MIB), bench.scaled(1024));
    let chunk = payload.tagged(0);
    let start = Instant::now();
    (0..chunks).try_for_each(|_| file.write_all(chunk))?;
    file.sync_all()?;
    Ok((chunks * MIB as u64) as f64 / start.elapsed().as_secs_f64())
}

pub fn machine(bench: &mut Bench) -> Result<()> {
    let mut file = File::create(bench.dir.join("log"))?;
    // Page by page: one large write would make large folios, each written out whole at a sync.
    (0..4 * MIB / 4096).try_for_each(|_| file.write_all(&[0; 4096]))?;
    file.sync_all()?;
    let file = &file;
    let syncs = timed::run(1, bench.seconds(1.0), |_| {
        let mut offset = 0;
        move || {
            offset = (offset + LOG_RECORD_BYTES) % (4 * MIB - LOG_RECORD_BYTES);
            file.write_all_at(&[1; LOG_RECORD_BYTES], offset as u64)?;
            Ok(file.sync_data()?)
        }
    })?;
    bench.note("raw syncs", syncs.per_second());

    let copies = timed::run(1, bench.seconds(1.0), |_| {
        let (record, mut ring, mut offset) = ([1_u8; 1024], vec![2_u8; 256 * MIB], 0);
        move || {
            offset = (offset + record.len()) % ring.len();
            black_box(&mut ring[offset..offset + record.len()]).copy_from_slice(black_box(&record));
            Ok(())
        }
    })?;
    bench.note("bytes copied", copies.per_second() * 1024.0);
    Ok(())
}
