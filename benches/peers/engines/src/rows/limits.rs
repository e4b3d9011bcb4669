//! The machine's own limits, with no engine: sequential writes, syncs of a zero-filled file, and copies into memory.

use std::{
    array,
    fs::File,
    hint::black_box,
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    panic::resume_unwind,
    thread,
    time::Instant,
};

use anyhow::Result;

use super::bench::Bench;
use crate::{data::Payload, machine::MIB, timed};

const LOG_RECORD_BYTES: usize = 140;
const PAGE_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 4 * MIB;
const WRITERS: usize = 4;

/// The bytes a second at which four threads write and sync 1 GiB of new files. They write past the
/// system's cache, as filling that can cost the processor more time than the disk takes.
pub fn sequential_write(bench: &Bench) -> Result<f64> {
    let mut payload = Payload::new(CHUNK_BYTES + PAGE_BYTES);
    let unaligned = payload.tagged(0);
    let chunk = &unaligned[unaligned.as_ptr().align_offset(PAGE_BYTES)..][..CHUNK_BYTES];
    let chunks = bench.scaled((1024 * MIB / CHUNK_BYTES / WRITERS) as u64);
    let write = |nth: usize| -> io::Result<()> {
        let mut options = File::options();
        options.write(true).create(true).custom_flags(libc::O_DIRECT);
        let mut file = options.open(bench.dir.join(format!("limit-{nth}")))?;
        (0..chunks).try_for_each(|_| file.write_all(chunk))?;
        file.sync_all()
    };
    let start = Instant::now();
    thread::scope(|scope| {
        let writers: [_; WRITERS] = array::from_fn(|nth| scope.spawn(move || write(nth)));
        writers.into_iter().try_for_each(|it| it.join().unwrap_or_else(|e| resume_unwind(e)))
    })?;
    Ok(chunks as f64 * (WRITERS * CHUNK_BYTES) as f64 / start.elapsed().as_secs_f64())
}

pub fn machine(bench: &mut Bench) -> Result<()> {
    let mut file = File::create(bench.dir.join("log"))?;
    // Page by page: one large write would make large folios, each written out whole at a sync.
    (0..4 * MIB / PAGE_BYTES).try_for_each(|_| file.write_all(&[0; PAGE_BYTES]))?;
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
