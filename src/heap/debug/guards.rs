//! A pattern behind each block and in freed memory, which shows a write that should not have been.
//!
//! Each granule has a field, which says where in it the pattern is:
//!
//! | Value | Meaning |
//! |---|---|
//! | 0 | Nowhere that is known: the granule holds a user's bytes, or has never been freed |
//! | 1 + an offset | A live block ends there, and its guard begins |
//! | `freed` and up | Everywhere: the granule is in a freed block, and may be its [`FIRST`] or [`LAST`] |
//!
//! A block with its own grant has its size in their place, and is not filled, as it goes back.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;
use core::{fmt, slice};

use super::fields::Fields;
use super::owners::owners_in;
use crate::heap::memory::{Run, Site};
use crate::heap::{HeapOptions, annex};
use crate::sync::Word;

/// The least bytes of a guard. It goes on to the end of its granule.
pub const GUARD_BYTES: usize = 8;

/// No UTF-8 text holds it, and a word of them is no small number and no aligned pointer.
const PATTERN: u8 = 0xFD;

/// Which granule of a freed block this is.
const FIRST: usize = 1;
const LAST: usize = 2;

/// A write where none should be, for [`HeapOptions::on_damage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Damage {
    /// The address of the block. If the front of a freed block has been used again, this is where
    /// the rest begins.
    pub block: usize,
    /// Who asked for the block, or 0 without [`HeapOptions::OWNERS`].
    pub owner: usize,
    /// How many bytes from `block` the first changed byte is.
    pub offset: usize,
    /// What was written to.
    pub kind: DamageKind,
}

/// What a [`Damage`] has hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum DamageKind {
    /// The guard behind a live block.
    Overflow,
    /// A block that had been freed.
    WriteAfterFree,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { block, owner, offset, kind } = self;
        let what = match kind {
            DamageKind::Overflow => "past its end",
            DamageKind::WriteAfterFree => "after it was freed",
        };
        write!(f, "owner {owner}'s block at {block:#x} was written {what}, at offset {offset}")
    }
}

/// The guards of one site.
pub struct Guards<'a, O>(Site<'a>, PhantomData<O>);

impl<'a, O: HeapOptions> Guards<'a, O> {
    #[inline(always)]
    pub fn of(site: Site<'a>) -> Self {
        Self(site, PhantomData)
    }

    #[inline(always)]
    fn words(&self) -> Option<&'a [Word]> {
        self.0.annex.get(annex::patterns_offset::<O>(self.0.granules)..)
    }

    #[inline(always)]
    fn fields(&self) -> Fields<'a> {
        let words = self.words().filter(|_| self.0.lone_len.is_none());
        Fields::new(words, const { annex::pattern_bits::<O>() })
    }

    /// The word for the size of a block with its own grant.
    #[inline(always)]
    fn lone_size(&self) -> Option<&'a Word> {
        self.0.lone_len.and(self.words()?.first())
    }

    #[inline(always)]
    fn freed(&self) -> usize {
        self.fields().most() - FIRST - LAST
    }

    #[inline(always)]
    pub fn address(&self, position: usize) -> *mut u8 {
        self.0.blocks.wrapping_add(position * O::GRANULE)
    }

    /// The bytes of the guard behind a block of `size`.
    #[inline(always)]
    fn guard_len(size: usize) -> usize {
        GUARD_BYTES + (size + GUARD_BYTES).wrapping_neg() % O::GRANULE
    }

    /// The bytes that the live `block` was asked for with.
    pub fn size(&self, block: Run) -> Option<usize> {
        let size = match self.lone_size() {
            Some(size) => size.load(Relaxed),
            None => {
                let (end, field) =
                    self.fields().first_set(block).filter(|it| it.1 <= O::GRANULE)?;
                (end - block.start) * O::GRANULE + field - 1
            }
        };
        (size.saturating_add(GUARD_BYTES) <= block.len() * O::GRANULE).then_some(size)
    }

    /// Forgets what `block` held, and puts a guard behind its first `size` bytes.
    ///
    /// # Safety
    /// The caller owns the block, which has room for the guard.
    pub unsafe fn guard(&self, block: Run, size: usize) {
        self.lone_size().inspect(|word| word.store(size, Relaxed));
        self.fields().fill(block, 0);
        self.fields().set(block.start + size / O::GRANULE, size % O::GRANULE + 1);
        if self.0.may_touch {
            // SAFETY: the guard lies in the caller's block.
            unsafe {
                self.address(block.start).add(size).write_bytes(PATTERN, Self::guard_len(size))
            };
        }
    }

    /// The damage to the guard of the live block of `size` bytes at `position`.
    ///
    /// # Safety
    /// The caller has the block's title or has pinned it, and `size` is from [`Self::size`].
    pub unsafe fn overflow(&self, position: usize, size: usize) -> Option<Damage> {
        let block = Some(self.address(position)).filter(|_| self.0.may_touch)?;
        // SAFETY: `guard` wrote these bytes, and nobody may write them now.
        let offset = size + unsafe { first_change(block.add(size), Self::guard_len(size)) }?;
        let owner = owners_in::<O>(self.0).get(position);
        Some(Damage { block: block.addr(), owner, offset, kind: DamageKind::Overflow })
    }

    /// Fills `run`, which `owner` had and is about to be freed.
    ///
    /// # Safety
    /// The caller owns it.
    pub unsafe fn fill(&self, run: Run, owner: usize) {
        if run.is_empty() || self.0.lone_len.is_some() || !self.0.may_touch {
            return;
        }
        // SAFETY: the caller owns these granules.
        unsafe { self.address(run.start).write_bytes(PATTERN, run.len() * O::GRANULE) };
        owners_in::<O>(self.0).fill(run, owner);
        self.fields().fill(run, self.freed());
        self.fields().set(run.end - 1, self.freed() | LAST);
        self.fields().set(run.start, self.fields().get(run.start) | FIRST);
    }

    /// The first granule in `run` that is in a freed block.
    pub fn next_freed(&self, mut run: Run) -> Option<usize> {
        loop {
            let (position, field) = self.fields().first_set(run)?;
            if field >= self.freed() {
                return Some(position);
            }
            run.start = position + 1;
        }
    }

    /// The granules from the start of `run` that are in freed blocks.
    pub fn freed_front(&self, run: Run) -> Run {
        let end = (run.start..run.end).find(|&it| self.fields().get(it) < self.freed());
        Run { end: end.unwrap_or(run.end), ..run }
    }

    /// The first damage to freed memory in `run`, and the end of the block that it is in.
    ///
    /// # Safety
    /// The caller owns `run`.
    pub unsafe fn late_write(&self, mut run: Run) -> Option<(Damage, usize)> {
        while let Some(start) = self.next_freed(run).filter(|_| self.0.may_touch) {
            let filled = self.freed_front(Run { start, ..run });
            // SAFETY: `fill` wrote these granules, and they are the caller's.
            let change = unsafe { first_change(self.address(start), filled.len() * O::GRANULE) };
            if let Some(offset) = change {
                return Some(self.describe(start + offset / O::GRANULE, offset % O::GRANULE));
            }
            run.start = filled.end.max(start + 1);
        }
        None
    }

    /// Finds the freed block around a changed byte, `offset` into the granule at `position`.
    #[cold]
    fn describe(&self, position: usize, offset: usize) -> (Damage, usize) {
        let lacks = |it, flag| self.fields().get(it) & (self.freed() | flag) == self.freed();
        let joins_next = |&it: &usize| lacks(it, LAST) && lacks(it + 1, FIRST);
        let start = position - (0..position).rev().take_while(joins_next).count();
        let last = position + (position..self.0.granules).take_while(joins_next).count();
        let damage = Damage {
            block: self.address(start).addr(),
            owner: owners_in::<O>(self.0).get(position),
            offset: (position - start) * O::GRANULE + offset,
            kind: DamageKind::WriteAfterFree,
        };
        (damage, last + 1)
    }
}

/// The first of the `len` bytes at `first` that is not the pattern.
///
/// # Safety
/// They are initialised, and nobody writes them meanwhile.
unsafe fn first_change(first: *const u8, len: usize) -> Option<usize> {
    // SAFETY: the caller lends the bytes.
    let bytes = unsafe { slice::from_raw_parts(first, len) };
    // SAFETY: any bytes are a word.
    let (head, words, tail) = unsafe { bytes.align_to::<usize>() };
    let is_intact = |bytes: &[u8]| bytes.iter().all(|&byte| byte == PATTERN);
    let word = usize::from_ne_bytes([PATTERN; size_of::<usize>()]);
    if is_intact(head) && words.iter().all(|&it| it == word) && is_intact(tail) {
        return None;
    }
    bytes.iter().position(|&byte| byte != PATTERN)
}
