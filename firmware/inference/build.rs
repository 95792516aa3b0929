//! Plans the network's arena, and works out on the host what the firmware must compute.

mod src {
    pub mod kernels;
}

use std::error::Error;
use std::path::Path;
use std::{array, env, fs};

use src::kernels::{self, CLASSES, FRAMES, SAMPLES};

fn main() -> Result<(), Box<dyn Error>> {
    // The build fails, with the size needed, if the network outgrows this.
    tensorheap_cli::Options::new().with_capacity(1100).build("network.json", "plan.rs")?;

    let mut average = [0.0; CLASSES];
    let expected: [_; FRAMES] =
        array::from_fn(|index| scores(index, &mut average).map(f32::to_bits));
    fs::write(Path::new(&env::var("OUT_DIR")?).join("expected.rs"), format!("{expected:?}"))?;

    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rerun-if-changed=memory.x");
    Ok(())
}

/// Runs the network without a plan: each tensor has a buffer of its own.
fn scores(index: usize, average: &mut [f32]) -> [f32; CLASSES] {
    let frame: [i8; SAMPLES] = array::from_fn(|time| kernels::sample(index * SAMPLES + time));
    let (mut features, mut hidden) = ([0; SAMPLES * 4], [0; SAMPLES * 4]);
    let (mut pooled, mut wide) = ([0; SAMPLES / 4 * 4], [0; SAMPLES / 4 * 16]);
    let (mut logits, mut scores) = ([0.0; CLASSES], [0.0; CLASSES]);
    kernels::convolve(&frame, 1, &mut features, 4);
    kernels::convolve(&features, 4, &mut hidden, 4);
    kernels::add(&mut hidden, &features);
    kernels::pool(&hidden, &mut pooled, 4);
    kernels::convolve(&pooled, 4, &mut wide, 16);
    kernels::classify(&wide, &mut logits);
    kernels::smooth(&logits, average, &mut scores);
    scores
}
