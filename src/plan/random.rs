//! Repeatable variety for the methods that restart.

/// The `index`th number of SplitMix64, counted from 1. It also serves as a hash of `index`.
pub(crate) fn split_mix(index: u64) -> u64 {
    let mut bits = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Random numbers that are the same on every run.
#[derive(Default)]
pub(super) struct Rng(u64);

impl Rng {
    /// Uniform in `0..bound`, or zero if that is empty.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 += 1;
        ((u128::from(split_mix(self.0)) * u128::from(bound)) >> 64) as u64
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

/// Luby's sequence, 1 1 2 1 1 2 4 1 ..., which gives attempts of every length an equal share.
#[derive(Default)]
pub(super) struct Luby {
    run: u64,
    term: u64,
}

impl Luby {
    pub fn advance(&mut self) -> u64 {
        if self.term == self.run & self.run.wrapping_neg() {
            (self.run, self.term) = (self.run + 1, 1);
        } else {
            self.term *= 2;
        }
        self.term
    }
}
