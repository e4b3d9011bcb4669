//! Measures the largest allocation that a thread makes.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static LARGEST_BYTES: Cell<usize> = const { Cell::new(0) });

struct Measuring;

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

fn note(bytes: usize) {
    LARGEST_BYTES.set(LARGEST_BYTES.get().max(bytes));
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn largest_in(work: impl FnOnce()) -> usize {
    LARGEST_BYTES.set(0);
    work();
    LARGEST_BYTES.get()
}
