//! TFLite Micro's own greedy rule, to compare a plan with.

use alloc::vec::Vec;
use core::ops::ControlFlow;

use super::first_fit::{first_fit, tflite_micro_order};
use super::meter::WorkMeter;
use super::problem::Problem;
use super::{Buffer, Error, Progress};

/// The arena size that TFLite Micro's greedy rule needs for `buffers`, as a figure to compare with.
///
/// The rule places the largest buffer first, and the later of two equal ones. Each takes the lowest
/// hole. Pins and alignments are obeyed. The runtime also rounds every size up to 16, so do that
/// first to get its figure.
///
/// The rule can take quadratic time, so `keep_going` is called as often as a planner's progress
/// callback. The result is `None` if it breaks.
///
/// # Errors
///
/// As for [`Planner::plan`](super::Planner::plan).
///
/// ```
/// use std::ops::ControlFlow;
/// use tensorheap::plan::{Buffer, Planner, tflite_micro_size};
///
/// let chain = [(0..2, 48), (1..3, 32), (2..4, 32), (3..5, 48)].map(|(t, n)| Buffer::new(t, n));
/// assert_eq!(tflite_micro_size(&chain, || ControlFlow::Continue(()))?, Some(112));
/// assert_eq!(Planner::new().plan(&chain)?.lower_bound(), 80);
/// # Ok::<(), tensorheap::plan::Error>(())
/// ```
pub fn tflite_micro_size(
    buffers: &[Buffer],
    keep_going: impl FnMut() -> ControlFlow<()>,
) -> Result<Option<u64>, Error> {
    let problem = Problem::new(buffers)?;
    Ok(place(&problem, keep_going).map(|offsets| problem.arena_size(&offsets)))
}

/// The offsets that the rule of [`tflite_micro_size`] gives `buffers`, or `None` if `keep_going`
/// breaks.
///
/// Like the runtime, it takes pins on trust: they may overlap each other, and the other buffers go
/// around them.
///
/// # Errors
///
/// A buffer is wrong by itself, or the total size overflows 64 bits.
pub fn tflite_micro_offsets(
    buffers: &[Buffer],
    keep_going: impl FnMut() -> ControlFlow<()>,
) -> Result<Option<Vec<u64>>, Error> {
    let problem = Problem::with_any_pins(buffers)?;
    Ok(place(&problem, keep_going).map(|offsets| problem.offsets_of(buffers, &offsets)))
}

fn place(problem: &Problem, mut keep_going: impl FnMut() -> ControlFlow<()>) -> Option<Vec<u64>> {
    let mut callback = |_: &Progress| keep_going();
    first_fit(problem, &tflite_micro_order(problem), &mut WorkMeter::new(&mut callback)).ok()
}
