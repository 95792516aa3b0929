//! Traces of inference: each tensor is allocated when first written and freed after its last use.

use std::path::{Path, PathBuf};
use std::{env, fs};

use tensorheap::plan::Buffer;

use test_support::rng::Rng;

use crate::client::layout;
use crate::lifetimes;
use crate::region::KIB;
use crate::trace::{Builder, Trace};

const PASSES: usize = 4;

/// Microcontroller models and large ones, apart: together, only the large would decide the fit.
///
/// The models are the CSV files in the directory `$LIFETIMES`, or else generated.
pub fn traces() -> [Trace; 2] {
    let models = match env::var_os("LIFETIMES") {
        Some(directory) => read_all(Path::new(&directory)),
        None => (0..24).map(generate).collect(),
    };
    let (small, large): (Vec<_>, Vec<_>) =
        models.into_iter().partition(|model| model.iter().all(|tensor| tensor.size() <= 256 << 10));
    [infer("tensors-mcu", &small, 16), infer("tensors-large", &large, 64)]
}

/// A chain of layers that shrink as they go, with some skip connections. Odd seeds are large.
fn generate(seed: u64) -> Vec<Buffer> {
    let mut rng = Rng::new(seed);
    let (layers, widest) =
        if seed.is_multiple_of(2) { (8..=32, 64 * KIB) } else { (60..=400, 8192 * KIB) };
    let layers = rng.uniform(layers);
    let layer = |lower| {
        let size = (widest >> (5 * lower / layers)) / 8 * rng.pick(&[2, 3, 4, 8]);
        let readers = if rng.one_in(4) { rng.uniform(3..=8) } else { 2 };
        Buffer::new(lower as u64..(lower + readers) as u64, size as u64)
    };
    (0..layers).map(layer).collect()
}

fn read_all(directory: &Path) -> Vec<Vec<Buffer>> {
    let mut paths: Vec<PathBuf> = fs::read_dir(directory)
        .unwrap_or_else(|error| panic!("{}: {error}", directory.display()))
        .map(|entry| entry.expect("a readable directory").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "csv"))
        .collect();
    paths.sort();
    let read = |path: &PathBuf| {
        lifetimes::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    paths.iter().map(read).collect()
}

/// Runs the models one after another, several times over.
fn infer(name: &'static str, models: &[Vec<Buffer>], align: usize) -> Trace {
    assert!(!models.is_empty(), "no models for {name}");
    let mut builder = Builder::default();
    for model in models.iter().cycle().take(PASSES * models.len()) {
        for (born, index, size) in lifetimes::moments(model) {
            if born {
                builder.alloc(index, layout(size, align));
            } else {
                builder.free(index);
            }
        }
    }
    builder.finish(name)
}
