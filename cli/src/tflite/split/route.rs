//! Chooses the stages.
//!
//! A route is a path from the first operator to the last, on which each edge is a stage or a single
//! operator as it is. For each limit on the peak, a shortest-path search finds the routes that add
//! the fewest persistent bytes and the fewest multiply-adds.

use super::cost::Cost;
use super::stage::Stage;
use super::{Effort, Splitter};
use std::ops::Range;
use tensorheap::plan::Budget;

/// The most operators in a stage.
const MAX_STAGE: usize = 32;
const STRIP_COUNTS: [u64; 14] = [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 19, 23, 28];
/// The most paths that are kept to one place: the two extremes, and some evenly between.
const MAX_LABELS: usize = 24;
/// No split is looked for that would take the peak below this fraction of what it was.
const MOST_SHRINKING: u64 = 16;
/// Each limit on the peak is higher than the last by one part in this many.
const LIMIT_STEP: u64 = 200;
/// A route may pack better than one that is a little smaller, by up to one part in this many.
const TOLERANCE: u64 = 25;

/// The stages of a split, in order.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(super) stages: Vec<Stage>,
    /// Its peak, and what it adds to the tail. A plan may need more.
    pub(crate) size: u64,
    /// The multiply-adds that it adds.
    pub(crate) work: u64,
    /// What it adds to the tail.
    pub(crate) persistent: u64,
}

struct Choice {
    stage: Stage,
    cost: Cost,
    /// Its peak, or until `is_settled`, what balancing its strips may bring that to.
    peak: u64,
    is_settled: bool,
}

/// The end of a path: what it has cost, and its last edge.
#[derive(Clone, Copy)]
struct Label {
    persistent: u64,
    work: u64,
    /// The choice, or `None` for an operator as it is.
    choice: Option<usize>,
    /// The index of the label that it goes on from.
    previous: usize,
}

impl Splitter<'_> {
    /// The routes that are worth placing. They have the smallest size, or for a size of at most
    /// `room`, the least work.
    pub(crate) fn routes(
        &self,
        room: Option<u64>,
        budget: Budget,
        ask: &mut dyn FnMut() -> bool,
    ) -> Vec<Route> {
        let half = Budget::new(budget.work() / 2);
        let top = self.plain.iter().copied().max().unwrap_or(0);
        let fixed = (0..self.plain.len()).filter(|&index| self.row_operators[index].is_none());
        let floor = fixed.map(|index| self.plain[index]).fold(top / MOST_SHRINKING, u64::max);
        let floor = floor.max(self.crossing[0]);
        let mut choices = self.choices(floor, &mut Effort::new(half, ask));
        let effort = &mut Effort::new(half, ask);

        let (mut routes, mut smallest, mut limit) = (Vec::<Route>::new(), top, floor);
        while limit < top && limit <= (smallest + smallest / TOLERANCE).max(room.unwrap_or(0)) {
            let near_smallest = (smallest + smallest / TOLERANCE).min(top).saturating_sub(limit);
            let spare = room.and_then(|room| room.checked_sub(limit));
            // Labels are in order of their persistent bytes, so the last has the least work.
            let found = [
                self.settled_route(&mut choices, limit, effort, |labels| {
                    labels.first().filter(|it| it.persistent <= near_smallest).map(|_| 0)
                }),
                spare.and_then(|spare| {
                    self.settled_route(&mut choices, limit, effort, |labels| {
                        labels.iter().rposition(|label| label.persistent <= spare)
                    })
                }),
            ];
            for route in found.into_iter().flatten() {
                smallest = smallest.min(route.size);
                if route.size < top && routes.iter().all(|known| known.stages != route.stages) {
                    routes.push(route);
                }
            }
            limit += limit / LIMIT_STEP + 1;
        }
        routes
    }

    /// The same route, with the strips of some stages reversed: stage `n` if bit `n` is set.
    ///
    /// A stage writes its result just behind the rows that it has read, so its tensors drift one way
    /// through the arena. The next stage can drift back.
    pub(crate) fn turned(
        &self,
        route: &Route,
        bits: u64,
        effort: &mut Effort<'_>,
    ) -> Option<Route> {
        let (mut turned, mut work, mut persistent) = (route.clone(), 0, 0);
        let mut peak = route.size - route.persistent;
        for (index, stage) in turned.stages.iter_mut().enumerate() {
            if bits.rotate_right(index as u32) & 1 == 1 {
                let height = stage.edges[stage.edges.len() - 1];
                let edges = stage.edges.iter().rev().map(|edge| height - edge).collect();
                (*stage, _) =
                    self.balanced(Stage { edges, is_reversed: true, ..stage.clone() }, effort);
            }
            let cost = self.cost(stage, effort);
            (work, persistent, peak) =
                (work + cost.work, persistent + cost.persistent, peak.max(cost.peak()));
        }
        (work <= self.most_work).then_some(Route {
            size: peak + persistent,
            work,
            persistent,
            ..turned
        })
    }

    /// The stages that may lower the peak, with even strips, in order of their first operators.
    fn choices(&self, floor: u64, effort: &mut Effort<'_>) -> Vec<Choice> {
        let mut choices = Vec::new();
        for start in 0..self.plain.len() {
            for end in start + 1..=self.plain.len().min(start + MAX_STAGE) {
                if !self.can_extend(start, end - 1) || !effort.goes_on() {
                    break;
                }
                let least = floor.max(self.crossing[start]).max(self.crossing[end]);
                self.add_choices(start..end, least, &mut choices, effort);
            }
        }
        choices
    }

    /// Whether a stage from `start` can take in the operator `index`.
    fn can_extend(&self, start: usize, index: usize) -> bool {
        self.row_operators[index].as_ref().is_some_and(|operator| {
            let inputs = self.model.contents.node(0, index).operator.inputs.iter().flatten();
            // What it needs whole has to be there before the first strip.
            let mut whole = inputs.filter(|input| !operator.cut.contains(input));
            whole.all(|&input| self.makers[input].is_none_or(|maker| maker < start))
        })
    }

    /// Adds more and more strips, for as long as they lower the peak towards `least`.
    fn add_choices(
        &self,
        operators: Range<usize>,
        least: u64,
        choices: &mut Vec<Choice>,
        effort: &mut Effort<'_>,
    ) {
        let mut best = self.plain[operators.clone()].iter().copied().max().unwrap_or(0);
        if best <= least {
            return;
        }
        let results = self.results(operators.clone());
        let lowest =
            results.min_by_key(|&tensor| self.height(tensor)).expect("a stage has a result");
        let height = self.height(lowest);
        // A piece is a view only if it starts on an aligned byte.
        let is_aligned =
            |rows: &u64| (rows * self.row_bytes(lowest)).is_multiple_of(self.settings.unit);
        let period = [1, 2, 4, 8, 16].into_iter().find(is_aligned).unwrap_or(1);
        let mut misses = 0;
        for count in STRIP_COUNTS.into_iter().take_while(|&count| count <= height) {
            let period = if count * period <= height { period } else { 1 };
            let edge = |index| {
                if index == count { height } else { height / period * index / count * period }
            };
            let edges = (0..=count).map(edge).collect();
            let stage = Stage { operators: operators.clone(), edges, is_reversed: false };
            let cost = self.cost(&stage, effort);
            let (peak, is_at_least) = (cost.mean_peak(), cost.peak() <= least);
            if cost.work > self.most_work {
                break;
            } else if peak + cost.persistent < best {
                best = cost.peak().midpoint(peak) + cost.persistent;
                choices.push(Choice { stage, cost, peak, is_settled: false });
            } else {
                misses += 1;
            }
            if is_at_least || misses == 2 {
                break;
            }
        }
    }

    /// The route within `limit` that `pick` takes, once the peaks of its stages are known.
    fn settled_route(
        &self,
        choices: &mut Vec<Choice>,
        limit: u64,
        effort: &mut Effort<'_>,
        pick: impl Fn(&[Label]) -> Option<usize>,
    ) -> Option<Route> {
        while effort.goes_on() {
            let labels = self.paths(choices, limit, effort);
            let (mut at, mut path, mut peak) = (self.plain.len(), Vec::new(), 0);
            let end @ Label { persistent, work, .. } = labels[at][pick(&labels[at])?];
            let mut label = end;
            while at > 0 {
                at = label.choice.map_or(at - 1, |index| choices[index].stage.operators.start);
                peak = peak
                    .max(label.choice.map_or(self.plain[at], |index| choices[index].cost.peak()));
                path.extend(label.choice);
                label = labels[at][label.previous];
            }
            if path.iter().all(|&index| choices[index].is_settled) {
                let stages = path.iter().rev().map(|&index| choices[index].stage.clone()).collect();
                return Some(Route { stages, size: peak + persistent, work, persistent });
            }
            // The path runs backwards, so each insertion leaves the indices still to come alone.
            for index in path {
                if !std::mem::replace(&mut choices[index].is_settled, true) {
                    choices[index].peak = choices[index].cost.peak();
                    let (stage, cost) = self.balanced(choices[index].stage.clone(), effort);
                    choices
                        .insert(index, Choice { stage, peak: cost.peak(), cost, is_settled: true });
                }
            }
        }
        None
    }

    /// For each place between operators, the paths to it that no other beats on both costs.
    fn paths(&self, choices: &[Choice], limit: u64, effort: &mut Effort<'_>) -> Vec<Vec<Label>> {
        let mut labels = vec![Vec::new(); self.plain.len() + 1];
        labels[0].push(Label { persistent: 0, work: 0, choice: None, previous: 0 });
        effort.spend(4 * choices.len() as u64);
        let mut choices = choices.iter().enumerate().peekable();
        for at in 0..=self.plain.len() {
            let mut here = std::mem::take(&mut labels[at]);
            effort.spend(20 * (1 + here.len() as u64));
            here.sort_unstable_by_key(|label| (label.persistent, label.work));
            let mut most_work = Some(self.most_work);
            here.retain(|label| {
                let is_kept = most_work.is_some_and(|most| label.work <= most);
                most_work = if is_kept { label.work.checked_sub(1) } else { most_work };
                is_kept
            });
            if let last @ MAX_LABELS.. = here.len().saturating_sub(1) {
                here = (0..MAX_LABELS).map(|index| here[index * last / (MAX_LABELS - 1)]).collect();
            }
            let mut extend = |end: usize, choice, persistent, work| {
                labels[end].extend(here.iter().enumerate().map(|(previous, label)| Label {
                    persistent: label.persistent + persistent,
                    work: label.work + work,
                    choice,
                    previous,
                }));
            };
            if self.plain.get(at).is_some_and(|&load| load <= limit) {
                extend(at + 1, None, 0, 0);
            }
            while let Some((index, choice)) =
                choices.next_if(|(_, it)| it.stage.operators.start == at)
            {
                let operators = choice.stage.operators.clone();
                if choice.peak <= limit
                    && self.plain[operators.clone()].iter().any(|&load| load > limit)
                {
                    extend(operators.end, Some(index), choice.cost.persistent, choice.cost.work);
                }
            }
            labels[at] = here;
        }
        labels
    }
}

impl Route {
    pub(crate) fn stage_count(&self) -> usize {
        self.stages.len()
    }

    /// Whether both have the same operators in their stages.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.stages.iter().map(|it| &it.operators).eq(other.stages.iter().map(|it| &it.operators))
    }
}
