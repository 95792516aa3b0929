//! Counts work, and asks the caller whether to go on.
//!
//! Each method charges for its steps with small constants, such as `spend(100 + 6 * visited)`. They
//! are rough estimates of the step's time in nanoseconds. No result depends on their accuracy: a
//! wrong one only changes how long a budget lasts, and how the methods share it. The `plan`
//! benchmark prints work beside time, which shows when one has drifted.

use core::ops::ControlFlow;

use super::Progress;

/// The work between two calls of the progress callback.
const REPORT_INTERVAL: u64 = 1 << 20;

/// Why work must end early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    OutOfBudget,
    Stopped,
}

pub(super) struct WorkMeter<'a> {
    /// What the callback is shown.
    pub progress: Progress,
    /// The work at which the budget ends.
    pub limit: u64,
    next_report: u64,
    callback: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
}

impl<'a> WorkMeter<'a> {
    pub fn new(callback: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>) -> Self {
        let progress = Progress { size: 0, lower_bound: 0, work: 0 };
        Self { progress, limit: u64::MAX, next_report: 0, callback }
    }

    pub fn work(&self) -> u64 {
        self.progress.work
    }

    #[inline]
    pub fn spend(&mut self, work: usize) -> Result<(), Halt> {
        self.progress.work += work as u64;
        if self.work() >= self.next_report {
            self.next_report = self.work() + REPORT_INTERVAL;
            if (self.callback)(&self.progress).is_break() {
                return Err(Halt::Stopped);
            }
        }
        if self.work() > self.limit { Err(Halt::OutOfBudget) } else { Ok(()) }
    }

    /// Pays for sorting `len` values.
    pub fn spend_on_sort(&mut self, len: usize) -> Result<(), Halt> {
        self.spend(len.saturating_mul(4 * (len + 1).ilog2() as usize))
    }
}
