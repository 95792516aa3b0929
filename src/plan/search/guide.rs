//! Which section to decide next, and which piece to try first. None of this affects what a search
//! can find, only how soon.

use alloc::vec;
use alloc::vec::Vec;

use super::branch::Valley;
use super::state::{Floor, State};
use crate::plan::random::Rng;

/// Scores are logarithms, in which this much is a factor of two.
const DOUBLE: i64 = 256;

/// How an attempt picks among the sections that have more than one move.
#[derive(Clone, Copy)]
enum Focus {
    /// Few moves for each past conflict.
    Conflicts,
    /// The same, and little room to waste.
    TightConflicts,
    /// The lowest floor, then few moves.
    Lowest,
}

/// Learns from conflicts across attempts, and varies its preferences from one attempt to the next.
pub(super) struct Guide {
    section_conflicts: Vec<u64>,
    piece_conflicts: Vec<u64>,
    focus: Focus,
    priorities: Vec<i64>,
    /// What a piece gains for each way in which it leaves the floor smoother.
    fit_bonus: i64,
}

impl Guide {
    pub fn new(state: &State) -> Self {
        Self {
            section_conflicts: vec![1; state.sections.len()],
            piece_conflicts: vec![1; state.pieces.len()],
            focus: Focus::Conflicts,
            priorities: vec![0; state.pieces.len()],
            fit_bonus: 0,
        }
    }

    /// Draws the preferences of the next attempt.
    pub fn shuffle(&mut self, state: &mut State, rng: &mut Rng) {
        self.focus = rng.pick(&[Focus::Conflicts, Focus::TightConflicts, Focus::Lowest]);
        self.fit_bonus = rng.pick(&[0, DOUBLE, 2 * DOUBLE]);
        let (by_size, by_conflicts) = (rng.pick(&[0, 1]), rng.pick(&[0, 1]));
        let noise = 3 * DOUBLE as u64 / 2;
        for (index, piece) in state.pieces.iter().enumerate() {
            self.priorities[index] = log(piece.item.span().len() as u64)
                + by_size * log(piece.item.size)
                + by_conflicts * log(self.piece_conflicts[index])
                + rng.below(noise) as i64;
        }
        state.work += 10 * state.pieces.len();
    }

    pub fn record_conflict(&mut self, section: usize, state: &State) {
        self.section_conflicts[section] += 1;
        state.waiting_in(section).for_each(|piece| self.piece_conflicts[piece] += 1);
    }

    /// A section, picked in proportion to the conflicts in it.
    pub fn troubled_section(&self, rng: &mut Rng) -> usize {
        let mut left = rng.below(self.section_conflicts.iter().sum());
        for (section, &count) in self.section_conflicts.iter().enumerate() {
            if left < count {
                return section;
            }
            left -= count;
        }
        0
    }

    /// The section with the least cost is decided first. `slack` is what it may still waste.
    pub fn section_cost(&self, section: usize, moves: usize, slack: u64, state: &State) -> f32 {
        let (moves, slack) = (moves as f32, slack as f32 / state.capacity as f32);
        let conflicts = self.section_conflicts[section] as f32;
        match self.focus {
            Focus::Conflicts => (moves + slack) / conflicts,
            Focus::TightConflicts => moves * (slack + 0.01) / conflicts,
            Focus::Lowest => {
                let height = state.sections[section].floor.height() as f32 / state.capacity as f32;
                height + (moves + slack) / 10_000.0
            }
        }
    }

    /// The piece with the highest score is tried first.
    pub fn piece_score(&self, index: usize, valley: &Valley, state: &State) -> i64 {
        let piece = &state.pieces[index];
        let offset = piece.resting_offset();
        if piece.item.pin.is_some() {
            return if offset == piece.ground { i64::MAX } else { -(offset as i64) };
        }
        let top = Floor::at(offset + piece.item.size);
        let flush = [piece.span().start == valley.span.start, piece.span().end == valley.span.end];
        let fit =
            |side: usize| i64::from(flush[side]) * if top == valley.walls[side] { 3 } else { 1 };
        let gap_cost = if offset == piece.ground { 0 } else { DOUBLE };
        self.priorities[index] + self.fit_bonus * (fit(0) + fit(1)) - gap_cost
    }
}

/// Roughly `DOUBLE * log2(value)`, for a value that is not zero.
fn log(value: u64) -> i64 {
    let fraction = (value << value.leading_zeros() << 1) >> (u64::BITS - DOUBLE.ilog2());
    i64::from(value.ilog2()) * DOUBLE + fraction as i64
}
