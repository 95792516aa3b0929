//! A bitmap of tokens. Its words are the only truth about which memory is free.
//!
//! A word's first bit is its highest, which Arm finds in one instruction. Every word that goes in or
//! out here has its bits set for what is *used*, however the table stores them.

use core::alloc::Layout;
use core::hint::assert_unchecked;
use core::marker::PhantomData;
use core::num::NonZero;
use core::ptr::NonNull;

use super::never;
pub(crate) use crate::sync::Bits;
use crate::sync::{Word, fenced};
use crate::tuning::MULTI_CORE;

/// The bits in a word.
pub const WIDTH: usize = Bits::BITS as usize;
pub const FULL: Bits = Bits::MAX;

/// The first `len` bits of a word, from 1 to [`WIDTH`].
#[inline(always)]
pub fn front(len: usize) -> Bits {
    FULL << (WIDTH - len)
}

/// A length from 1 to [`WIDTH`]. It is kept as what it leaves of a word, which is the form that its
/// mask and its cursor need.
#[derive(Clone, Copy)]
pub struct Short(usize);

impl Short {
    #[inline(always)]
    pub fn new(len: usize) -> Option<Self> {
        (len.wrapping_sub(1) < WIDTH).then(|| Self(WIDTH - len))
    }

    /// The nearest to `len`.
    #[inline(always)]
    pub fn clamp(len: usize) -> Self {
        Self(WIDTH - len.saturating_sub(1).min(WIDTH - 1) - 1)
    }

    /// The granules of a block that is short, and aligned to a granule at most.
    ///
    /// # Safety
    /// The layout is not empty.
    #[inline(always)]
    pub unsafe fn of_layout(layout: Layout, granule: usize) -> Option<Self> {
        let word = granule.checked_mul(WIDTH).filter(|&word| word <= isize::MAX as usize)?;
        // One test for both: either difference has its top bit set if it is negative.
        let room = word.wrapping_sub(layout.size());
        ((room | granule.wrapping_sub(layout.align())) as isize >= 0)
            .then_some(Self(room / granule))
    }

    /// What it leaves of a word.
    #[inline(always)]
    pub fn room(self) -> usize {
        // SAFETY: every constructor keeps to this.
        unsafe { assert_unchecked(self.0 < WIDTH) };
        self.0
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        WIDTH - self.room()
    }

    /// The first bits of a word, as many as it has.
    #[inline(always)]
    pub fn mask(self) -> Bits {
        FULL << self.room()
    }
}

/// How many bits in a row are clear from bit `low` on.
#[inline(always)]
pub fn free_from(used: Bits, low: usize) -> usize {
    ((used << low).leading_zeros() as usize).min(WIDTH - low)
}

/// How many bits in a row are clear below bit `high`, from 1 to [`WIDTH`].
#[inline(always)]
pub fn free_below(used: Bits, high: usize) -> usize {
    ((used >> (WIDTH - high)).trailing_zeros() as usize).min(high)
}

/// Whether the first `len` bits are clear, as far as the word goes.
#[inline(always)]
pub fn begins_free(used: Bits, len: usize) -> bool {
    used == 0 || used.leading_zeros() as usize >= len
}

/// The first of `starts` from which `wanted` covers only clear bits, as far as the word goes.
#[inline(always)]
pub fn first_fit(used: Bits, starts: Bits, wanted: Bits) -> Option<usize> {
    let (mut starts, mut ahead) = (NonZero::new(starts)?, 0);
    loop {
        let low = starts.leading_zeros() as usize;
        let clash = wanted >> low & used;
        if clash == 0 {
            return Some(low);
        }
        // No start up to the last bit that was in the way can do better. A block that clashes twice
        // is longer than a granule, so a microcontroller then skips the starts whose next bit is used.
        let blocked = if MULTI_CORE { 0 } else { used << ahead };
        starts = NonZero::new(starts.get() & (clash - 1) & !blocked)?;
        ahead = 1;
    }
}

/// Finds rows of one length in a word with no branch. On a large core that is quicker than
/// [`first_fit`], whose loop is hard to predict.
#[derive(Clone, Copy)]
pub struct Rows([u32; WIDTH.ilog2() as usize]);

impl Rows {
    /// For `len` bits, or for a whole word if that is less. Each shift at most doubles the bits that
    /// have been tested.
    #[inline(always)]
    pub fn of(len: usize) -> Self {
        Self(core::array::from_fn(|step| (len.min(2 << step) - len.min(1 << step)) as u32))
    }

    /// The bits at which a row of set bits starts that lies inside the word.
    #[inline(always)]
    pub fn starts(self, bits: Bits) -> Bits {
        self.0.iter().fold(bits, |starts, shift| starts & starts << shift)
    }

    /// The first bit from which a row is clear, as far as the word goes, or else [`WIDTH`].
    #[inline(always)]
    pub fn first_clear(self, used: Bits) -> usize {
        self.0.iter().fold(used, |blocked, shift| blocked | blocked << shift).leading_ones()
            as usize
    }
}

#[derive(Clone, Copy)]
pub struct Bitmap<'a> {
    first: NonNull<Word>,
    len: usize,
    /// What a word of zeroes means: all free, or all used.
    zeroes: Bits,
    words: PhantomData<&'a Word>,
}

#[allow(clippy::unnecessary_cast, reason = "the models' words are narrower than `usize`")]
impl<'a> Bitmap<'a> {
    /// The words for `len` bits. The last is never whole, so that `len` itself has a word too.
    pub const fn words_for(len: usize) -> usize {
        len / WIDTH + 1
    }

    /// # Safety
    /// `first` starts `words_for(len)` words that last for `'a`. Every index and position that is
    /// passed to the result comes from a bit below `len`, or has been compared with `len`.
    #[inline(always)]
    pub unsafe fn new(first: NonNull<Word>, len: usize, zeroes_are_free: bool) -> Self {
        Self { first, len, zeroes: if zeroes_are_free { 0 } else { FULL }, words: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// The words that lie wholly inside the bitmap.
    #[inline(always)]
    pub fn whole_words(self) -> usize {
        self.len / WIDTH
    }

    #[inline(always)]
    fn word(self, index: usize) -> &'a Word {
        never(index > self.whole_words(), "an index is outside its bitmap");
        // SAFETY: the caller of `new` vouches for the words and for the index.
        unsafe { self.first.add(index).as_ref() }
    }

    #[inline(always)]
    pub fn used(self, index: usize) -> Bits {
        self.word(index).peek() as Bits ^ self.zeroes
    }

    /// Changes a word from `old` to `new`, unless it holds something else. The caller then calls
    /// [`fenced::acquire`].
    #[inline(always)]
    fn replace(self, index: usize, old: Bits, new: Bits) -> bool {
        let (old, new) = ((old ^ self.zeroes) as usize, (new ^ self.zeroes) as usize);
        // Acquires from `clear` and `clear_row`.
        self.word(index).compare_exchange(old, new, fenced::ACQUIRE, fenced::ACQUIRE).is_ok()
    }

    /// Takes the tokens `mask` from a word, unless it no longer holds `used`.
    #[inline(always)]
    pub fn take(self, index: usize, used: Bits, mask: Bits) -> bool {
        let is_taken = self.replace(index, used, used | mask);
        if is_taken {
            fenced::acquire();
        }
        is_taken
    }

    /// Puts the tokens `mask` in a word, and returns what the word held. Wait-free. A `SEQ_CST` read
    /// that follows cannot pass it.
    #[inline(always)]
    pub fn clear(self, index: usize, mask: Bits) -> Bits {
        fenced::release();
        let used = self.add(index, mask);
        fenced::seq_cst();
        used
    }

    #[inline(always)]
    fn add(self, index: usize, tokens: Bits) -> Bits {
        // Releases to `replace`.
        let old = match self.zeroes {
            0 => self.word(index).fetch_sub(tokens as usize, fenced::SEQ_CST),
            _ => self.word(index).fetch_add(tokens as usize, fenced::SEQ_CST),
        };
        old as Bits ^ self.zeroes
    }

    /// [`Self::clear`] for the caller's bits `first..=last`, which may span words. Returns those in
    /// the first word that were clear already.
    #[inline(always)]
    pub fn clear_row(self, first: usize, last: usize) -> Bits {
        let (mut head, tail) = (FULL >> (first % WIDTH), !(FULL >> 1 >> (last % WIDTH)));
        fenced::release();
        if first / WIDTH == last / WIDTH {
            head &= tail;
        } else {
            self.add(last / WIDTH, tail);
        }
        for index in first / WIDTH + 1..last / WIDTH {
            // Releases to `replace`. The word is wholly the caller's, so nobody else writes it.
            self.word(index).store(self.zeroes as usize, fenced::RELEASE);
        }
        let used = self.add(first / WIDTH, head);
        fenced::seq_cst();
        head & !used
    }

    /// Takes the bits `first..=last`, which lie inside the bitmap and may span words. The first word
    /// held `used`, in which they are clear.
    ///
    /// # Errors
    /// One of them is used. The caller owns those that lie below the error.
    #[inline(always)]
    pub fn take_row(self, first: usize, last: usize, mut used: Bits) -> Result<(), usize> {
        let (mut index, mut mask) = (first / WIDTH, FULL >> (first % WIDTH));
        // It goes upwards, so that of two claims that overlap, one gets through.
        let is_whole = loop {
            if index == last / WIDTH {
                mask &= !(FULL >> 1 >> (last % WIDTH));
                let others = self.used(index) & !mask;
                break self.replace(index, others, others | mask);
            }
            if !self.replace(index, used, used | mask) {
                break false;
            }
            (index, used, mask) = (index + 1, 0, FULL);
        };
        // Bits that are freed again pass on to a new owner, so that too must follow their last one.
        fenced::acquire();
        if is_whole { Ok(()) } else { Err(index * WIDTH) }
    }

    /// The last word after word `first` in which a bit up to `last` is used. `last` lies in a later
    /// word. Looking from the far end skips whole holes that are too short.
    #[inline(always)]
    pub fn obstacle(self, first: usize, last: usize) -> Option<usize> {
        let mut index = last / WIDTH;
        let mut used = self.used(index) >> (WIDTH - 1 - last % WIDTH);
        while used == 0 {
            index -= 1;
            if index == first {
                return None;
            }
            used = self.used(index);
        }
        Some(index)
    }

    /// Where the clear bits from `bit` on end, or a place from `enough` on if they reach that far.
    /// `enough` is at most the bitmap's length, but the result can lie past it.
    #[inline]
    pub fn end_of_row(self, mut bit: usize, enough: usize) -> usize {
        while bit < enough {
            let used = self.used(bit / WIDTH) << (bit % WIDTH);
            if used != 0 {
                return bit + used.leading_zeros() as usize;
            }
            bit = (bit | (WIDTH - 1)) + 1;
        }
        bit
    }

    /// Where the clear bits below `bit` begin.
    #[inline]
    pub fn start_of_row(self, mut bit: usize) -> usize {
        while bit > 0 {
            let used = self.used((bit - 1) / WIDTH) >> (bit.wrapping_neg() % WIDTH);
            if used != 0 {
                return bit - used.trailing_zeros() as usize;
            }
            bit = (bit - 1) & !(WIDTH - 1);
        }
        0
    }

    /// Whether a bit past the end has been changed, which only a stray write or a bad free does.
    pub fn is_overrun(self) -> bool {
        (self.used(self.whole_words()) ^ self.zeroes) << (self.len % WIDTH) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_found_where_a_search_bit_by_bit_finds_them() {
        let holes = || (0..WIDTH).flat_map(|low| (1..=WIDTH - low).map(move |it| front(it) >> low));
        for free in holes().zip(holes().skip(WIDTH * 3 / 2).step_by(7).cycle()).map(|(a, b)| a ^ b)
        {
            for len in 1..=WIDTH {
                let (rows, is_free) = (Rows::of(len), |low: &usize| front(len) >> low & !free == 0);
                let starts = (0..=WIDTH - len).filter(is_free).map(|low| front(1) >> low);
                assert_eq!(rows.starts(free), starts.sum(), "{len} in {free:b}");
                let first = (0..WIDTH).find(is_free).unwrap_or(WIDTH);
                assert_eq!(rows.first_clear(!free), first, "{len} in {free:b}");
            }
        }
    }
}
