//! Reading and changing the tokens that name holes: the top, spans and runs.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::{Leaf, Region, WIDTH};
use crate::sync::Word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Top,
    Span,
    Run,
}

/// A hole as it was seen. Only [`Token::resize`] shows whether it is still there.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub start: usize,
    pub end: usize,
    pub kind: Kind,
    word: &'a Word,
    seen: usize,
}

/// The index of the leaf that holds a hole that ends at `end`.
#[inline(always)]
pub(super) fn home(end: usize) -> usize {
    end.wrapping_sub(1) / WIDTH
}

/// The index of the first leaf that begins at or after `start`.
#[inline(always)]
#[expect(clippy::manual_div_ceil, reason = "it cannot overflow, and this is shorter code")]
pub(super) fn next_border(start: usize) -> usize {
    (start + WIDTH - 1) / WIDTH
}

/// Whether `start..end` includes the first granule of a leaf, and so can be a span.
#[inline(always)]
pub(super) fn has_border(start: usize, end: usize) -> bool {
    start <= home(end) * WIDTH
}

#[inline(always)]
fn span_value(start: usize, end: usize) -> usize {
    (end - start) * WIDTH + end.wrapping_sub(1) % WIDTH
}

/// The bits of `start..end`, which has no border.
#[inline(always)]
fn run_value(start: usize, end: usize) -> usize {
    ((1 << (end - start)) - 1) << (start % WIDTH)
}

impl<'a> Token<'a> {
    /// The span in leaf `index`. It is empty if there is none.
    #[inline(always)]
    pub fn span(leaf: &'a Leaf, index: usize) -> Self {
        let seen = leaf.span.load(Relaxed);
        let end = index * WIDTH + seen % WIDTH + 1;
        Self { start: end - seen / WIDTH, end, kind: Kind::Span, word: &leaf.span, seen }
    }

    /// The run from `start` on, given that the bits of its leaf were `seen`.
    #[inline(always)]
    pub fn run(leaf: &'a Leaf, seen: usize, start: usize) -> Self {
        let end = start + (seen >> (start % WIDTH)).trailing_ones() as usize;
        Self { start, end, kind: Kind::Run, word: &leaf.bits, seen }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// Makes the token name `start..end`, unless its word has changed. The caller then owns what
    /// the token lost, and no longer what it gained.
    ///
    /// A span ends in the same leaf and keeps its border, or becomes empty. A run only loses its
    /// front. The top keeps its end.
    #[inline(always)]
    pub fn resize(&self, start: usize, end: usize) -> bool {
        let new = match self.kind {
            Kind::Top => start,
            Kind::Span => select_unpredictable(start == end, 0, span_value(start, end)),
            Kind::Run => self.seen & !run_value(self.start, start),
        };
        // Acquires from, and releases to, every other `resize`; acquires from `publish`.
        self.word.compare_exchange(self.seen, new, AcqRel, Relaxed).is_ok()
    }

    /// Takes the whole hole, unless its word has changed.
    #[inline(always)]
    pub fn take(&self) -> bool {
        self.resize(self.end, self.end)
    }
}

impl<'a> Region<'a> {
    #[inline(always)]
    pub(super) fn top(&self) -> Token<'a> {
        let word = &self.control.top;
        let seen = word.load(Relaxed);
        Token { start: seen, end: self.shape.granules, kind: Kind::Top, word, seen }
    }

    /// The span or run that ends at `end`. A run that goes on past it counts too.
    #[inline(always)]
    pub(super) fn ending_at(&self, end: usize) -> Option<Token<'a>> {
        let leaf = self.leaves.get(home(end))?;
        let span = Token::span(leaf, home(end));
        if span.end == end && span.seen != 0 {
            return Some(span);
        }
        let seen = leaf.bits.load(Relaxed);
        let above = usize::BITS as usize - 1 - (end - 1) % WIDTH;
        let len = (seen << above).leading_ones() as usize;
        (len > 0).then(|| Token { start: end - len, end, kind: Kind::Run, word: &leaf.bits, seen })
    }

    /// The hole that starts at `start`. A wrong hint can hide a span.
    #[inline(always)]
    pub(super) fn starting_at(&self, start: usize) -> Option<Token<'a>> {
        let top = self.top();
        if top.start == start {
            return Some(top);
        }
        let leaf = self.leaves.get(start / WIDTH)?;
        let seen = leaf.bits.load(Relaxed);
        if seen >> (start % WIDTH) & 1 != 0 {
            return Some(Token::run(leaf, seen, start));
        }
        let border = next_border(start);
        let first = self.leaves.get(border)?;
        let index = select_unpredictable(first.span.load(Relaxed) != 0, border, first.signpost());
        let span = Token::span(self.leaves.get(index)?, index);
        (span.start == start && span.seen != 0).then_some(span)
    }

    /// Makes a token of `start..end`, which the caller owns and which is not empty.
    #[inline(always)]
    pub(super) fn publish(&self, start: usize, end: usize) {
        let Some(leaf) = self.leaves.get(home(end)) else { return };
        // Both release to `Token::resize`.
        if has_border(start, end) {
            // The caller owns the leaf's first granule, so the word is 0 and nobody can change it.
            leaf.span.store(span_value(start, end), Release);
        } else {
            leaf.bits.fetch_or(run_value(start, end), Release);
        }
    }
}
