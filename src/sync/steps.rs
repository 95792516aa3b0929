//! Stops a call before any of its atomic steps and runs other calls inside it, as an interrupt
//! does. Only test builds have this module.

use core::cell::Cell;
use core::mem;
use core::ptr::NonNull;

/// The kind of atomic step that a call is about to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A load.
    Load,
    /// A plain store.
    Store,
    /// A read-modify-write, whether it succeeds or not.
    Update,
}

/// How many atomic steps a call took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// Steps of every kind.
    pub steps: usize,
    /// The read-modify-writes among them.
    pub updates: usize,
    /// The plain stores among them.
    pub stores: usize,
}

type Hook = Option<NonNull<dyn FnMut(Step)>>;

std::thread_local! {
    static HOOK: Cell<Hook> = const { Cell::new(None) };
}

/// Puts a hook back when its scope ends, by a panic too.
struct Restore(Hook);

impl Drop for Restore {
    fn drop(&mut self) {
        HOOK.set(self.0);
    }
}

pub(super) fn announce(step: Step) {
    let running = Restore(HOOK.take());
    if let Some(mut hook) = running.0 {
        // SAFETY: `with_hook` borrows the hook for as long as it is installed, and it is out of
        // `HOOK` while it runs, so this is the only reference.
        unsafe { hook.as_mut()(step) };
    }
}

/// Runs `call`, and `hook` before each atomic step that it takes on this thread.
///
/// The hook's own steps are not announced to it, but it may install another hook for them.
pub fn with_hook<R>(mut hook: impl FnMut(Step), call: impl FnOnce() -> R) -> R {
    let hook: NonNull<dyn FnMut(Step) + '_> = NonNull::from(&mut hook);
    // SAFETY: only the lifetime changes, and `_outer` removes the hook before that ends.
    let hook: NonNull<dyn FnMut(Step)> = unsafe { mem::transmute(hook) };
    let _outer = Restore(HOOK.replace(Some(hook)));
    call()
}

/// Runs `call` and counts its steps.
///
/// # Panics
/// At step `limit + 1`, so that a call that waits for a stopped one fails instead of hanging.
pub fn count<R>(limit: usize, call: impl FnOnce() -> R) -> (R, Count) {
    let mut count = Count::default();
    let tally = |step| {
        count.steps += 1;
        count.updates += usize::from(step == Step::Update);
        count.stores += usize::from(step == Step::Store);
        assert!(count.steps <= limit, "a call took more than {limit} atomic steps");
    };
    (with_hook(tally, call), count)
}

/// Runs `call`, stops it before step `at` (from 0), runs `handler`, and lets it go on.
///
/// The handler's result is `None` if the call ended before that step. To the handler, the call is
/// stopped for good. Interrupts nest: the handler may use this function itself.
pub fn interrupt<R, H>(
    at: usize,
    call: impl FnOnce() -> R,
    handler: impl FnOnce() -> H,
) -> (R, Option<H>) {
    let (mut handler, mut handled, mut seen) = (Some(handler), None, 0);
    let hook = |_| {
        if seen == at {
            handled = handler.take().map(|handler| handler());
        }
        seen += 1;
    };
    (with_hook(hook, call), handled)
}

/// Calls `scenario` with 0, 1, 2 and so on, for as long as it reports that [`interrupt`] reached
/// that step. Returns the number of steps reached.
///
/// # Panics
/// If it reached none: such a test would check nothing.
pub fn at_each_step(mut scenario: impl FnMut(usize) -> bool) -> usize {
    let reached = (0..).take_while(|&at| scenario(at)).count();
    assert!(reached > 0, "the call took no atomic step");
    reached
}
