//! One heap and four pools under nested interrupts, on a core without compare-and-swap and in
//! 16 KiB of RAM. The code is as on a Cortex-M3: `Cargo.toml` picks portable-atomic's mode.

#![no_std]
#![no_main]

mod board;

use cortex_m_rt::{entry, exception};
use semihosting::{println, process};
use tensorheap::{Pool, TensorPool};
use workload::Random;
use workload::soak::{CACHE_CONFIG, Cache, Packets, Pools, Soak};

type Heap = tensorheap::Heap<{ 8 * 1024 }>;

#[global_allocator]
static HEAP: Heap = Heap::new();
static PACKETS: Packets = Pool::new();
static CACHE: Cache<Heap> = TensorPool::sized_in(CACHE_CONFIG, &HEAP);

static SOAK: Soak<Heap> = Soak::idle();

const INTERRUPTS: u32 = 100_000;

#[entry]
fn main() -> ! {
    let capacity = HEAP.stats().free;
    let pools = Pools::new(&HEAP, &PACKETS, &CACHE).unwrap();
    board::start();
    let tally = SOAK.run(pools, INTERRUPTS, || ());
    HEAP.trim();
    println!("{tally}\n{}\n{} B of RAM never used", HEAP.stats(), board::unused_stack());
    tally.check();
    assert_eq!(HEAP.stats().largest_free, capacity, "some memory did not come back");
    assert!(board::unused_stack() > 0, "the stack overflowed");
    process::exit(0)
}

#[exception]
fn SysTick() {
    static mut RANDOM: Random = Random::new(1);

    board::stop_systick();
    board::timer_after(RANDOM.below(1600));
    SOAK.outer(RANDOM);
    board::systick_after(RANDOM.below(2400));
}

/// The timer. With a peripheral access crate for the chip, this would be an `#[interrupt]`.
#[exception]
unsafe fn DefaultHandler(_irq: i16) {
    board::stop_timer();
    SOAK.inner();
}
