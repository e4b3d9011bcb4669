//! The part of a mapped segment that is in memory. It moves with the end of the log, so that a
//! large segment takes little memory and appends take no page fault. No I/O of its own.

use crate::fs::Pager;
use std::ops::Range;
use std::sync::Arc;

/// A window moves in this many steps, and is three of them long.
const STEPS: u64 = 8;

#[derive(Debug)]
pub(crate) struct Window {
    pager: Option<Arc<dyn Pager>>,
    step_bytes: u64,
    loaded: Range<usize>,
    /// The offset at which it next wants to move.
    due_at: u64,
}

/// One move of a window, to be made without the log's mutex.
#[derive(Debug)]
pub(crate) struct Slide {
    pager: Arc<dyn Pager>,
    ahead: Range<usize>,
    behind: Range<usize>,
}

impl Window {
    /// Loads the first steps.
    pub fn new(pager: Option<Arc<dyn Pager>>, segment_bytes: u64) -> Window {
        let step_bytes = segment_bytes / STEPS;
        let mut window = Window { pager, step_bytes, loaded: 0..0, due_at: step_bytes };
        window.slide_to(0).into_iter().for_each(Slide::make);
        window
    }

    /// True once for each step that `offset` enters.
    #[inline]
    pub fn is_due(&mut self, offset: u64) -> bool {
        let due = offset >= self.due_at;
        if due {
            self.due_at = (offset + 1).next_multiple_of(self.step_bytes);
        }
        due
    }

    pub fn slide_to(&mut self, offset: u64) -> Option<Slide> {
        let start = offset - offset % self.step_bytes;
        let wanted = start as usize..(start + 3 * self.step_bytes) as usize;
        let old = std::mem::replace(&mut self.loaded, wanted.clone());
        let (ahead, behind) = (old.end.max(wanted.start)..wanted.end, old.start..wanted.start);
        Some(Slide { pager: self.pager.clone()?, ahead, behind })
    }
}

impl Slide {
    pub fn make(self) {
        self.pager.unload(self.behind);
        self.pager.load(self.ahead);
    }
}
