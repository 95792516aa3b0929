//! *Lone* blocks: long ones that have a grant of their own, in a heap that gives memory back.
//!
//! Such a block needs no tables, only a record. Records last as long as the heap, and are used
//! again. There is at most one for each mebibyte, so a list is quick beside fetching a grant.
//!
//! A length that is needed again after its grant went back is likely to recur, so it gets a region.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::adding::{addresses, padding};
use super::giving_back::give_back;
use super::growth::ask;
use super::resize::{Resize, copy};
use super::{Effort, Grant, Kinds, Memory, Request, Scope};
use crate::heap::options::without_unwinding;
use crate::heap::{HeapOptions, annex};
use crate::sync::{Pointer, Word, clear_table};
use crate::tuning::heap::{LONE_BYTES, RECURRING_BYTES};

type Block = NonNull<u8>;

/// The records that are fetched together.
const RECORDS_AT_ONCE: usize = if cfg!(tensorheap_narrow) { 1 } else { 32 };

/// [`HeapOptions::resize_grant`] keeps alignments up to this.
const KEPT_ALIGNMENT: usize = 4096;

pub struct Lones {
    records: Pointer<Record>,
    /// The granules of all lone blocks, now and at most.
    pub granules: Word,
    pub peak: Word,
    /// The granules of the longest block that has gone back since the last trim, of those that a
    /// region may be fetched for. It is a hint.
    longest_returned: Word,
}

impl Lones {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        let [granules, peak, longest_returned] = [0; 3].map(Word::new);
        Self { records: Pointer::null(), granules, peak, longest_returned }
    }

    pub fn forget_returns(&self) {
        self.longest_returned.store(0, Relaxed);
    }

    fn count(&self, old: usize, new: usize) {
        let change = new.wrapping_sub(old);
        self.peak.fetch_max(self.granules.fetch_add(change, Relaxed).wrapping_add(change), Relaxed);
    }
}

/// An annex for one granule follows it. Only the block's owner writes it.
#[repr(C)]
pub struct Record {
    /// Null unless the block is there.
    block: Pointer<u8>,
    /// The block's granules, or 0 if the record is idle. Whoever raises it from 0 owns the record.
    len: Word,
    base: Pointer<u8>,
    grant_len: Word,
    is_fresh: Word,
    next: Pointer<Record>,
    /// The grant that holds the records up to this one in the list, if this is the last of them.
    own_grant: (*mut u8, usize),
}

/// A record, by a pointer that reaches its annex.
#[derive(Clone, Copy)]
pub struct Lone<'a>(NonNull<Record>, core::marker::PhantomData<&'a Record>);

impl<'a> Lone<'a> {
    fn at(record: *mut Record) -> Option<Self> {
        NonNull::new(record).map(|record| Self(record, core::marker::PhantomData))
    }

    fn record(self) -> &'a Record {
        // SAFETY: a record is complete before it is listed, and lasts as long as its heap.
        unsafe { self.0.as_ref() }
    }

    pub fn block(self) -> *mut u8 {
        self.record().block.load(Relaxed)
    }

    pub fn len(self) -> usize {
        self.record().len.load(Relaxed)
    }

    pub fn annex(self) -> NonNull<Word> {
        // SAFETY: it follows the record, in the same grant.
        unsafe { self.0.add(1).cast() }
    }

    /// Records a block of `len` granules, `skip` bytes into `grant`.
    fn hold(self, grant: &Grant, skip: usize, len: usize) -> Option<Block> {
        let (record, block) = (self.record(), grant.base.wrapping_add(skip));
        record.base.store(grant.base, Relaxed);
        record.grant_len.store(grant.len, Relaxed);
        record.len.store(len, Relaxed);
        record.block.store(block, Relaxed);
        NonNull::new(block)
    }

    fn retire(self) {
        // Releases the record to `idle_record`.
        self.record().len.store(0, Release);
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    const RECORD_BYTES: usize = size_of::<Record>() + annex::words::<O>(1) * size_of::<Word>();

    #[inline(always)]
    pub(super) fn is_lone(request: Request) -> bool {
        O::GIVES_BACK && request.len >= LONE_BYTES.div_ceil(O::GRANULE)
    }

    #[inline(always)]
    pub(super) fn lones(&self) -> Option<&Lones> {
        Some(&O::GIVES_BACK.then(|| self.first())??.loan()?.lones)
    }

    /// Every record, idle or not.
    #[inline(always)]
    pub(super) fn records(&self) -> impl Iterator<Item = Lone<'_>> {
        // Acquires from `fetch_records`.
        let first = self.lones().and_then(|lones| Lone::at(lones.records.load(Acquire)));
        core::iter::successors(first, |lone| Lone::at(lone.record().next.load(Relaxed)))
    }

    /// The lone block that starts at `pointer`. Wait-free.
    #[inline(always)]
    pub(super) fn lone_at(&self, pointer: *const u8) -> Option<Lone<'_>> {
        if !O::GIVES_BACK || pointer.is_null() {
            return None;
        }
        self.records().find(|lone| lone.block().addr() == pointer.addr())
    }

    pub(super) fn is_fresh_lone(&self, block: Block) -> bool {
        self.lone_at(block.as_ptr()).is_some_and(|lone| lone.record().is_fresh.load(Relaxed) != 0)
    }

    /// Takes a record, for a block of `len` granules.
    fn idle_record(&self, len: usize) -> Option<Lone<'_>> {
        // Acquires from `retire`.
        let claim = |lone: &Lone<'_>| {
            lone.len() == 0 && lone.record().len.compare_exchange(0, len, Acquire, Relaxed).is_ok()
        };
        loop {
            if let Some(lone) = self.records().find(claim) {
                return Some(lone);
            }
            self.fetch_records()?;
        }
    }

    fn fetch_records(&self) -> Option<()> {
        let (lones, needed) =
            (self.lones()?, RECORDS_AT_ONCE * Self::RECORD_BYTES + align_of::<Record>());
        let grant = Self::usable(ask::<O>(needed, needed)?, needed)?;
        let first = grant.base.wrapping_add(padding(grant.base, align_of::<Record>()));
        let at = |index: usize| first.wrapping_add(index * Self::RECORD_BYTES).cast::<Record>();
        for index in 0..RECORDS_AT_ONCE {
            let own_grant = if index + 1 == RECORDS_AT_ONCE {
                (grant.base, grant.len)
            } else {
                (ptr::null_mut(), 0)
            };
            let ([block, base], [len, grant_len, is_fresh]) =
                ([Pointer::null(), Pointer::null()], [0; 3].map(Word::new));
            let record =
                Record { block, len, base, grant_len, is_fresh, next: Pointer::null(), own_grant };
            record.next.store(at(index + 1), Relaxed);
            // SAFETY: the grant has room for these records, each with its annex.
            unsafe {
                at(index).write(record);
                clear_table(at(index).add(1).cast(), annex::words::<O>(1));
            }
        }
        let last = Lone::at(at(RECORDS_AT_ONCE - 1))?.record();
        loop {
            let others = lones.records.load(Acquire);
            last.next.store(others, Relaxed);
            // Releases the records to `records`.
            if lones.records.compare_exchange(others, at(0), AcqRel, Relaxed).is_ok() {
                return Some(());
            }
        }
    }

    /// `grant`, if it has `len` bytes for an ordinary request. Otherwise it goes back.
    fn usable(grant: Grant, len: usize) -> Option<Grant> {
        addresses(grant.base, grant.len).ok()?;
        if grant.len < len || grant.traits.is_reserved {
            // SAFETY: it is a whole grant, which nothing has used.
            unsafe { give_back::<O>(grant.base, grant.len) };
            return None;
        }
        Some(grant)
    }

    /// Fetches a grant for the block alone, if it is long enough for that and does not recur. The
    /// grant has `spare` bytes more, if they can be had.
    #[inline(always)]
    pub(super) fn take_lone(&self, request: Request, spare: usize) -> Option<Block> {
        // Where grants join, a long block at the end of the range grows in place and goes back too.
        if !Self::is_lone(request) || self.last()?.is_open() {
            return None;
        }
        if request.len <= self.lones()?.longest_returned.load(Relaxed) {
            return None;
        }
        let align = request.align_mask.checked_add(1)?.checked_mul(O::GRANULE)?;
        let least = request
            .len
            .checked_mul(O::GRANULE)?
            .checked_add(align - 1)
            .filter(|&it| it <= isize::MAX as usize)?;
        let lone = self.idle_record(request.len)?;
        let Some(grant) =
            ask::<O>(least.saturating_add(spare), least).and_then(|it| Self::usable(it, least))
        else {
            lone.retire();
            return None;
        };
        lone.record().is_fresh.store(grant.traits.is_zeroed.into(), Relaxed);
        self.lones()?.count(0, request.len);
        lone.hold(&grant, padding(grant.base, align), request.len)
    }

    /// # Safety
    /// If a lone block starts at `block`, the caller owns it, and does not use it again.
    #[inline(always)]
    pub(super) unsafe fn give_lone(&self, block: *mut u8) {
        let Some((lones, lone)) = self.lones().zip(self.lone_at(block)) else { return };
        let (base, len) = (lone.record().base.load(Relaxed), lone.record().grant_len.load(Relaxed));
        lones.count(lone.len(), 0);
        if lone.len() <= RECURRING_BYTES.min(O::MAX_GROWTH) / O::GRANULE {
            lones.longest_returned.fetch_max(lone.len(), Relaxed);
        }
        // First, as the address may be granted again at once.
        lone.record().block.store(ptr::null_mut(), Relaxed);
        lone.retire();
        // SAFETY: it is a whole grant, whose one block the caller gives up.
        unsafe { give_back::<O>(base, len) };
    }

    /// # Safety
    /// As for [`Self::resize`], if a lone block starts there.
    #[inline(always)]
    pub(super) unsafe fn resize_lone(
        &self,
        resize: &Resize,
        on_move: &impl Fn(Block),
    ) -> Option<Block> {
        let (lones, lone) = self.lones().zip(self.lone_at(resize.block.as_ptr()))?;
        let (Resize { request, kinds, .. }, record) = (*resize, lone.record());
        let (block, base) = (NonNull::new(lone.block())?, NonNull::new(record.base.load(Relaxed))?);
        let (skip, grant_len) =
            (block.addr().get() - base.addr().get(), record.grant_len.load(Relaxed));
        let needed = request
            .len
            .checked_mul(O::GRANULE)?
            .checked_add(skip)
            .filter(|&it| it <= isize::MAX as usize)?;
        let may_stay =
            kinds == Kinds::NONE && (block.addr().get() / O::GRANULE) & request.align_mask == 0;
        let stay = |grant: &Grant| {
            lones.count(lone.len(), request.len);
            lone.hold(grant, skip, request.len).inspect(|&block| on_move(block))
        };
        // SAFETY: the record names a whole grant, whose one block is the caller's.
        unsafe {
            let own = Grant::raw(base.as_ptr(), grant_len);
            if may_stay && (grant_len / 4 * 3..=grant_len).contains(&needed) {
                return stay(&own);
            }
            if may_stay
                && Self::is_lone(request)
                && request.align_mask < KEPT_ALIGNMENT / O::GRANULE
            {
                // The old address may be granted again before the function returns.
                record.block.store(ptr::null_mut(), Relaxed);
                match without_unwinding(|| O::resize_grant(base, grant_len, needed)) {
                    Some(grant) => return stay(&grant),
                    None => record.block.store(block.as_ptr(), Relaxed),
                }
            }
            // With room to spare, a block that grows in small steps is seldom copied.
            let is_growing = kinds == Kinds::NONE && request.len > lone.len();
            let roomy = is_growing.then(|| self.take_lone(request, needed / 4)).flatten();
            let Some(moved) =
                roomy.or_else(|| self.take(request, Scope { kinds, effort: Effort::Usual }))
            else {
                return (may_stay && needed <= grant_len).then(|| stay(&own))?;
            };
            copy::<O>(block, moved, resize);
            on_move(moved);
            self.give_lone(block.as_ptr());
            Some(moved)
        }
    }

    /// # Safety
    /// The heap is being dropped.
    pub(super) unsafe fn give_back_lones(&self) {
        // The list has read each record's link before the record is returned here.
        for lone in self.records() {
            let (record, own) = (lone.record(), lone.record().own_grant);
            // SAFETY: both are whole grants, and the caller uses neither again.
            unsafe {
                if !lone.block().is_null() {
                    give_back::<O>(record.base.load(Relaxed), record.grant_len.load(Relaxed));
                }
                give_back::<O>(own.0, own.1);
            }
        }
    }
}
