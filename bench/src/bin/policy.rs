//! Replays tensor lifetimes through a `TensorPool` under each policy, and then under pressure.
//!
//! The arguments are CSV files with the columns `lower`, `upper` and `size`. With none, it makes up
//! a model. Nothing here is timed.

use std::alloc::{GlobalAlloc, System};
use std::env;
use std::error::Error;
use std::ops::RangeInclusive;
use std::path::Path;

use bench::client::layout;
use bench::lifetimes::{self, Moment};
use bench::region::Region;
use tensorheap::plan::Buffer;
use tensorheap::policy::PoolingPolicy;
use tensorheap::pool::Backing;
use tensorheap::{Heap, TensorPool, TensorPoolConfig};

const INFERENCES: usize = 100;

struct Model {
    name: String,
    tensors: usize,
    moments: Vec<Moment>,
}

impl Model {
    fn new(name: String, tensors: &[Buffer]) -> Self {
        Self { name, tensors: tensors.len(), moments: lifetimes::moments(tensors) }
    }

    /// Layers that shrink as they go, every third with a skip connection.
    fn made_up() -> Self {
        let layer = |at: u64| {
            Buffer::new(at..at + if at.is_multiple_of(3) { 4 } else { 2 }, 3 << (19 - at / 4))
        };
        Self::new("generated".into(), &Vec::from_iter((0..48).map(layer)))
    }

    fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let name = path.file_stem().unwrap_or_default().display().to_string();
        let model = Self::new(name, &lifetimes::read(path)?);
        if model.moments.is_empty() { Err("no tensors".into()) } else { Ok(model) }
    }

    /// Runs once. Returns the hits and the requests among the sizes in `counted`.
    fn infer<A: Backing + Sync>(
        &self,
        pool: &TensorPool<A>,
        counted: &RangeInclusive<usize>,
    ) -> [usize; 2] {
        let mut live: Vec<_> = (0..self.tensors).map(|_| None).collect();
        let (mut hits, mut requests) = (0, 0);
        for &(born, at, size) in &self.moments {
            let before = pool.stats().total_reuses;
            live[at] = born.then(|| pool.acquire(size).expect("memory for the model"));
            if born && counted.contains(&size) {
                requests += 1;
                hits += usize::from(pool.stats().total_reuses > before);
            }
        }
        [hits, requests]
    }
}

fn percent([hits, requests]: [usize; 2]) -> String {
    if requests == 0 {
        "-".into()
    } else {
        format!("{:.1}%", 100.0 * hits as f64 / requests as f64)
    }
}

fn add([a, b]: [usize; 2], [c, d]: [usize; 2]) -> [usize; 2] {
    [a + c, b + d]
}

fn compare_presets(models: &[Model]) {
    let presets = [
        PoolingPolicy::default(),
        PoolingPolicy::conservative(),
        PoolingPolicy::aggressive(),
        PoolingPolicy::memory_constrained(),
    ];
    println!(
        "Hits among the requests within each policy's size limits, and idle KiB at the end.\n"
    );
    println!("| model | default | conservative | aggressive | memory_constrained |");
    println!("|---|--:|--:|--:|--:|");
    for model in models {
        let cells = presets.each_ref().map(|policy| {
            let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &System);
            // A pressure at which no preset tightens or relaxes.
            let mut steering = policy.attach(&pool, || 0.5);
            let counts = (0..INFERENCES).fold([0, 0], |counts, _| {
                let more = model.infer(&pool, &(policy.min_size_bytes..=policy.max_size_bytes));
                steering.update();
                add(counts, more)
            });
            format!("{}, {}", percent(counts), pool.stats().total_bytes_pooled >> 10)
        });
        println!("| {} | {} |", model.name, cells.join(" | "));
    }
}

/// The model shares a heap with a second user, who takes nearly all that is free and later leaves.
fn show_pressure(model: &Model) {
    let everything = 0..=usize::MAX;
    let unsteered = TensorPool::new_in(TensorPoolConfig::DEFAULT, &System);
    model.infer(&unsteered, &everything);
    let cached = unsteered.stats().total_bytes_pooled as usize;
    let region = Region::new((8 * cached).max(1 << 20));
    let heap: Heap = Heap::new();
    // SAFETY: the region outlives the heap, and has no other user.
    unsafe { heap.add_raw_region(region.base(), region.size()) }.expect("a usable region");
    let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &heap);

    println!(
        "\n{} in a heap of {} KiB, under the default policy.\n",
        model.name,
        region.size() >> 10
    );
    println!("| phase | hits | idle KiB | free |\n|---|--:|--:|--:|");
    let mut steering = PoolingPolicy::default().attach(&pool, &heap);
    let mut phase = |name: &str| {
        let counts = (0..INFERENCES).fold([0, 0], |counts, _| {
            let more = model.infer(&pool, &everything);
            steering.update();
            add(counts, more)
        });
        let (idle, free) = (pool.stats().total_bytes_pooled >> 10, heap.stats().free);
        println!("| {name} | {} | {idle} | {} |", percent(counts), percent([free, region.size()]));
    };
    phase("alone");
    let (chunk, mut taken) = (layout(region.size() / 256, 8), Vec::new());
    while heap.stats().free > region.size() / 16
        && let Ok(block) = heap.allocate(chunk)
    {
        taken.push(block);
    }
    phase("a second user fills the heap");
    // SAFETY: they came from the heap with this layout.
    taken.into_iter().for_each(|block| unsafe { heap.dealloc(block.as_ptr(), chunk) });
    phase("alone again");
}

fn main() -> Result<(), String> {
    let read = |path: std::ffi::OsString| {
        Model::read(path.as_ref()).map_err(|error| format!("{}: {error}", path.display()))
    };
    let mut models = env::args_os().skip(1).map(read).collect::<Result<Vec<_>, _>>()?;
    if models.is_empty() {
        models.push(Model::made_up());
    }
    compare_presets(&models);
    models.iter().max_by_key(|model| model.tensors).into_iter().for_each(show_pressure);
    Ok(())
}
