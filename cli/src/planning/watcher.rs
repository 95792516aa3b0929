//! Passes progress to the caller, and remembers when the caller has asked to stop.

use crate::replay::replay_limit;
use std::ops::ControlFlow;
use tensorheap::plan::Progress;

/// After a stop, each replay may still ask this often whether to go on, which finishes it for any
/// real model. All replays together may ask `SPARE_CALLS` times more: about a tenth of a second.
const FREE_CALLS: u32 = 5;
const SPARE_CALLS: u32 = 100;

pub(crate) type Callback<'c> = &'c mut dyn FnMut(&Progress) -> ControlFlow<()>;

pub(super) struct Watcher<'c> {
    callback: Callback<'c>,
    /// The best so far. The caller hears nothing until there is a greedy plan.
    best: Option<Progress>,
    pub(super) is_stopped: bool,
    pub(super) spare_calls: u32,
}

impl<'c> Watcher<'c> {
    pub(super) fn new(callback: Callback<'c>) -> Self {
        Self { callback, best: None, is_stopped: false, spare_calls: SPARE_CALLS }
    }

    pub(super) fn report(&mut self, mut progress: Progress) -> ControlFlow<()> {
        progress.size = self.best.map_or(progress.size, |best| best.size.min(progress.size));
        self.best = Some(progress);
        self.is_stopped = self.is_stopped || (self.callback)(&progress).is_break();
        if self.is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Asks the caller whether to go on with work that leaves the plan as it is.
    pub(super) fn goes_on(&mut self) -> bool {
        self.best.is_none_or(|best| self.report(best).is_continue())
    }

    /// A `keep_going` for a replay of TFLite Micro's rule.
    pub(super) fn replay(&mut self) -> impl FnMut() -> ControlFlow<()> {
        let (mut limit, mut calls) = (replay_limit(), 0);
        move || {
            calls += 1;
            if calls > FREE_CALLS && !self.goes_on() {
                if self.spare_calls == 0 {
                    return ControlFlow::Break(());
                }
                self.spare_calls -= 1;
            }
            limit()
        }
    }
}
