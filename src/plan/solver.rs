//! Shares the work on one part of a problem between the methods.

use alloc::vec;
use alloc::vec::Vec;

use super::bound::{granule, lower_bound};
use super::grouping::Grouping;
use super::meter::{Halt, Meter};
use super::problem::Problem;
use super::random::{Luby, Rng};
use super::reorder::Reorder;
use super::search::{Search, Verdict};

/// The dead ends that the shortest attempt of a search may meet.
const PATIENCE: u64 = 200;

/// The searches need sizes and alignments below this, so that they can add a few without overflow.
const MAX_SEARCHED: u64 = 1 << 61;

/// What one step found out.
pub(super) enum Finding {
    /// A valid plan, which need not be better than the last.
    Plan(Vec<u64>),
    /// No plan is smaller than this.
    LowerBound(u64),
    Nothing,
}

#[derive(Clone, Copy)]
enum Method {
    Reorder,
    Search(Aim),
    Grouping(Aim),
    /// Search a short window of time, which can only raise the lower bound.
    Window,
}

/// The capacity that a search tries.
#[derive(Clone, Copy)]
enum Aim {
    Goal,
    /// Somewhere below the best plan, and mostly close to it.
    Better,
}

impl Method {
    /// A method's share of the work is inversely proportional to this.
    fn cost_factor(self) -> u64 {
        match self {
            Self::Search(_) => 1,
            Self::Reorder | Self::Grouping(Aim::Goal) => 2,
            Self::Grouping(Aim::Better) | Self::Window => 4,
        }
    }
}

struct Lane {
    method: Method,
    /// The work done, times the method's cost factor. The lane with the least goes next.
    debt: u64,
    lengths: Luby,
}

pub(super) struct Solver {
    problem: Problem,
    granule: u64,
    /// It can pass the whole problem's, if this part's alignments have more in common.
    lower_bound: u64,
    lanes: Vec<Lane>,
    reorder: Reorder,
    /// The searches are built when they are first needed.
    search: Option<Search>,
    grouping: Option<Grouping>,
    /// No plan that obeys the grouping rule is smaller than this.
    grouping_bound: u64,
}

impl Solver {
    /// `arena_size` is that of a known plan.
    pub fn new(problem: Problem, arena_size: u64, meter: &mut Meter<'_>) -> Result<Self, Halt> {
        let lane = |method, debt| Lane { method, debt, lengths: Luby::default() };
        let mut lanes = vec![lane(Method::Reorder, 0)];
        meter.spend_on_sort(problem.items.len())?;
        if problem.items.iter().fold(arena_size, |most, item| item.alignment.max(most))
            < MAX_SEARCHED
        {
            // The fixed orders go first, and a search waits for about as long as one descent takes.
            let (items, aims) = (problem.items.len() as u64, [Aim::Goal, Aim::Better]);
            let fixed_orders = 1000 * Reorder::FIXED_STEPS as u64 * items;
            if Search::can_hold(&problem) {
                let debt = fixed_orders + 4 * items * problem.loads.len() as u64;
                lanes.extend(aims.map(|aim| lane(Method::Search(aim), debt)));
                lanes.push(lane(Method::Window, debt));
            }
            if Grouping::can_hold(&problem) {
                let debt = fixed_orders + 200 * problem.pairs();
                lanes.extend(aims.map(|aim| lane(Method::Grouping(aim), debt)));
            }
        }
        Ok(Self {
            granule: granule(&problem.items),
            lower_bound: lower_bound(&problem),
            lanes,
            reorder: Reorder::new(&problem, meter)?,
            search: None,
            grouping: None,
            grouping_bound: 0,
            problem,
        })
    }

    /// Works a little towards a plan within `goal`, given that one of `arena_size` is known.
    pub fn step(
        &mut self,
        goal: u64,
        arena_size: u64,
        rng: &mut Rng,
        meter: &mut Meter<'_>,
    ) -> Result<Finding, Halt> {
        if self.lower_bound > goal {
            return Ok(Finding::LowerBound(self.lower_bound));
        }
        let open = self.lanes.iter_mut().enumerate().filter(|(_, lane)| match lane.method {
            Method::Grouping(Aim::Goal) => self.grouping_bound <= goal,
            Method::Grouping(Aim::Better) => self.grouping_bound < arena_size,
            _ => true,
        });
        let (index, lane) = open.min_by_key(|(_, lane)| lane.debt).expect("one lane never closes");
        let (method, patience) = (lane.method, PATIENCE * lane.lengths.advance());
        let before = meter.work();
        let finding = match method {
            Method::Reorder => Finding::Plan(self.reorder.step(&self.problem, goal, rng, meter)?),
            Method::Search(aim) => {
                let capacity = self.capacity(aim, goal, arena_size, rng);
                self.search(capacity, patience, rng, meter)?
            }
            Method::Window => {
                let capacity = self.capacity(Aim::Better, goal, arena_size, rng);
                self.search_window(capacity, patience, rng, meter)?
            }
            Method::Grouping(aim) => {
                let capacity = self.capacity(aim, goal.max(self.grouping_bound), arena_size, rng);
                self.search_groupings(capacity, patience, meter)?
            }
        };
        self.lanes[index].debt += method.cost_factor() * (meter.work() - before);
        Ok(finding)
    }

    fn capacity(&self, aim: Aim, least: u64, arena_size: u64, rng: &mut Rng) -> u64 {
        let capacity = match aim {
            Aim::Goal => least,
            Aim::Better => arena_size - 1 - (rng.below(arena_size - least) >> rng.below(8)),
        };
        capacity - capacity % self.granule
    }

    fn search(
        &mut self,
        capacity: u64,
        patience: u64,
        rng: &mut Rng,
        meter: &mut Meter<'_>,
    ) -> Result<Finding, Halt> {
        let search = self.search.get_or_insert_with(|| Search::new(&self.problem));
        Ok(match search.attempt(capacity, patience, rng, meter)? {
            Verdict::Found(offsets) => Finding::Plan(offsets),
            Verdict::Exhausted => Finding::LowerBound(capacity + self.granule),
            Verdict::GaveUp => Finding::Nothing,
        })
    }

    fn search_window(
        &self,
        capacity: u64,
        patience: u64,
        rng: &mut Rng,
        meter: &mut Meter<'_>,
    ) -> Result<Finding, Halt> {
        let centre = self.search.as_ref().map_or(0, |search| search.troubled_section(rng)) as u64;
        let reach = rng.pick(&[1, 2, 4, 8, 16]);
        let sections = centre.saturating_sub(rng.below(reach))..centre + 1 + rng.below(reach);
        meter.spend(1000 + 4 * self.problem.items.len())?;
        // Small items multiply the branches, and are seldom what is in the way.
        let least_size = rng.pick(&[0, capacity]) >> (3 + rng.below(6));
        let window =
            self.problem.window(sections, least_size).expect("a window of valid items is valid");
        let bound = lower_bound(&window);
        if bound > capacity {
            return Ok(Finding::LowerBound(bound));
        }
        Ok(match Search::new(&window).attempt(capacity, patience, rng, meter)? {
            Verdict::Exhausted => Finding::LowerBound(capacity + self.granule),
            Verdict::Found(_) | Verdict::GaveUp => Finding::Nothing,
        })
    }

    fn search_groupings(
        &mut self,
        capacity: u64,
        patience: u64,
        meter: &mut Meter<'_>,
    ) -> Result<Finding, Halt> {
        let grouping = match &mut self.grouping {
            Some(grouping) => grouping,
            slot @ None => slot.insert(Grouping::new(&self.problem, meter)?),
        };
        match grouping.attempt(&self.problem, capacity, patience, meter)? {
            Verdict::Found(offsets) => return Ok(Finding::Plan(offsets)),
            Verdict::Exhausted => self.grouping_bound = capacity + self.granule,
            Verdict::GaveUp => {}
        }
        Ok(Finding::Nothing)
    }
}
