//! Spreads callers over lanes, so that cores seldom write to the same cache line.

/// How many lanes there are.
///
/// It is odd, so stacks that lie a power of two apart fall in different lanes. 32-bit targets are
/// mostly microcontrollers, where lanes would cost RAM and there is no cache line to fight over.
pub(crate) const LANES: usize = match (cfg!(tensorheap_narrow), usize::BITS) {
    (true, _) => 2,
    (false, 64) => 15,
    (false, _) => 1,
};

/// The caller's lane, below [`LANES`]: a guess at who is calling, from the address of its stack.
///
/// Callers may share a lane and may change lanes. Either costs only speed.
#[cfg(not(tensorheap_loom))]
#[inline(always)]
pub(crate) fn lane() -> usize {
    /// Stacks are taken to be at least 16 KiB apart.
    const STACK_SHIFT: u32 = 14;
    let local = core::mem::MaybeUninit::<u8>::uninit();
    (local.as_ptr().addr() >> STACK_SHIFT) as u32 as usize % LANES
}

/// A model must repeat exactly, and addresses do not: under loom the thread's number decides.
#[cfg(tensorheap_loom)]
pub(crate) fn lane() -> usize {
    use core::hash::{Hash, Hasher};

    struct Sum(u64);

    impl Hasher for Sum {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.iter().copied().map(u64::from).sum::<u64>();
        }

        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut sum = Sum(0);
    loom::thread::current().id().hash(&mut sum);
    sum.finish() as usize % LANES
}
