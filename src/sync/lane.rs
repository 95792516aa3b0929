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
    // loom shows that number only as `ThreadId(n)`. Its hash differs from one run to the next.
    let name = std::format!("{:?}", loom::thread::current().id());
    name.bytes().rfind(u8::is_ascii_digit).map_or(0, |digit| usize::from(digit - b'0') % LANES)
}
