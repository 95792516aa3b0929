//! The idle buffers: a few slots for each class.
//!
//! A slot holds a buffer or null. One compare-exchange from null fills it and one swap empties it,
//! so every call is wait-free, there is no ABA, and no buffer is ever read.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::class::Class;
use crate::sync::{Pointer, SHARDS, Word, array_of, const_unless_loom};
use crate::util::min;

pub(super) struct IdleBuffers<const CLASSES: usize, const DEPTH: usize> {
    /// How many rows the configuration allows.
    pub(super) depth: usize,
    /// How many of those each class may not use at present.
    withheld: [Word; CLASSES],
    /// A class's slots are a column, so shards that start in different rows share no cache line.
    rows: [[Pointer<u8>; CLASSES]; DEPTH],
}

impl<const CLASSES: usize, const DEPTH: usize> IdleBuffers<CLASSES, DEPTH> {
    const_unless_loom! {
        pub(super) const fn new(depth: usize) -> Self {
            Self {
                depth: min(depth, DEPTH),
                withheld: array_of![Word::new(0); CLASSES],
                rows: array_of![array_of![Pointer::null(); CLASSES]; DEPTH],
            }
        }
    }

    /// Takes an idle buffer: the one put last, if one shard has the class to itself.
    #[inline(always)]
    pub(super) fn take(&self, class: Class, shard: usize) -> Option<NonNull<u8>> {
        let column = self.column(class, shard);
        let is_full = |at: &usize| column.get(*at).is_some_and(is_full);
        let bottom = (0..column.len).find(is_full)?;
        let top = (bottom + 1..column.len).take_while(is_full).last().unwrap_or(bottom);
        let take = |at| empty(column.get(at)?);
        take(top).or_else(|| (bottom..column.len).filter(is_full).find_map(take))
    }

    /// The vacant slots of `class`, in the order in which `shard` fills them.
    #[inline(always)]
    pub(super) fn vacancies(
        &self,
        class: Class,
        shard: usize,
    ) -> impl Iterator<Item = Vacancy<'_>> {
        let column = self.column(class, shard);
        let slots = (0..column.len).filter_map(move |at| column.get(at));
        slots.filter(|slot| !is_full(slot)).map(Vacancy)
    }

    /// Takes the buffers that are in rows which `class` may no longer use.
    pub(super) fn take_withheld(&self, class: Class) -> impl Iterator<Item = NonNull<u8>> {
        self.slots(class).skip(self.limit(class)).filter(|slot| is_full(slot)).filter_map(empty)
    }

    pub(super) fn count(&self, class: Class) -> usize {
        self.slots(class).filter(|slot| is_full(slot)).count()
    }

    /// Lets `class` keep `limit` buffers from now on, or as many as configured if that is less.
    #[cfg(feature = "alloc")]
    pub(super) fn set_limit(&self, class: Class, limit: usize) {
        if let Some(withheld) = self.withheld.get(class.0) {
            withheld.store(self.depth.saturating_sub(limit), Relaxed);
        }
    }

    #[inline(always)]
    fn limit(&self, class: Class) -> usize {
        self.withheld.get(class.0).map_or(0, |rows| self.depth.saturating_sub(rows.load(Relaxed)))
    }

    #[inline(always)]
    fn column(&self, class: Class, shard: usize) -> Column<'_, CLASSES> {
        let len = self.limit(class);
        Column { rows: &self.rows, class, len, start: shard * len / SHARDS }
    }

    fn slots(&self, class: Class) -> impl Iterator<Item = &Pointer<u8>> {
        self.rows.iter().take(self.depth).filter_map(move |row| row.get(class.0))
    }
}

/// The `len` slots that a class may use, as a ring that begins at a shard's own row.
#[derive(Clone, Copy)]
struct Column<'a, const CLASSES: usize> {
    rows: &'a [[Pointer<u8>; CLASSES]],
    class: Class,
    len: usize,
    start: usize,
}

impl<'a, const CLASSES: usize> Column<'a, CLASSES> {
    #[inline(always)]
    fn get(self, at: usize) -> Option<&'a Pointer<u8>> {
        let row = self.start + at;
        self.rows.get(row.checked_sub(self.len).unwrap_or(row))?.get(self.class.0)
    }
}

/// A slot that was empty a moment ago.
pub(super) struct Vacancy<'a>(&'a Pointer<u8>);

impl Vacancy<'_> {
    /// Puts `buffer` there, unless another caller was quicker.
    #[inline(always)]
    pub(super) fn fill(self, buffer: NonNull<u8>) -> bool {
        // Release: pairs with the acquire in `empty`.
        self.0.compare_exchange(ptr::null_mut(), buffer.as_ptr(), Release, Relaxed).is_ok()
    }
}

#[inline(always)]
fn is_full(slot: &Pointer<u8>) -> bool {
    !slot.load(Relaxed).is_null()
}

#[inline(always)]
fn empty(slot: &Pointer<u8>) -> Option<NonNull<u8>> {
    // Acquire: pairs with the release in `Vacancy::fill`.
    NonNull::new(slot.swap(ptr::null_mut(), Acquire))
}
