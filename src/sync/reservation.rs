//! Keeps compare-and-swap correct under interrupts on RISC-V. Other targets get no code from here.
//!
//! A compare-and-swap there is a load that reserves the word (`lr`), and a store that succeeds only
//! while the reservation holds (`sc`). Another hart's write ends the reservation. A trap need not,
//! and nor need a write by the same hart, so this can happen:
//!
//! ```text
//! thread                        handler on the same hart
//! lr: the slot holds block 7
//!                               swaps block 7 out of the slot, and returns
//! sc succeeds: it has block 7
//! ```
//!
//! Any `sc` ends the hart's reservation, so a dummy one follows each of our writes. One follows a
//! failed compare-and-swap too, whose `lr` has left a reservation that the thread's `sc` could use.
//! A handler runs to its end before the thread resumes, so the thread's `sc` then fails.

/// Ends this hart's reservation, if it has one.
#[inline(always)]
pub(super) fn clear() {
    #[cfg(all(
        any(target_arch = "riscv32", target_arch = "riscv64"),
        any(target_feature = "a", target_feature = "zalrsc"),
        not(miri)
    ))]
    {
        let mut scratch = core::mem::MaybeUninit::<u32>::uninit();
        // SAFETY: if the store succeeds, it writes only `scratch`. The block is not `nomem`, so the
        // compiler keeps it after the write that it follows.
        unsafe {
            core::arch::asm!(
                "sc.w zero, zero, ({})",
                in(reg) scratch.as_mut_ptr(),
                options(nostack, preserves_flags),
            );
        }
    }
}
