//! A table of atomics inside a `const` value, whose size follows a const parameter.

use core::cell::UnsafeCell;
use core::ptr::NonNull;

use super::{Word, const_unless_loom};

/// What each of `N` adds to the table. Narrow bitmaps need more words for as many bits.
#[cfg(not(tensorheap_narrow))]
type Share = u8;
#[cfg(tensorheap_narrow)]
type Share = usize;

/// `FIXED` words and `N` bytes more, as words that start at 0.
///
/// Stable Rust cannot compute an array's length from `N`, so the words are carved from bytes.
#[repr(C)]
pub(crate) struct InlineTable<const FIXED: usize, const N: usize> {
    aligned: [Word; 0],
    fixed: UnsafeCell<[usize; FIXED]>,
    shares: UnsafeCell<[Share; N]>,
}

// SAFETY: the cells are only ever accessed as `Word`s.
unsafe impl<const FIXED: usize, const N: usize> Sync for InlineTable<FIXED, N> {}

impl<const FIXED: usize, const N: usize> InlineTable<FIXED, N> {
    pub(crate) const WORDS: usize = FIXED + size_of::<[Share; N]>() / size_of::<Word>();

    const_unless_loom! {
        pub(crate) const fn new() -> Self {
            let (fixed, shares) = (UnsafeCell::new([0; FIXED]), UnsafeCell::new([0; N]));
            let table = Self { aligned: [], fixed, shares };
            #[cfg(tensorheap_loom)]
            // SAFETY: these are the table's own words. loom's atomics are handles, and may move.
            unsafe { super::clear_table(table.first().as_ptr(), Self::WORDS) };
            table
        }
    }

    /// The first of [`Self::WORDS`] words, which are valid for as long as `self` is borrowed.
    #[inline(always)]
    pub(crate) fn first(&self) -> NonNull<Word> {
        NonNull::from(self).cast()
    }
}
