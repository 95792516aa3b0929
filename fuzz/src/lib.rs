//! Turns a fuzzer's bytes into choices.

use std::cell::Cell;

/// The input that is left. Once it runs out, every choice is the first.
///
/// It is read through `&self`, so that a call and its interrupts can share it.
pub struct Choices<'a>(Cell<&'a [u8]>);

impl<'a> Choices<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Cell::new(bytes))
    }

    pub fn is_empty(&self) -> bool {
        self.0.get().is_empty()
    }

    /// Up to `len` bytes as they are.
    pub fn bytes(&self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.0.get().split_at(len.min(self.0.get().len()));
        self.0.set(rest);
        taken
    }

    fn number(&self, bytes: usize) -> u64 {
        self.bytes(bytes).iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn below(&self, bound: usize) -> usize {
        let bits = usize::BITS - (bound - 1).leading_zeros();
        self.number(bits.div_ceil(8) as usize) as usize % bound
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Copy>(&self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// A number below `bound`, with every doubling about as likely.
    pub fn scaled(&self, bound: usize) -> usize {
        self.below(bound) >> self.below(bound.ilog2() as usize + 1)
    }

    /// Mostly a number below `usual`. Now and then one beside a power of two, or any at all.
    pub fn wild(&self, usual: usize) -> u64 {
        match self.below(64) {
            62 => (2_u64 << self.below(64)).wrapping_add(self.below(8) as u64).wrapping_sub(4),
            63 => self.number(8),
            _ => self.below(usual) as u64,
        }
    }

    /// Up to `most` items, for as long as the input lasts.
    pub fn rest<T>(&self, most: usize, mut item: impl FnMut() -> T) -> Vec<T> {
        (0..most).map_while(|_| (!self.is_empty()).then(&mut item)).collect()
    }

    /// Up to `most` items.
    pub fn some<T>(&self, most: usize, item: impl FnMut() -> T) -> Vec<T> {
        self.rest(self.below(most + 1), item)
    }

    /// Overwrites a few bytes of a well-formed file, and perhaps cuts it short.
    pub fn damage(&self, file: &mut Vec<u8>) {
        for _ in 0..self.pick(&[0, 0, 0, 1, 2, 6]) {
            let (at, patch) = (self.below(file.len()), self.bytes(1 + self.below(4)));
            file[at..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = *new);
        }
        if self.one_in(32) {
            file.truncate(self.below(file.len()));
        }
    }
}
