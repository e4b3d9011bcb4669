//! The crate's only `unsafe`: mapping a segment.
#![allow(unsafe_code)]

use super::Mapping;
use memmap2::{MmapMut, MmapOptions};

#[derive(Debug)]
struct Mapped(MmapMut);

impl Mapping for Mapped {
    fn write_at(&mut self, offset: usize, data: &[u8]) {
        self.0[offset..offset + data.len()].copy_from_slice(data);
    }
}

pub(super) fn map(file: &std::fs::File, bytes: usize) -> Option<Box<dyn Mapping>> {
    if !overwrites_in_place(file) {
        return None;
    }
    // SAFETY: a segment belongs to one log, which never shortens it and never reads through the
    // mapping. Its space is claimed and overwritten in place, so no store needs a new block.
    let map = unsafe { MmapOptions::new().len(bytes).map_mut(file) }.ok()?;
    // Faulting the pages in now spares writers from doing it under the log's mutex. Both calls
    // are hints, which older kernels refuse.
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::PopulateWrite] {
        let _ = map.advise(advice);
    }
    Some(Box::new(Mapped(map)))
}

/// On a copy-on-write file system a store into a mapping allocates, and a full disk is a SIGBUS.
#[cfg(target_os = "linux")]
pub(super) fn overwrites_in_place(file: &std::fs::File) -> bool {
    const EXT4: u32 = 0xEF53;
    const XFS: u32 = 0x5846_5342;
    const TMPFS: u32 = 0x0102_1994;
    rustix::fs::fstatfs(file).is_ok_and(|fs| [EXT4, XFS, TMPFS].contains(&(fs.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn overwrites_in_place(_: &std::fs::File) -> bool {
    false
}
