//! The stacks of a large region: for each class of length, the blocks that were freed last.
//!
//! Each slot is a token: one more than a position, or 0. A stack's *height* is a hint. A race can
//! leave a vacant slot below it, which costs a miss, or a full one above it, which a later push
//! passes. Its *limit* only rises, to a fixed depth, and no slot past it is ever used. So a drain
//! that goes by the slots finds every block.
//!
//! For speed, the height is written after the slot: an atomic update would wait for an earlier write.

use core::marker::PhantomData;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::Head;
use super::shape::{STACK_HEADS, Shape};
use crate::sync::{Hint, LongHint, Slot, Word, write_then_read};
pub(crate) use crate::tuning::heap::EXACT_LENGTHS;
use crate::tuning::heap::{LONGEST_STACKED, STACK_WEIGHTS};

/// The classes for each doubling above the exact lengths.
const STEPS: usize = EXACT_LENGTHS / 2;

pub const MOST_CLASSES: usize = class_of(LONGEST_STACKED) + 1;

const _: () = assert!(EXACT_LENGTHS.is_power_of_two() && LONGEST_STACKED >= EXACT_LENGTHS);

/// The lengths of a class above the exact ones differ in so many low bits.
#[inline(always)]
const fn spread(len: usize) -> u32 {
    ((len - 1) | (EXACT_LENGTHS - 1)).ilog2() - STEPS.ilog2()
}

#[inline(always)]
pub const fn class_of(len: usize) -> usize {
    spread(len) as usize * STEPS + ((len - 1) >> spread(len))
}

/// The length of the blocks in `class`.
#[allow(clippy::modulo_one, reason = "the model profile has one class for each doubling")]
pub const fn len_of(class: usize) -> usize {
    if class < EXACT_LENGTHS {
        class + 1
    } else {
        (class % STEPS + STEPS + 1) << (class / STEPS - 1)
    }
}

/// The length of the class that holds `len`.
#[inline(always)]
pub const fn round(len: usize) -> usize {
    ((len - 1) | ((1 << spread(len)) - 1)) + 1
}

/// The length of the longest class that `len` holds.
pub const fn round_down(len: usize) -> usize {
    len >> spread(len + 1) << spread(len + 1)
}

/// How deep the stack of an exact length is, beside the others.
pub const fn weight(class: usize) -> usize {
    STACK_WEIGHTS[(usize::BITS - class.leading_zeros()) as usize]
}

/// The sum of those weights.
pub const WEIGHTS: usize = {
    let (mut sum, mut class) = (0, 0);
    while class < EXACT_LENGTHS {
        assert!(weight(class).is_multiple_of(2), "a stack has one slot less, and an odd depth");
        (sum, class) = (sum + weight(class), class + 1);
    }
    sum
};

/// The position from which short blocks stay off the stacks. It is a hint, and is stored negated, so
/// that zero is no ceiling and one addition tests a block.
#[repr(transparent)]
pub struct Ceiling(Word);

impl Ceiling {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self(Word::new(0))
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn excludes(&self, position: usize) -> bool {
        self.0.load(Relaxed).checked_add(position).is_none()
    }

    /// It writes only a change, as every core reads this cache line.
    #[inline(always)]
    pub fn set(&self, position: usize) {
        if self.0.load(Relaxed) != position.wrapping_neg() {
            self.0.store(position.wrapping_neg(), Relaxed);
        }
    }
}

#[repr(C)]
pub struct StackHead {
    height: LongHint,
    limit: Slot,
}

/// What became of a block that was offered to a stack.
pub enum Pushed<'a> {
    To(&'a Slot),
    /// The stack has reached its limit.
    Full,
    /// Another call has used the slot.
    Raced,
}

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    head: NonNull<StackHead>,
    slots: NonNull<Slot>,
    depth: usize,
    shard: PhantomData<&'a Slot>,
}

impl<'a> Stack<'a> {
    /// The stack for a length up to [`EXACT_LENGTHS`].
    ///
    /// # Safety
    /// `shard` starts a shard of this shape that lasts for `'a`.
    #[inline(always)]
    pub unsafe fn exact(shard: NonNull<Head>, shape: &Shape, len: usize) -> Self {
        // These stand longest first, which is the form that a short length has.
        let index = EXACT_LENGTHS - len;
        // SAFETY: every shard has this stack.
        unsafe { Self::at(shard, index, shape.exact_slots(index)) }
    }

    /// The stack for a `class` of longer blocks.
    ///
    /// # Safety
    /// As for [`Self::exact`], and the shape has the class.
    #[inline(always)]
    pub unsafe fn rounded(shard: NonNull<Head>, shape: &Shape, class: usize) -> Self {
        // SAFETY: the caller vouches that the shard has this stack.
        unsafe { Self::at(shard, class, shape.rounded_slots(class)) }
    }

    /// # Safety
    /// `shard` has a head with this index, and these slots.
    #[inline(always)]
    unsafe fn at(shard: NonNull<Head>, index: usize, slots: Range<usize>) -> Self {
        // SAFETY: both lie in the shard.
        let (head, first) = unsafe {
            (shard.byte_add(STACK_HEADS).cast().add(index), shard.cast().add(slots.start))
        };
        Self { head, slots: first, depth: slots.end - slots.start, shard: PhantomData }
    }

    /// # Safety
    /// Nobody else is using the stack.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        // SAFETY: the caller lends the head and the slots.
        unsafe {
            self.head.write(StackHead { height: Hint::zero(), limit: Slot::zero() });
            (0..self.depth).for_each(|index| self.slots.add(index).write(Slot::zero()));
        }
    }

    #[inline(always)]
    fn head(self) -> &'a StackHead {
        // SAFETY: it lasts as long as the shard.
        unsafe { self.head.as_ref() }
    }

    #[inline(always)]
    fn slot(self, index: usize) -> &'a Slot {
        super::never(index >= self.depth, "a slot is outside its stack");
        // SAFETY: each index is below a value of the limit, which never passes the depth. The slots
        // last as long as the shard.
        unsafe { self.slots.add(index).as_ref() }
    }

    /// About how many blocks it holds.
    #[inline(always)]
    pub fn height(self) -> usize {
        self.head().height.get()
    }

    /// Takes the newest block.
    #[inline]
    pub fn pop(self) -> Option<usize> {
        let top = self.height().checked_sub(1)?;
        let taken = self.take(top);
        self.lower_to(top);
        taken
    }

    /// Notes that slot `top` has been emptied, unless others have moved on since. They would not
    /// notice that a late write had hidden their blocks.
    #[inline(always)]
    fn lower_to(self, top: usize) {
        if self.height() == top + 1 {
            self.head().height.set(top);
        }
    }

    /// Takes the newest block, if its position `suits`.
    #[inline(always)]
    pub fn pop_if(self, suits: impl FnOnce(usize) -> bool) -> Option<usize> {
        let top = self.height().checked_sub(1)?;
        let token = self.slot(top).load(Relaxed);
        if token != 0 && !suits(token as usize - 1) {
            return None;
        }
        // Acquires from `push`.
        let taken = self.slot(top).compare_exchange(token, 0, Acquire, Relaxed);
        self.lower_to(top);
        (taken.ok()? as usize).checked_sub(1)
    }

    /// Takes whatever block is in a slot that has been used.
    #[inline(always)]
    fn take(self, index: usize) -> Option<usize> {
        // Acquires from `push`.
        (self.slot(index).swap(0, Acquire) as usize).checked_sub(1)
    }

    /// Either a drain sees the block, or the caller's next read of the watch sees its notice.
    #[inline(always)]
    pub fn push(self, position: usize) -> Pushed<'a> {
        let height = self.height();
        if height >= self.limit() {
            return Pushed::Full;
        }
        let slot = self.slot(height);
        // Releases to `take`, `pop_if` and `unpush`.
        let pushed = slot.compare_exchange(0, position as u32 + 1, SeqCst, Relaxed);
        self.head().height.set(height + 1);
        if pushed.is_err() {
            crate::util::cold_path();
            return Pushed::Raced;
        }
        write_then_read();
        Pushed::To(slot)
    }

    /// Takes back a block that was just pushed to `slot`, unless another call has taken it.
    #[inline(always)]
    pub fn unpush(slot: &Slot, position: usize) -> bool {
        // Acquires from `push`, as the block may have had another owner meanwhile.
        slot.compare_exchange(position as u32 + 1, 0, Acquire, Relaxed).is_ok()
    }

    /// Notes that its top slot is vacant.
    #[inline(always)]
    pub fn lower(self) {
        self.head().height.set(self.height().saturating_sub(1));
    }

    #[inline(always)]
    fn limit(self) -> usize {
        self.head().limit.load(SeqCst) as usize
    }

    #[inline(always)]
    pub fn is_full(self) -> bool {
        self.height() >= self.limit()
    }

    /// Only the last limit is odd.
    #[inline(always)]
    pub fn may_deepen(self) -> bool {
        self.limit().is_multiple_of(2)
    }

    /// Doubles the limit of a full stack, as far as its depth. So a drain reads no slot that was
    /// never needed.
    #[inline(always)]
    pub fn deepen(self) {
        let old = self.limit();
        let new = (2 * old + 2).min(self.depth);
        let _ = self.head().limit.compare_exchange(old as u32, new as u32, SeqCst, Relaxed);
    }

    /// Takes every block, one at a time.
    #[inline]
    pub fn drain(self, mut release: impl FnMut(usize)) {
        let limit = self.limit();
        if limit > 0 {
            self.head().height.set(0);
        }
        for index in (0..limit).filter(|&index| self.slot(index).load(SeqCst) != 0) {
            self.take(index).map(&mut release);
        }
    }

    /// The positions of its blocks. It is safe even if the tables were overwritten.
    pub fn contents(self) -> impl Iterator<Item = usize> + Clone {
        let token = move |index| (self.slot(index).load(Relaxed) as usize).checked_sub(1);
        (0..self.limit().min(self.depth)).filter_map(token)
    }

    pub fn is_in_range(self) -> bool {
        self.height() <= self.depth && self.limit() <= self.depth
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_at_most_a_32nd_longer_than_its_blocks() {
        for len in 1..=LONGEST_STACKED {
            let (up, down) = (round(len), round_down(len));
            assert_eq!((len_of(class_of(len)), round(up), round(down)), (up, up, down));
            assert!(down <= len && len <= up && (up - len) * 32 < len, "{len}: {down}, {up}");
            assert!(down == len || round(down + 1) == up, "{len}: {down}, {up}");
        }
    }
}
