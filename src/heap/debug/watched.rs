//! Allocating, freeing and resizing in a heap that has guards or owners.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use super::Title;
use super::guards::{Damage, Guards};
use super::owners::{Account, owners_in};
use super::pin::Pin;
use crate::heap::memory::{Effort, Memory, Resize, Run, Scope, Site};
use crate::heap::options::without_unwinding;
use crate::heap::{AllocError, FreeError, Heap, HeapOptions, Kinds};

type Block = NonNull<u8>;

/// A block that this call holds.
#[derive(Clone, Copy)]
pub(super) struct Held<'a> {
    pub site: Site<'a>,
    pub run: Run,
}

impl Held<'_> {
    #[inline(always)]
    fn address<O: HeapOptions>(self) -> *mut u8 {
        Guards::<O>::of(self.site).address(self.run.start)
    }
}

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Whether calls come here.
    pub(in crate::heap) const IS_WATCHED: bool = O::GUARD_BLOCKS || O::OWNERS > 0;

    /// The block at `pointer`, which was asked for with `len` granules.
    #[inline(always)]
    fn held(&self, pointer: *const u8, len: usize) -> Option<Held<'_>> {
        let (site, start) = self.locate(pointer)?;
        Some(Held { site, run: Run::at(start, site.round(len)) })
    }

    /// Makes a live block of what `take` finds for `layout` and its `len` granules, if
    /// the caller's limit allows.
    #[inline(always)]
    pub(in crate::heap) fn admit(
        &self,
        (layout, len): (Layout, usize),
        effort: Effort,
        take: impl FnOnce() -> Option<Block>,
    ) -> Result<Block, AllocError> {
        let account = Account::of_caller::<O>();
        // An owner at its limit must not make the heap search, grow or reclaim.
        if !self.may_have(account, len) {
            return Err(self.refuse(layout, AllocError::OverLimit));
        }
        let cause = if effort == Effort::WaitFree { AllocError::GaveUp } else { AllocError::Full };
        let block = take().ok_or(cause)?;
        if Self::IS_WATCHED {
            let new = self.pay_for(block, layout, account, 0, effort)?;
            // SAFETY: this call has just taken the block, for this layout.
            unsafe {
                self.report_late_writes(new);
                Self::label(new, layout, account.owner);
            }
        }
        self.begin(block, len);
        Ok(block)
    }

    /// Charges for a block that was just taken, less the granules that are `paid`, or gives it back.
    /// Only now is it known how far its region rounds it.
    #[inline(always)]
    fn pay_for(
        &self,
        block: Block,
        layout: Layout,
        account: Account,
        paid: usize,
        effort: Effort,
    ) -> Result<Held<'_>, AllocError> {
        let new = self.held(block.as_ptr(), Self::granules(layout)).ok_or(AllocError::Full)?;
        if let Err(cause) = self.charge(account, new.run.len().saturating_sub(paid), effort) {
            // SAFETY: nobody else has seen the block.
            unsafe { self.memory.give(block.as_ptr(), new.run.len()) };
            return Err(self.refuse(layout, cause));
        }
        Ok(new)
    }

    #[cold]
    fn refuse(&self, layout: Layout, cause: AllocError) -> AllocError {
        self.memory.count_failure();
        self.note_refusal(layout);
        cause
    }

    /// Gives a new block its owner and its guard.
    ///
    /// # Safety
    /// The block was taken for `layout`.
    #[inline(always)]
    unsafe fn label(new: Held<'_>, layout: Layout, owner: usize) {
        owners_in::<O>(new.site).set(new.run.start, owner);
        if O::GUARD_BLOCKS {
            // SAFETY: the block is this call's, and `granules` has counted the guard.
            unsafe { Guards::<O>::of(new.site).guard(new.run, layout.size()) };
        }
    }

    /// # Safety
    /// The caller has just taken the block.
    #[inline(always)]
    unsafe fn report_late_writes(&self, Held { site, mut run }: Held<'_>) {
        // SAFETY: the caller owns the block.
        let next =
            |run| O::GUARD_BLOCKS.then(|| unsafe { Guards::<O>::of(site).late_write(run) })?;
        while let Some((damage, end)) = next(run) {
            self.report_damage(damage);
            run.start = end;
        }
    }

    #[cold]
    pub(super) fn report_damage(&self, damage: Damage) {
        self.totals().inspect(|totals| totals.damaged());
        without_unwinding(|| O::on_damage(damage));
    }

    /// Takes the title to a block, and looks at its guard. Returns the bytes that may be in use too.
    #[inline(always)]
    fn open(
        &self,
        pointer: *mut u8,
        layout: Option<Layout>,
    ) -> Result<(Title, Held<'_>, usize), FreeError> {
        // With guards the size is known to the byte. The granules also depend on the alignment, which
        // a caller that has the size from `block_size` does not know.
        let size = O::GUARD_BLOCKS.then(|| self.size_of_live(pointer)).flatten();
        if size.zip(layout).is_some_and(|(size, layout)| size != layout.size()) {
            return Err(self.report_bad_free(pointer, FreeError::WrongSize));
        }
        let title =
            self.take_title(pointer, layout.filter(|_| size.is_none()).map(Self::granules))?;
        let old = self.held(pointer, title.len).ok_or(FreeError::Foreign)?;
        // SAFETY: this call has the title.
        let overflow = |size| unsafe { Guards::<O>::of(old.site).overflow(old.run.start, size) };
        if let Some(damage) = size.and_then(overflow) {
            self.report_damage(damage);
        }
        Ok((title, old, size.unwrap_or(title.len * O::GRANULE)))
    }

    /// # Safety
    /// As for [`Self::free`].
    #[inline]
    pub(in crate::heap) unsafe fn give_watched(
        &self,
        pointer: *mut u8,
        layout: Option<Layout>,
    ) -> Result<(), FreeError> {
        let (title, old, _) = self.open(pointer, layout)?;
        self.retire(title);
        self.credit(owners_in::<O>(old.site).get(old.run.start), title.len);
        // SAFETY: this call has the title, and the caller gives the block up.
        unsafe { self.discard_or_leave(old) };
        Ok(())
    }

    /// # Safety
    /// The caller has the block's title, and does not use it again.
    #[inline(always)]
    unsafe fn discard_or_leave(&self, old: Held<'_>) {
        if !Pin::of::<O>(old.site).is_some_and(|pin| pin.leave(old.run)) {
            // SAFETY: no check is reading the block.
            unsafe { self.discard(old) };
        }
    }

    /// Fills a block whose life has ended, and frees it.
    ///
    /// # Safety
    /// Nobody else has any use for it.
    #[inline(always)]
    pub(super) unsafe fn discard(&self, old: Held<'_>) {
        // SAFETY: the block is the caller's alone.
        unsafe {
            if O::GUARD_BLOCKS {
                let owner = owners_in::<O>(old.site).get(old.run.start);
                Guards::<O>::of(old.site).fill(old.run, owner);
            }
            self.memory.give(old.address::<O>(), old.run.len());
        }
    }

    /// # Safety
    /// As for [`Self::resize`].
    pub(in crate::heap) unsafe fn resize_watched(
        &self,
        block: Block,
        (old_layout, layout): (Layout, Layout),
        kinds: Kinds,
    ) -> Result<Block, AllocError> {
        let (title, old, size) =
            self.open(block.as_ptr(), Some(old_layout)).or(Err(AllocError::BadBlock))?;
        let account = Account::of::<O>(owners_in::<O>(old.site).get(old.run.start));
        let (request, kept) = (Self::request(layout), size.min(layout.size()));
        // A block that has to move cannot go back, so the most that it could take is paid first.
        let can_stay = request.len <= title.len
            && block.addr().get().is_multiple_of(layout.align())
            && kinds == Kinds::NONE;
        let most = if can_stay { 0 } else { Memory::<N, O>::most_rounded(request.len) };
        let deposit = most.saturating_sub(title.len);
        let is_pinned = Pin::of::<O>(old.site).is_some_and(|pin| pin.holds(old.run.start));

        let resized = if !self.may_have(account, request.len.saturating_sub(title.len)) {
            Err(self.refuse(layout, AllocError::OverLimit))
        } else if is_pinned || self.charge(account, deposit, Effort::Usual).is_err() {
            // SAFETY: this call has the title, and both blocks have `kept` bytes.
            unsafe { self.replace(title, old, kept, (layout, kinds), account) }
        } else {
            let on_move = |moved: Block| {
                let Some(new) = self.held(moved.as_ptr(), request.len) else { return };
                // SAFETY: the memory has taken `new`, and has not yet freed what is left of `old`.
                unsafe {
                    self.carry_over(old, new, kept, account.owner);
                    Self::label(new, layout, account.owner);
                }
                self.credit(account.owner, (title.len + deposit).wrapping_sub(new.run.len()));
                self.hand_over(title, moved, request.len);
            };
            let resize = Resize { block, old_len: title.len, kept, request, kinds };
            // SAFETY: this call has the title, and the block is intact after a failure.
            let attempt = || unsafe { self.memory.resize(resize, on_move) };
            self.or_refuse(layout, Effort::Usual, attempt).ok_or_else(|| {
                self.credit(account.owner, deposit);
                AllocError::Full
            })
        };
        resized.inspect_err(|_| self.restore(title))
    }

    /// With guards the memory leaves the copy to this, which first looks at what it will overwrite.
    ///
    /// # Safety
    /// The caller owns both blocks, which have `kept` bytes. If they overlap, `new` is no higher.
    #[inline(always)]
    unsafe fn carry_over(&self, old: Held<'_>, new: Held<'_>, kept: usize, owner: usize) {
        let is_same_site = ptr::eq(old.site.annex, new.site.annex);
        // A grant that was resized has brought its contents along.
        if !O::GUARD_BLOCKS || is_same_site && old.site.lone_len.is_some() {
            return;
        }
        let is_around = is_same_site && new.run.start <= old.run.start;
        let start = if is_around { old.run.start.max(new.run.end) } else { old.run.start };
        // SAFETY: the caller owns all of these granules.
        unsafe {
            self.report_late_writes(new);
            if new.address::<O>() != old.address::<O>() {
                new.address::<O>().copy_from(old.address::<O>(), kept);
            }
            Guards::<O>::of(old.site).fill(Run { start, ..old.run }, owner);
        }
    }

    /// Resizes by way of a new block. That leaves the old one's guard alone, and shows the exact
    /// charge while nothing has changed.
    ///
    /// # Safety
    /// `title` is the caller's, for `old`. Both that block and `layout` have `kept` bytes.
    #[cold]
    unsafe fn replace(
        &self,
        title: Title,
        old: Held<'_>,
        kept: usize,
        (layout, kinds): (Layout, Kinds),
        account: Account,
    ) -> Result<Block, AllocError> {
        let (request, effort) = (Self::request(layout), Effort::Usual);
        let take = || self.memory.take(request, Scope { kinds, effort });
        let block = self.or_refuse(layout, effort, take).ok_or(AllocError::Full)?;
        let new = self.pay_for(block, layout, account, title.len, effort)?;
        self.credit(account.owner, title.len.saturating_sub(new.run.len()));
        // SAFETY: this call has just taken the new block, and the caller gives the old one up.
        unsafe {
            self.report_late_writes(new);
            block.as_ptr().copy_from_nonoverlapping(old.address::<O>(), kept);
            Self::label(new, layout, account.owner);
            self.retire(title);
            self.begin(block, request.len);
            self.discard_or_leave(old);
        }
        Ok(block)
    }
}
