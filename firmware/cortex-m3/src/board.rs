//! The timers of Arm's MPS2 board with the AN385 image.

use cortex_m::Peripherals;
use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use cortex_m::peripheral::scb::SystemHandler;

#[derive(Clone, Copy)]
#[repr(usize)]
enum Register {
    TimerControl = 0x4000_0000,
    TimerValue = 0x4000_0004,
    TimerReload = 0x4000_0008,
    TimerClear = 0x4000_000c,
    WatchdogLoad = 0x4000_8000,
    WatchdogControl = 0x4000_8008,
    SysTickControl = 0xe000_e010,
    SysTickReload = 0xe000_e014,
    SysTickValue = 0xe000_e018,
}

impl Register {
    fn write(self, value: u32) {
        // SAFETY: these registers exist on this board, and none of them gives access to memory.
        unsafe { (self as usize as *mut u32).write_volatile(value) }
    }
}

#[derive(Clone, Copy)]
struct Timer;

// SAFETY: that is the first timer's interrupt.
unsafe impl InterruptNumber for Timer {
    fn number(self) -> u16 {
        8
    }
}

const TICKS_PER_SECOND: u32 = 25_000_000;

/// The ticks of 40 ns in a few more than this many instructions, which take 128 ns in QEMU.
fn ticks(instructions: usize) -> u32 {
    (instructions as u32 + 8) * 128 / 40
}

/// Starts the watchdog and SysTick, and lets the timer interrupt SysTick.
pub fn start() {
    // SAFETY: nothing else uses the peripherals, and nothing relies on priorities or masks.
    // (`take` would mask interrupts for a moment.)
    unsafe {
        let mut core = Peripherals::steal();
        core.SCB.set_priority(SystemHandler::SysTick, 0x80);
        core.NVIC.set_priority(Timer, 0x40);
        NVIC::unmask(Timer);
    }
    Register::TimerReload.write(u32::MAX);
    feed_watchdog();
    Register::WatchdogControl.write(1);
    systick_after(1000);
}

/// Puts off the watchdog's interrupt for five seconds of the board's time.
pub fn feed_watchdog() {
    Register::WatchdogLoad.write(5 * TICKS_PER_SECOND);
}

pub fn systick_after(instructions: usize) {
    Register::SysTickReload.write(ticks(instructions));
    Register::SysTickValue.write(0);
    Register::SysTickControl.write(0b111);
}

pub fn stop_systick() {
    Register::SysTickControl.write(0b100);
}

pub fn timer_after(instructions: usize) {
    Register::TimerValue.write(ticks(instructions));
    Register::TimerControl.write(0b1001);
}

pub fn stop_timer() {
    Register::TimerControl.write(0);
    Register::TimerClear.write(1);
}
