//! Choosing a hole for a request, and taking it.

use core::sync::atomic::Ordering::Relaxed;

use super::token::{Kind, Token, has_border, home};
use super::{Region, WIDTH, cache};

/// The most tokens of a chain that an ordinary search follows.
const CHAIN: usize = 10;

/// A request for one block.
#[derive(Clone, Copy)]
pub(in crate::heap) struct Want {
    /// At least 1, and at most the region's granules.
    pub len: usize,
    /// The alignment, less 1.
    pub align_mask: usize,
    /// The address of position 0, in granules.
    pub origin: usize,
    /// Whose cache to use.
    pub core: usize,
}

impl Want {
    /// The first aligned position from `start` on.
    #[inline(always)]
    pub fn align(&self, start: usize) -> usize {
        start + (self.origin.wrapping_add(start).wrapping_neg() & self.align_mask)
    }

    #[inline(always)]
    pub fn fits(&self, start: usize, end: usize) -> bool {
        self.align(start) + self.len <= end
    }
}

/// How many holes a search tries before it gives up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::heap) enum Effort {
    Brief = 4,
    Full = 64,
}

impl<'a> Region<'a> {
    /// Takes a block from the cache, a listed hole or the top.
    #[inline(always)]
    pub fn allocate(&self, want: &Want, effort: Effort) -> Option<usize> {
        self.pop(want.core, want.len, |position| want.align(position) == position)
            .or_else(|| self.fit(want, effort))
    }

    /// Takes a block from the shortest listed hole that fits, or else from the top.
    #[inline(never)]
    pub(super) fn fit(&self, want: &Want, effort: Effort) -> Option<usize> {
        let mut from = self.class(want.len);
        for left in (0..effort as usize).rev() {
            // The last try goes to the top, however many wrong hints are left.
            let listed = self.first_listed(from).filter(|_| left > 0);
            let hole = match listed {
                Some((_, index)) => self.hole_in(index, want),
                None => Some(self.top()),
            };
            let hole = hole.map(|last| (self.chain_start(last), last.end));
            if let Some((first, end)) = hole.filter(|(first, end)| want.fits(first.start, *end)) {
                match self.place(first, end, want, CHAIN) {
                    None => continue,
                    found => return found,
                }
            }
            let (class, index) = listed?;
            // A hole in a higher class than this fits, wherever it starts.
            let doubtful = self.class(want.len - 1 + want.align_mask);
            if class <= doubtful {
                from = doubtful + 1;
            } else {
                self.correct(class, index);
            }
        }
        None
    }

    /// The first run in leaf `index` that fits, or else its span.
    #[inline(always)]
    fn hole_in(&self, index: usize, want: &Want) -> Option<Token<'a>> {
        let leaf = self.leaves.get(index)?;
        if want.len < WIDTH {
            let seen = leaf.bits.load(Relaxed);
            let mut rest = seen;
            while rest != 0 {
                let run = Token::run(leaf, seen, index * WIDTH + rest.trailing_zeros() as usize);
                if want.fits(run.start, run.end) {
                    return Some(run);
                }
                rest &= rest.wrapping_add(rest & rest.wrapping_neg());
            }
        }
        Some(Token::span(leaf, index)).filter(|span| span.len() > 0)
    }

    /// The first token of the chain that ends with `token`.
    #[inline(always)]
    fn chain_start(&self, mut token: Token<'a>) -> Token<'a> {
        for _ in 1..CHAIN {
            let Some(below) = self.ending_at(token.start) else { break };
            if token.kind == Kind::Span {
                self.post_sign(&token);
            }
            token = below;
        }
        token
    }

    /// Takes a block from the hole that begins with `first` and reaches `end`. It fits there.
    ///
    /// A small block takes some more of its length along, for the cache.
    #[inline(always)]
    pub(super) fn place(
        &self,
        first: Token<'a>,
        end: usize,
        want: &Want,
        tokens: usize,
    ) -> Option<usize> {
        let position = want.align(first.start);
        let mut stop = position + want.len;
        let mut spare = 0;
        if want.len <= self.shape.cached && want.align_mask == 0 {
            let room = (end - stop).min(self.shape.refill.saturating_sub(want.len));
            spare = (room as u32).checked_div(want.len as u32).unwrap_or(0) as usize;
            spare = spare.min(cache::MAX_COUNT);
            stop += spare * want.len;
        }
        if !self.claim(first, stop, tokens) {
            return None;
        }
        if spare > 0 {
            if !self.push(want.core, position + want.len, want.len, spare) {
                self.release(position + want.len, stop);
            }
            self.note_move();
        }
        if first.start < position {
            self.release(first.start, position);
        }
        Some(position)
    }

    /// Takes everything from the start of `token` to `stop`, out of at most `tokens`, or nothing.
    #[inline(always)]
    fn claim(&self, mut token: Token<'a>, stop: usize, tokens: usize) -> bool {
        let start = token.start;
        let mut reached = start;
        for _ in 0..tokens {
            if !self.take_front(&token, token.end.min(stop)) {
                break;
            }
            if token.end >= stop {
                return true;
            }
            reached = token.end;
            let Some(next) = self.starting_at(reached) else { break };
            token = next;
        }
        self.release(start, reached);
        false
    }

    /// Takes `token` up to `stop`, unless its word has changed.
    #[inline(always)]
    fn take_front(&self, token: &Token<'_>, stop: usize) -> bool {
        // What is left of a span without its border is a run.
        let stays = token.kind != Kind::Span || has_border(stop, token.end);
        if !token.resize(if stays { stop } else { token.end }, token.end) {
            return false;
        }
        if !stays && stop < token.end {
            self.publish(stop, token.end);
            self.note_move();
        }
        if token.kind != Kind::Top {
            self.relist(home(token.end), 0);
        }
        true
    }

    /// Takes `start..stop`, which follows a block of the caller's, if it is free.
    #[inline(never)]
    pub fn extend(&self, start: usize, stop: usize) -> bool {
        let Some(first) = self.starting_at(start).filter(|_| stop <= self.shape.granules) else {
            return false;
        };
        let (mut end, mut tokens) = (first.end, 1);
        while end < stop {
            let Some(next) = self.starting_at(end) else { return false };
            (end, tokens) = (next.end, tokens + 1);
        }
        self.claim(first, stop, tokens)
    }
}
