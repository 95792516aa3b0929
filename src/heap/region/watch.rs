//! Tells a request that is about to fail of memory that was freed behind its back.
//!
//! A search is not one atomic step. While it runs, a hole can open where it has been, and the hole
//! that it was heading for can be taken:
//!
//! ```text
//! request                 low hole   high hole   another call
//! passes the low one      used       free
//!                         free       free        frees the low one, and reports it
//!                         free       used        takes the high one
//! passes the high one
//! sees the report, and searches again
//! ```
//!
//! So a last search begins by posting the length that it wants, and whoever makes a run that long
//! takes the notice down. If the notice is still up after the search, then at that moment no run
//! that fits was free and out of other calls' hands. A request that can never be met gets no
//! report, so it ends however busy the heap is.

use core::sync::atomic::Ordering::SeqCst;

use super::MAX_GRANULES;
use crate::sync::{Word, write_then_read};

/// The low bits count notices, so that a request can tell its own from a later one. If they wrap
/// during one search, that request may miss a report. Safety does not rest on them.
const SERIAL_BITS: u32 = MAX_GRANULES.leading_zeros();
const SERIAL: usize = (1 << SERIAL_BITS) - 1;

/// `wanted << SERIAL_BITS | serial`. While `wanted` is 0, no notice is up.
#[repr(transparent)]
pub struct Watch(Word);

/// The value of the watch when a search began, unless another request was changing it.
#[derive(Clone, Copy)]
pub struct Notice(Option<usize>);

/// What happened during a search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    /// No run of the wanted length was made.
    Nothing,
    /// Such a run was made.
    Fit,
    /// Another failing request used the watch, so a report may have been for either.
    Doubt,
}

impl Watch {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self(Word::new(0))
    }

    /// Asks to hear of runs of `len` granules. A notice for shorter ones serves too.
    pub fn post(&self, len: usize) -> Notice {
        let (len, seen) = (len.min(MAX_GRANULES), self.0.load(SeqCst));
        let own = len << SERIAL_BITS | seen.wrapping_add(1) & SERIAL;
        let posted = match seen >> SERIAL_BITS {
            wanted if (1..=len).contains(&wanted) => Some(seen),
            _ => self.0.compare_exchange(seen, own, SeqCst, SeqCst).ok().map(|_| own),
        };
        // Either the search sees what a call frees, or that call sees the notice in `is_posted`.
        write_then_read();
        Notice(posted)
    }

    /// Takes the notice for `len` down, and says what became of it.
    pub fn withdraw(&self, Notice(posted): Notice, len: usize) -> News {
        let Some(posted) = posted else { return News::Doubt };
        match self.0.compare_exchange(posted, posted.wrapping_add(1) & SERIAL, SeqCst, SeqCst) {
            Ok(_) => News::Nothing,
            Err(now) if now == posted & SERIAL && posted >> SERIAL_BITS == len => News::Fit,
            Err(_) => News::Doubt,
        }
    }

    /// Whether a request is waiting to hear. The caller has just published a token.
    #[inline]
    pub fn is_posted(&self) -> bool {
        self.0.load(SeqCst) > SERIAL
    }

    /// Reports a run of `len` granules that searches can now find.
    #[cold]
    pub fn report(&self, len: usize) {
        if (1..=len).contains(&(self.0.load(SeqCst) >> SERIAL_BITS)) {
            self.0.fetch_and(SERIAL, SeqCst);
        }
    }
}
