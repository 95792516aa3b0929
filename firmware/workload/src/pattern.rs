//! Bytes that show whether anyone else has written to a block.

/// A sequence of bytes, named by a number.
#[derive(Clone, Copy)]
pub struct Pattern(pub u32);

impl Pattern {
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        let mut state = self.0;
        core::iter::repeat_with(move || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 24) as u8
        })
    }

    pub fn fill(self, block: &mut [u8]) {
        block.iter_mut().zip(self.bytes()).for_each(|(byte, value)| *byte = value);
    }

    /// # Panics
    /// If `block` does not hold the pattern.
    #[track_caller]
    pub fn check(self, block: &[u8]) {
        let intact = block.iter().zip(self.bytes()).all(|(&byte, value)| byte == value);
        assert!(intact, "the block at {:p} was overwritten", block.as_ptr());
    }
}
