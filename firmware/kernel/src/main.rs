//! A kernel on four harts, whose heap gets regions, grows and gives memory back while it is in use,
//! keeps a zone for DMA, and outlives a hart that stops in the middle of an allocation.

#![no_std]
#![no_main]

extern crate alloc;

mod board;
mod bursts;
mod growth;
mod memory;
mod parking;
mod traffic;
mod window;

use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use riscv::interrupt::Interrupt;
use semihosting::{println, process};
use workload::Random;

use crate::board::{HARTS, meet};
use crate::memory::{FRAMES, FRAMES_BYTES, GRANTED, HEAP, REGIONS};

const PARKED_HART: usize = HARTS - 1;

/// A stretch of work lasts until the hart has made this many allocations, and its traps that many.
const ALLOCATIONS: usize = 10_000;
const TRAP_ALLOCATIONS: usize = 200;

struct Hart {
    /// Whether its timer trap allocates.
    busy: AtomicBool,
    trap_allocations: AtomicUsize,
}

static STATE: [Hart; HARTS] =
    [const { Hart { busy: AtomicBool::new(false), trap_allocations: AtomicUsize::new(0) } }; HARTS];
static TRAPS: AtomicU32 = AtomicU32::new(0);

/// How many harts have reached each point.
static GROWN: AtomicUsize = AtomicUsize::new(0);
static FINISHED: AtomicUsize = AtomicUsize::new(0);

#[riscv_rt::entry]
fn main(hart: usize) -> ! {
    if hart == 0 {
        board::wake_other_harts();
    }
    board::enable_timer();
    let random = &mut Random::new(hart as u32);

    assert!(Vec::<u8>::new().try_reserve(1).is_err(), "the heap starts empty");
    meet();

    // Each hart adds regions while the others allocate. The first is soon too small, and the
    // heap cannot grow until there are frames.
    for region in (hart..REGIONS).step_by(HARTS) {
        while GROWN.load(SeqCst) < region {
            traffic::trade(random);
        }
        // SAFETY: each hart has its own indices.
        unsafe { memory::add_region(region) }.unwrap();
        work(hart, ALLOCATIONS / 4, random);
        GROWN.fetch_add(1, SeqCst);
    }
    if hart == 0 {
        // SAFETY: only this hart gets here.
        unsafe { memory::add_frames() }.unwrap();
    }
    work(hart, ALLOCATIONS, random);
    meet();

    STATE[hart].busy.store(true, SeqCst);
    bursts::return_frames(hart, random);
    STATE[hart].busy.store(false, SeqCst);
    meet();
    if hart == 0 {
        // SAFETY: only this hart gets here.
        unsafe {
            memory::add_dma_zone().unwrap();
            window::open();
        }
        bursts::extend_one_range();
    }
    meet();

    STATE[hart].busy.store(true, SeqCst);
    growth::run(hart, random);
    STATE[hart].busy.store(false, SeqCst);
    meet();
    if hart == 0 {
        traffic::drain();
    }
    meet();
    bursts::exhaust(hart, random);

    if hart == PARKED_HART {
        assert_all_free_but(0);
        parking::allocate_until_parked(random);
    }
    board::wait_until(|| parking::held().is_some());
    work(hart, 3 * ALLOCATIONS, random);
    FINISHED.fetch_add(1, SeqCst);

    if hart != 0 {
        board::halt();
    }
    board::wait_until(|| FINISHED.load(SeqCst) == HARTS - 1);
    // In a small region, a stopped call holds its own block and nothing else.
    assert_all_free_but(parking::LARGEST_BLOCK);
    report();
    process::exit(0)
}

#[riscv_rt::core_interrupt(Interrupt::MachineTimer)]
fn timer() {
    let hart = board::hart();
    let random = &mut Random::new(TRAPS.fetch_add(1, SeqCst));
    growth::trap(hart);
    if STATE[hart].busy.load(SeqCst) {
        STATE[hart].trap_allocations.fetch_add(traffic::trade(random).into(), SeqCst);
    } else if hart == PARKED_HART {
        parking::trap();
    }
    board::timer_after(50 + random.below(200));
    board::clear_reservation();
}

/// Trades blocks, here and in timer traps, until both have made enough allocations.
fn work(hart: usize, mut allocations: usize, random: &mut Random) {
    let Hart { busy, trap_allocations } = &STATE[hart];
    let enough = trap_allocations.load(SeqCst) + TRAP_ALLOCATIONS;
    busy.store(true, SeqCst);
    while allocations > 0 || trap_allocations.load(SeqCst) < enough {
        allocations = allocations.saturating_sub(traffic::trade(random).into());
    }
    busy.store(false, SeqCst);
}

/// Empties the mailboxes, and checks that all but `held` bytes have come back, and all frames
/// but the heap's.
fn assert_all_free_but(held: usize) {
    traffic::drain();
    assert!(HEAP.stats().used <= held, "heap: {}", HEAP.stats());
    let frames = FRAMES.stats();
    assert_eq!(frames.free, FRAMES_BYTES - GRANTED.load(SeqCst), "frames: {frames}");
    assert_eq!(FRAMES.check_at_rest(), Ok(()));
}

fn report() {
    let [blocks, frames] =
        [&traffic::BLOCKS_CROSSED, &traffic::FRAMES_CROSSED].map(|count| count.load(SeqCst));
    let in_traps = STATE.each_ref().map(|hart| hart.trap_allocations.load(SeqCst));
    println!("{blocks} blocks and {frames} runs of frames were freed by another hart");
    println!("allocations in each hart's timer traps: {in_traps:?}");
    println!("hart {PARKED_HART} was parked in a call that held {} B", parking::held().unwrap());
    println!("heap: {}\nframes: {}", HEAP.stats(), FRAMES.stats());
    assert!(blocks > 0 && frames > 0);
}
