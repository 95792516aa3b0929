//! Counts instructions with SysTick.

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;

/// With `-icount shift=7`, QEMU's clock advances this far for each instruction.
const INSTRUCTION_NS: u32 = 128;
/// The board's SysTick runs at 25 MHz.
const TICK_NS: u32 = 40;
const MAX_TICKS: u32 = 0xff_ffff;

pub fn start() {
    let mut timer = cortex_m::Peripherals::take().unwrap().SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(MAX_TICKS);
    timer.enable_counter();
    // SAFETY: it does nothing.
    let ((), counted) = count(|| unsafe { core::arch::asm!(".rept 100", "nop", ".endr") });
    assert!((99..=103).contains(&counted), "100 instructions were counted as {counted}");
}

/// The result of `call`, and its instructions.
#[inline(always)]
pub fn count<R>(call: impl FnOnce() -> R) -> (R, u32) {
    let before = SYST::get_current();
    let result = call();
    let ticks = before.wrapping_sub(SYST::get_current()) & MAX_TICKS;
    let instructions = (ticks * TICK_NS + INSTRUCTION_NS / 2) / INSTRUCTION_NS;
    // One of them read the timer.
    (result, instructions.saturating_sub(1))
}
