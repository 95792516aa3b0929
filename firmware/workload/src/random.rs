//! Repeatable random numbers.

/// A xorshift generator.
pub struct Random(u32);

impl Random {
    /// Nearby seeds give unrelated sequences, so a handler can use its count of calls.
    pub const fn new(seed: u32) -> Self {
        let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9);
        Self((mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) | 1)
    }

    #[inline(always)]
    pub fn bits(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0
    }

    /// A number below `bound`, which is at most 65,536.
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        ((self.bits() >> 16) as usize * bound) >> 16
    }
}
