//! The timers of the BBC micro:bit's nRF51, as QEMU has them: the real chip has no SysTick.

use cortex_m::Peripherals;
use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use cortex_m::peripheral::scb::SystemHandler;

#[derive(Clone, Copy)]
#[repr(usize)]
enum Register {
    TimerStart = 0x4000_8000,
    TimerStop = 0x4000_8004,
    TimerClear = 0x4000_800c,
    TimerEvent = 0x4000_8140,
    TimerInterrupts = 0x4000_8304,
    TimerPrescaler = 0x4000_8510,
    TimerCompare = 0x4000_8540,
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

/// The ticks of 62.5 ns in a few more than this many instructions, which take 128 ns in QEMU.
fn ticks(instructions: usize) -> u32 {
    (instructions as u32 + 8) * 2
}

/// Starts SysTick, and lets the timer interrupt it.
pub fn start() {
    // SAFETY: nothing else uses the peripherals, and nothing relies on priorities or masks.
    unsafe {
        let mut core = Peripherals::steal();
        core.SCB.set_priority(SystemHandler::SysTick, 0x80);
        core.NVIC.set_priority(Timer, 0x40);
        NVIC::unmask(Timer);
    }
    Register::TimerPrescaler.write(0);
    Register::TimerInterrupts.write(1 << 16);
    systick_after(1000);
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
    Register::TimerClear.write(1);
    Register::TimerCompare.write(ticks(instructions));
    Register::TimerStart.write(1);
}

pub fn stop_timer() {
    Register::TimerStop.write(1);
    Register::TimerEvent.write(0);
}

/// The bytes between the statics and the deepest that the stack has been.
pub fn unused_stack() -> usize {
    let painted = |&word: &usize| {
        // SAFETY: the runtime painted the RAM from here up, and the search ends in the live stack.
        unsafe {
            cortex_m_rt::heap_start().add(word).read_volatile() == cortex_m_rt::STACK_PAINT_VALUE
        }
    };
    (0..).take_while(painted).count() * size_of::<u32>()
}
