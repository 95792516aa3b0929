//! Makes calls on a heap through `&dyn GlobalAlloc`, and counts their instructions.

use alloc::vec;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;
use core::{iter, ptr};

use crate::clock::count;
use crate::record::{Call, Recording};

/// Instructions for one call.
pub struct Cost {
    pub mean: u32,
    /// It leaves out reallocations, whose copy is the same work for every heap.
    pub worst: u32,
}

/// Returns `None` if a request is refused.
#[inline(never)]
pub fn replay(recording: &Recording, heap: &dyn GlobalAlloc) -> Option<Cost> {
    let heap = black_box(heap);
    let mut live = vec![(ptr::null_mut::<u8>(), 0); recording.ids];
    let (mut total, mut worst) = (0, 0);
    for &Call { id, align, size } in &recording.calls {
        let (block, old) = live[id];
        let layout = Layout::from_size_align(if old == 0 { size } else { old }, align).unwrap();
        // SAFETY: the program that was recorded made only valid calls.
        let (new, spent) = unsafe {
            match (old, size) {
                (0, _) => count(|| heap.alloc(layout)),
                (_, 0) => (ptr::null_mut(), count(|| heap.dealloc(block, layout)).1),
                _ => count(|| heap.realloc(block, layout, size)),
            }
        };
        if size > 0 && new.is_null() {
            return None;
        }
        live[id] = (new, size);
        total += spent;
        if old == 0 || size == 0 {
            worst = worst.max(spent);
        }
    }
    Some(Cost { mean: total / recording.calls.len() as u32, worst })
}

/// The instructions to refuse 256 bytes, in a heap where every other block of 64 is live.
#[inline(never)]
pub fn refusal(heap: &dyn GlobalAlloc) -> u32 {
    let heap = black_box(heap);
    let (small, large) = (Layout::new::<[u32; 16]>(), Layout::new::<[u32; 64]>());
    // SAFETY: neither layout is empty, and each block is freed once, with its own.
    let (block, spent) = unsafe {
        let blocks = iter::repeat_with(|| heap.alloc(small)).take_while(|it| !it.is_null());
        for block in Vec::from_iter(blocks).into_iter().step_by(2) {
            heap.dealloc(block, small);
        }
        count(|| heap.alloc(large))
    };
    assert!(block.is_null());
    spent
}
