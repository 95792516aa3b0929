//! A range of addresses in which the heap extends, and shrinks again, in chunks.
//!
//! This kernel has no page tables, so the window is plain RAM. One with paging would map frames
//! into it in [`take`], and unmap them in [`give_back`].

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use tensorheap::Grant;

use crate::board::FREE_RAM;

/// The heap gives the end of a range back from a multiple of this.
const CHUNK: usize = 64 * 1024;
const CHUNKS: usize = 128;

const START: usize = FREE_RAM + (40 << 20);
pub const ADDRESSES: Range<usize> = START..START + CHUNKS * CHUNK;

static IS_FREE: [AtomicBool; CHUNKS] = [const { AtomicBool::new(false) }; CHUNKS];

/// Makes every chunk available.
///
/// # Safety
/// It is called once.
pub unsafe fn open() {
    release(0..CHUNKS);
}

/// Takes the lowest free chunks that hold `len` bytes. It never waits, so a trap can do this.
pub fn take(len: usize) -> Option<Grant> {
    let (count, mut first) = (len.div_ceil(CHUNK), 0);
    while first + count <= CHUNKS {
        let Some(busy) = (first..first + count).find(|&it| !IS_FREE[it].swap(false, SeqCst)) else {
            let base = START + first * CHUNK;
            // SAFETY: the chunks are this call's, and the window is RAM that Rust did not allocate.
            return Some(unsafe {
                Grant::raw(base as *mut u8, count * CHUNK).extendable_to(ADDRESSES.end - base)
            });
        };
        release(first..busy);
        first = busy + 1;
    }
    None
}

/// Frees chunks, which may be parts of several grants.
///
/// # Safety
/// They came from [`take`], and are not used again.
pub unsafe fn give_back(base: usize, len: usize) {
    assert!(base.is_multiple_of(CHUNK) && len.is_multiple_of(CHUNK));
    release((base - START) / CHUNK..(base - START + len) / CHUNK);
}

/// The bytes that the heap has now, once the window is open.
pub fn taken() -> usize {
    IS_FREE.iter().filter(|is_free| !is_free.load(SeqCst)).count() * CHUNK
}

fn release(chunks: Range<usize>) {
    for is_free in &IS_FREE[chunks] {
        assert!(!is_free.swap(true, SeqCst), "a chunk came back twice");
    }
}
