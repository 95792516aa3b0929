//! A small number for each granule, packed into words.
//!
//! Only a granule's holder writes its field. The fields order nothing: the tokens and the marks do.

use core::sync::atomic::Ordering::Relaxed;

use crate::heap::memory::Run;
use crate::sync::Word;

const WORD_BITS: usize = usize::BITS as usize;

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    words: &'a [Word],
    /// A field has `1 << shift` bits.
    shift: u32,
}

impl<'a> Fields<'a> {
    /// `bits` is a power of two, and no more than a word has.
    #[inline(always)]
    pub fn new(words: Option<&'a [Word]>, bits: usize) -> Self {
        Self { words: words.unwrap_or_default(), shift: bits.trailing_zeros() }
    }

    /// The largest value of a field.
    #[inline(always)]
    pub fn most(self) -> usize {
        usize::MAX >> (WORD_BITS - (1 << self.shift))
    }

    /// The word that holds the field of `position`, and the field's lowest bit there.
    #[inline(always)]
    fn place(self, position: usize) -> (Option<&'a Word>, usize) {
        let index = position >> (WORD_BITS.trailing_zeros() - self.shift);
        (self.words.get(index), (position << self.shift) % WORD_BITS)
    }

    #[inline(always)]
    pub fn get(self, position: usize) -> usize {
        let (word, low) = self.place(position);
        word.map_or(0, |word| word.load(Relaxed) >> low & self.most())
    }

    /// Sets the field of a granule that the caller holds. Wait-free.
    #[inline(always)]
    pub fn set(self, position: usize, value: usize) {
        if let (Some(word), low) = self.place(position) {
            replace(word, self.most() << low, value << low);
        }
    }

    /// The same for each granule of `run`.
    #[inline(always)]
    pub fn fill(self, mut run: Run, value: usize) {
        let values = usize::MAX.checked_div(self.most()).unwrap_or(0) * value;
        while let (false, (Some(word), low)) = (run.is_empty(), self.place(run.start)) {
            let count = run.len().min((WORD_BITS - low) >> self.shift);
            replace(word, usize::MAX >> (WORD_BITS - (count << self.shift)) << low, values);
            run.start += count;
        }
    }

    /// The first granule in `run` whose field is not 0, and that field.
    #[inline(always)]
    pub fn first_set(self, mut run: Run) -> Option<(usize, usize)> {
        while !run.is_empty() {
            let (word, low) = self.place(run.start);
            let rest = word?.load(Relaxed) >> low;
            if rest != 0 {
                let skipped = rest.trailing_zeros() as usize >> self.shift;
                let value = rest >> (skipped << self.shift) & self.most();
                return Some((run.start + skipped, value)).filter(|found| found.0 < run.end);
            }
            run.start += (WORD_BITS - low) >> self.shift;
        }
        None
    }
}

/// Gives the bits of `mask`, which nobody else writes, the values that they have in `values`.
#[inline(always)]
fn replace(word: &Word, mask: usize, values: usize) {
    let (old, new) = (word.load(Relaxed) & mask, values & mask);
    if old != new {
        // The difference carries into no other field, whatever those hold by now.
        word.fetch_add(new.wrapping_sub(old), Relaxed);
    }
}
