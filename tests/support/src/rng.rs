//! Seeded random choices, for tests and benchmarks.

use std::ops::RangeInclusive;

/// A 64-bit linear congruential generator, of which only the high half is used.
pub struct Rng(u64);

impl Rng {
    pub const fn new(seed: u64) -> Self {
        Self(seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.0 >> 32
    }

    /// Uniform in `0..bound`, for a bound under 2^32.
    pub fn below(&mut self, bound: usize) -> usize {
        ((self.next() * bound as u64) >> 32) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn uniform(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    /// Every doubling of the value is equally likely.
    pub fn log_uniform(&mut self, range: RangeInclusive<usize>) -> usize {
        let (low, high) = (*range.start() as f64, *range.end() as f64);
        let fraction = self.next() as f64 / (1u64 << 32) as f64;
        (low * (high / low).powf(fraction)).round() as usize
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// A lower-case word of 2 to 12 letters.
    pub fn word(&mut self) -> String {
        (0..self.uniform(2..=12)).map(|_| char::from(b'a' + self.below(26) as u8)).collect()
    }

    /// `count` words with a space between them.
    pub fn words(&mut self, count: RangeInclusive<usize>) -> String {
        let words: Vec<_> = (0..self.uniform(count)).map(|_| self.word()).collect();
        words.join(" ")
    }
}
