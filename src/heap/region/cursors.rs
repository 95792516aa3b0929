//! For each short length, the word at which a search for it starts.
//!
//! A search leaves the cursor where it found room, and a free lowers it to the freed block. So most
//! requests read one word, with no index to keep true. A cursor is a hint: it may name any whole
//! word of its bitmap, and a last search ignores it.

use super::bits::{Bitmap, Short, WIDTH, first_fit};
use crate::sync::Hint;

/// A first try has found nothing, and a search should go on from this word of the bitmap.
#[derive(Clone, Copy)]
pub struct Miss(pub(super) usize);

impl Miss {
    pub const AT_START: Self = Self(0);
}

/// The longest length comes first.
#[repr(transparent)]
pub struct Cursors<H>([H; WIDTH]);

impl<H: Hint> Cursors<H> {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self(core::array::from_fn(|_| H::zero()))
    }

    #[inline(always)]
    fn of(&self, len: Short) -> &H {
        // SAFETY: a short length leaves less than a word.
        unsafe { self.0.get_unchecked(len.room()) }
    }

    #[inline(always)]
    pub fn get(&self, len: Short) -> usize {
        self.of(len).get()
    }

    /// Moves the cursor to word `index` of `bits`, if a cursor can name that word.
    #[inline(always)]
    pub fn set(&self, len: Short, index: usize, bits: Bitmap<'_>) {
        if index < bits.whole_words().min(H::MOST.saturating_add(1)) {
            self.set_whole(len, index);
        }
    }

    /// Moves the cursor to a whole word whose index it can hold.
    #[inline(always)]
    pub fn set_whole(&self, len: Short, index: usize) {
        self.of(len).set(index);
    }

    /// Moves the cursor down to word `index`, if it is above that.
    #[inline(always)]
    pub fn lower(&self, len: Short, index: usize) {
        if index < self.of(len).get() {
            self.set_whole(len, index);
        }
    }

    /// Sends every search back to the start.
    #[inline(always)]
    pub fn reset(&self) {
        for cursor in &self.0 {
            cursor.set(0);
        }
    }

    /// Takes `len` bits from the word at their cursor, in one update. `bits` has a whole word.
    #[inline(always)]
    pub fn take(&self, bits: Bitmap<'_>, len: Short) -> Result<usize, Miss> {
        let index = self.get(len);
        let used = bits.used(index);
        // The last bit is always a start, which saves a test for a full word.
        let low = first_fit(used, !used | 1, len.mask()).ok_or(Miss(index + 1))?;
        if low <= len.room() && bits.take(index, used, len.mask() >> low) {
            return Ok(index * WIDTH + low);
        }
        Err(Miss(index))
    }

    /// Whether each names a whole word of `bits`, or the first.
    pub fn are_within(&self, bits: Bitmap<'_>) -> bool {
        self.0.iter().all(|cursor| cursor.get() < bits.whole_words().max(1))
    }
}
