//! A loudness detector whose arena was planned at build time. It uses neither `std` nor `alloc`.

#![no_std]

use plan::{PLAN, operators, tensors};
use tensorheap::arena::{Arena, ArenaError, Memory, StepViews, Storage};

mod plan {
    include!(concat!(env!("OUT_DIR"), "/plan.rs"));
}

/// The bytes that the detector needs.
pub const ARENA_SIZE: usize = PLAN.storage_size(Memory::Main);

static STORAGE: Storage<ARENA_SIZE> = Storage::new();

/// Says how far each frame stands out from those before it.
pub struct Detector(Arena<'static>);

impl Detector {
    /// The one detector, for the first caller.
    pub fn take() -> Option<Self> {
        Arena::new(PLAN, STORAGE.take()?).ok().map(Self)
    }

    /// How much louder `frame` is than the background, which it then becomes part of.
    pub fn excess(&mut self, frame: &[i16; 64]) -> Result<i32, ArenaError> {
        self.0.input(tensors::SAMPLES)?.copy_from_slice(frame);
        self.0.run(kernel)?;
        Ok(self.0.output(tensors::EXCESS)?[0])
    }
}

fn kernel(mut step: StepViews<'_>) -> Result<(), ArenaError> {
    match step.operator() {
        operators::RECTIFY => {
            step.in_place::<i16>(0)?.iter_mut().for_each(|x| *x = x.saturating_abs())
        }
        operators::POOL => {
            for (band, chunk) in
                step.output::<i32>(0)?.iter_mut().zip(step.input::<i16>(0)?.chunks(8))
            {
                *band = chunk.iter().copied().map(i32::from).sum::<i32>() / 8;
            }
        }
        operators::MEDIAN => {
            let sorted = step.scratch::<i32>(0)?;
            sorted.copy_from_slice(step.input(0)?);
            sorted.sort_unstable();
            step.output::<i32>(0)?[0] = sorted[sorted.len() / 2];
        }
        operators::COMPARE => {
            let background = &mut step.in_place::<i32>(0)?[0];
            let excess = step.input::<i32>(0)?[0] - *background;
            *background += excess / 2;
            step.output::<i32>(0)?[0] = excess;
        }
        _ => unreachable!("the graph has no other operator"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_tone_fades_into_the_background() {
        let mut detector = Detector::take().unwrap();
        assert_eq!([(); 3].map(|()| detector.excess(&[-800; 64])), [Ok(800), Ok(400), Ok(200)]);
        const { assert!(ARENA_SIZE <= 256) };
    }
}
