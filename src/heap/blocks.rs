//! A call from its layout to the layers below: sizes in granules, the quick ways first, and the
//! cause of a refusal.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::debug::GUARD_BYTES;
use super::memory::{Effort, Request, Resize, Scope, Short, Trail};
use super::options::without_unwinding;
use super::{AllocError, Heap, HeapOptions, Kinds};
use crate::util::cold_path;

type Block = NonNull<u8>;
type Outcome = Result<Block, AllocError>;

const CACHE_LINE: usize = 64;

/// How often one request calls `reclaim`, so that it ends even if that always claims success.
const MOST_RECLAIMS: usize = 1 << 16;

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Granules for a block of `layout`, which is not empty.
    ///
    /// Sizes are rounded up to their alignment, as far as a cache line: otherwise a row of aligned
    /// blocks would have a useless hole behind each.
    #[inline(always)]
    pub(super) fn granules(layout: Layout) -> usize {
        let size = layout.size() + if O::GUARD_BLOCKS { GUARD_BYTES } else { 0 };
        (size.wrapping_sub(1) | ((layout.align() - 1) % CACHE_LINE)) / O::GRANULE + 1
    }

    #[inline(always)]
    pub(super) fn request(layout: Layout) -> Request {
        Request { len: Self::granules(layout), align_mask: (layout.align() - 1) / O::GRANULE }
    }

    /// Takes a block for `layout`, or counts a failure.
    ///
    /// # Safety
    /// The layout is not empty.
    #[inline(always)]
    pub(super) unsafe fn take(&self, layout: Layout) -> Outcome {
        let short = match O::GUARD_BLOCKS {
            true => Short::new(Self::granules(layout)).filter(|_| layout.align() <= O::GRANULE),
            // SAFETY: the caller's promise is the same.
            false => unsafe { Short::of_layout(layout, O::GRANULE) },
        };
        self.admit(
            (layout, short.map_or(Self::granules(layout), Short::len)),
            Effort::Usual,
            #[inline(always)]
            || {
                let Some(len) = short else {
                    cold_path();
                    return self.take_other(layout);
                };
                match self.memory.take_at_once(len) {
                    Ok(block) => Some(block),
                    Err(trail) => self.take_after_miss(layout, len, trail),
                }
            },
        )
    }

    // On 64 bits a hit needs no stack frame if all else is a call in the last place. A Cortex-M
    // makes a frame anyway, and has too few registers for these arguments.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn take_after_miss<'a>(
        &'a self,
        layout: Layout,
        len: Short,
        trail: Trail<'a, O>,
    ) -> Option<Block> {
        self.memory.take_next(len, trail).or_else(|| self.take_near(layout, len, trail))
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn take_near<'a>(&'a self, layout: Layout, len: Short, trail: Trail<'a, O>) -> Option<Block> {
        let request = Request { len: len.len(), align_mask: 0 };
        self.memory.take_near(len, trail).or_else(|| self.take_slowly(request, layout))
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn take_other(&self, layout: Layout) -> Option<Block> {
        let request = Self::request(layout);
        self.memory.take_other(request).or_else(|| self.take_slowly(request, layout))
    }

    #[cold]
    #[inline(never)]
    fn take_slowly(&self, request: Request, layout: Layout) -> Option<Block> {
        self.or_refuse(
            layout,
            Effort::Usual,
            #[inline(always)]
            || self.memory.take(request, Scope::USUAL),
        )
    }

    /// [`Self::take`] for any `scope`.
    #[inline]
    pub(super) fn take_within(&self, layout: Layout, scope: Scope) -> Outcome {
        let request = Self::request(layout);
        let short = Short::new(request.len)
            .filter(|_| scope.kinds == Kinds::NONE && request.align_mask == 0);
        let search = || self.or_refuse(layout, scope.effort, || self.memory.take(request, scope));
        let take = || short.and_then(|len| self.memory.take_at_once(len).ok()).or_else(search);
        self.admit((layout, request.len), scope.effort, take)
    }

    /// A block of zeroes, from `take` unless some memory is known to be zero. That stays untouched.
    #[inline]
    pub(super) fn take_zeroed(&self, layout: Layout, take: impl FnOnce() -> Outcome) -> Outcome {
        let mut dirty = usize::MAX;
        let fresh = || {
            let block;
            (block, dirty) = self.memory.take_fresh(Self::request(layout))?;
            Some(block)
        };
        let block = match self.admit((layout, Self::granules(layout)), Effort::Usual, fresh) {
            Err(AllocError::Full) => take(),
            fresh => fresh,
        }?;
        // SAFETY: the block is new, and has the layout's size.
        unsafe { block.write_bytes(0, dirty.min(layout.size())) };
        Ok(block)
    }

    /// Repeats `attempt` for as long as the options can free something, or counts a failure.
    #[inline(always)]
    pub(super) fn or_refuse(
        &self,
        layout: Layout,
        effort: Effort,
        attempt: impl Fn() -> Option<Block>,
    ) -> Option<Block> {
        for _ in 0..MOST_RECLAIMS {
            if let Some(block) = attempt() {
                return Some(block);
            }
            if effort == Effort::WaitFree || !without_unwinding(|| O::reclaim(layout)) {
                break;
            }
        }
        cold_path();
        self.memory.count_failure();
        self.note_refusal(layout);
        None
    }

    /// Frees the block at `block`. A heap that tracks its blocks checks it first.
    ///
    /// # Safety
    /// If a live block starts there, the caller owns it and does not use it again. Unless the heap
    /// tracks its blocks, one does, and it has this layout. The layout is not empty.
    #[inline(always)]
    pub(super) unsafe fn give(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the layout is that of a block, which the caller gives up.
        unsafe {
            if Self::IS_WATCHED {
                let _ = self.give_watched(block, Some(layout));
            } else if Self::NEEDS_SITE {
                let Some(len) = Short::of_layout(layout, O::GRANULE) else {
                    return self.give_slowly(block, Self::granules(layout));
                };
                let Some(title) = self.take_title_quickly(block, Some(len.len())) else {
                    return self.give_slowly(block, len.len());
                };
                self.retire(title);
                self.memory.give_short(block, len);
            } else if let Some(len) = Short::of_layout(layout, O::GRANULE) {
                if self.end(block, Some(len.len())).is_ok() {
                    self.memory.give_short(block, len);
                }
            } else if let Ok(len) = self.end(block, Some(Self::granules(layout))) {
                cold_path();
                self.memory.give(block, len);
            }
        }
    }

    /// Apart, so that a short block's free needs few registers in a heap that looks its blocks up.
    ///
    /// # Safety
    /// As for [`Self::give`].
    #[inline(never)]
    unsafe fn give_slowly(&self, block: *mut u8, len: usize) {
        // SAFETY: the caller gives the block up.
        let _ = self.end(block, Some(len)).map(|len| unsafe { self.memory.give(block, len) });
    }

    /// Changes a block's size and alignment, keeping its contents, or counts a failure.
    ///
    /// # Safety
    /// `block` is live in this heap with layout `old`, unless the heap tracks its blocks and finds
    /// that it is not. Neither size is 0.
    #[inline(always)]
    pub(super) unsafe fn resize(
        &self,
        block: Block,
        old: Layout,
        new: Layout,
        kinds: Kinds,
    ) -> Result<Block, AllocError> {
        if Self::IS_WATCHED {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.resize_watched(block, (old, new), kinds) };
        }
        let title = self
            .take_title(block.as_ptr(), Some(Self::granules(old)))
            .or(Err(AllocError::BadBlock))?;
        let request = Self::request(new);
        let on_move = move |moved| self.hand_over(title, moved, request.len);
        let kept = old.size().min(new.size());
        let resize = Resize { block, old_len: title.len, kept, request, kinds };
        // SAFETY: the caller vouches for the block, and it is intact after a failure.
        self.or_refuse(
            new,
            Effort::Usual,
            #[inline(always)]
            || unsafe { self.memory.resize(resize, on_move) },
        )
        .ok_or_else(|| {
            self.restore(title);
            AllocError::Full
        })
    }

    /// Names the cause of a failure: `cause`, unless the block could never fit.
    #[cold]
    pub(super) fn explain(&self, layout: Layout, kinds: Kinds, cause: AllocError) -> AllocError {
        if matches!(cause, AllocError::BadBlock | AllocError::OverLimit) {
            return cause;
        }
        let mut never = AllocError::NoMemory;
        for region in self.memory.regions().filter(|region| region.serves(kinds)) {
            if region.could_hold(Self::request(layout)) {
                return cause;
            }
            never = AllocError::TooLarge;
        }
        never
    }
}
