//! Returning memory to where it came from, in a heap with [`HeapOptions::GIVES_BACK`].
//!
//! A stopped call may go on to read any table, so tables stay until the heap is dropped. What goes
//! back is a region's blocks, and whoever returns them first takes them as one block, like any other
//! caller. That needs no protocol of its own. The tables then wait, with every granule in use, for
//! another grant of the same length, or for their range to be extended again.
//!
//! Without a trim, regions go back only after a *fall* in the use of the whole heap, which [`Tide`]
//! tells from a swing.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::adding::{addresses, padding};
use super::growth::ask;
use super::header::Added;
use super::list::nodes;
use super::lone::Lones;
use super::{Grant, Memory, Run, Site, Sizing, WIDTH};
use crate::heap::options::without_unwinding;
use crate::heap::region::{Large, Place};
use crate::heap::{HeapOptions, RegionError, annex};
use crate::sync::{Pointer, Word};
use crate::tuning::heap::{FALL_SHARE, KEPT_BYTES, LONGEST_STACKED, SWING_BYTES, SWING_LOOKS};

/// The end of a range goes back from a multiple of this, which is a whole number of pages anywhere.
const CUT: usize = if cfg!(tensorheap_narrow) { 8 } else { 64 << 10 };

/// The values of [`Loan::form`]. 0 is a region of the user's, or a later piece of a long grant.
mod form {
    /// One grant holds the tables and then the blocks.
    pub const WITH_TABLES: usize = 1;
    /// The same, and the range ends where the blocks now do.
    pub const EXTENDABLE: usize = 2;
    /// The blocks and the tables have a grant each.
    pub const APART: usize = 3;
    /// The same, but the blocks have gone back.
    pub const IDLE: usize = 4;
    /// The same, and a call is fetching new ones.
    pub const REVIVING: usize = 5;
}

/// What a region owes to `grow`.
pub struct Loan {
    form: Word,
    base: Pointer<u8>,
    len: Word,
    /// By how many granules [`Large::free_in_bulk`] overstates, as it counts whole words of tokens.
    surplus: Word,
    /// Not 0 while the region may be emptying, and reports its last free.
    is_awaited: Word,
    /// Of these two, only the first region's are used.
    tide: Tide,
    pub lones: Lones,
}

impl Loan {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        let [form, len, surplus, is_awaited, freed, high, low] = [0; 7].map(Word::new);
        let tide = Tide { freed, high, low };
        Self { form, base: Pointer::null(), len, surplus, is_awaited, tide, lones: Lones::new() }
    }

    fn record(&self, form: usize, grant: &Grant) {
        self.base.store(grant.base, Relaxed);
        self.len.store(grant.len, Relaxed);
        // Releases the grant to `form`.
        self.form.store(form, Release);
    }

    fn form(&self) -> usize {
        // Acquires from `record`.
        self.form.load(Acquire)
    }
}

/// How the use of a heap has moved, in granules. These are hints, and calls that race may lose an update.
///
/// Use that has come back once is likely to come back again. So a fall counts only if it goes below
/// the last one, or is too deep for a swing.
struct Tide {
    /// What was freed in bulk since the last look.
    freed: Word,
    /// The highest use since the last fall.
    high: Word,
    /// The complement of the use at the last fall, so that a new heap's 0 is above any use.
    low: Word,
}

impl Tide {
    /// The two marks. Regions may have gone back since they were set.
    #[inline(always)]
    fn marks(&self, capacity: usize) -> (usize, usize) {
        (self.high.load(Relaxed).min(capacity), !self.low.load(Relaxed))
    }

    fn set_marks(&self, high: usize, low: usize) {
        self.high.store(high, Relaxed);
        self.low.store(!low, Relaxed);
    }

    /// The deepest swing from `high`.
    #[inline(always)]
    fn swing<O: HeapOptions>(high: usize) -> usize {
        (high / 2).max(SWING_BYTES / O::GRANULE)
    }

    /// Counts `len` granules that were freed in bulk, and returns whether it is time to look at the use.
    #[inline(always)]
    fn is_due<O: HeapOptions>(&self, len: usize, capacity: usize) -> bool {
        let ((high, low), step) = (self.marks(capacity), capacity / FALL_SHARE);
        let has_risen = high.saturating_sub(low) > step;
        let freed = self.freed.load(Relaxed).saturating_add(len);
        let is_due = freed >= step && !(has_risen && freed < Self::swing::<O>(high) / SWING_LOOKS);
        self.freed.store(if is_due { 0 } else { freed }, Relaxed);
        is_due
    }

    /// Records that `taken` granules are in use or `stacked`, and returns whether that is a fall.
    fn has_fallen_to<O: HeapOptions>(&self, taken: usize, stacked: usize, capacity: usize) -> bool {
        // A free to a stack causes no look, so stacked blocks may have been in use since the last one.
        let (high, low) = self.marks(capacity);
        let (high, used) = (high.max(taken), taken.saturating_sub(stacked));
        let is_lowest = high.min(low).saturating_sub(used) > capacity / FALL_SHARE;
        let swing = Self::swing::<O>(high);
        if is_lowest || high - used > swing {
            self.set_marks(used, used);
            return true;
        }
        self.set_marks(high, low);
        if high > swing {
            // The nearer a deep fall is, the sooner the next look comes, as few frees may be left.
            self.freed.store((high - used) / SWING_LOOKS, Relaxed);
        }
        false
    }
}

/// # Safety
/// As for [`HeapOptions::give_back`].
pub(super) unsafe fn give_back<O: HeapOptions>(base: *mut u8, len: usize) {
    // SAFETY: the caller keeps that function's contract.
    NonNull::new(base).inspect(|&base| without_unwinding(|| unsafe { O::give_back(base, len) }));
}

impl<O: HeapOptions> Added<'_, O> {
    #[inline(always)]
    pub(super) fn is_awaited(self) -> bool {
        self.loan().is_some_and(|loan| loan.is_awaited.load(Relaxed) != 0)
    }

    /// Records that this region's tables and blocks are `grant`, which came from `grow`.
    pub(super) fn borrow_with_tables(self, grant: &Grant) {
        let form = if self.is_open() { form::EXTENDABLE } else { form::WITH_TABLES };
        self.borrow(form, grant);
    }

    /// Starts the loan of a new region, which is empty.
    fn borrow(self, form: usize, grant: &Grant) {
        if let Some(loan) = self.loan() {
            let free = Large::at(self).map_or(0, Large::free_in_bulk);
            loan.surplus.store(free.saturating_sub(self.present()), Relaxed);
            loan.record(form, grant);
        }
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Adds a grant from `grow`, so that its blocks can go back alone if that is possible.
    pub(super) fn add_borrowed(&self, grant: &Grant) -> bool {
        let granules = grant.len / O::GRANULE;
        if O::GIVES_BACK && (2..=Sizing::<O>::MOST_GRANULES).contains(&granules) {
            let needed = Sizing::<O>::bookkeeping_size(grant.len);
            if let Some(tables) = ask::<O>(needed, needed) {
                match self.add_apart(grant, &tables) {
                    Ok(region) => {
                        region.borrow(form::APART, grant);
                        return true;
                    }
                    Err(RegionError::Overlaps) => return false,
                    // SAFETY: it is a whole grant, which nothing has used.
                    Err(_) => unsafe { give_back::<O>(tables.base, tables.len) },
                }
            }
        }
        let region = self.add_whole(grant).inspect(|region| region.borrow_with_tables(grant));
        if O::GIVES_BACK && region == Err(RegionError::TooSmall) {
            // SAFETY: likewise.
            unsafe { give_back::<O>(grant.base, grant.len) };
        }
        region.is_ok()
    }

    /// Fetches new blocks for tables that are idle and have `granules` or more.
    ///
    /// # Errors
    /// If there are no such tables or no such grant. A grant that did not suit is the caller's.
    pub(super) fn revive(&self, granules: usize) -> Result<(), Option<Grant>> {
        let mut refused = usize::MAX;
        for region in self.added().take_while(|_| O::GIVES_BACK) {
            let Some(loan) = region.loan().filter(|loan| loan.form() == form::IDLE) else {
                continue;
            };
            // Acquires the withheld blocks from `give_back_blocks`.
            let claim = || loan.form.compare_exchange(form::IDLE, form::REVIVING, AcqRel, Relaxed);
            if !(granules..refused).contains(&region.granules()) || claim().is_err() {
                continue;
            }
            let len = loan.len.load(Relaxed);
            match ask::<O>(len, len) {
                Some(grant) if self.move_blocks(region, &grant) => {
                    loan.record(form::APART, &grant);
                    region.note_contents(grant.traits);
                    self.supply(region, Run::at(0, region.granules()));
                    return Ok(());
                }
                grant => {
                    // Releases the withheld blocks to the next claim.
                    loan.form.store(form::IDLE, Release);
                    grant.map_or(Ok(()), |grant| Err(Some(grant)))?;
                    refused = region.granules();
                }
            }
        }
        Err(None)
    }

    /// Makes `grant` the blocks of an idle region, if it suits.
    fn move_blocks(&self, region: Added<'_, O>, grant: &Grant) -> bool {
        let (skip, span) = (padding(grant.base, O::GRANULE), &region.header().blocks);
        let suits = addresses(grant.base, grant.len).is_ok()
            && grant.len.saturating_sub(skip) >= span.len()
            && region.traits().goes_with::<O>(grant.traits);
        suits
            && self
                .edit(|editor| {
                    self.vacant(grant.base, grant.len, editor)?;
                    span.move_to(grant.base.wrapping_add(skip));
                    editor.inspect(|editor| editor.insert(nodes(region)[0]));
                    Ok::<(), RegionError>(())
                })
                .is_ok()
    }

    /// Gives back what `region` can spare beyond its first `kept` bytes. Its caches are empty.
    ///
    /// A trim keeps nothing, and the heap then forgets how its use has swung.
    pub(super) fn give_back_spare(&self, region: Added<'_, O>, kept: usize) {
        let (Some(loan), present) = (region.loan(), region.present()) else { return };
        if kept == 0 {
            loan.tide.set_marks(0, usize::MAX);
            loan.lones.forget_returns();
        }
        match (loan.form(), region.region().start_of_tail(present)) {
            (form::APART, 0) => self.give_back_blocks(region, loan),
            (form::EXTENDABLE, tail) => self.give_back_end(region, tail.max(kept / O::GRANULE)),
            _ => {}
        }
    }

    fn give_back_blocks(&self, region: Added<'_, O>, loan: &Loan) {
        // This acquires from the free that brought the blocks, so the loan is theirs.
        if !region.region().withhold(Run::at(0, region.granules())) {
            return;
        }
        annex::forget::<O>(Site::of(region).annex, region.granules(), 0, region.granules());
        self.edit(|editor| {
            editor.inspect(|editor| editor.remove(nodes(region)[0]));
            region.header().blocks.move_to(ptr::null_mut());
        });
        self.shared().inspect(|shared| _ = shared.capacity.fetch_sub(region.granules(), SeqCst));
        let (base, len) = (loan.base.load(Relaxed), loan.len.load(Relaxed));
        // Releases the withheld blocks to `revive`.
        loan.form.store(form::IDLE, Release);
        // SAFETY: it is a whole grant. This call owns every block in it, and nothing names it now.
        unsafe { give_back::<O>(base, len) };
    }

    /// Shortens an extendable region to about `granules`.
    fn give_back_end(&self, region: Added<'_, O>, granules: usize) {
        let (span, blocks) = (&region.header().blocks, region.blocks());
        let (old, least) =
            (span.len(), granules.max(1).next_multiple_of(WIDTH).saturating_mul(O::GRANULE));
        let new = least.saturating_add(padding(blocks.wrapping_add(least), CUT));
        let run = Run { start: region.granules_in(new), end: region.granules_in(old) };
        if new >= old || run.is_empty() || !region.region().withhold(run) {
            return;
        }
        annex::forget::<O>(Site::of(region).annex, region.granules(), run.start, run.end);
        if !span.resize(old, new) {
            // A grant has joined meanwhile, so this is no longer the end.
            region.region().release(run);
            return;
        }
        self.shared().inspect(|shared| _ = shared.capacity.fetch_sub(run.len(), SeqCst));
        // SAFETY: it is the end of the range. This call owns every block in it, and nothing names it now.
        unsafe { give_back::<O>(blocks.wrapping_add(new), old - new) };
    }

    /// The granules of all added regions, if that is more than the heap always keeps.
    #[inline(always)]
    fn plenty(&self) -> Option<usize> {
        Some(self.shared()?.granules()).filter(|&it| it > KEPT_BYTES / O::GRANULE)
    }

    /// Counts granules that were freed in bulk, to notice a heap that is being emptied.
    #[inline(always)]
    pub(super) fn count_freed(&self, region: Added<'_, O>, len: usize) {
        if O::GIVES_BACK
            && region.traits().is_grown
            && let Some(capacity) = self.plenty()
            && let Some(Loan { tide, .. }) = self.first().and_then(Added::loan)
            && tide.is_due::<O>(len, capacity)
        {
            self.await_if_fallen(tide, capacity);
        }
    }

    /// Cached blocks would keep an emptying region for ever, so after a fall it caches none.
    #[cold]
    #[inline(never)]
    fn await_if_fallen(&self, tide: &Tide, capacity: usize) {
        let lent = || {
            self.added().filter(|it| it.traits().is_grown && it.present() > 0).filter_map(Large::at)
        };
        let (mut taken, mut stacked) = (0_usize, 0_usize);
        for large in lent() {
            let region = large.place();
            let surplus = region.loan().map_or(0, |loan| loan.surplus.load(Relaxed));
            let free = large.free_in_bulk().saturating_sub(surplus);
            taken = taken.saturating_add(region.present().saturating_sub(free));
            // The longer entries are spare runs, which are free in bulk.
            let blocks =
                region.region().cached().map(Run::len).filter(|&len| len <= LONGEST_STACKED);
            stacked = blocks.fold(stacked, usize::saturating_add);
        }
        if !tide.has_fallen_to::<O>(taken, stacked, capacity) {
            return;
        }
        for region in lent().map(Large::place).take_while(|_| self.plenty().is_some()) {
            region.region().drain();
            self.give_back_spare(region, KEPT_BYTES);
            if let Some(loan) = region.loan().filter(|_| region.present() > 0) {
                loan.is_awaited.store(1, Relaxed);
                region.region().listen_for(region.present());
                self.give_back_if_awaited(region);
            }
        }
    }

    /// Gives back a region that was awaited, if it is empty now.
    #[inline(always)]
    pub(super) fn give_back_if_awaited(&self, region: Added<'_, O>) {
        if region.is_awaited() && region.region().start_of_tail(region.present()) == 0 {
            self.stop_awaiting(region);
            if self.plenty().is_some() {
                self.give_back_spare(region, KEPT_BYTES);
            }
        }
    }

    /// Requests have come back to the region, so it will not be emptied.
    #[inline(always)]
    pub(super) fn stop_awaiting(&self, region: Added<'_, O>) {
        if let Some(loan) = region.loan().filter(|loan| loan.is_awaited.load(Relaxed) != 0) {
            loan.is_awaited.store(0, Relaxed);
            region.region().stop_listening();
        }
    }
}

impl<const N: usize, O: HeapOptions> Drop for Memory<N, O> {
    #[inline]
    fn drop(&mut self) {
        let Some(newest) = O::GIVES_BACK.then(|| self.last()).flatten() else { return };
        // SAFETY: no call is in progress, and no block outlives its heap. Each header is read before
        // the grant that holds it goes back, as a grant begins with its earliest region.
        unsafe {
            self.give_back_lones();
            for region in newest.backwards() {
                let (Some(loan), header) = (region.loan(), region.header()) else { return };
                let (form, tables) = (loan.form(), (header.tables.start(), header.tables.len()));
                let (base, len) = (loan.base.load(Relaxed), loan.len.load(Relaxed));
                match form {
                    form::WITH_TABLES | form::APART => give_back::<O>(base, len),
                    form::EXTENDABLE => give_back::<O>(base, tables.1 + header.blocks.len()),
                    _ => {}
                }
                if form >= form::APART {
                    give_back::<O>(tables.0, tables.1);
                }
            }
        }
    }
}
