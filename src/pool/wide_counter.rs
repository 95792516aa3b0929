//! A 64-bit count of events, made of word-sized atomics.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{Bits, Word, array_of, const_unless_loom};

const HIGH_WORDS: usize = if Bits::BITS < 64 { 1 } else { 0 };
/// The lowest bit of the count that `high` has.
const HIGH_SHIFT: u32 = Bits::BITS - 1;

/// Counts to 2⁶³ on a 32-bit target. Counting is wait-free, and reading is lock-free.
pub(super) struct WideCounter {
    /// The count's low bits, which wrap.
    low: Word,
    /// The rest of the count, on targets that need it. Its lowest bit repeats the highest of `low`.
    /// If the two differ, `high` is one behind. Any caller that sees that corrects it, so a caller
    /// that is stopped before doing so does no harm.
    high: [Word; HIGH_WORDS],
}

impl WideCounter {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self { low: Word::new(0), high: array_of![Word::new(0); HIGH_WORDS] }
        }
    }

    /// Counts one event, and returns [`Self::wrapping`].
    #[inline]
    pub(super) fn increment(&self) -> usize {
        self.add(1)
    }

    /// `events` is at most a quarter of `low`'s range.
    #[inline]
    fn add(&self, events: usize) -> usize {
        // Acquire: pairs with the release below, so `low` is at least where `high` says.
        // Loom cannot check this: it never lets the update below pass this load.
        let high = self.high.first().map(|word| (word, word.load(Acquire)));
        // Pairs with itself and with `wrapping`: a caller that sees an event sees all before it.
        let low = self.low.fetch_add(events, AcqRel).wrapping_add(events);
        if let Some((word, seen)) = high
            && (low >> HIGH_SHIFT ^ seen) & 1 != 0
        {
            word.fetch_max(seen.wrapping_add(1), Release);
        }
        low
    }

    /// The count modulo a word: enough for differences.
    #[inline]
    pub(super) fn wrapping(&self) -> usize {
        // Acquire: pairs with the update in `add`.
        self.low.load(Acquire)
    }

    pub(super) fn get(&self) -> u64 {
        let Some(word) = self.high.first() else { return self.wrapping() as u64 };
        loop {
            // Acquire: pairs with the release in `add`.
            let (high, low) = (word.load(Acquire), self.wrapping());
            if word.load(Relaxed) == high {
                let base = (high as u64) << HIGH_SHIFT;
                return base + (low as Bits).wrapping_sub(base as Bits) as u64;
            }
        }
    }
}

#[cfg(all(test, not(tensorheap_loom)))]
mod tests {
    use super::WideCounter;

    /// A lifetime counter overflowed on a 32-bit target.
    /// <https://github.com/esp-rs/esp-hal/pull/4783>
    #[test]
    fn bug_25_a_count_stays_right_past_2_to_the_32() {
        let (counter, step) = (WideCounter::new(), (1 << 30) - 1);
        for round in 1..=100 {
            counter.add(step);
            assert_eq!(counter.get(), (round << 30) - 1);
            counter.increment();
            assert_eq!(counter.get(), round << 30);
        }
    }
}
