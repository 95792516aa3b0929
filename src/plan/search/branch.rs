//! Finds the next decision, and lists every way to make it.

use super::state::{Floor, Move, Span, State};
use super::{Frame, Search};

/// A run of linked sections at one level, with higher floors or nothing linked on both sides.
/// Whatever comes next in it either lies wholly within it or is at least as high as a wall.
#[derive(Clone, Copy)]
pub(super) struct Valley {
    pub span: Span,
    pub floor: Floor,
    /// The floors to the left and the right, or `TOP` where no waiting piece leads there.
    pub walls: [Floor; 2],
}

impl Valley {
    /// The first valley that starts at section `from` or later.
    fn find(state: &State, from: usize) -> Option<Self> {
        let sections = &state.sections;
        let mut start = from;
        loop {
            start += sections[start..].iter().position(|section| section.rest > 0)?;
            let floor = sections[start].floor;
            let level =
                sections[start + 1..].iter().take_while(|s| s.links > 0 && s.floor == floor);
            let end = start + 1 + level.count();
            let left =
                if sections[start].links > 0 { sections[start - 1].floor } else { Floor::TOP };
            let right = if sections[end].links > 0 { sections[end].floor } else { Floor::TOP };
            if left > floor && right > floor {
                return Some(Self { span: Span { start, end }, floor, walls: [left, right] });
            }
            start = end;
        }
    }

    fn rim(&self) -> Floor {
        self.walls[0].min(self.walls[1])
    }

    fn with_walls(&self) -> Span {
        let [left, right] = self.walls.map(|wall| usize::from(wall != Floor::TOP));
        Span { start: self.span.start - left, end: self.span.end + right }
    }
}

/// A section whose floor can be filled in several ways.
struct Choice {
    cost: f32,
    valley: Valley,
    section: usize,
    may_stay_empty: bool,
}

impl Search {
    /// Pushes the moves of the next decision, the most promising last, and returns its frame.
    pub(super) fn branch(&mut self) -> Frame {
        let (first_move, trail_len) = (self.moves.len(), self.state.trail_len());
        let valley = self.push_moves();
        Frame { first_move, floor: valley.floor, cause: valley.with_walls(), trail_len }
    }

    fn push_moves(&mut self) -> Valley {
        let (mut best, mut from) = (None, 0);
        while let Some(valley) = Valley::find(&self.state, from) {
            self.state.work += 20 + 2 * (valley.span.end - from);
            self.list_candidates(&valley);
            if self.push_forced_move(&valley) || self.survey(&valley, &mut best) {
                return valley;
            }
            from = valley.span.end;
        }
        self.state.work += 2 * (self.state.sections.len() - from);
        let choice: Choice = best.expect("the lowest floor under a waiting piece is a valley");
        self.list_candidates(&choice.valley);
        self.push_choice(&choice);
        choice.valley
    }

    /// Lists the pieces that can rest on the valley's floor.
    fn list_candidates(&mut self, valley: &Valley) {
        self.candidates.clear();
        let starting = self.state.starting_in(valley.span.range());
        self.state.work += 2 * starting.len();
        for index in starting {
            let state = &self.state;
            let piece = &state.pieces[index];
            let rests = state.lows[index] == valley.floor
                && Floor::at(piece.ground) == valley.floor
                && piece.resting_offset() + (piece.item.size - piece.padding) <= state.capacity;
            if rests && self.twins[index].is_none_or(|twin| state.is_placed(twin as usize)) {
                self.candidates.push(index);
            }
        }
        self.state.work += 8 * self.candidates.len();
    }

    /// Whether the valley as a whole leaves no choice.
    fn push_forced_move(&mut self, valley: &Valley) -> bool {
        let enclosed = valley.rim() == Floor::TOP;
        if self.candidates.is_empty() {
            self.moves.extend((!enclosed).then_some(Move::Lift(valley.span, valley.rim())));
            return true;
        }
        if !enclosed || !self.is_uniform {
            return false;
        }
        // A piece that spans all of an enclosed valley can swap places with everything beneath it.
        let base = self.candidates.iter().find(|&&index| {
            let piece = &self.state.pieces[index];
            piece.padding == 0 && piece.span().contains(valley.span)
        });
        base.inspect(|&&index| self.moves.push(Move::Place(index))).is_some()
    }

    /// Offers each section of the valley as the `best` choice. If no candidate covers one, it
    /// pushes the move that is left, if any, and returns true.
    fn survey(&mut self, valley: &Valley, best: &mut Option<Choice>) -> bool {
        let height = valley.floor.height();
        // If a section's floor stays empty, the next piece in it rests on a candidate or a wall.
        let mut least_waste = (valley.rim().height() - height).max(1);
        self.changes[valley.span.start..=valley.span.end].fill(0);
        for &index in &self.candidates {
            let item = &self.state.pieces[index].item;
            self.changes[item.span().start] += 1;
            self.changes[item.span().end] -= 1;
            least_waste = least_waste.min(item.size);
        }
        self.state.work += 6 * valley.span.range().len();

        let mut covering = 0;
        for section in valley.span.range() {
            covering += self.changes[section];
            let slack = self.state.ceiling(section) - height;
            let may_stay_empty = slack >= least_waste;
            let moves = covering as usize + usize::from(may_stay_empty);
            if moves == 0 {
                self.guide.record_conflict(section, &self.state);
                return true;
            }
            if covering == 0 {
                let end = (section + 1..valley.span.end).find(|&end| self.changes[end] != 0);
                let bare = Span { start: section, end: end.unwrap_or(valley.span.end) };
                self.moves.push(Move::Lift(bare, valley.floor.just_above()));
                return true;
            }
            let cost = match moves {
                1 => -1.0,
                _ => self.guide.section_cost(section, moves, slack, &self.state),
            };
            if best.as_ref().is_none_or(|best| cost < best.cost) {
                *best = Some(Choice { cost, valley: *valley, section, may_stay_empty });
            }
        }
        false
    }

    fn push_choice(&mut self, &Choice { ref valley, section, may_stay_empty, .. }: &Choice) {
        if may_stay_empty {
            self.moves.push(Move::Lift((section..section + 1).into(), valley.floor.just_above()));
        }
        let (state, guide) = (&self.state, &self.guide);
        self.candidates.retain(|&index| state.pieces[index].item.span().contains(&section));
        self.candidates.sort_unstable_by_key(|&i| (guide.piece_score(i, valley, state), i));
        self.moves.extend(self.candidates.iter().map(|&index| Move::Place(index)));
        self.state.work += 40 * self.candidates.len();
    }
}
