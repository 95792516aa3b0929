//! Stops a hart for good, at a moment when it is certain to be inside an allocation.
//!
//! While the other harts rest, this one allocates and frees one block after another, and its timer
//! trap reads the heap's statistics. Before a call nothing is in use, and after it exactly the
//! block. If more than that is in use, the call has taken memory that it has yet to give back:
//! the worst moment to stop.

use core::alloc::Layout;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use workload::Random;

use crate::board;
use crate::memory::HEAP;

/// The size of the block that is being allocated, or 0.
static REQUEST: AtomicUsize = AtomicUsize::new(0);
/// The bytes that the parked call held when it stopped, or 0 until then.
static HELD: AtomicUsize = AtomicUsize::new(0);

pub const LARGEST_BLOCK: usize = 1024;
pub const ALIGN: usize = 1024;

/// Allocates until [`trap`] parks the hart. The heap must be empty and otherwise at rest.
pub fn allocate_until_parked(random: &mut Random) -> ! {
    loop {
        let size = 64 * (1 + random.below(LARGEST_BLOCK / 64));
        let layout = Layout::from_size_align(size, ALIGN).unwrap();
        REQUEST.store(size, SeqCst);
        let block = HEAP.allocate(layout).unwrap();
        REQUEST.store(0, SeqCst);
        // SAFETY: the block is live, with this layout.
        unsafe { HEAP.deallocate(block, layout) };
    }
}

/// For the timer trap of the hart that is to be parked.
pub fn trap() {
    let request = REQUEST.load(SeqCst);
    if request > 0
        && let used = HEAP.stats().used
        && used > request
    {
        HELD.store(used, SeqCst);
        board::halt();
    }
}

/// The bytes that the parked call held when it stopped, once it has.
pub fn held() -> Option<usize> {
    Some(HELD.load(SeqCst)).filter(|&held| held > 0)
}
