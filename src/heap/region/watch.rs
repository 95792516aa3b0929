//! Makes a refusal sure, and remembers it.
//!
//! A search is not one atomic step. While it runs, a hole can open where it has been, and the hole
//! that it was heading for can be taken:
//!
//! ```text
//! request                 low hole   high hole   another call
//! posts its length
//! passes the low one      used       free
//!                         free       free        frees the low one, and raises the length
//!                         free       used        takes the high one
//! passes the high one
//! sees the raised length, and searches again
//! ```
//!
//! So a last search first posts its length in the region's watch. While a length is up, each free
//! measures the run that it made, and raises the length past it, or else takes the length down. If
//! the length has not moved by the end of the search, no run that fits was free and out of other
//! calls' hands. A request that can never be met sees no such move, so frees alone cannot keep it
//! going.
//!
//! The length then stays up, and later requests are refused in one load.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Request;
use crate::sync::{Bits, Word, fence, fenced};
use crate::tuning::heap::DOUBTS;

/// The low bits count notices, so that a request can tell its own from a later one. If they wrap
/// during one search, that request may miss a hole. Safety does not rest on them.
const SERIAL: usize = (1 << (usize::BITS / 4)) - 1;
/// A last search is in progress, so the length must stay up and the caches take nothing.
const POSTED: usize = SERIAL + 1;
/// The caches are empty.
const DRAINED: usize = POSTED << 1;
/// The bits have no run of the length, which is not 0. Without this or `POSTED`, the length is
/// only a hint.
const PROVED: usize = POSTED << 2;
const LENGTH_SHIFT: u32 = PROVED.ilog2() + 1;
const FLAGS_AND_SERIAL: usize = (1 << LENGTH_SHIFT) - 1;

/// The greatest length that the watch can hold.
const LONGEST: usize = usize::MAX >> LENGTH_SHIFT;

/// A notice for `len`, with no flag and no serial.
#[inline(always)]
fn notice(len: usize) -> usize {
    len.min(LONGEST) << LENGTH_SHIFT
}

/// A value of the watch: `length | PROVED | DRAINED | POSTED | serial`. A length of 0 is none.
#[derive(Clone, Copy)]
pub struct State(usize);

impl State {
    #[inline(always)]
    fn length(self) -> usize {
        self.0 >> LENGTH_SHIFT
    }

    #[inline(always)]
    fn has(self, flags: usize) -> bool {
        self.0 & flags != 0
    }

    /// Whether what it says of its length holds for `len` too.
    #[inline(always)]
    fn covers(self, len: usize) -> bool {
        self.length().wrapping_sub(1) < len
    }

    /// The serial of the next notice.
    #[inline(always)]
    fn next_serial(self) -> usize {
        self.0.wrapping_add(1) & SERIAL
    }

    /// Whether a free must call [`Watch::report`].
    #[inline(always)]
    pub fn is_up(self) -> bool {
        self.0 > FLAGS_AND_SERIAL
    }

    /// The same, or that `bits` has one set, in one test.
    #[inline(always)]
    #[allow(clippy::unnecessary_cast, reason = "the models' words are narrower than `usize`")]
    pub fn is_up_or(self, bits: Bits) -> bool {
        self.length() | bits as usize != 0
    }

    /// Whether a free must keep its block out of the caches.
    #[inline(always)]
    pub fn closes_caches(self) -> bool {
        self.has(POSTED | DRAINED)
    }

    /// Whether the bits surely have no run of `len`.
    #[inline(always)]
    pub fn rules_out(self, len: usize) -> bool {
        self.has(PROVED) && self.length() <= len
    }

    /// Whether the caches have nothing either.
    #[inline(always)]
    pub fn refuses(self, len: usize) -> bool {
        self.has(DRAINED) && self.rules_out(len)
    }

    /// Whether a search for `len` has failed, and no free has reported such a run since.
    #[inline]
    pub fn has_refused(self, len: usize) -> bool {
        self.covers(len) && (self.has(PROVED) || !self.has(POSTED))
    }
}

#[repr(transparent)]
pub struct Watch(Word);

impl Watch {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self(Word::new(0))
    }

    /// After a write to the tokens: either a last search sees that write, or this sees its notice.
    #[inline(always)]
    pub fn state(&self) -> State {
        State(self.0.load(fenced::SEQ_CST))
    }

    /// Applies `change` until it succeeds, and returns the states before and after.
    #[inline(always)]
    fn update(&self, change: impl Fn(State) -> usize) -> (State, State) {
        loop {
            let old = self.state();
            let new = change(old);
            if self.0.compare_exchange_weak(old.0, new, fenced::SEQ_CST, Relaxed).is_ok() {
                return (old, State(new));
            }
        }
    }

    /// Asks to hear of runs of `len` granules. A notice or a proof for shorter ones serves too.
    #[inline]
    pub fn post(&self, len: usize) -> State {
        let (_, posted) = self.update(|old| match old.covers(len) {
            true if old.closes_caches() => old.0 | POSTED,
            true if old.has(PROVED) => old.0 & !SERIAL | old.next_serial() | POSTED,
            _ => notice(len) | old.next_serial() | POSTED,
        });
        // Either the search sees what a call frees, or that call sees the notice in `state`.
        fence(SeqCst);
        posted
    }

    /// Records that the caches were drained and the bits searched in vain, since `posted`.
    #[inline]
    pub(super) fn prove(&self, posted: State, request: Request) {
        fence(SeqCst);
        self.update(|now| match (now.0 ^ posted.0) & (POSTED | SERIAL) {
            // The search passed over holes that are misaligned, or shorter than its own length.
            0 if request.align_mask != 0 || now.length() < request.len => now.0 | DRAINED,
            0 => now.0 | DRAINED | PROVED,
            _ => now.0,
        });
    }

    /// Takes down a notice, and leaves a proof. Returns the state before that.
    #[inline]
    pub fn withdraw(&self) -> State {
        let change = |now: State| match now.has(POSTED) && !now.has(PROVED) {
            true => now.0 & SERIAL,
            false => now.0 & !POSTED,
        };
        self.update(change).0
    }

    /// Leaves a hint that a quick search for `len` has failed, unless a last search has the watch.
    #[inline]
    pub fn note_refusal(&self, len: usize) {
        let old = self.state();
        if !old.has(POSTED) && !old.covers(len) {
            let new = notice(len) | old.next_serial();
            let _ = self.0.compare_exchange(old.0, new, fenced::SEQ_CST, Relaxed);
        }
    }

    /// Lets the caches take blocks again, unless a last search is in progress.
    #[inline]
    pub fn reopen(&self) {
        let old = self.state();
        if old.0 & (POSTED | DRAINED) == DRAINED {
            // Loom cannot check this: it does not put all `SeqCst` accesses in one order.
            let _ = self.0.compare_exchange(old.0, old.0 & !DRAINED, SeqCst, Relaxed);
        }
    }

    /// Tells of the run that a free has made, whose length `measure` gives. Wait-free. Returns
    /// whether a request that was refused might now be met.
    ///
    /// Every free measures while a length is up, so one past `worth_keeping` is taken down.
    #[inline(always)]
    pub fn report(&self, worth_keeping: usize, measure: impl FnOnce() -> usize) -> bool {
        // Of two frees side by side, at least one measures both.
        fence(SeqCst);
        let old = self.state();
        if !old.is_up() {
            // Whoever posts from now on finds the run.
            return true;
        }
        let most = if old.has(POSTED) { LONGEST } else { worth_keeping.min(LONGEST) };
        if old.length() <= most {
            let length = measure() + 1;
            if length <= old.length() {
                return false;
            }
            let new = length << LENGTH_SHIFT | old.0 & FLAGS_AND_SERIAL;
            if length <= most
                && self.0.compare_exchange(old.0, new, fenced::SEQ_CST, Relaxed).is_ok()
            {
                return true;
            }
        }
        // The watch now says nothing, and a last search that is in progress begins again.
        self.0.fetch_and(POSTED | SERIAL, fenced::SEQ_CST);
        true
    }
}

/// Calls `search` on the region `first` and on each `next` one until it has a result, or until it is
/// sure that at some moment none had a run for the request that was free and out of other calls'
/// hands. Lock-free.
///
/// `view` gives a region's watch, and the request as that region rounds it. If `search` finds
/// nothing it calls [`Watch::prove`], which it need not if the state that it gets refuses the request.
#[inline]
pub fn until_sure<'a, R: Copy, T>(
    first: R,
    next: impl Fn(R) -> Option<R>,
    view: impl Fn(R) -> (&'a Watch, Request),
    search: impl Fn(R, Request, State) -> Option<T>,
) -> Option<T> {
    let mut doubts = 0;
    while doubts <= DOUBTS {
        // The sum of the serials stands for all the notices, as there is nowhere to keep each.
        let (mut region, mut others, mut serials) = (first, 0, 0_usize);
        let found = loop {
            let (watch, request) = view(region);
            let posted = watch.post(request.len);
            serials = serials.wrapping_add(posted.0);
            if let Some(found) = search(region, request, posted) {
                break Some(found);
            }
            let Some(later) = next(region) else { break None };
            (region, others) = (later, others + 1);
        };
        // Every region has been searched before any is looked at again.
        fence(SeqCst);
        // The flags that all have. `DRAINED` counts only with a length that covers the request.
        let (mut region, mut flags) = (first, DRAINED | POSTED);
        loop {
            let (watch, request) = view(region);
            let state = watch.withdraw();
            serials = serials.wrapping_sub(state.0);
            flags &= state.0;
            if !state.covers(request.len) {
                flags &= !DRAINED;
            }
            // A raised length is sure word of a fit only if any run of that length would do.
            if request.align_mask != 0 || request.len > LONGEST {
                flags &= !POSTED;
            }
            let Some(later) = (others > 0).then(|| next(region)).flatten() else { break };
            (region, others) = (later, others - 1);
        }
        let verdict = State(if serials & SERIAL == 0 { flags } else { 0 });
        if found.is_some() || verdict.has(DRAINED) {
            return found;
        }
        doubts += usize::from(!verdict.has(POSTED));
    }
    None
}
