//! Returning memory to where it came from, in a heap with [`HeapOptions::GIVES_BACK`].
//!
//! A stopped call may go on to read any table, so tables stay until the heap is dropped. What goes
//! back is a region's blocks, and whoever returns them first takes them as one block, like any other
//! caller. That needs no protocol of its own. The tables then wait, with every granule in use, for
//! another grant of the same length, or for their range to be extended again.
//!
//! Without a trim, regions go back only after a *fall* in the use of the whole heap, which [`Trend`]
//! tells from a swing.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::adding::{addresses, padding};
use super::growth::ask;
use super::header::Added;
use super::list::nodes;
use super::lone::Lones;
use super::trend::Trend;
use super::{Grant, Memory, Run, Site, Sizing, WIDTH};
use crate::heap::options::without_unwinding;
use crate::heap::region::{Large, Place};
use crate::heap::{HeapOptions, RegionError, annex};
use crate::sync::{Pointer, Word};
use crate::tuning::heap::KEPT_BYTES;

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
    /// Not 0 while the region may be emptying, and reports its last free.
    is_awaited: Word,
    /// Of these two, only the first region's are used.
    trend: Trend,
    pub lones: Lones,
}

impl Loan {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        let [form, len, is_awaited] = [0; 3].map(Word::new);
        Self {
            form,
            base: Pointer::null(),
            len,
            is_awaited,
            trend: Trend::new(),
            lones: Lones::new(),
        }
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
        self.loan().inspect(|loan| loan.record(form, grant));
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
                        region.loan().inspect(|loan| loan.record(form::APART, grant));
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
    pub(super) fn give_back_spare(&self, region: Added<'_, O>, kept: usize) {
        let (Some(loan), present) = (region.loan(), region.present()) else { return };
        match (loan.form(), region.region().start_of_tail(present)) {
            (form::APART, 0) => self.give_back_blocks(region, loan),
            (form::EXTENDABLE, tail) => self.give_back_end(region, tail.max(kept / O::GRANULE)),
            _ => {}
        }
    }

    /// Forgets how the heap's use has swung.
    pub(super) fn forget_swings(&self) {
        if let Some(loan) = self.first().and_then(Added::loan) {
            loan.trend.forget();
            loan.lones.forget_returns();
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
            && let Some(Loan { trend, .. }) = self.first().and_then(Added::loan)
            && trend.is_due::<O>(len, capacity)
        {
            self.await_if_fallen(trend, capacity);
        }
    }

    /// Cached blocks would keep an emptying region for ever, so after a fall it caches none.
    #[cold]
    #[inline(never)]
    fn await_if_fallen(&self, trend: &Trend, capacity: usize) {
        let lent = || {
            self.added().filter(|it| it.traits().is_grown && it.present() > 0).filter_map(Large::at)
        };
        let taken = lent().map(|it| it.place().present().saturating_sub(it.free_in_bulk())).sum();
        let stacked = lent().map(Large::stacked).sum();
        if !trend.has_fallen_to::<O>(taken, stacked, capacity) {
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
        if !region.is_awaited() {
            return;
        }
        region.region().keep_listening(region.present());
        if region.region().start_of_tail(region.present()) == 0 {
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
