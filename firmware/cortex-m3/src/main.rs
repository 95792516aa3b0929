//! One heap and four pools, shared by the main loop, SysTick and a timer that interrupts SysTick.
//! Nothing masks interrupts.

#![no_std]
#![no_main]

mod board;
#[cfg(feature = "spin-lock")]
mod spin_lock;

use cortex_m_rt::{entry, exception};
use semihosting::{println, process};
use tensorheap::{Pool, TensorPool};
use workload::Random;
use workload::soak::{CACHE_CONFIG, Cache, Packets, Pools, Soak};

#[cfg(not(feature = "spin-lock"))]
type Heap = tensorheap::Heap<{ 8 * 1024 }>;
#[cfg(feature = "spin-lock")]
type Heap = spin_lock::SpinLocked<{ 8 * 1024 }>;

#[global_allocator]
static HEAP: Heap = Heap::new();
static PACKETS: Packets = Pool::new();
static CACHE: Cache<Heap> = TensorPool::sized_in(CACHE_CONFIG, &HEAP);

static SOAK: Soak<Heap> = Soak::idle();

const INTERRUPTS: u32 = 1_000_000;

#[entry]
fn main() -> ! {
    let capacity = HEAP.stats().free;
    let pools = Pools::new(&HEAP, &PACKETS, &CACHE).unwrap();
    board::start();
    let tally = SOAK.run(pools, INTERRUPTS, board::feed_watchdog);
    HEAP.trim();
    println!("{tally}\n{}", HEAP.stats());
    tally.check();
    assert_eq!(HEAP.stats().largest_free, capacity, "some memory did not come back");
    process::exit(0)
}

#[exception]
fn SysTick() {
    static mut RANDOM: Random = Random::new(1);

    board::stop_systick();
    board::timer_after(RANDOM.below(1200));
    SOAK.outer(RANDOM);
    board::systick_after(RANDOM.below(1200));
}

/// The timer. With a peripheral access crate for the chip, this would be an `#[interrupt]`.
#[exception]
unsafe fn DefaultHandler(_irq: i16) {
    board::stop_timer();
    SOAK.inner();
}

/// The watchdog.
#[exception]
unsafe fn NonMaskableInt() {
    println!("timeout: the main loop has stopped");
    process::exit(3)
}
