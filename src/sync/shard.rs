//! Spreads callers over shards, so that cores seldom write to the same cache line.

use core::ptr;
#[cfg(tensorheap_loom)]
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

#[cfg(not(tensorheap_loom))]
use super::AtomicPtr;

/// How many shards there are.
///
/// It is odd, so stacks that lie a power of two apart fall in different shards. 32-bit targets are
/// mostly microcontrollers, where shards would cost RAM and there is no cache line to fight over.
pub(crate) const SHARDS: usize = match (cfg!(tensorheap_narrow), usize::BITS) {
    (true, _) => 2,
    (false, 64) => 15,
    (false, _) => 1,
};

/// The function given to [`set_core_index`], or null. It is a setting and orders nothing, so loom
/// and the test hook do not see it.
static CORE_INDEX: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Tells the crate how to find the calling core's index, so that each core keeps to its own caches.
///
/// Until then it guesses from the address of the caller's stack, and two cores can collide. The
/// index steers every pool on a 64-bit target, and every heap whose options ask for
/// [`CORES`](crate::HeapOptions::CORES). It can be set at any time. A wrong or changing index costs
/// only speed: any caller can still reach every block.
///
/// `index` is called in every allocate and free, so it must not allocate or wait. If it panics,
/// the program aborts.
///
/// ```
/// struct Threaded;
///
/// impl tensorheap::HeapOptions for Threaded {
///     const CORES: usize = 8;
/// }
///
/// #[global_allocator]
/// static HEAP: tensorheap::Heap<{ 1 << 20 }, Threaded> = tensorheap::Heap::new();
///
/// fn main() {
///     // A kernel would read the number of its CPU or hart.
///     tensorheap::set_core_index(tensorheap::thread_index);
///     assert_eq!(std::thread::spawn(|| vec![1, 2, 3]).join().unwrap(), [1, 2, 3]);
/// }
/// ```
pub fn set_core_index(index: fn() -> usize) {
    CORE_INDEX.store(index as *mut (), Relaxed);
}

/// A number for the calling thread, to give to [`set_core_index`]. Threads get 0, 1, 2 and so on,
/// in the order in which they first ask.
///
/// It is wait-free, and does not allocate where the platform has native thread-local storage, as
/// Linux, macOS and Windows (MSVC) do.
///
/// ```
/// let other = std::thread::spawn(tensorheap::thread_index).join().unwrap();
/// assert_ne!(other, tensorheap::thread_index());
/// ```
#[cfg(feature = "std")]
#[inline]
pub fn thread_index() -> usize {
    static THREADS: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);
    std::thread_local! {
        static INDEX: core::cell::Cell<usize> = const { core::cell::Cell::new(usize::MAX) };
    }
    if INDEX.get() == usize::MAX {
        INDEX.set(THREADS.fetch_add(1, Relaxed));
    }
    INDEX.get()
}

/// The index of the calling core, or a guess at it. The caller reduces it by its own count of
/// caches, which may be a power of two.
#[inline(always)]
pub(crate) fn core_index() -> usize {
    given_index().unwrap_or_else(|| scatter(stack_number()))
}

/// A number below `1 << bits` that differs between most stacks, and seldom changes within one.
#[inline(always)]
pub(crate) fn stack_hash(bits: u32) -> usize {
    const GOLDEN_RATIO: u32 = 0x9E37_79B1;
    if cfg!(tensorheap_loom) {
        return stack_number() as usize % (1 << bits);
    }
    stack_number().wrapping_mul(GOLDEN_RATIO).checked_shr(u32::BITS - bits).unwrap_or(0) as usize
}

/// The caller's shard, below [`SHARDS`]. Callers may share a shard and may change shards.
#[inline(always)]
pub(crate) fn shard() -> usize {
    if SHARDS == 1 {
        return 0;
    }
    given_index().map_or_else(|| stack_number() as usize % SHARDS, |index| index % SHARDS)
}

#[inline(always)]
fn given_index() -> Option<usize> {
    /// An allocator must not unwind, so a panic in the user's function aborts here.
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn call(index: *mut ()) -> usize {
        // SAFETY: `set_core_index` made the pointer from such a function.
        unsafe { core::mem::transmute::<*mut (), fn() -> usize>(index)() }
    }
    let index = CORE_INDEX.load(Relaxed);
    // SAFETY: it is not null, so `set_core_index` stored it.
    if index.is_null() { None } else { Some(unsafe { call(index) }) }
}

/// Stacks are taken to be at least 16 KiB apart, or 4 KiB on a 32-bit target.
#[cfg(not(tensorheap_loom))]
const STACK_SHIFT: u32 = if usize::BITS == 64 { 14 } else { 12 };

/// A number that differs between stacks, and seldom changes within one.
#[cfg(not(tensorheap_loom))]
#[inline(always)]
fn stack_number() -> u32 {
    // Taking a local's address would give the caller a stack frame, and rule out its tail calls.
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    {
        let pointer: u64;
        // SAFETY: it only reads the stack pointer.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!("mov {}, rsp", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!("mov {}, sp", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        }
        (pointer >> STACK_SHIFT) as u32
    }
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    {
        let local = core::mem::MaybeUninit::<u8>::uninit();
        (local.as_ptr().addr() >> STACK_SHIFT) as u32
    }
}

/// A model must repeat exactly, and addresses do not: under loom the thread's number decides.
#[cfg(tensorheap_loom)]
fn stack_number() -> u32 {
    // loom shows that number only as `ThreadId(n)`. Its hash differs from one run to the next.
    let name = std::format!("{:?}", loom::thread::current().id());
    name.chars().rev().find_map(|digit| digit.to_digit(10)).unwrap_or(0)
}

/// Hashes a stack's number to ten bits. Stacks that lie a power of two apart have the same low
/// bits, so without this they would all pick the same cache.
#[inline(always)]
fn scatter(stack: u32) -> usize {
    /// Found by search: it spreads such stacks, with or without guard pages, better than chance.
    const MULTIPLIER: u32 = 0x62EB_74EF;
    const KEPT_BITS: u32 = 10;
    if cfg!(tensorheap_loom) {
        return stack as usize;
    }
    (stack.wrapping_mul(MULTIPLIER) >> (u32::BITS - KEPT_BITS)) as usize
}

#[cfg(all(test, not(tensorheap_loom)))]
mod tests {
    use super::{STACK_SHIFT, scatter};

    #[test]
    fn evenly_spaced_stacks_spread_over_a_power_of_two_of_caches() {
        for size in (16..=23).map(|shift| 1_usize << shift) {
            for guard in [0, 4096] {
                for caches in [8, 16, 64] {
                    let stacks = (0..caches).map(|n| 0x2000_0000 + n * (size + guard));
                    let picks = stacks.map(|stack| scatter((stack >> STACK_SHIFT) as u32) % caches);
                    let used = picks.fold(0_u64, |used, cache| used | 1 << cache).count_ones();
                    assert!(
                        used as usize * 8 >= caches * 3,
                        "{size} + {guard}: {used} of {caches}"
                    );
                }
            }
        }
    }

    #[test]
    fn eight_evenly_spaced_stacks_use_both_of_two_caches() {
        // In steps of a stack's number: sizes that are a power of two, with and without a guard.
        for step in (0..12).flat_map(|shift| [1 << shift, (1 << shift) + 1]) {
            for first in 0x2_0000..0x2_0400 {
                let pick = |stack: u32| scatter(first + stack * step) % 2;
                assert!((1..8).any(|stack| pick(stack) != pick(0)), "from {first}, {step} apart");
            }
        }
    }
}
