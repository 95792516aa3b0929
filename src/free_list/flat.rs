//! The free list of a small pool: one bit for each index, and nothing above the bits.
//!
//! ```text
//! | 0 | hint | free bits 1 | raw bits 1 | free bits 2 | raw bits 2 | ... | used |
//! ```
//!
//! The indices from `used` up have never been taken. Each index below `used` has a bit, which is
//! set while the index is free. A new index is taken only when no bit is set, so `used` is also
//! the most indices that were ever out at once, and the usual calls do nothing to maintain it.
//!
//! Words are numbered from 1. `hint` is the number of a word that lately had a bit set, or 0 if no
//! bit has been set since a search found none. Word 0 is always empty, so that a take need not test
//! for that case. A wrong hint never makes a search fail.

use core::marker::PhantomData;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Origin, WIDTH};
use crate::sync::{Bits, Word};

/// The place of the hint, in words from the origin.
const HINT: usize = 1;

/// The place of the free bits of word `number`. Its raw bits come next.
#[inline]
const fn place(number: usize) -> usize {
    2 * number
}

/// An index plus [`WIDTH`], so that dividing by `WIDTH` gives the number of its word.
#[derive(Clone, Copy)]
pub(super) struct Position(pub(super) usize);

impl Position {
    #[inline]
    pub(super) fn of(index: usize) -> Self {
        Self(index + WIDTH)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0 - WIDTH
    }

    #[inline]
    fn word_number(self) -> usize {
        self.0 / WIDTH
    }

    /// Its bit in that word. The first index has the highest bit, because Arm finds that bit in
    /// one instruction and rotates only to the right.
    #[inline]
    fn bit(self) -> usize {
        const HIGHEST: Bits = 1 << (Bits::BITS - 1);
        HIGHEST.rotate_right(self.0 as u32) as _
    }
}

/// Frees the index at `position`. Wait-free: one update and one store.
///
/// # Safety
/// The index is in range for the flat list at `origin`.
#[inline]
pub(super) unsafe fn give(origin: Origin<'_>, position: Position) {
    let number = position.word_number();
    // SAFETY: the table has a header, and a word for each index in range.
    let (free, hint) = unsafe { (origin.word(place(number)), origin.word(HINT)) };
    // Release: pairs with the acquire in `try_take`.
    free.fetch_or(position.bit(), Release);
    hint.store(number, Relaxed);
}

/// The word that has the raw bit of the index at `position`.
///
/// # Safety
/// As for [`give`].
pub(super) unsafe fn raw_bits(origin: Origin<'_>, position: Position) -> &Word {
    // SAFETY: the table has a word of raw bits after each word of free bits.
    unsafe { origin.word(place(position.word_number()) + 1) }
}

/// A view of a table of words as a set of the indices below `len`.
#[derive(Clone, Copy)]
pub(super) struct FlatList<'a> {
    pub(super) origin: Origin<'a>,
    len: usize,
}

impl<'a> FlatList<'a> {
    /// The size of the table for `len` indices. Even an empty list has a first word.
    #[inline]
    pub(super) const fn words(len: usize) -> usize {
        1 + place(1 + if len == 0 { 1 } else { len.div_ceil(WIDTH) })
    }

    /// # Safety
    /// `first` starts a table of [`Self::words`] words that lasts for `'a` and is used only as a
    /// flat list of this length.
    #[inline]
    pub(super) unsafe fn new(first: NonNull<Word>, len: usize) -> Self {
        Self { origin: Origin(first, PhantomData), len }
    }

    /// Takes any free index.
    #[inline]
    pub(super) fn take(self) -> Option<Position> {
        self.take_with(self.len, |_| true)
    }

    /// Takes a free index below `end`.
    #[inline]
    pub(super) fn take_below(self, end: usize) -> Option<Position> {
        self.take_with(end.min(self.len), |position| position.index() < end)
    }

    pub(super) fn free_count(self) -> usize {
        let words = 1..=self.len.div_ceil(WIDTH);
        let bits = words.map(|number| self.free_bits(number).load(Relaxed).count_ones() as usize);
        (bits.sum::<usize>() + self.never_used()).min(self.len)
    }

    pub(super) fn never_used(self) -> usize {
        self.len.saturating_sub(self.used().load(Relaxed))
    }

    /// Tries the likeliest word once, and then searches. `is_allowed` says if an index is below `end`.
    #[inline]
    fn take_with(self, end: usize, is_allowed: impl Fn(Position) -> bool) -> Option<Position> {
        let one_word = self.len <= WIDTH;
        let number = if one_word { 1 } else { self.hint().load(Relaxed) };
        if let Some(free) = self.any_free(number)
            && is_allowed(first_free(number, free))
            && let Some(position) = self.try_take(number, free)
        {
            Some(position)
        } else if one_word {
            self.search_one_word(end)
        } else {
            self.search(end)
        }
    }

    /// [`Self::search`] for a list of one word, which needs no hint and far less code.
    #[cold]
    #[inline(never)]
    fn search_one_word(self, end: usize) -> Option<Position> {
        loop {
            // `used` only grows, so if it is at the end, the pool is full when no bit is set.
            let used = self.used().load(Relaxed);
            let taken = match self.any_free(1) {
                Some(free) if first_free(1, free).index() < end => self.try_take(1, free),
                _ if used < end => self.try_take_unused(used),
                _ => return None,
            };
            if taken.is_some() {
                return taken;
            }
        }
    }

    /// Takes an index below `end` from anywhere, and prefers one that has been used before.
    #[cold]
    #[inline(never)]
    fn search(self, end: usize) -> Option<Position> {
        // A hint of 0 spares the scan while the pool is filling for the first time.
        if self.hint().load(Relaxed) == 0
            && let Some(position) = self.take_unused(end)
        {
            return Some(position);
        }
        self.search_all(end)
    }

    /// The rest of [`Self::search`], apart so that its registers are saved only when it runs.
    #[inline(never)]
    fn search_all(self, end: usize) -> Option<Position> {
        loop {
            let hint = self.hint().load(Relaxed);
            if let Some(position) = self.scan(end) {
                return Some(position);
            }
            if self.used().load(Relaxed) < end {
                if hint != 0 {
                    // This may overwrite the hint of a free that has just happened, so scan again.
                    self.hint().store(0, Relaxed);
                } else if let Some(position) = self.take_unused(end) {
                    return Some(position);
                }
            } else if self.hint().load(Relaxed) == hint {
                // A new hint would mean a free, perhaps in a word that the scan had passed.
                return None;
            }
        }
    }

    /// Reads each word that may have a bit below `end`, starting after the hint and wrapping round.
    /// It reads a word again only after a failed compare-and-swap.
    // Always inlined, with `scan_words`: that takes a tenth off the worst call on a Cortex-M3.
    #[inline(always)]
    fn scan(self, end: usize) -> Option<Position> {
        let words = self.used().load(Relaxed).min(end).div_ceil(WIDTH);
        let hint = self.hint().load(Relaxed).min(words);
        self.scan_words(hint + 1..words + 1, end).or_else(|| self.scan_words(1..hint + 1, end))
    }

    #[inline(always)]
    fn scan_words(self, numbers: Range<usize>, end: usize) -> Option<Position> {
        for number in numbers {
            while let Some(free) = self.any_free(number) {
                if first_free(number, free).index() >= end {
                    break;
                }
                if let Some(position) = self.try_take(number, free) {
                    self.hint().store(number, Relaxed);
                    return Some(position);
                }
            }
        }
        None
    }

    /// The value of a word, unless none of its indices is free.
    #[inline]
    fn any_free(self, number: usize) -> Option<usize> {
        Some(self.free_bits(number).load(Relaxed)).filter(|&free| free != 0)
    }

    /// Takes the first index whose bit is set in `free`, if the word still holds that value.
    #[inline]
    fn try_take(self, number: usize, free: usize) -> Option<Position> {
        let position = first_free(number, free);
        // Acquire: pairs with the release in `give`.
        let taken = self.free_bits(number).compare_exchange_weak(
            free,
            free ^ position.bit(),
            Acquire,
            Relaxed,
        );
        taken.is_ok().then_some(position)
    }

    /// Takes the first index that has never been used, if it is below `end`.
    fn take_unused(self, end: usize) -> Option<Position> {
        loop {
            let used = Some(self.used().load(Relaxed)).filter(|&used| used < end)?;
            if let Some(position) = self.try_take_unused(used) {
                return Some(position);
            }
        }
    }

    /// Takes index `used`, if it is still the first that has never been used. Its block has had no
    /// earlier holder, so there is nothing to acquire.
    #[inline]
    fn try_take_unused(self, used: usize) -> Option<Position> {
        self.used().compare_exchange_weak(used, used + 1, Relaxed, Relaxed).ok().map(Position::of)
    }

    #[inline]
    fn free_bits(self, number: usize) -> &'a Word {
        debug_assert!(1 + place(number) < Self::words(self.len));
        // SAFETY: every table has words 0 and 1, and any other number is that of a used index.
        unsafe { self.origin.word(place(number)) }
    }

    #[inline]
    fn hint(self) -> &'a Word {
        // SAFETY: every table has a header.
        unsafe { self.origin.word(HINT) }
    }

    #[inline]
    fn used(self) -> &'a Word {
        // SAFETY: it is the table's last word.
        unsafe { self.origin.word(Self::words(self.len) - 1) }
    }
}

/// The first index whose bit is set in `free`, which is the value of word `number` and is not 0.
#[inline]
fn first_free(number: usize, free: usize) -> Position {
    Position(number * WIDTH + (free as Bits).leading_zeros() as usize)
}
