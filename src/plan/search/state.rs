//! A plan under construction: what is placed, how high each section is filled, and how to go back.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::plan::bound::common_alignment;
use crate::plan::problem::{Item, Problem};

/// The lowest point at which something may still rest: a height, or anywhere just above a height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Floor(u64);

impl Floor {
    /// Above every other level.
    pub const TOP: Self = Self(u64::MAX);

    pub const fn at(height: u64) -> Self {
        Self(2 * height)
    }

    pub const fn just_above(self) -> Self {
        Self(self.0 | 1)
    }

    pub const fn height(self) -> u64 {
        self.0 / 2
    }
}

/// A run of sections.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn meets(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl From<Range<usize>> for Span {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end }
    }
}

/// One step of the search. It acts on sections whose floors are all at one level.
#[derive(Clone, Copy)]
pub(super) enum Move {
    /// Rest this item on the floor.
    Place(usize),
    /// Give up the space between the floor and this level.
    Lift(Span, Floor),
}

/// Why a move leads nowhere.
pub(super) struct Conflict {
    /// The section that cannot be finished.
    pub section: usize,
    /// Any state that agrees with this one on these sections fails too.
    pub cause: Span,
}

/// An item, and where it can still go.
pub(super) struct Piece {
    /// With its size rounded up to the common alignment.
    pub item: Item,
    /// The bytes that rounding added. They may stick out of the capacity.
    pub padding: u64,
    /// The top of the highest placed item that it meets in time.
    pub ground: u64,
    /// Valid once it is placed.
    pub offset: u64,
}

impl Piece {
    pub fn span(&self) -> Span {
        self.item.span().into()
    }

    /// Its offset if it rests on its ground. The gap up to an alignment or a pin is lost with it.
    pub fn resting_offset(&self) -> u64 {
        self.item.pin.unwrap_or_else(|| self.item.align(self.ground))
    }
}

pub(super) struct Section {
    /// Nothing more goes below this.
    pub floor: Floor,
    /// The bytes that are not placed yet.
    pub rest: u64,
    /// The greatest padding among the pieces that are not placed yet.
    spare: u64,
    /// How many of those pieces also cover the section before.
    pub links: u32,
    /// The piece that last showed that the rest can begin low enough. It is only a hint.
    witness: u32,
}

pub(super) struct State {
    pub capacity: u64,
    pub pieces: Vec<Piece>,
    /// For each piece, the highest floor among its sections, or `TOP` once it is placed.
    pub lows: Vec<Floor>,
    /// There is one empty section at the end.
    pub sections: Vec<Section>,
    pub unplaced: usize,
    /// The work done since it was last paid for.
    pub work: usize,
    /// For each section, the pieces that cover it.
    covers: Vec<Vec<u32>>,
    /// For each section, the first piece that starts there or later.
    firsts: Vec<usize>,
    /// Earlier lows and grounds of pieces.
    trail: Vec<(u32, Floor, u64)>,
}

impl State {
    pub fn new(problem: &Problem) -> Self {
        let alignment = common_alignment(&problem.items);
        let piece = |item: &Item| {
            let size = item.size.next_multiple_of(alignment);
            Piece { item: Item { size, ..*item }, padding: size - item.size, ground: 0, offset: 0 }
        };
        let (count, sections) = (problem.items.len(), 0..=problem.loads.len());
        let empty = |_| Section { floor: Floor::at(0), rest: 0, spare: 0, links: 0, witness: 0 };
        let first = |section| problem.items.partition_point(|item| item.span().start < section);
        let mut state = Self {
            capacity: 0,
            pieces: problem.items.iter().map(piece).collect(),
            lows: vec![Floor::at(0); count],
            sections: sections.clone().map(empty).collect(),
            unplaced: 0,
            work: 0,
            covers: vec![Vec::new(); problem.loads.len()],
            firsts: sections.map(first).collect(),
            trail: Vec::new(),
        };
        for (index, item) in problem.items.iter().enumerate() {
            state.add_to_sections(index);
            state.work += 300 + 8 * item.span().len();
            for section in item.span() {
                state.covers[section].push(index as u32);
                state.sections[section].witness = index as u32;
            }
        }
        state
    }

    pub fn is_placed(&self, piece: usize) -> bool {
        self.lows[piece] == Floor::TOP
    }

    pub fn starting_in(&self, sections: Range<usize>) -> Range<usize> {
        self.firsts[sections.start]..self.firsts[sections.end]
    }

    /// The pieces that cover `section` and are not placed yet.
    pub fn waiting_in(&self, section: usize) -> impl Iterator<Item = usize> {
        let pieces = self.covers[section].iter().map(|&piece| piece as usize);
        pieces.filter(|&piece| !self.is_placed(piece))
    }

    /// The greatest height at which the rest of `section` can begin.
    pub fn ceiling(&self, section: usize) -> u64 {
        let section = &self.sections[section];
        self.capacity + section.spare - section.rest
    }

    pub fn span_of(&self, step: Move) -> Span {
        match step {
            Move::Place(piece) => self.pieces[piece].span(),
            Move::Lift(span, _) => span,
        }
    }

    /// A point to which [`undo`](Self::undo) can return.
    pub fn trail_len(&self) -> usize {
        self.trail.len()
    }

    /// Makes a move. It has to be undone even if it fails.
    pub fn apply(&mut self, step: Move) -> Result<(), Conflict> {
        let span = self.span_of(step);
        // `solid` is the top of what is added, and everything below `lost` is given up.
        let (level, solid, lost) = match step {
            Move::Lift(_, level) => (level, 0, level.height()),
            Move::Place(index) => {
                let piece = &mut self.pieces[index];
                piece.offset = piece.resting_offset();
                let (offset, top) = (piece.offset, piece.offset + piece.item.size);
                self.trail.push((index as u32, self.lows[index], piece.ground));
                self.lows[index] = Floor::TOP;
                self.remove_from_sections(index);
                (Floor::at(top), top, offset)
            }
        };
        self.set_floor(span, level);

        let (mut changed, mut fails) = (span, false);
        let later = self.starting_in(span.start + 1..span.end);
        self.work += 3 * (self.covers[span.start].len() + later.len());
        for index in self.covers[span.start].iter().map(|&index| index as usize).chain(later) {
            let low = self.lows[index];
            if low == Floor::TOP {
                continue;
            }
            let piece = &mut self.pieces[index];
            fails |= match piece.item.pin {
                Some(pin) => level > Floor::at(pin),
                None => {
                    span.contains(piece.span()) && piece.resting_offset() + piece.item.size <= lost
                }
            };
            if low < level || piece.ground < solid {
                self.trail.push((index as u32, low, piece.ground));
                self.lows[index] = low.max(level);
                piece.ground = piece.ground.max(solid);
                changed = changed.hull(piece.span());
            }
        }
        if fails {
            return Err(Conflict { section: span.start.midpoint(span.end), cause: span });
        }
        self.work += 2 * changed.range().len();
        match changed.range().find(|&section| !self.has_room(section)) {
            Some(section) => Err(Conflict { section, cause: self.explain(section, span) }),
            None => Ok(()),
        }
    }

    /// Takes back the last move, which was made at `floor` when the trail had `trail_len` entries.
    pub fn undo(&mut self, step: Move, floor: Floor, trail_len: usize) {
        self.work += 3 * (self.trail.len() - trail_len);
        for (index, low, ground) in self.trail.drain(trail_len..).rev() {
            self.lows[index as usize] = low;
            self.pieces[index as usize].ground = ground;
        }
        self.set_floor(self.span_of(step), floor);
        if let Move::Place(index) = step {
            self.add_to_sections(index);
        }
    }

    fn set_floor(&mut self, span: Span, level: Floor) {
        self.work += 2 * span.range().len();
        self.sections[span.range()].iter_mut().for_each(|section| section.floor = level);
    }

    fn add_to_sections(&mut self, index: usize) {
        let Piece { item, padding, .. } = &self.pieces[index];
        self.unplaced += 1;
        for (nth, section) in self.sections[item.span()].iter_mut().enumerate() {
            section.rest += item.size;
            section.spare = section.spare.max(*padding);
            section.links += u32::from(nth > 0);
        }
    }

    fn remove_from_sections(&mut self, index: usize) {
        let Piece { item, padding, .. } = self.pieces[index];
        self.unplaced -= 1;
        for at in item.span() {
            self.sections[at].rest -= item.size;
            self.sections[at].links -= u32::from(at > item.span().start);
            if padding > 0 && padding == self.sections[at].spare {
                let paddings = self.waiting_in(at).map(|piece| self.pieces[piece].padding);
                self.sections[at].spare = paddings.max().unwrap_or(0);
                self.work += self.covers[at].len();
            }
        }
    }

    /// Whether some piece can still begin low enough for the rest of the section to fit above it.
    fn has_room(&mut self, at: usize) -> bool {
        let ceiling = Floor::at(self.ceiling(at));
        let section = &mut self.sections[at];
        if self.lows[section.witness as usize] <= ceiling || section.rest == 0 {
            return true;
        }
        let cover = &self.covers[at];
        let found = cover.iter().position(|&piece| self.lows[piece as usize] <= ceiling);
        self.work += 8 + found.unwrap_or(cover.len());
        found.inspect(|&found| section.witness = cover[found]).is_some()
    }

    /// A short run of sections whose floors keep every piece of section `at` too high.
    fn explain(&mut self, at: usize, moved: Span) -> Span {
        let ceiling = Floor::at(self.ceiling(at));
        let is_wall = |&section: &usize| self.sections[section].floor > ceiling;
        let left = (0..=at).rev().find(is_wall);
        let right = (at..self.covers.len()).find(is_wall);
        let mut cause = Span::from(at..at + 1);
        for piece in self.waiting_in(at) {
            let span = self.pieces[piece].span().range();
            let [left, right] = [left, right].map(|wall| wall.filter(|wall| span.contains(wall)));
            let wall = if moved.start < at { left.or(right) } else { right.or(left) };
            let wall = wall.expect("a low is the floor of one of the piece's sections");
            cause = cause.hull((wall..wall + 1).into());
        }
        self.work += 4 * self.covers[at].len() + self.covers.len() / 2;
        cause
    }
}
