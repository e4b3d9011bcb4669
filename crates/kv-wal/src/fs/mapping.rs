//! Maps a segment.
#![allow(unsafe_code)]

use super::{Mapping, Pager};
use memmap2::{MmapOptions, MmapRaw};
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug)]
struct Mapped(Arc<Region>);

#[derive(Debug)]
struct Region(MmapRaw);

impl Mapping for Mapped {
    fn write_at(&mut self, offset: usize, data: &[u8]) {
        let Region(map) = &*self.0;
        assert!(offset <= map.len() && data.len() <= map.len() - offset, "a store past a mapping");
        // SAFETY: the range is within the mapping, which only this handle reads or writes. A
        // segment belongs to one log, which never shortens it, and its space is claimed and
        // overwritten in place, so no store needs a new block.
        unsafe { map.as_mut_ptr().add(offset).copy_from_nonoverlapping(data.as_ptr(), data.len()) }
    }

    fn pager(&self) -> Option<Arc<dyn Pager>> {
        Some(self.0.clone())
    }
}

/// Older kernels refuse these hints.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
impl Pager for Region {
    fn load(&self, bytes: Range<usize>) {
        #[cfg(target_os = "linux")]
        if let Some((start, length)) = self.part(bytes) {
            let _ = self.0.advise_range(memmap2::Advice::PopulateWrite, start, length);
        }
    }

    fn unload(&self, bytes: Range<usize>) {
        #[cfg(target_os = "linux")]
        if let Some((start, length)) = self.part(bytes) {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the range is within the mapping. That is a shared one of a file, so its
            // contents stay in the page cache, and nothing borrows them.
            let _ = unsafe { self.0.unchecked_advise_range(advice, start, length) };
        }
    }
}

#[cfg(target_os = "linux")]
impl Region {
    /// The start and length of what `bytes` have in common with the mapping.
    fn part(&self, bytes: Range<usize>) -> Option<(usize, usize)> {
        let length = bytes.end.min(self.0.len()).saturating_sub(bytes.start);
        (length > 0).then_some((bytes.start, length))
    }
}

pub(super) fn map(file: &std::fs::File, bytes: usize) -> Option<Box<dyn Mapping>> {
    if !overwrites_in_place(file) {
        return None;
    }
    let map = MmapOptions::new().len(bytes).map_raw(file).ok()?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Some(Box::new(Mapped(Arc::new(Region(map)))))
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
