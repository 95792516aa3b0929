//! Memory on its way to a heap.

use core::mem::MaybeUninit;

use super::Kinds;
use crate::heap::HeapOptions;

/// Memory that is given to a heap: see [`HeapOptions::grow`](crate::HeapOptions::grow) and
/// [`Heap::add_grant`](crate::Heap::add_grant).
#[derive(Debug)]
#[must_use = "the memory is lost unless a heap gets the grant"]
pub struct Grant {
    pub(super) base: *mut u8,
    pub(super) len: usize,
    /// The bytes from `base` that later grants may fill.
    pub(super) most: usize,
    pub(super) traits: Traits,
}

/// What a region keeps of its grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    pub kinds: Kinds,
    pub is_reserved: bool,
    pub is_zeroed: bool,
    /// Whether it came from `grow`.
    pub is_grown: bool,
    /// Whether the user has kept its bookkeeping apart, so that guards must not write to it.
    pub is_untouched: bool,
}

impl Traits {
    pub const PLAIN: Self = Self {
        kinds: Kinds::NONE,
        is_reserved: false,
        is_zeroed: false,
        is_grown: false,
        is_untouched: false,
    };

    /// Whether the memory serves a request for `kinds`.
    #[inline(always)]
    pub fn serves(self, kinds: Kinds) -> bool {
        if kinds == Kinds::NONE { !self.is_reserved } else { self.kinds.contains(kinds) }
    }

    /// Whether both can be in one region. What the user added must never be given back.
    pub fn goes_with<O: HeapOptions>(self, other: Self) -> bool {
        (self.kinds, self.is_reserved) == (other.kinds, other.is_reserved)
            && (self.is_grown == other.is_grown || !O::GIVES_BACK)
    }
}

// SAFETY: a grant is the only owner of its bytes, like the slice that it can be made from.
unsafe impl Send for Grant {}

// SAFETY: a shared grant gives no access to its bytes.
unsafe impl Sync for Grant {}

impl Grant {
    /// Grants `bytes`, whatever they hold.
    pub fn new(bytes: &'static mut [MaybeUninit<u8>]) -> Self {
        // SAFETY: the bytes are given away for good.
        unsafe { Self::raw(bytes.as_mut_ptr().cast(), bytes.len()) }
    }

    /// Grants `len` bytes at `base`, whatever they hold.
    ///
    /// # Safety
    /// The bytes are valid for reads and writes. Nothing else uses them until the heap that gets
    /// them has given them back, or it and its blocks are no longer used.
    pub unsafe fn raw(base: *mut u8, len: usize) -> Self {
        Self { base, len, most: 0, traits: Traits::PLAIN }
    }

    /// Grants `len` bytes at `base` that are known to be zero, such as freshly mapped pages. The
    /// heap need not clear its tables in them, nor a long zeroed block.
    ///
    /// # Safety
    /// As for [`Self::raw`], and the bytes are all zero.
    pub unsafe fn zeroed(base: *mut u8, len: usize) -> Self {
        Self { base, len, most: 0, traits: Traits { is_zeroed: true, ..Traits::PLAIN } }
    }

    /// Says which kinds of memory it is. It then also serves [`Heap::only`](crate::Heap::only).
    pub fn kinds(mut self, kinds: Kinds) -> Self {
        self.traits.kinds = kinds;
        self
    }

    /// Keeps it from ordinary requests. It then serves only those that name a kind of it, or its
    /// [region](crate::HeapRegion::allocate).
    pub fn reserved(mut self) -> Self {
        self.traits.is_reserved = true;
        self
    }

    /// Lets later grants join it, up to `most` bytes from its start, so that a block can span them.
    /// A grant joins if it starts where the range ends so far, and has the same kinds.
    ///
    /// The bookkeeping for the whole range comes first, and takes 1 to 2% of it. A range
    /// that is far longer than the heap is therefore planned in a few parts, each much longer than
    /// all before it.
    ///
    /// # Safety
    /// This grant's pointer is valid for each grant that joins it: they are parts of one allocation,
    /// or of memory that Rust did not allocate.
    pub unsafe fn extendable_to(mut self, most: usize) -> Self {
        self.most = most;
        self
    }

    pub(super) fn end(&self) -> usize {
        self.base.addr().wrapping_add(self.len)
    }
}
