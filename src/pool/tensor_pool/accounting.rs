//! A pool's counts and its budget of idle bytes, kept by shard so that cores do not contend.

use core::sync::atomic::Ordering::Relaxed;

use super::class::Class;
use super::stats::{Figure, Source};
use crate::pool::wide_counter::WideCounter;
use crate::sync::{SHARDS, Word, array_of, const_unless_loom};

pub(super) struct Accounting<const CLASSES: usize> {
    shards: [Shard<CLASSES>; SHARDS],
    /// Requests that found no idle buffer, whether or not they then got one. They wrap.
    misses: [Word; CLASSES],
    /// The bytes of the idle buffers, plus every shard's credit. Never above the pool's cap.
    charged: Word,
}

/// The busiest words come first. They then share a cache line only with the previous shard's counts
/// for its largest classes, which seldom change.
#[repr(C)]
struct Shard<const CLASSES: usize> {
    /// Bytes of buffers that were idle and have been taken again. They stay in `charged`, so the
    /// shard can keep that much again without touching a word that all shards share.
    credit: Word,
    released: WideCounter,
    allocs: WideCounter,
    reuses: [WideCounter; CLASSES],
}

impl<const CLASSES: usize> Shard<CLASSES> {
    const_unless_loom! {
        const fn new() -> Self {
            let reuses = array_of![WideCounter::new(); CLASSES];
            Self { credit: Word::new(0), released: WideCounter::new(), allocs: WideCounter::new(), reuses }
        }
    }
}

impl<const CLASSES: usize> Accounting<CLASSES> {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            let shards = array_of![Shard::new(); SHARDS];
            let misses = array_of![Word::new(0); CLASSES];
            Self { shards, misses, charged: Word::new(0) }
        }
    }

    #[inline]
    pub(super) fn count_reuse(&self, shard: usize, class: Class) {
        if let Some(reuses) = self.shard(shard).reuses.get(class.0) {
            reuses.increment();
        }
    }

    pub(super) fn count_miss(&self, class: Class) {
        if let Some(misses) = self.misses.get(class.0) {
            misses.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn count_alloc(&self, shard: usize) {
        self.shard(shard).allocs.increment();
    }

    #[inline]
    pub(super) fn count_release(&self, shard: usize) {
        self.shard(shard).released.increment();
    }

    /// How often `class` has been asked for, modulo a word.
    #[cfg(feature = "alloc")]
    pub(super) fn requests(&self, class: Class) -> usize {
        let reuses = self.shards.iter().filter_map(|shard| shard.reuses.get(class.0));
        let misses = self.misses.get(class.0).map_or(0, |misses| misses.load(Relaxed));
        reuses.map(WideCounter::wrapping).fold(misses, usize::wrapping_add)
    }

    /// Makes room under `cap` for `bytes` that are about to become idle. Lock-free.
    #[inline]
    pub(super) fn charge(&self, shard: usize, bytes: usize, cap: impl FnOnce() -> usize) -> bool {
        let spend = |credit: usize| credit.checked_sub(bytes);
        self.shard(shard).credit.fetch_update(Relaxed, Relaxed, spend).is_ok()
            || self.borrow(bytes, cap())
    }

    /// Undoes a charge, for bytes that are no longer idle.
    #[inline]
    pub(super) fn refund(&self, shard: usize, bytes: usize) {
        self.shard(shard).credit.fetch_add(bytes, Relaxed);
    }

    /// Adds `bytes` to `charged`. If that would pass the cap, it first takes back every shard's credit.
    #[cold]
    fn borrow(&self, bytes: usize, cap: usize) -> bool {
        let add = |charged: usize| charged.checked_add(bytes).filter(|&sum| sum <= cap);
        if self.charged.fetch_update(Relaxed, Relaxed, add).is_ok() {
            return true;
        }
        for shard in self.shards.iter().filter(|shard| shard.credit.load(Relaxed) != 0) {
            self.charged.fetch_sub(shard.credit.swap(0, Relaxed), Relaxed);
        }
        self.charged.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    #[inline]
    fn shard(&self, shard: usize) -> &Shard<CLASSES> {
        self.shards.get(shard).unwrap_or(&self.shards[0])
    }
}

impl<const CLASSES: usize> Source for Accounting<CLASSES> {
    fn read(&self, figure: Figure) -> u64 {
        let shards = self.shards.iter();
        match figure {
            Figure::Acquired => self.read(Figure::Allocs) + self.read(Figure::Reuses),
            Figure::Released => shards.map(|shard| shard.released.get()).sum(),
            Figure::Allocs => shards.map(|shard| shard.allocs.get()).sum(),
            Figure::Reuses => shards.flat_map(|shard| &shard.reuses).map(WideCounter::get).sum(),
            Figure::BytesPooled => {
                let credits = shards.map(|shard| shard.credit.load(Relaxed));
                credits.fold(self.charged.load(Relaxed), usize::saturating_sub) as u64
            }
        }
    }
}
