//! Ways to stop a call that takes hundreds of steps, as a large region's last search does.

use tensorheap::steps::{self, Step};

/// [`steps::interrupt`], where `at` counts only some of the loads of a long series. The call has
/// written nothing in between, so others would find the same heap at each.
pub fn interrupt_sparsely<R, H>(
    at: usize,
    call: impl FnOnce() -> R,
    handler: impl FnOnce() -> H,
) -> (R, Option<H>) {
    let (mut handler, mut handled, mut seen, mut loads) = (Some(handler), None, 0, 0_usize);
    let hook = |step| {
        loads = if step == Step::Load { loads + 1 } else { 0 };
        if loads <= 8 || loads.is_multiple_of(32) {
            if seen == at {
                handled = handler.take().map(|handler| handler());
            }
            seen += 1;
        }
    };
    (steps::with_hook(hook, call), handled)
}

/// Runs `call`, with `first` before one of its steps and `second` before the same or a later one.
/// Returns the call's result, and whether it reached the second step.
pub fn interrupt_twice<R>(
    (first_at, gap): (usize, usize),
    call: impl FnOnce() -> R,
    mut first: impl FnMut(),
    mut second: impl FnMut(),
) -> (R, bool) {
    let mut seen = 0;
    let hook = |_| {
        if seen == first_at {
            first();
        }
        if seen == first_at + gap {
            second();
        }
        seen += 1;
    };
    (steps::with_hook(hook, call), seen > first_at + gap)
}

/// Calls `scenario` with each step and one distance in `stride`, for as long as it reaches them.
/// The distances differ from step to step, and with `phase`.
pub fn at_pairs(stride: usize, phase: usize, mut scenario: impl FnMut((usize, usize)) -> bool) {
    steps::at_each_step(|at| {
        let gaps = ((at + phase) % stride..).step_by(stride);
        gaps.take_while(|&gap| scenario((at, gap))).count() > 0 || scenario((at, 0))
    });
}
