//! Runs a small residual network in a planned arena: `cargo run --release --example inference`.
//!
//! Everything is allocated from a lock-free `Heap`. A camera thread takes its frames from a `Pool`,
//! as an interrupt handler would. Each frame is also run with a buffer for every tensor, and the two
//! results must be equal bit for bit.

mod kernels;
mod network;

use network::{CLASSES, Frame, Network, SIDE};
use std::error::Error;
use std::sync::mpsc;
use std::thread;
use tensorheap::graph::{AdaptiveMemoryManager, AllocationStrategy};
use tensorheap::{Heap, Pool};

#[global_allocator]
static HEAP: Heap<{ 1024 * 1024 }> = Heap::new();

/// One frame being filled, one waiting and one being classified.
static FRAMES: Pool<Frame, 3> = Pool::new();

const FRAME_COUNT: usize = 4;

/// Stripes whose direction and width depend on `number`.
fn picture(number: usize) -> Frame {
    let stripe = |x: usize, y: usize| (x * (number % 2) + y * (number / 2)) / (1 + number) % 2;
    std::array::from_fn(|index| 255 * stripe(index % SIDE, index / SIDE) as u8)
}

fn main() -> Result<(), Box<dyn Error>> {
    let network = Network::new();
    let manager =
        AdaptiveMemoryManager::new(AllocationStrategy::Conservative).with_memory_limit(128 * 1024);
    let mut layout = manager.allocate_graph_memory(&network.graph)?;
    let mut arena = layout.arena()?;

    let (sender, frames) = mpsc::sync_channel(1);
    let camera = thread::spawn(move || {
        (0..FRAME_COUNT)
            .try_for_each(|number| sender.send(FRAMES.alloc(picture(number)).ok()?).ok())
    });

    let mut separate_size = 0;
    for (number, frame) in frames.into_iter().enumerate() {
        let scores: [f32; CLASSES] = network.run_in(&mut arena, &frame)?;
        let (expected, size) = network.run_with_a_buffer_for_each_tensor(&frame);
        if scores.map(f32::to_bits) != expected.map(f32::to_bits) {
            return Err(
                format!("frame {number}: the arena gave {scores:?}, not {expected:?}").into()
            );
        }
        println!("frame {number}: scores {scores:>7.3?}, equal bit for bit");
        separate_size = size;
    }
    camera.join().ok().flatten().ok_or("the camera ran out of frames")?;

    let arena_size = layout.total_size();
    println!("\na buffer for each tensor: {separate_size:6} bytes");
    println!(
        "one planned arena:        {arena_size:6} bytes ({}% less)",
        100 - 100 * arena_size / separate_size
    );
    Ok(())
}

#[test]
fn the_arena_gives_the_same_scores() {
    main().unwrap();
}
