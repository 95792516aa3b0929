//! Shares the work on one part of a problem between the methods.

use alloc::vec;
use alloc::vec::Vec;

use super::bound::{granule, lower_bound};
use super::grouping::Grouping;
use super::meter::{Halt, WorkMeter};
use super::problem::Problem;
use super::random::{Luby, Rng};
use super::reorder::Reorder;
use super::search::{Search, Verdict};

/// The dead ends that the shortest attempt of a search may meet.
const DEAD_END_LIMIT: u64 = 200;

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

struct Strategy {
    method: Method,
    /// The work done, times the method's cost factor. The strategy with the least goes next.
    debt: u64,
    lengths: Luby,
}

pub(super) struct Solver {
    problem: Problem,
    granule: u64,
    /// For this part alone. It can be higher than the whole problem's, since the part's alignments
    /// may have a larger common divisor.
    lower_bound: u64,
    strategies: Vec<Strategy>,
    reorder: Reorder,
    /// The searches are built when they are first needed.
    search: Option<Search>,
    grouping: Option<Grouping>,
    /// No plan that obeys the grouping rule is smaller than this.
    grouping_bound: u64,
}

impl Solver {
    /// `arena_size` is that of a known plan.
    pub fn new(problem: Problem, arena_size: u64, meter: &mut WorkMeter<'_>) -> Result<Self, Halt> {
        let strategy = |method, debt| Strategy { method, debt, lengths: Luby::default() };
        let mut strategies = vec![strategy(Method::Reorder, 0)];
        meter.spend_on_sort(problem.items.len())?;
        if problem.items.iter().fold(arena_size, |most, item| item.alignment.max(most))
            < MAX_SEARCHED
        {
            // The fixed orders go first, and a search waits for about as long as one descent takes.
            let (items, aims) = (problem.items.len() as u64, [Aim::Goal, Aim::Better]);
            let fixed_orders = 1000 * Reorder::FIXED_STEPS as u64 * items;
            if Search::can_hold(&problem) {
                let debt = fixed_orders + 4 * items * problem.loads.len() as u64;
                strategies.extend(aims.map(|aim| strategy(Method::Search(aim), debt)));
                strategies.push(strategy(Method::Window, debt));
            }
            if Grouping::can_hold(&problem) {
                let debt = fixed_orders + 200 * problem.pairs();
                strategies.extend(aims.map(|aim| strategy(Method::Grouping(aim), debt)));
            }
        }
        Ok(Self {
            granule: granule(&problem.items),
            lower_bound: lower_bound(&problem),
            strategies,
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
        meter: &mut WorkMeter<'_>,
    ) -> Result<Finding, Halt> {
        if self.lower_bound > goal {
            return Ok(Finding::LowerBound(self.lower_bound));
        }
        let open =
            self.strategies.iter_mut().enumerate().filter(|(_, strategy)| match strategy.method {
                Method::Grouping(Aim::Goal) => self.grouping_bound <= goal,
                Method::Grouping(Aim::Better) => self.grouping_bound < arena_size,
                _ => true,
            });
        let (index, strategy) =
            open.min_by_key(|(_, strategy)| strategy.debt).expect("one strategy never closes");
        let (method, dead_end_limit) =
            (strategy.method, DEAD_END_LIMIT * strategy.lengths.advance());
        let before = meter.work();
        let finding = match method {
            Method::Reorder => Finding::Plan(self.reorder.step(&self.problem, goal, rng, meter)?),
            Method::Search(aim) => {
                let capacity = self.capacity(aim, goal, arena_size, rng);
                self.search(capacity, dead_end_limit, rng, meter)?
            }
            Method::Window => {
                let capacity = self.capacity(Aim::Better, goal, arena_size, rng);
                self.search_window(capacity, dead_end_limit, rng, meter)?
            }
            Method::Grouping(aim) => {
                let capacity = self.capacity(aim, goal.max(self.grouping_bound), arena_size, rng);
                self.search_groupings(capacity, dead_end_limit, meter)?
            }
        };
        self.strategies[index].debt += method.cost_factor() * (meter.work() - before);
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
        dead_end_limit: u64,
        rng: &mut Rng,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Finding, Halt> {
        let search = self.search.get_or_insert_with(|| Search::new(&self.problem));
        Ok(match search.attempt(capacity, dead_end_limit, rng, meter)? {
            Verdict::Found(offsets) => Finding::Plan(offsets),
            Verdict::Exhausted => Finding::LowerBound(capacity + self.granule),
            Verdict::GaveUp => Finding::Nothing,
        })
    }

    fn search_window(
        &self,
        capacity: u64,
        dead_end_limit: u64,
        rng: &mut Rng,
        meter: &mut WorkMeter<'_>,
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
        Ok(match Search::new(&window).attempt(capacity, dead_end_limit, rng, meter)? {
            Verdict::Exhausted => Finding::LowerBound(capacity + self.granule),
            Verdict::Found(_) | Verdict::GaveUp => Finding::Nothing,
        })
    }

    fn search_groupings(
        &mut self,
        capacity: u64,
        dead_end_limit: u64,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Finding, Halt> {
        let grouping = match &mut self.grouping {
            Some(grouping) => grouping,
            slot @ None => slot.insert(Grouping::new(&self.problem, meter)?),
        };
        match grouping.attempt(&self.problem, capacity, dead_end_limit, meter)? {
            Verdict::Found(offsets) => return Ok(Finding::Plan(offsets)),
            Verdict::Exhausted => self.grouping_bound = capacity + self.granule,
            Verdict::GaveUp => {}
        }
        Ok(Finding::Nothing)
    }
}
