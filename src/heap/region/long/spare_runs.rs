//! *Spare runs*: a few words in each shard, each of which is the token for one free run.
//!
//! They serve blocks that are too long for a stack, in one step and without the tiers. A request
//! cuts its block from the lowest run that holds it, and a free joins its block to the run beside
//! it. That is all that a program with a few tensors needs.
//!
//! A run may be most of the region. It only ever leaves its word a piece at a time, so a stopped
//! call holds little of it.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::super::{MAX_GRANULES, Run};
use crate::sync::{Word, write_then_read};
use crate::tuning::heap::{PIECE_SHARE, SPARE_RUNS};

const HALF: u32 = usize::BITS / 2;
const LOW: usize = usize::MAX >> HALF;

const _: () = assert!(SPARE_RUNS == 0 || MAX_GRANULES <= LOW);

/// `start << HALF | len`: a token for those granules. 0 names none.
#[derive(Clone, Copy)]
struct Token<'a> {
    word: &'a Word,
    value: usize,
}

impl<'a> Token<'a> {
    #[inline(always)]
    fn read(word: &'a Word) -> Self {
        Self { word, value: word.load(SeqCst) }
    }

    #[inline(always)]
    fn len(self) -> usize {
        self.value & LOW
    }

    #[inline(always)]
    fn run(self) -> Run {
        Run::at(self.value >> HALF, self.len())
    }

    /// Takes this token, and puts one for `run` in its place, unless another call got in first.
    #[inline(always)]
    fn replace(self, run: Run) -> Option<Self> {
        let value = select_unpredictable(run.is_empty(), 0, run.start << HALF | run.len());
        // Acquires from the call that wrote this token, and releases to the one that takes the next.
        self.word.compare_exchange(self.value, value, SeqCst, Relaxed).ok()?;
        Some(Self { value, ..self })
    }

    /// Adds the caller's `run` to the token's, if they touch.
    #[inline(always)]
    fn join(self, run: Run) -> Option<Self> {
        let own = self.run();
        let joined = Run { start: own.start.min(run.start), end: own.end.max(run.end) };
        (joined.len() == own.len() + run.len()).then(|| self.replace(joined))?
    }

    /// Takes up to `most` granules from the front of the run.
    #[inline(always)]
    fn cut(self, most: usize) -> Option<Run> {
        let (run, len) = (self.run(), self.len().min(most));
        self.replace(Run { start: run.start + len, ..run }).map(|_| Run::at(run.start, len))
    }
}

/// What became of a block that was offered to the spare runs.
#[derive(Clone, Copy)]
pub enum Kept {
    All,
    /// This run is the caller's to release: the block, or a shorter one that it has displaced.
    AllBut(Run),
    /// Another call has changed the runs, and this run is the caller's to release.
    Raced(Run),
}

#[repr(transparent)]
pub struct SpareRuns([Word; SPARE_RUNS]);

impl SpareRuns {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self(core::array::from_fn(|_| Word::new(0)))
    }

    /// The token with the lowest `rank`, which is below 2³², or any token if none has one. It reads
    /// that word again, so the caller checks it. Which it is cannot be predicted, so this has no branch.
    #[inline(always)]
    fn best(&self, rank: impl Fn(Token<'_>) -> (bool, usize)) -> Option<Token<'_>> {
        let key = |(index, word)| {
            let (has_rank, rank) = rank(Token::read(word));
            select_unpredictable(has_rank, rank * SPARE_RUNS + index, usize::MAX)
        };
        let mut least = usize::MAX;
        for entry in self.0.iter().enumerate() {
            least = least.min(key(entry));
        }
        Some(Token::read(self.0.get(least.checked_rem(SPARE_RUNS)?)?))
    }

    /// Cuts `len` granules from the lowest run that has them, if its start `suits`.
    #[inline(always)]
    pub fn take(&self, len: usize, suits: impl FnOnce(usize) -> bool) -> Option<usize> {
        let token = self.best(|it| (it.len() >= len, it.run().start))?;
        (token.len() >= len && suits(token.run().start)).then(|| Some(token.cut(len)?.start))?
    }

    /// Joins `block` to the runs beside it, or else puts it in the place of the shortest. Wait-free.
    /// Either a drain sees it, or the caller's next read of the watch sees that drain's notice.
    #[inline(always)]
    pub fn keep(&self, block: Run, granules: usize) -> Kept {
        let (mut below, mut above) = (SPARE_RUNS, SPARE_RUNS);
        for (index, token) in self.0.iter().map(Token::read).enumerate() {
            // A vacant word reads as an empty run at 0, which any block at 0 may join.
            below = select_unpredictable(token.run().end == block.start, index, below);
            above = select_unpredictable(token.run().start == block.end, index, above);
        }
        let kept = if below.max(above) < SPARE_RUNS && block.start > 0 {
            Self::bridge(Token::read(&self.0[below]), block, Token::read(&self.0[above]), granules)
        } else if let Some(word) =
            self.0.get(select_unpredictable(above < SPARE_RUNS, above, below))
        {
            Token::read(word).join(block).map_or(Kept::Raced(block), |_| Kept::All)
        } else {
            match self.best(|it| (true, it.len())).filter(|it| it.len() < block.len()) {
                Some(shortest) if shortest.replace(block).is_none() => Kept::Raced(block),
                Some(shortest) if shortest.len() == 0 => Kept::All,
                Some(shortest) => Kept::AllBut(shortest.run()),
                None => Kept::AllBut(block),
            }
        };
        write_then_read();
        kept
    }

    /// Makes one run of three, by moving the shorter side over to the longer.
    #[inline(never)]
    fn bridge(below: Token<'_>, block: Run, above: Token<'_>, granules: usize) -> Kept {
        let (mut from, mut to) =
            if below.len() < above.len() { (below, above) } else { (above, below) };
        let (mut piece, most) = (block, block.len() + granules / PIECE_SHARE);
        loop {
            let Some(longer) = to.join(piece) else { return Kept::Raced(piece) };
            let (run, len) = (from.run(), from.len().min(most));
            let (next, rest) = if run.start == longer.run().end {
                (Run::at(run.start, len), Run { start: run.start + len, ..run })
            } else {
                (Run::at(run.end - len, len), Run { end: run.end - len, ..run })
            };
            let Some(shorter) = (len > 0).then(|| from.replace(rest)).flatten() else {
                return Kept::All;
            };
            (from, to, piece) = (shorter, longer, next);
        }
    }

    /// Takes every run, a piece at a time. It gives up on a word after `attempts` updates.
    #[inline]
    pub fn drain(&self, granules: usize, attempts: usize, mut release: impl FnMut(Run)) {
        for word in &self.0 {
            let tokens = (0..attempts).map(|_| Token::read(word)).take_while(|it| it.len() > 0);
            tokens
                .filter_map(|token| token.cut(granules.div_ceil(PIECE_SHARE)))
                .for_each(&mut release);
        }
    }

    pub fn contents(&self) -> impl Iterator<Item = Run> + Clone {
        self.0.iter().map(|word| Token::read(word).run()).filter(|run| !run.is_empty())
    }
}
