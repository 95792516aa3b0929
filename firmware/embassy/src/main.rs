//! Starts the network stack in `network`, on three levels of priority. From the highest:
//! SysTick plays the device, an interrupt executor runs the urgent tasks, and thread mode the rest.
//! Then it sends TCP over the embassy-net driver in `link`. The image has no heap.

#![no_std]
#![no_main]

mod link;
mod network;

use cortex_m::Peripherals;
use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::syst::SystClkSource;
use cortex_m::peripheral::{SYST, scb::SystemHandler};
use cortex_m_rt::exception;
use embassy_executor::{InterruptExecutor, Spawner};
use embassy_time::{Duration, MockDriver};
use semihosting::process;
use workload::Random;

static URGENT: InterruptExecutor = InterruptExecutor::new();

/// The interrupt that runs the urgent tasks.
#[derive(Clone, Copy)]
struct Urgent;

// SAFETY: that is the second timer's interrupt, and the image never starts that timer.
unsafe impl InterruptNumber for Urgent {
    fn number(self) -> u16 {
        9
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let mut core = Peripherals::take().unwrap();
    // SAFETY: nothing relies on priorities for mutual exclusion.
    unsafe {
        core.SCB.set_priority(SystemHandler::SysTick, 0x40);
        core.NVIC.set_priority(Urgent, 0x80);
    }
    network::spawn(URGENT.start(Urgent), spawner);
    core.SYST.set_clock_source(SystClkSource::Core);
    core.SYST.set_reload(10_000);
    core.SYST.enable_interrupt();
    core.SYST.enable_counter();

    network::check_when_done().await;
    link::transfer().await;
    process::exit(0)
}

#[exception]
fn SysTick() {
    static mut RANDOM: Random = Random::new(1);

    // Uneven gaps, of 1,000 to 11,000 instructions in QEMU, land the interrupt anywhere in the tasks.
    // SAFETY: after `main` has started the timer, only this handler writes to it.
    unsafe { (*SYST::PTR).rvr.write(3200 + RANDOM.below(32_000) as u32) };
    network::on_device_interrupt(RANDOM);
    link::on_device_interrupt();
    MockDriver::get().advance(Duration::from_millis(1));
}

/// With a peripheral access crate for the chip, this would be an `#[interrupt]`.
#[exception]
unsafe fn DefaultHandler(_irq: i16) {
    // SAFETY: `Urgent` is the only interrupt that is enabled, and `start` enabled it.
    unsafe { URGENT.on_interrupt() };
}
