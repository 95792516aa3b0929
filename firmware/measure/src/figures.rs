//! Takes the measurements. Each has a name like a path, such as `mean/talc/16/json`.

use std::collections::BTreeMap;

use measure::{Build, Result};

/// The probes of heaps and of pools. The first of each kind does nothing, and flash counts from it.
const HEAPS: [&str; 6] = ["null_heap", "heap", "added_small", "added", "talc", "tlsf"];
const POOLS: [&str; 3] = ["null_pool", "pool", "heapless_pool"];

/// The probes' features for a core without compare-and-swap.
pub const MODES: [&str; 2] = ["single-core", "critical-section"];

pub struct Figures(BTreeMap<String, u64>);

impl Figures {
    pub fn measure() -> Result<Self> {
        let mut figures = Self(BTreeMap::new());
        figures.run_programs()?;
        for build in [Build::SIZE, Build::SPEED] {
            figures.run_probes(build, HEAPS)?;
            figures.run_probes(build, POOLS)?;
        }
        figures.run_probes(Build::SIZE, crate::options::PROBES)?;
        figures.trace_cortex_m0()?;
        Ok(figures)
    }

    fn run_programs(&mut self) -> Result<()> {
        let image = Build { features: "programs", ..Build::SPEED }.image("programs")?;
        for line in measure::run(&image)?.lines() {
            let (name, value) = line.split_once(' ').ok_or("a line has no figure")?;
            self.0.insert(name.into(), value.parse()?);
        }
        Ok(())
    }

    fn run_probes<const N: usize>(&mut self, build: Build, names: [&str; N]) -> Result<()> {
        let (images, level) = (build.images(names)?, build.opt_level);
        for (name, image) in names.iter().zip(&images).skip(1) {
            self.0.insert(format!("flash/{name}/{level}"), image.flash - images[0].flash);
            self.0.insert(format!("stack/{name}/{level}"), measure::run(image)?.trim().parse()?);
            if level == Build::SPEED.opt_level {
                self.0.insert(format!("masked/{name}"), measure::longest_masked(image)?);
            }
        }
        Ok(())
    }

    fn trace_cortex_m0(&mut self) -> Result<()> {
        for features in MODES {
            let build = Build { target: "thumbv6m-none-eabi", features, ..Build::SPEED };
            let names = ["heap", "pool"];
            for (name, image) in names.iter().zip(build.images(names)?) {
                self.0
                    .insert(format!("masked/{features}/{name}"), measure::longest_masked(&image)?);
            }
        }
        Ok(())
    }

    /// The figure with this name, or all those below it.
    fn under(&self, path: &str) -> impl Iterator<Item = u64> {
        let is_under = move |name: &str| {
            name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.0.iter().filter(move |(name, _)| is_under(name)).map(|(_, &value)| value)
    }

    /// The largest of the figures under `path`, if there are any.
    pub fn largest(&self, path: &str) -> Option<u64> {
        self.under(path).max()
    }

    /// The geometric mean of the figures under `path`, if there are any.
    pub fn typical(&self, path: &str) -> Option<u64> {
        let logs = Vec::from_iter(self.under(path).map(|value| (value as f64).ln()));
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        (!logs.is_empty()).then(|| mean.exp().round() as u64)
    }
}
