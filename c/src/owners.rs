//! Owners: what each one has and may have, and which task each one is.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicUsize;
use tensorheap::HeapOptions;

use crate::{HEAP, Options, codes};

// SAFETY: the header asks the program for this function.
unsafe extern "C" {
    pub safe fn tensorheap_current_owner() -> usize;
}

/// The complement of each owner's limit, so that the table starts as zeroes.
static LIMITS: [AtomicUsize; Options::OWNERS] = [const { AtomicUsize::new(0) }; Options::OWNERS];

pub fn limit(owner: usize) -> usize {
    !LIMITS.get(owner).map_or(0, |limit| limit.load(Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_set_limit(owner: usize, bytes: usize) -> c_int {
    let Some(limit) = LIMITS.get(owner) else { return codes::NO_SUCH_OWNER };
    limit.store(!bytes, Relaxed);
    codes::OK
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_used_by(owner: usize) -> usize {
    HEAP.used_by(owner)
}

/// Gives each FreeRTOS task an owner of its own, from 1 up.
#[cfg(feature = "freertos")]
pub mod tasks {
    use core::ffi::c_void;
    use core::sync::atomic::Ordering::{Acquire, Release};

    use super::{AtomicUsize, HEAP, HeapOptions, Options, Relaxed, tensorheap_set_limit};

    const NOBODY: usize = 0;

    /// The handle of the task that is each owner.
    static TASKS: [AtomicUsize; Options::OWNERS] =
        [const { AtomicUsize::new(NOBODY) }; Options::OWNERS];

    fn seats() -> impl Iterator<Item = (usize, &'static AtomicUsize)> {
        TASKS.iter().enumerate().skip(1)
    }

    #[unsafe(no_mangle)]
    extern "C" fn tensorheap_owner_of_task(task: *const c_void) -> usize {
        let task = task.addr();
        if task == NOBODY {
            return 0;
        }
        // What a deleted task has leaked stays under its number, so nobody else gets that.
        // The claim acquires from `vacate`.
        let claim = |&(owner, seat): &(usize, &AtomicUsize)| {
            HEAP.used_by(owner) == 0
                && (seat.compare_exchange(NOBODY, task, Acquire, Relaxed))
                    .map_or_else(|holder| holder == task, |_| true)
        };
        let known = seats().find(|(_, seat)| seat.load(Relaxed) == task);
        known.or_else(|| seats().find(claim)).map_or(0, |(owner, _)| owner)
    }

    /// Hears of a block that is about to be freed. If that is a task, its owner is free again.
    #[unsafe(no_mangle)]
    extern "C" fn tensorheap_port_forget_task(block: *const c_void) {
        seats().filter(|(_, seat)| seat.load(Relaxed) == block.addr()).for_each(vacate);
    }

    #[cfg(not(feature = "malloc"))]
    pub fn forget_all() {
        seats().for_each(vacate);
    }

    fn vacate((owner, seat): (usize, &AtomicUsize)) {
        tensorheap_set_limit(owner, usize::MAX);
        // So that the next holder's limit is not lost, this releases to the claim.
        seat.store(NOBODY, Release);
    }
}
