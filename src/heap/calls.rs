//! How a heap reaches its added regions.
//!
//! A `Heap<N>` may get regions of any size later, yet a program that adds none should not link the
//! code for them. So such a heap calls that code through a table, which only adding a region names.

use core::ptr::NonNull;

use super::added::{Added, Linked};
use super::region::{Effort, Home, Request};
use super::resize::Resize;
use super::{AllocError, CheckError, FreeError, Heap, HeapOptions, HeapStats};

type Block = NonNull<u8>;

/// What a heap of type `H` does with its added regions.
pub(super) struct Calls<H> {
    pub search: fn(&H, Request, Effort) -> Option<Block>,
    pub free: unsafe fn(&H, *mut u8, Option<usize>) -> Result<(), FreeError>,
    pub resize: unsafe fn(&H, Block, Resize) -> Result<Block, AllocError>,
    pub trim: fn(&H),
    pub count: fn(&H, &mut HeapStats),
    pub check: fn(&H) -> Result<(), CheckError>,
}

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    const CALLS: Calls<Self> = Calls {
        search: Self::search_added,
        free: Self::free_added,
        resize: Self::resize_added,
        trim: Self::trim_added,
        count: Self::count_added,
        check: Self::check_added,
    };

    /// The table for a new region's header. A heap without a built-in region needs none.
    #[inline]
    pub(super) fn calls_for_header() -> NonNull<()> {
        if N > 0 { NonNull::from(const { &Self::CALLS }).cast() } else { NonNull::dangling() }
    }

    /// The calls for added regions, unless there is sure to be none.
    #[inline(always)] // Without a built-in region, this leaves a direct call.
    pub(super) fn calls(&self) -> Option<&Calls<Self>> {
        if N == 0 {
            return Some(const { &Self::CALLS });
        }
        let calls = self.storage.root().added.first()?.header().calls;
        // SAFETY: the header got this from `calls_for_header`, in a heap of this type.
        Some(unsafe { calls.cast().as_ref() })
    }

    /// The home of one of this heap's added regions.
    #[inline]
    pub(super) fn home<'a>(&'a self, region: Linked<'a>) -> Added<'a, O> {
        // SAFETY: every `Linked` that the heap's code handles comes from its own root.
        unsafe { Added::new(region, &self.storage.root().watch) }
    }

    pub(super) fn added(&self) -> impl Iterator<Item = Added<'_, O>> {
        self.storage.root().added.in_order().map(|region| self.home(region))
    }

    /// The added region that `pointer` is in, and its granule there.
    #[inline]
    pub(super) fn added_at(&self, pointer: *const u8) -> Option<(Added<'_, O>, usize)> {
        let within = |region| Some((self.home(region), self.home(region).position(pointer)?));
        let added = &self.storage.root().added;
        added.current().and_then(within).or_else(|| within(added.nearest(pointer.addr())?))
    }
}
