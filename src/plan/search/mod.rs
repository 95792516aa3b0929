//! A complete search for a plan that fits a capacity.
//!
//! In any plan the items can be lowered until each rests on zero or on another, so the search builds from
//! the bottom up. It picks one section in a valley of what it has built, and asks which item rests
//! on the floor there, if any. The answers exclude each other, so no plan is reached twice.
//!
//! A branch ends when some section's waiting items can no longer fit, or when it leaves a hole that
//! one of them could drop into. The failure is traced to a run of sections, and the search jumps back
//! over every decision that did not touch them.

mod branch;
mod guide;
mod state;
#[cfg(test)]
mod tests;

use alloc::vec;
use alloc::vec::Vec;

use self::guide::Guide;
use self::state::{Floor, Move, Span, State};
use super::meter::{Halt, WorkMeter};
use super::problem::{Item, Problem, order_by};
use super::random::Rng;

/// The most pairs of overlapping items, plus sections of items, that a search will hold in memory.
const MAX_SIZE: u64 = 1 << 22;

/// How an attempt ended.
pub(super) enum Verdict {
    Found(Vec<u64>),
    /// Every branch failed.
    Exhausted,
    GaveUp,
}

/// A decision on the path to the current state. Its current move is its last in `Search::moves`.
struct Frame {
    first_move: usize,
    floor: Floor,
    trail_len: usize,
    /// The sections that explain why these are all the moves, and why those tried have failed.
    cause: Span,
}

pub(super) struct Search {
    state: State,
    guide: Guide,
    /// For each piece, an identical one that goes first.
    twins: Vec<Option<u32>>,
    /// Whether there are no pins and all alignments are equal, so that stacks can be reordered.
    is_uniform: bool,
    frames: Vec<Frame>,
    moves: Vec<Move>,
    /// Scratch: the pieces that can rest in a valley, and how their number changes at each section.
    candidates: Vec<usize>,
    changes: Vec<i32>,
}

impl Search {
    pub fn can_hold(problem: &Problem) -> bool {
        let spans = problem.items.iter().map(|item| item.span().len() as u64);
        spans.sum::<u64>() + problem.pairs() <= MAX_SIZE
    }

    pub fn new(problem: &Problem) -> Self {
        let items = &problem.items;
        let shape = |item: &Item| (item.start, item.end, item.size, item.alignment, item.pin);
        let mut twins = vec![None; items.len()];
        for pair in order_by(items.iter().map(shape)).windows(2) {
            if shape(&items[pair[0] as usize]) == shape(&items[pair[1] as usize]) {
                twins[pair[1] as usize] = Some(pair[0]);
            }
        }
        let state = State::new(problem);
        Self {
            guide: Guide::new(&state),
            twins,
            is_uniform: items.iter().all(|i| i.pin.is_none() && i.alignment == items[0].alignment),
            frames: Vec::new(),
            moves: Vec::new(),
            candidates: Vec::new(),
            changes: vec![0; state.sections.len()],
            state,
        }
    }

    /// Searches afresh, in a new order, until it has met `dead_end_limit` dead ends. The capacity must be
    /// at least the problem's lower bound.
    pub fn attempt(
        &mut self,
        capacity: u64,
        mut dead_end_limit: u64,
        rng: &mut Rng,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Verdict, Halt> {
        while let Some(frame) = self.frames.pop() {
            self.retract(&frame);
            self.moves.truncate(frame.first_move);
        }
        self.state.capacity = capacity;
        self.guide.shuffle(&mut self.state, rng);

        // The decision that a dead end went back to.
        let mut culprit = None;
        while self.state.unplaced > 0 {
            let frame = culprit.take().unwrap_or_else(|| self.branch());
            let result = self.advance(frame);
            meter.spend(core::mem::take(&mut self.state.work))?;
            if let Err(cause) = result {
                if dead_end_limit == 0 {
                    return Ok(Verdict::GaveUp);
                }
                dead_end_limit -= 1;
                culprit = self.jump_back(cause);
                if culprit.is_none() {
                    return Ok(Verdict::Exhausted);
                }
            }
        }
        Ok(Verdict::Found(self.state.pieces.iter().map(|piece| piece.offset).collect()))
    }

    /// A section in which attempts tend to fail.
    pub fn troubled_section(&self, rng: &mut Rng) -> usize {
        self.guide.troubled_section(rng)
    }

    /// Makes the next move of `frame`. The error is the cause of a dead end.
    fn advance(&mut self, frame: Frame) -> Result<(), Span> {
        let &step = self.moves[frame.first_move..].last().ok_or(frame.cause)?;
        self.frames.push(frame);
        self.state.work += 60;
        self.state.apply(step).map_err(|conflict| {
            self.guide.record_conflict(conflict.section, &self.state);
            conflict.cause
        })
    }

    /// Takes back moves up to and including the last that touched `cause`, and returns its frame.
    fn jump_back(&mut self, cause: Span) -> Option<Frame> {
        loop {
            let frame = self.frames.pop()?;
            if self.retract(&frame).meets(cause) {
                return Some(Frame { cause: frame.cause.hull(cause), ..frame });
            }
            self.moves.truncate(frame.first_move);
        }
    }

    /// Takes back and discards the current move of the last frame, and returns what it touched.
    fn retract(&mut self, frame: &Frame) -> Span {
        let step = self.moves.pop().expect("a frame on the path has a current move");
        self.state.undo(step, frame.floor, frame.trail_len);
        self.state.span_of(step)
    }
}
