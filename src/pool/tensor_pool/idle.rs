//! The idle buffers: a table of cells, with a column for each class.
//!
//! A cell holds a buffer or null. One compare-exchange from null fills it and one swap empties it,
//! so every call is wait-free, there is no ABA, and no buffer is ever read.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::class::Class;
use crate::sync::{Pointer, SHARDS, Word, array_of, const_unless_loom};

/// The memory of [`IdleBuffers`]. It starts as a constant, whatever the pool's configuration.
pub(super) struct IdleTable<const CLASSES: usize, const DEPTH: usize> {
    /// How many rows a policy has taken away from each class.
    withheld: [Word; CLASSES],
    /// A class's cells are a column, so shards that start in different rows share no cache line.
    rows: [[Pointer<u8>; CLASSES]; DEPTH],
}

impl<const CLASSES: usize, const DEPTH: usize> IdleTable<CLASSES, DEPTH> {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self {
                withheld: array_of![Word::new(0); CLASSES],
                rows: array_of![array_of![Pointer::null(); CLASSES]; DEPTH],
            }
        }
    }

    /// The first `depth` rows.
    #[inline]
    pub(super) fn buffers(&self, depth: usize) -> IdleBuffers<'_, CLASSES> {
        IdleBuffers { withheld: &self.withheld, rows: self.rows.get(..depth).unwrap_or(&self.rows) }
    }
}

/// The rows of an [`IdleTable`] that the pool's configuration allows.
#[derive(Clone, Copy)]
pub(super) struct IdleBuffers<'a, const CLASSES: usize> {
    withheld: &'a [Word; CLASSES],
    rows: &'a [[Pointer<u8>; CLASSES]],
}

impl<'a, const CLASSES: usize> IdleBuffers<'a, CLASSES> {
    /// Takes an idle buffer: normally the one that this shard put there last.
    #[inline(always)]
    pub(super) fn take(self, class: Class, shard: usize) -> Option<NonNull<u8>> {
        let column = self.column(class, shard);
        let is_full = |at: &usize| column.get(*at).is_some_and(is_full);
        let bottom = (0..column.len).find(is_full)?;
        let top = (bottom + 1..column.len).take_while(is_full).last().unwrap_or(bottom);
        let take = |at| empty(column.get(at)?);
        take(top).or_else(|| (bottom..column.len).filter(is_full).find_map(take))
    }

    /// The vacant cells of `class`, in the order in which `shard` fills them.
    #[inline]
    pub(super) fn vacancies(self, class: Class, shard: usize) -> impl Iterator<Item = Vacancy<'a>> {
        let column = self.column(class, shard);
        let cells = (0..column.len).filter_map(move |at| column.get(at));
        cells.filter(|cell| !is_full(cell)).map(Vacancy)
    }

    /// Takes the buffers that are in rows which `class` may no longer use.
    pub(super) fn take_withheld(self, class: Class) -> impl Iterator<Item = NonNull<u8>> {
        self.cells(class).skip(self.limit(class)).filter(|cell| is_full(cell)).filter_map(empty)
    }

    pub(super) fn count(self, class: Class) -> usize {
        self.cells(class).filter(|cell| is_full(cell)).count()
    }

    /// Lets `class` keep `limit` buffers from now on, or as many as configured if that is less.
    #[cfg(feature = "alloc")]
    pub(super) fn set_limit(self, class: Class, limit: usize) {
        if let Some(withheld) = self.withheld.get(class.0) {
            withheld.store(self.rows.len().saturating_sub(limit), Relaxed);
        }
    }

    #[inline]
    fn limit(self, class: Class) -> usize {
        self.withheld
            .get(class.0)
            .map_or(0, |rows| self.rows.len().saturating_sub(rows.load(Relaxed)))
    }

    #[inline]
    fn column(self, class: Class, shard: usize) -> Column<'a, CLASSES> {
        let len = self.limit(class);
        Column { rows: self.rows, class, len, start: shard * len / SHARDS }
    }

    fn cells(self, class: Class) -> impl Iterator<Item = &'a Pointer<u8>> {
        self.rows.iter().filter_map(move |row| row.get(class.0))
    }
}

/// The `len` cells that a class may use, as a ring that begins at a shard's own row.
#[derive(Clone, Copy)]
struct Column<'a, const CLASSES: usize> {
    rows: &'a [[Pointer<u8>; CLASSES]],
    class: Class,
    len: usize,
    start: usize,
}

impl<'a, const CLASSES: usize> Column<'a, CLASSES> {
    #[inline]
    fn get(self, at: usize) -> Option<&'a Pointer<u8>> {
        let row = self.start + at;
        self.rows.get(row.checked_sub(self.len).unwrap_or(row))?.get(self.class.0)
    }
}

/// A cell that was empty a moment ago.
pub(super) struct Vacancy<'a>(&'a Pointer<u8>);

impl Vacancy<'_> {
    /// Puts `buffer` there, unless another caller was quicker.
    #[inline]
    pub(super) fn fill(self, buffer: NonNull<u8>) -> bool {
        // Release: pairs with the acquire in `empty`.
        self.0.compare_exchange(ptr::null_mut(), buffer.as_ptr(), Release, Relaxed).is_ok()
    }
}

#[inline]
fn is_full(cell: &Pointer<u8>) -> bool {
    !cell.load(Relaxed).is_null()
}

#[inline]
fn empty(cell: &Pointer<u8>) -> Option<NonNull<u8>> {
    // Acquire: pairs with the release in `Vacancy::fill`.
    NonNull::new(cell.swap(ptr::null_mut(), Acquire))
}
