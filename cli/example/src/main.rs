//! Stands in for the firmware's main loop.

use tensorheap_build_example::{ARENA_SIZE, Detector};

fn main() -> Result<(), tensorheap::arena::ArenaError> {
    println!("arena: {ARENA_SIZE} bytes");
    let mut detector = Detector::take().expect("nobody has taken it");
    for amplitude in [100, 100, 100, 4000, 100] {
        let frame =
            core::array::from_fn(|index| if index % 2 == 0 { amplitude } else { -amplitude });
        println!("amplitude {amplitude:4}: {:5} over the background", detector.excess(&frame)?);
    }
    Ok(())
}
