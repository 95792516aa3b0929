//! Traces of inference: each tensor is allocated when first written and freed after its last use.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::client::layout;
use crate::region::KIB;
use crate::trace::{Builder, Trace};

const PASSES: usize = 4;

/// Live from step `lower` until just before step `upper`.
struct Tensor {
    lower: usize,
    upper: usize,
    size: usize,
}

/// Microcontroller models and large ones, apart: together, only the large would decide the fit.
pub fn traces() -> [Trace; 2] {
    let directory = env::var_os("YARDSTICK_LIFETIMES").expect("`run` sets YARDSTICK_LIFETIMES");
    let mut paths: Vec<PathBuf> = fs::read_dir(&directory)
        .unwrap_or_else(|error| panic!("{}: {error}", directory.display()))
        .map(|entry| entry.expect("a readable directory").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "csv"))
        .collect();
    paths.sort();

    let (small, large): (Vec<_>, Vec<_>) = (paths.iter().map(|path| read(path)))
        .partition(|model| model.iter().all(|tensor| tensor.size <= 256 * KIB));
    [infer("tensors-mcu", &small, 16), infer("tensors-large", &large, 64)]
}

fn read(path: &Path) -> Vec<Tensor> {
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let parse = |line: &str| {
        let mut fields = line.rsplit(',').map(|field| field.trim().parse().ok());
        let (size, upper, lower) = (fields.next()??, fields.next()??, fields.next()??);
        (size > 0 && lower < upper).then_some(Tensor { lower, upper, size })
    };
    (text.lines().skip(1))
        .map(|line| parse(line).unwrap_or_else(|| panic!("{}: bad row `{line}`", path.display())))
        .collect()
}

/// Runs the models one after another, several times over.
fn infer(name: &'static str, models: &[Vec<Tensor>], align: usize) -> Trace {
    assert!(!models.is_empty(), "no models for {name}");
    let mut builder = Builder::default();
    for model in models.iter().cycle().take(PASSES * models.len()) {
        // Within a step, deaths sort before births.
        let mut moments: Vec<_> = (model.iter().enumerate())
            .flat_map(|(index, tensor)| [(tensor.lower, true, index), (tensor.upper, false, index)])
            .collect();
        moments.sort_unstable();
        for (_, born, index) in moments {
            if born {
                builder.alloc(index, layout(model[index].size, align));
            } else {
                builder.free(index);
            }
        }
    }
    builder.finish(name)
}
