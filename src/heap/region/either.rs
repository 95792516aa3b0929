//! The verbs that both kinds of region have. Each passes the call on to the right kind.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::watch::{State, Watch, until_sure};
use super::{Effort, Freed, Large, Place, Request, Rounding, Run, Small, Sweep, WIDTH};
use crate::heap::HeapFault;

type Block = NonNull<u8>;

/// A region of either kind. Whoever passes it granules to be freed must own them.
#[derive(Clone, Copy)]
pub(in crate::heap) enum Region<P> {
    Small(Small<P>),
    Large(Large<P>),
}

impl<'a, P: Place<'a>> Region<P> {
    #[inline(always)]
    pub fn at(place: P) -> Self {
        Large::at(place).map_or(Self::Small(Small(place)), Self::Large)
    }

    /// # Safety
    /// The region at `place` is a small one.
    #[inline(always)]
    pub unsafe fn small(place: P) -> Small<P> {
        Small(place)
    }

    #[inline(always)]
    pub fn place(self) -> P {
        match self {
            Self::Small(Small(place)) => place,
            Self::Large(large) => large.place(),
        }
    }

    /// Makes loom's atomics in the tables of an empty region.
    ///
    /// # Safety
    /// Nobody else is using them.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        // SAFETY: the caller lends the tables, which begin with a head.
        unsafe {
            self.place().tables().write(super::Head::new());
            match self {
                Self::Small(small) => small.make_atomics(),
                Self::Large(large) => large.make_atomics(),
            }
        }
    }

    #[inline(always)]
    pub fn rounding(self) -> Rounding {
        match self {
            Self::Small(_) => Rounding::NONE,
            Self::Large(large) => large.rounding(),
        }
    }

    /// Takes a block. A usual search fails in a small region only if it has no room. In a large
    /// one it may also miss a hole, which a last search would find.
    #[inline(always)]
    pub fn take(self, request: Request, effort: Effort) -> Option<Block> {
        match (self, effort) {
            (Self::Large(large), _) => Some(self.place().address(large.take(request, effort)?)),
            (Self::Small(_), Effort::Usual) => Self::take_or_prove(self.place(), request),
            (Self::Small(small), _) => small.take_first(request, Sweep::WaitFree),
        }
    }

    /// What [`until_sure`] needs to know of the region.
    #[inline(always)]
    pub fn view(self, request: Request) -> (&'a Watch, Request) {
        (&self.place().head().watch, self.rounding().of(request))
    }

    /// The search for [`until_sure`]. It empties the caches, and reads every word that could matter.
    #[inline(always)]
    pub fn take_anywhere(self, request: Request, posted: State) -> Option<Block> {
        let block = match self {
            Self::Small(small) => small.take_first(request, Sweep::Last),
            Self::Large(_) if posted.refuses(request.len) => return None,
            Self::Large(large) => {
                large.take_anywhere(request, posted).map(|start| self.place().address(start))
            }
        };
        if block.is_none() {
            self.place().head().watch.prove(posted, request);
        }
        block
    }

    /// Takes a block after a usual search has failed, unless the region surely has no room.
    #[inline(always)]
    pub fn take_at_last(self, request: Request) -> Option<Block> {
        match self {
            Self::Small(_) => None,
            Self::Large(_) => Self::take_or_prove(self.place(), request),
        }
    }

    /// Takes a block, unless at some moment the region at `place` had no run for it.
    #[inline]
    fn take_or_prove(place: P, request: Request) -> Option<Block> {
        let region = Self::at(place);
        #[cfg(all(tensorheap_loom, not(tensorheap_fences)))]
        if let Self::Small(small) = region
            && let Some(block) = small.take_in_first_word(request)
        {
            return Some(block);
        }
        let (watch, request) = region.view(request);
        if request.len > place.granules() || watch.state().refuses(request.len) {
            return None;
        }
        until_sure(
            (),
            |()| None,
            |()| (watch, request),
            |(), request, posted| region.take_anywhere(request, posted),
        )
    }

    /// Frees the block that was asked for with `len`. Wait-free.
    #[inline(always)]
    pub fn give(self, start: usize, len: usize) -> Freed {
        match self {
            Self::Small(small) => Freed::room(small.give(start, len)),
            Self::Large(large) => large.give(start, len),
        }
    }

    /// Frees exactly `run`, which may be empty, and merges it with its neighbours. Wait-free.
    #[inline(always)]
    pub fn release(self, run: Run) -> Freed {
        match self {
            Self::Small(small) => Freed::room(small.release(run)),
            Self::Large(large) if !run.is_empty() => large.release(run),
            Self::Large(_) => Freed::default(),
        }
    }

    /// Takes `run` for a block, if all of it is in the region, free and in no stack. It lies just
    /// above the caller's.
    #[inline(always)]
    pub fn claim_above(self, run: Run) -> bool {
        match self {
            Self::Small(small) => small.claim(run.start, run.len()).is_some(),
            Self::Large(large) => large.clear_way_above(run) && large.claim(run).is_some(),
        }
    }

    /// Takes a run in the region that the caller has seen free, if it still is.
    #[inline(always)]
    pub fn claim(self, run: Run) -> bool {
        match self {
            Self::Small(small) => small.claim(run.start, run.len()).is_some(),
            Self::Large(large) => large.claim(run).is_some(),
        }
    }

    /// Takes `run` out of use, if all of it is free and not cached. This does not raise the peak.
    pub fn withhold(self, run: Run) -> bool {
        match self {
            Self::Small(small) => small.withhold(run),
            Self::Large(large) => large.withhold(run),
        }
    }

    /// The caller's `run`, with the free granules on both sides of it. Cached blocks end them.
    #[inline(always)]
    pub fn around(self, run: Run) -> Run {
        match self {
            Self::Small(small) => small.around(run),
            Self::Large(large) => large.tiers().around(run),
        }
    }

    /// Merges every cached block with its neighbours. Lock-free.
    #[inline(always)]
    pub fn drain(self) {
        if let Self::Large(large) = self {
            large.drain();
        }
    }

    /// Whether a search for `len` has failed, and no free has reported such a run since. A free to
    /// a stack reports nothing. One load.
    #[inline(always)]
    pub fn has_refused(self, len: usize) -> bool {
        self.place().head().watch.state().has_refused(len)
    }

    /// Whether the bits surely have no run of `len`. One load.
    #[inline(always)]
    pub fn rules_out(self, len: usize) -> bool {
        self.place().head().watch.state().rules_out(len)
    }

    /// Makes [`Self::has_refused`] true if it can, so that a free says when that ends.
    #[inline(always)]
    pub fn note_refusal(self, len: usize) {
        self.place().head().watch.note_refusal(len);
    }

    /// Empties and closes the caches until [`Self::stop_listening`]. Meanwhile a free that makes a
    /// run of `len` says that there is room.
    pub fn listen_for(self, len: usize) {
        self.place().head().watch.post(len);
        self.drain();
    }

    /// Posts `len` again if a free has taken it down, as one does whose run is too long for the watch.
    pub fn keep_listening(self, len: usize) {
        let watch = &self.place().head().watch;
        if !watch.state().is_up() {
            watch.post(len);
        }
    }

    pub fn stop_listening(self) {
        self.place().head().watch.withdraw();
    }

    /// No block has ever reached past this position.
    #[inline]
    pub fn peak(self) -> usize {
        self.place().head().peak.peek().max(P::LEAST_PEAK).min(self.place().granules())
    }

    /// About how many granules are cached, or free in whole words of bits.
    pub fn unused(self) -> usize {
        match self {
            Self::Small(small) => small.free_in_bulk(),
            Self::Large(large) => large.free_in_bulk() + large.stacked(),
        }
    }

    /// The first free run that starts `within`, where no run crosses its start. Cached blocks are in
    /// no run.
    #[inline(always)]
    pub fn next_run(self, within: Run) -> Option<Run> {
        match self {
            Self::Small(small) => small.next_run(within.start),
            Self::Large(large) => large.tiers().next_run(within),
        }
    }

    /// Where the free granules below `end` begin. Those from `end` on are withheld, or do not exist.
    pub fn start_of_tail(self, end: usize) -> usize {
        let last_token = match self {
            Self::Large(large) if end > 0 => large.tiers().token_at(end - 1).ok(),
            _ => None,
        };
        self.around(last_token.map_or(Run::at(end, 0), |token| Run { end, ..token })).start
    }

    /// The granules of each entry in the caches.
    pub fn cached(self) -> impl Iterator<Item = Run> + Clone {
        let mut cached = match self {
            Self::Small(_) => None,
            Self::Large(large) => Some(large.cached()),
        };
        // `flatten` would hold three such iterators, and a task's stack is small.
        core::iter::from_fn(move || cached.as_mut()?.next())
    }

    /// Whether the granule at `position` has a token in the bits.
    pub fn is_free(self, position: usize) -> bool {
        match self {
            Self::Small(small) => small.is_free(position),
            Self::Large(large) => large.tiers().token_at(position).is_ok(),
        }
    }

    /// Checks what holds at every moment, however many calls are stopped: no free has found its
    /// block free already, and the tables name only places in the region.
    pub fn check(self) -> Result<(), (HeapFault, usize)> {
        let (head, granules) = (self.place().head(), self.place().granules());
        let freed_twice = head.freed_twice.load(Relaxed);
        let is_in_range = match self {
            Self::Small(small) => small.is_in_range(),
            Self::Large(large) => large.is_in_range(),
        };
        match freed_twice.checked_sub(1) {
            Some(position) if position < granules => Err((HeapFault::FreeTwice, position)),
            None if is_in_range && head.peak.peek() <= granules.next_multiple_of(WIDTH) => Ok(()),
            _ => Err((HeapFault::OutOfRange, 0)),
        }
    }

    /// Checks what holds only while no call is in progress: each token is in the tier that it should be.
    pub fn check_at_rest(self) -> Result<(), (HeapFault, usize)> {
        match self {
            Self::Small(_) => Ok(()),
            Self::Large(large) => large.tiers().check(self.peak()),
        }
    }
}
