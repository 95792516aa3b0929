//! The harts and timers of QEMU's `virt` machine.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use riscv::register::{mhartid, mie, mstatus};

pub const HARTS: usize = 4;

/// The first byte of RAM above the image.
pub const FREE_RAM: usize = 0x8020_0000;

const SOFTWARE_INTERRUPTS: *mut u32 = 0x200_0000 as _;
const DEADLINES: *mut [u32; 2] = 0x200_4000 as _;
const TIME: *const [u32; 2] = 0x200_bff8 as _;
const TICKS_PER_MICROSECOND: u64 = 10;

// Hart 0 clears `.bss`. The others sleep until it sends them a software interrupt.
core::arch::global_asm!(
    ".section .init.mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook:",
    "    beqz a0, 2f",
    "    csrsi mie, 8",
    "1:  wfi",
    "    csrr t0, mip",
    "    andi t0, t0, 8",
    "    beqz t0, 1b",
    "    csrci mie, 8",
    "    fence",
    "2:  seqz a0, a0",
    "    ret",
);

pub fn hart() -> usize {
    mhartid::read()
}

/// The kernel runs with interrupts on, and its traps with them off.
pub fn is_in_trap() -> bool {
    !mstatus::read().mie()
}

pub fn wake_other_harts() {
    riscv::asm::fence();
    for hart in 1..HARTS {
        // SAFETY: each hart has such a register.
        unsafe { SOFTWARE_INTERRUPTS.add(hart).write_volatile(1) };
    }
}

pub fn enable_timer() {
    timer_after(100);
    // SAFETY: the kernel has no critical sections.
    unsafe {
        mie::set_mtimer();
        mstatus::set_mie();
    }
}

pub fn timer_after(microseconds: usize) {
    let deadline = now() + microseconds as u64 * TICKS_PER_MICROSECOND;
    // SAFETY: each hart has such a register. Traps are off, so it can be written in halves.
    unsafe { DEADLINES.add(hart()).write_volatile([deadline as u32, (deadline >> 32) as u32]) };
}

fn now() -> u64 {
    // SAFETY: the register has two halves.
    let half = |index| u64::from(unsafe { TIME.cast::<u32>().add(index).read_volatile() });
    loop {
        let (high, low) = (half(1), half(0));
        if half(1) == high {
            return high << 32 | low;
        }
    }
}

/// Makes a compare-and-swap that this trap interrupted start again. Call it last in every handler.
///
/// Neither a trap nor riscv-rt need end the interrupted code's reservation, so its `sc` could
/// succeed after the handler had changed the word. tensorheap guards its own atomics against this,
/// but not the kernel's.
pub fn clear_reservation() {
    let mut scratch = 0_u32;
    // SAFETY: if the store succeeds, it writes only `scratch`.
    unsafe {
        core::arch::asm!("sc.w zero, zero, ({})", in(reg) &raw mut scratch, options(nostack))
    };
}

/// Sleeps from one timer trap to the next until `done`.
pub fn wait_until(done: impl Fn() -> bool) {
    while !done() {
        riscv::asm::wfi();
    }
}

/// Waits for all harts. It can be used again and again.
pub fn meet() {
    static ARRIVALS: AtomicUsize = AtomicUsize::new(0);

    let all = (ARRIVALS.fetch_add(1, SeqCst) + 1).next_multiple_of(HARTS);
    wait_until(|| ARRIVALS.load(SeqCst) >= all);
}

/// Stops this hart for good.
pub fn halt() -> ! {
    // SAFETY: nothing runs on this hart again.
    unsafe { mie::clear_mtimer() };
    loop {
        riscv::asm::wfi();
    }
}
