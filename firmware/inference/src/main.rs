//! Inference without an allocator. `build.rs` plans the arena, an interrupt fills frames from a
//! pool, and every output must equal the host's bit for bit.

#![no_std]
#![no_main]

mod kernels;
mod plan {
    include!(concat!(env!("OUT_DIR"), "/plan.rs"));
}

use cortex_m::peripheral::syst::SystClkSource;
use cortex_m_rt::{entry, exception};
use semihosting::{println, process};
use tensorheap::arena::{Arena, ArenaError, Memory, StepViews, Storage};
use tensorheap::{Pool, PoolBox};
use workload::Mailbox;

use crate::kernels::{CLASSES, FRAMES, SAMPLES};
use crate::plan::{PLAN, operators, tensors};

type Frame = [i8; SAMPLES];

const DEPTH: usize = 3;

static STORAGE: Storage<{ PLAN.storage_size(Memory::Main) }> = Storage::new();
static POOL: Pool<Frame, DEPTH> = Pool::new();
/// Frame `n` waits in box `n % DEPTH`.
static QUEUE: [Mailbox<PoolBox<'static, Frame>>; DEPTH] = [const { Mailbox::empty() }; DEPTH];

static EXPECTED: [[u32; CLASSES]; FRAMES] = include!(concat!(env!("OUT_DIR"), "/expected.rs"));

#[entry]
fn main() -> ! {
    // SAFETY: nothing else uses the peripherals.
    let mut systick = unsafe { cortex_m::Peripherals::steal() }.SYST;
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(100_000);
    systick.clear_current();
    systick.enable_interrupt();
    systick.enable_counter();

    infer().unwrap();
    assert_eq!(POOL.free_count(), DEPTH);
    println!("{FRAMES} outputs equal the host's, in an arena of {} B", PLAN.size(Memory::Main));
    process::exit(0)
}

fn infer() -> Result<(), ArenaError> {
    let mut arena = Arena::new(PLAN, STORAGE.take().unwrap())?;
    for (index, expected) in EXPECTED.iter().enumerate() {
        let frame = loop {
            match QUEUE[index % DEPTH].exchange(None) {
                Some(frame) => break frame,
                None => cortex_m::asm::wfi(),
            }
        };
        arena.input(tensors::FRAME)?.copy_from_slice(&*frame);
        drop(frame);
        arena.run(kernel)?;
        let scores = arena.output::<f32>(tensors::SCORES)?;
        assert!(scores.iter().map(|score| score.to_bits()).eq(*expected), "frame {index} differs");
    }
    Ok(())
}

fn kernel(mut step: StepViews<'_>) -> Result<(), ArenaError> {
    match step.operator() {
        operators::STEM => kernels::convolve(step.input(0)?, 1, step.output(0)?, 4),
        operators::MIX => kernels::convolve(step.input(0)?, 4, step.output(0)?, 4),
        operators::ADD => kernels::add(step.in_place(0)?, step.input(0)?),
        operators::POOL => kernels::pool(step.input(0)?, step.output(0)?, 4),
        operators::WIDEN => kernels::convolve(step.input(0)?, 4, step.output(0)?, 16),
        operators::CLASSIFY => kernels::classify(step.input(0)?, step.output(0)?),
        operators::SMOOTH => kernels::smooth(step.input(0)?, step.in_place(0)?, step.output(0)?),
        _ => unreachable!("the network has no other operator"),
    }
    Ok(())
}

/// The sensor. It is faster than the network, and holds a frame back while the pool is empty.
#[exception]
fn SysTick() {
    static mut NEXT: usize = 0;

    if *NEXT < FRAMES
        && let Ok(mut frame) = POOL.alloc([0; SAMPLES])
    {
        for (time, sample) in frame.iter_mut().enumerate() {
            *sample = kernels::sample(*NEXT * SAMPLES + time);
        }
        // If the main loop is looking in this box, the frame comes back and is freed.
        if QUEUE[*NEXT % DEPTH].exchange(Some(frame)).is_none() {
            *NEXT += 1;
        }
    }
}
