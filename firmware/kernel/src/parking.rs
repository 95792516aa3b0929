//! Stops a hart for good, at a moment when it is certain to be inside an allocation.
//!
//! While the other harts rest, this one allocates and frees one block after another, and its timer
//! trap reads the heap's statistics. Before a call nothing is in use. If something is, and the
//! heap's hook has yet to hear of a block, the call has taken memory and not finished with it: the
//! worst moment to stop.

use core::alloc::Layout;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use workload::Random;

use crate::board;
use crate::memory::HEAP;

/// Whether a block has been asked for, and not yet handed out.
static IS_WAITING: AtomicBool = AtomicBool::new(false);
/// The bytes that the parked call held when it stopped, or 0 until then.
static HELD: AtomicUsize = AtomicUsize::new(0);

pub const LARGEST_BLOCK: usize = 1024;
const ALIGN: usize = 1024;

/// Allocates until [`trap`] parks the hart. The heap must be empty and otherwise at rest.
pub fn allocate_until_parked(random: &mut Random) -> ! {
    loop {
        let size = 64 * (1 + random.below(LARGEST_BLOCK / 64));
        let layout = Layout::from_size_align(size, ALIGN).unwrap();
        IS_WAITING.store(true, SeqCst);
        let block = HEAP.allocate(layout).unwrap();
        // SAFETY: the block is live, with this layout.
        unsafe { HEAP.deallocate(block, layout) };
    }
}

/// For the heap's hook. It is relaxed, so that it puts no fence into other allocations.
pub fn note_block() {
    IS_WAITING.store(false, Relaxed);
}

/// For the timer trap of the hart that is to be parked.
pub fn trap() {
    if IS_WAITING.load(SeqCst)
        && let used = HEAP.stats().used
        && used > 0
    {
        HELD.store(used, SeqCst);
        board::halt();
    }
}

/// The bytes that the parked call held when it stopped, once it has.
pub fn held() -> Option<usize> {
    Some(HELD.load(SeqCst)).filter(|&held| held > 0)
}
