//! A bitmap of taken indices, under levels of summaries that let a search skip full words.
//!
//! The words of the bitmap are the *leaves*, and only a leaf's bit gives ownership of an index. A
//! summary's bit, a *flag*, says that the word below it was full. A search sets flags, and [`give`]
//! clears the flags above its leaf. The two can cross:
//!
//! ```text
//! searcher                  giver                     a second searcher
//! sees the leaf full
//!                           clears its leaf bit
//!                           sees no flag, returns
//! sets the flag
//!                                                     trusts the flag, finds nothing
//! sees the leaf not full
//! clears the flag
//! ```
//!
//! The first searcher may be stopped for good while its wrong flag is set. So it counts itself in
//! `FLAGGING` from before its first look at the leaf until after its last. A search that begins while
//! that count is not zero distrusts the flags, and reads every leaf before it fails. A giver also
//! counts itself while it clears flags, so a later giver that finds its leaf unflagged can stop there.
//!
//! A search that begins at a count of zero can trust the flags. No flag hides an index that is free
//! at that moment, and any later searcher sees that index before it would set a flag over it.
//!
//! This argument needs all threads to agree on the order of these steps, so they are `SeqCst`.
//!
//! Loom cannot check this: it gives that order only through the fences of `write_then_read`, and
//! with those in place it seldom notices that one step has been weakened.

use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::{Origin, WIDTH, cache, mask};
use crate::sync::{Bits, Word, write_then_read};

const SHIFT: u32 = WIDTH.ilog2();
const FULL: usize = usize::MAX >> (usize::BITS - Bits::BITS);

// Places, in words from the origin.
/// How many callers are setting or clearing flags.
const FLAGGING: usize = cache::SINGLE_WORDS;
/// The list's length, for `give`. It is 0 until the first flag is set.
const FLAGGED_LEN: usize = FLAGGING + 1;
/// The levels, leaves first. Every word of a level is followed by a spare word. After a leaf, that
/// has the raw bits of the leaf's indices. One level up, it has a bit for each leaf ever visited.
const LEVELS: usize = FLAGGED_LEN + 1;

/// The size of the tree for `len` indices.
pub(super) const fn words(len: usize) -> usize {
    let mut level = Level::leaves(len);
    while let Some(above) = level.above() {
        level = above;
    }
    level.start + 2 - FLAGGING
}

/// One level of the tree.
#[derive(Clone, Copy)]
struct Level {
    /// The place of its first word.
    start: usize,
    /// The list's last index.
    last_index: usize,
    /// Each bit covers `1 << shift` indices.
    shift: u32,
}

impl Level {
    #[inline]
    const fn leaves(len: usize) -> Self {
        Self { start: LEVELS, last_index: len.saturating_sub(1), shift: 0 }
    }

    #[inline]
    const fn last_bit(self) -> usize {
        self.last_index >> self.shift
    }

    #[inline]
    const fn size(self) -> usize {
        2 * (self.last_bit() / WIDTH + 1)
    }

    #[inline]
    const fn above(self) -> Option<Self> {
        if self.last_bit() < WIDTH {
            return None;
        }
        Some(Self { start: self.start + self.size(), shift: self.shift + SHIFT, ..self })
    }

    #[inline]
    fn below(self) -> Option<Self> {
        let below = Self { shift: self.shift.checked_sub(SHIFT)?, ..self };
        Some(Self { start: self.start - below.size(), ..below })
    }

    /// The place of the word that has `bit`.
    #[inline]
    fn place(self, bit: usize) -> usize {
        debug_assert!(bit <= self.last_bit());
        self.start + bit / WIDTH * 2
    }

    /// Whether `value`, read from the word that has `bit`, is full. Bits past the end do not count.
    #[inline]
    fn is_full(self, bit: usize, value: usize) -> bool {
        first_clear(bit - bit % WIDTH, value).is_none_or(|clear| clear > self.last_bit())
    }
}

/// The first clear bit from `bit` on, in the `value` of the word that has `bit`.
#[inline]
fn first_clear(bit: usize, value: usize) -> Option<usize> {
    let clear = !value & (FULL << (bit % WIDTH)) & FULL;
    (clear != 0).then(|| bit - bit % WIDTH + clear.trailing_zeros() as usize)
}

/// The place of the leaf that has `index`.
#[inline]
fn leaf_place(index: usize) -> usize {
    LEVELS + index / WIDTH * 2
}

/// Frees `index`. Wait-free: one update and two loads, unless the leaf is flagged.
///
/// # Safety
/// `index` is below the list's length.
#[cfg_attr(target_pointer_width = "64", inline)]
#[cfg_attr(not(target_pointer_width = "64"), inline(never), cold)]
pub(super) unsafe fn give(origin: Origin<'_>, index: usize) {
    // SAFETY: the index is in range, and every table has a header.
    let (leaf, flagged_len) = unsafe { (origin.word(leaf_place(index)), origin.word(FLAGGED_LEN)) };
    // As a release, this pairs with the acquire in `take_in` or `take_at`.
    leaf.fetch_and(!mask(index), SeqCst);
    write_then_read();
    let len = flagged_len.load(SeqCst);
    if len > WIDTH {
        // SAFETY: `flag` stored the list's own length.
        let tree = unsafe { Tree::new(origin, len) };
        if tree.is_flagged(tree.leaves(), index) {
            tree.unflag_leaf(index);
        }
    }
}

/// The word that has the raw bit of `index`.
///
/// # Safety
/// `index` is below the list's length.
pub(super) unsafe fn raw_bits(origin: Origin<'_>, index: usize) -> &Word {
    // SAFETY: the index is in range, and every leaf is followed by such a word.
    unsafe { origin.word(leaf_place(index) + 1) }
}

#[derive(Clone, Copy)]
pub(super) struct Tree<'a> {
    origin: Origin<'a>,
    len: usize,
}

impl<'a> Tree<'a> {
    /// # Safety
    /// `len` is the length of the list at `origin`.
    #[inline]
    pub(super) unsafe fn new(origin: Origin<'a>, len: usize) -> Self {
        Self { origin, len }
    }

    /// Takes an index below `end` from the leaf at `cursor`.
    #[inline]
    pub(super) fn take_near(self, cursor: &Word, end: usize) -> Option<usize> {
        let first = cursor.load(Relaxed).wrapping_sub(WIDTH - 1);
        if first < end.min(self.len) { self.take_in(first, end) } else { None }
    }

    /// Points `cursor` at the leaf of `index`, and records that the leaf has been used. A cursor
    /// holds the last index of its leaf, or 0 before the first visit.
    pub(super) fn visit(self, cursor: &Word, index: usize) {
        let bit = mask(index / WIDTH);
        if let Some(visited) = self.visited_bits(index / WIDTH)
            && visited.load(Relaxed) & bit == 0
        {
            visited.fetch_or(bit, Relaxed);
        }
        cursor.store(index | (WIDTH - 1), Relaxed);
    }

    /// How many indices lie in leaves that have never been visited.
    pub(super) fn unvisited_count(self) -> usize {
        let is_unvisited = |&leaf: &usize| {
            self.visited_bits(leaf).is_some_and(|bits| bits.load(Relaxed) & mask(leaf) == 0)
        };
        let leaves = (0..self.len.div_ceil(WIDTH)).filter(is_unvisited);
        leaves.map(|leaf| (self.len - leaf * WIDTH).min(WIDTH)).sum()
    }

    /// The word that has the visited bit of leaf number `leaf`, unless the tree is that one leaf.
    fn visited_bits(self, leaf: usize) -> Option<&'a Word> {
        // SAFETY: callers name a leaf of this tree, and a spare word follows its summary.
        self.leaves().above().map(|above| unsafe { self.origin.word(above.place(leaf) + 1) })
    }

    /// Flags the leaf at `cursor` if it is full. Otherwise full leaves would pile up unflagged, and
    /// one later search would have to flag them all.
    pub(super) fn leave(self, cursor: &Word) {
        let first = cursor.load(Relaxed).wrapping_sub(WIDTH - 1);
        if let Some(above) = self.leaves().above().filter(|_| first < self.len) {
            self.flag(self.leaves(), above, first);
        }
    }

    /// Takes the first free index in `start..end`, or else in `0..start`. `end` is at most the length.
    pub(super) fn take_from(self, start: usize, end: usize) -> Option<usize> {
        let start = if start < end { start - start % WIDTH } else { 0 };
        let flags_hold = self.header(FLAGGING).load(SeqCst) == 0;
        let found = self.search(start, end).or_else(|| self.search(0, start));
        if found.is_some() || flags_hold {
            return found;
        }
        (0..end.div_ceil(WIDTH)).find_map(|leaf| self.take_in(leaf * WIDTH, end))
    }

    /// Takes `index`, which is below the length, if its bit is clear.
    pub(super) fn take_at(self, index: usize) -> bool {
        // Acquire: pairs with the release in `give`.
        self.word(self.leaves(), index).fetch_or(mask(index), Acquire) & mask(index) == 0
    }

    /// Sets every bit of a tree that is not shared yet.
    pub(super) fn take_all(self) {
        self.header(FLAGGED_LEN).store(self.len, Relaxed);
        let mut next = Some(self.leaves());
        while let Some(level) = next {
            for word in 0..level.size() / 2 {
                self.word(level, word * WIDTH).store(FULL, Relaxed);
            }
            next = level.above();
        }
    }

    pub(super) fn free_count(self) -> usize {
        let free_in = |leaf: usize| {
            let used = FULL >> WIDTH.saturating_sub(self.len - leaf * WIDTH);
            (!self.word(self.leaves(), leaf * WIDTH).load(Relaxed) & used).count_ones() as usize
        };
        (0..self.len.div_ceil(WIDTH)).map(free_in).sum()
    }

    /// Takes an index below `end` from the leaf that starts at `first`, which is below `end`.
    /// It goes round again only when another caller has changed the leaf.
    #[inline]
    fn take_in(self, first: usize, end: usize) -> Option<usize> {
        let leaf = self.word(self.leaves(), first);
        let mut value = leaf.load(Relaxed);
        loop {
            let index = first + value.trailing_ones() as usize;
            if value == FULL || index >= end {
                return None;
            }
            // Acquire: pairs with the release in `give`.
            match leaf.compare_exchange(value, value | (value + 1), Acquire, Relaxed) {
                Ok(_) => return Some(index),
                Err(now) => value = now,
            }
        }
    }

    /// Walks through the tree from `start`, which is the first index of a leaf, towards `end`. It
    /// goes down a level at a clear bit and up a level at the end of a word, and flags full words.
    fn search(self, start: usize, end: usize) -> Option<usize> {
        let (mut level, mut bit) = (self.leaves(), start);
        if let Some(above) = level.above() {
            (level, bit) = (above, bit / WIDTH);
        }
        while bit << level.shift < end {
            if let Some(below) = level.below() {
                let value = self.word(level, bit).load(SeqCst);
                if let Some(clear) = first_clear(bit, value).filter(|&at| at <= level.last_bit()) {
                    (level, bit) = (below, clear * WIDTH);
                    continue;
                }
            } else if let Some(index) = self.take_in(bit, end) {
                return Some(index);
            }
            let above = level.above()?;
            self.flag(level, above, bit);
            (level, bit) = (above, bit / WIDTH + 1);
        }
        None
    }

    /// Flags the word of `level` that has `bit`, if it is full and not flagged yet.
    fn flag(self, level: Level, above: Level, bit: usize) {
        let (word, summary) = (self.word(level, bit), self.word(above, bit / WIDTH));
        let is_full = || level.is_full(bit, word.load(SeqCst));
        if self.is_flagged(level, bit) || !is_full() {
            return;
        }
        if self.header(FLAGGED_LEN).load(SeqCst) == 0 {
            self.header(FLAGGED_LEN).store(self.len, SeqCst);
        }
        self.header(FLAGGING).fetch_add(1, SeqCst);
        write_then_read();
        if is_full() {
            summary.fetch_or(mask(bit / WIDTH), SeqCst);
            write_then_read();
            if !is_full() {
                self.unflag_above(level, bit);
            }
        }
        self.header(FLAGGING).fetch_sub(1, SeqCst);
    }

    /// Whether the word of `level` that has `bit` is flagged.
    #[inline]
    fn is_flagged(self, level: Level, bit: usize) -> bool {
        let bit = bit / WIDTH;
        level.above().is_some_and(|above| self.word(above, bit).load(SeqCst) & mask(bit) != 0)
    }

    #[cold]
    fn unflag_leaf(self, index: usize) {
        self.header(FLAGGING).fetch_add(1, SeqCst);
        write_then_read();
        self.unflag_above(self.leaves(), index);
        self.header(FLAGGING).fetch_sub(1, SeqCst);
    }

    /// Clears every flag above `bit`. The caller is counted in `FLAGGING`.
    fn unflag_above(self, mut level: Level, mut bit: usize) {
        while let Some(above) = level.above() {
            (level, bit) = (above, bit / WIDTH);
            let summary = self.word(level, bit);
            if summary.load(SeqCst) & mask(bit) != 0 {
                summary.fetch_and(!mask(bit), SeqCst);
                write_then_read();
            }
        }
    }

    #[inline]
    fn leaves(self) -> Level {
        Level::leaves(self.len)
    }

    /// The word of `level` that has `bit`.
    #[inline]
    fn word(self, level: Level, bit: usize) -> &'a Word {
        // SAFETY: levels come from `leaves`, and each caller has checked that the bit covers an
        // index below the length.
        unsafe { self.origin.word(level.place(bit)) }
    }

    #[inline]
    fn header(self, place: usize) -> &'a Word {
        debug_assert!(place < LEVELS);
        // SAFETY: every table has a header.
        unsafe { self.origin.word(place) }
    }
}
