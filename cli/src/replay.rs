//! How long to replay TFLite Micro's greedy rule for, since that can take quadratic time.

use std::ops::ControlFlow;

/// The rule asks whether to go on after each millisecond or so of work.
const MAX_CALLS: u32 = 2000;

/// A `keep_going` for the rule, which breaks after a few seconds' work.
pub(crate) fn replay_limit() -> impl FnMut() -> ControlFlow<()> {
    let mut calls = 0;
    move || {
        calls += 1;
        if calls < MAX_CALLS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
