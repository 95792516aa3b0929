//! Places buffers of which some lie inside others.
//!
//! A buffer and its views form a rigid *block*, whose outline over time is often a staircase. The
//! blocks are placed one by one, each as low as it fits or as high as it fits under a ceiling. A
//! local search changes their order and their sides until none sticks out above the ceiling.
//!
//! Room for scratch is a block too. *Heavy* rooms, which only some builds need, are placed last and
//! have a ceiling of their own, so that they leave no holes that the other builds would pay for.

use crate::effort::Effort;
use crate::sharing::{Sharing, Span, roots};
use std::collections::{BTreeMap, HashMap, HashSet};
use tensorheap::plan::Overlap;

/// With more pairs of buffers that are live together, nothing is placed.
const MAX_PAIRS: usize = 2_000_000;
/// The ceilings that are tried in turn, in sixteenths of the way from the bound to the best size.
const CEILINGS: [i64; 5] = [0, 8, 2, 12, 15];
/// The changes that are tried under one ceiling.
const TRIES: u32 = 300;
/// The search ends after this many ceilings in a row have brought no smaller plan.
const MOST_FRUITLESS: usize = 2 * CEILINGS.len();
/// The units of a [`Budget`](tensorheap::plan::Budget) that it takes to look at one clash.
const WORK_PER_CLASH: u64 = 12;

/// A block may not start strictly between `low` and `high` bytes above the start of `other`.
#[derive(Clone, Copy)]
struct Clash {
    other: usize,
    low: i64,
    high: i64,
}

pub(super) struct Blocks {
    /// For each span, its block and its offset there.
    places: Vec<(usize, u64)>,
    sizes: Vec<i64>,
    clashes: Vec<Vec<Clash>>,
    /// The blocks from this one on are heavy rooms.
    first_heavy: usize,
    /// No plan is smaller.
    bounds: Tops,
}

/// A height without the heavy rooms, and one with them.
type Tops = [i64; 2];

/// The blocks, but for heavy rooms, in the order in which they are placed, and where that puts them.
#[derive(Clone)]
struct Packing {
    order: Vec<usize>,
    is_high: Vec<bool>,
    starts: Vec<i64>,
}

impl Blocks {
    /// `spans` are so many tensors, then so many light rooms, and then the heavy rooms. Sizes and the
    /// offsets of views are multiples of `unit`. `None` if there is too much to place.
    pub(super) fn new(
        spans: &[Span],
        [tensors, light]: [usize; 2],
        sharing: &Sharing,
        unit: u64,
    ) -> Option<Self> {
        let total = spans.iter().try_fold(0_u64, |total, span| total.checked_add(span.size))?;
        (total < 1 << 56).then_some(())?;
        let (mut places, mut numbers, mut sizes) =
            (roots(spans.len(), &sharing.views), HashMap::new(), Vec::new());
        for ((root, offset), span) in places.iter_mut().zip(spans) {
            *root = *numbers.entry(*root).or_insert(sizes.len());
            sizes.resize(numbers.len(), 0);
            sizes[*root] = ((*offset + span.size) as i64).max(sizes[*root]);
        }
        let distances: HashMap<_, _> =
            sharing.overlaps.iter().map(|it| ((it.input, it.output), it.distance)).collect();
        // How far above the start of `lower` the span `upper` has to start.
        let gap = |upper: usize, lower: usize| {
            let distance = distances.get(&(upper, lower)).copied().unwrap_or(u64::MAX);
            distance.min(spans[lower].size).next_multiple_of(unit) as i64
        };

        let handovers = sharing.views.iter().filter(|view| {
            view.offset == 0 && spans[view.part].steps.start + 1 == spans[view.whole].steps.end
        });
        let handovers: HashSet<_> =
            handovers.flat_map(|it| [(it.part, it.whole), (it.whole, it.part)]).collect();

        let mut by_start: Vec<_> = (0..spans.len()).collect();
        by_start.sort_by_key(|&index| spans[index].steps.start);
        let (mut ranges, mut pairs) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for (position, &a) in by_start.iter().enumerate() {
            let later = by_start[position + 1..].iter();
            let together = later.take_while(|&&b| spans[b].steps.start < spans[a].steps.end);
            for &b in together.filter(|&&b| a.min(b) < tensors) {
                pairs = (pairs < MAX_PAIRS).then_some(pairs + 1)?;
                for (mine, other) in
                    [(a, b), (b, a)].into_iter().filter(|_| places[a].0 != places[b].0)
                {
                    let shift = places[other].1 as i64 - places[mine].1 as i64;
                    let (low, high) = (shift - gap(other, mine), shift + gap(mine, other));
                    let ranges = ranges.entry((places[mine].0, places[other].0)).or_default();
                    match handovers.contains(&(mine, other)) {
                        true => ranges.extend([(low, shift), (shift, high)]),
                        false => ranges.push((low, high)),
                    }
                }
            }
        }
        let mut clashes = vec![Vec::<Clash>::new(); sizes.len()];
        for ((block, other), mut ranges) in ranges {
            ranges.sort_unstable();
            for (low, high) in ranges {
                match clashes[block]
                    .last_mut()
                    .filter(|last| last.other == other && low < last.high)
                {
                    Some(last) => last.high = last.high.max(high),
                    None => clashes[block].push(Clash { other, low, high }),
                }
            }
        }
        let mut sharing = sharing.clone();
        let handed_over = sharing.views.iter().filter(|it| {
            places[it.part].0 != places[it.whole].0 && handovers.contains(&(it.part, it.whole))
        });
        sharing.overlaps.extend(handed_over.map(|it| Overlap::new(it.whole, it.part, 0)));
        let bound = |rooms: &[Span]| {
            let load = sharing.loads(&[&spans[..tensors], rooms].concat()).into_iter().max();
            (load.unwrap_or(0) / unit * unit) as i64
        };
        let (light, heavy) = spans[tensors..].split_at(light);
        let first_heavy = sizes.len() - heavy.len();
        let least = sizes[..first_heavy].iter().copied().fold(bound(light), i64::max);
        Some(Self { places, sizes, clashes, first_heavy, bounds: [least, least.max(bound(heavy))] })
    }

    /// The offset of each span. The search stops early at a size of `enough`.
    pub(super) fn place(&self, enough: u64, unit: u64, effort: &mut Effort<'_>) -> Vec<u64> {
        let (count, unit) = (self.sizes.len(), unit as i64);
        let mut order: Vec<_> = (0..self.first_heavy).collect();
        order.sort_by_key(|&block| -self.sizes[block]);
        let mut best = Packing { order, is_high: vec![false; count], starts: vec![0; count] };
        self.fit(&mut best, self.bounds, effort);
        let (mut current, mut random, mut fruitless) = (best.clone(), Random::default(), 0);
        let score = |packing: &Packing| self.tops(packing).iter().sum::<i64>();

        for fraction in CEILINGS.into_iter().cycle() {
            let tops = self.tops(&best);
            let is_enough =
                tops[1] as u64 <= enough || (0..2).all(|at| tops[at] <= self.bounds[at]);
            if is_enough || fruitless == MOST_FRUITLESS || !effort.goes_on() {
                break;
            }
            fruitless += 1;
            let ceiling = |at: usize| {
                self.bounds[at] + (tops[at] - self.bounds[at]) / unit * fraction / 16 * unit
            };
            let ceilings = [0, 1].map(ceiling);
            let mut excess = self.fit(&mut current, ceilings, effort);
            for _ in 0..TRIES {
                if score(&current) < score(&best) {
                    (best, fruitless) = (current.clone(), 0);
                }
                if excess == 0 || !effort.goes_on() {
                    break;
                }
                let mut changed = self.changed(&current, ceilings, &mut random);
                let new_excess = self.fit(&mut changed, ceilings, effort);
                if new_excess <= excess {
                    (current, excess) = (changed, new_excess);
                }
            }
        }
        self.places.iter().map(|&(block, offset)| best.starts[block] as u64 + offset).collect()
    }

    fn tops(&self, packing: &Packing) -> Tops {
        let top = |block: usize| packing.starts[block] + self.sizes[block];
        [self.first_heavy, self.sizes.len()].map(|end| (0..end).map(top).max().unwrap_or(0))
    }

    /// The bytes by which a block that starts at `start` passes its ceiling.
    fn excess(&self, block: usize, start: i64, ceilings: Tops) -> i64 {
        (start + self.sizes[block] - ceilings[usize::from(block >= self.first_heavy)]).max(0)
    }

    /// Sets the starts, and returns the excess of all the blocks together.
    fn fit(&self, packing: &mut Packing, ceilings: Tops, effort: &mut Effort<'_>) -> i64 {
        const UNPLACED: i64 = -1;
        let (starts, mut taken, mut excess) = (&mut packing.starts, Vec::new(), 0_i64);
        starts.fill(UNPLACED);
        for block in packing.order.iter().copied().chain(self.first_heavy..self.sizes.len()) {
            effort.spend(WORK_PER_CLASH * (1 + self.clashes[block].len() as u64));
            let placed = self.clashes[block].iter().filter(|clash| starts[clash.other] != UNPLACED);
            taken.clear();
            taken.extend(placed.map(|it| (starts[it.other] + it.low, starts[it.other] + it.high)));
            let mut start = UNPLACED;
            if packing.is_high[block] {
                taken.sort_unstable_by_key(|&(_, high)| -high);
                let lower = |at, &(low, high): &_| if low < at && at < high { low } else { at };
                start = taken.iter().fold(ceilings[0] - self.sizes[block], lower);
            }
            if start < 0 {
                taken.sort_unstable();
                start = taken
                    .iter()
                    .fold(0, |at, &(low, high)| if low < at && at < high { high } else { at });
            }
            starts[block] = start;
            excess = excess.saturating_add(self.excess(block, start, ceilings));
        }
        excess
    }

    /// Changes the side or the turn of a few blocks near one that passes its ceiling.
    fn changed(&self, packing: &Packing, ceilings: Tops, random: &mut Random) -> Packing {
        let passes = |&block: &usize| self.excess(block, packing.starts[block], ceilings) > 0;
        let passing: Vec<_> = (0..self.sizes.len()).filter(passes).collect();
        let (mut changed, mut block) = (packing.clone(), passing[random.below(passing.len())]);
        for _ in 0..=random.below(3) {
            // Of two neighbours, the larger is more likely to be in the way.
            for _ in 0..random.below(3).max(usize::from(block >= self.first_heavy)) {
                let clashes = &self.clashes[block];
                let pair =
                    [(); 2].map(|()| clashes.get(random.below(clashes.len())).map(|it| it.other));
                block =
                    pair.into_iter().flatten().max_by_key(|&it| self.sizes[it]).unwrap_or(block);
            }
            if block >= self.first_heavy {
                continue;
            }
            let kind = random.below(5);
            changed.is_high[block] ^= kind <= 2;
            if kind >= 2 {
                changed.order.retain(|&other| other != block);
                // Only its turn among its neighbours matters.
                let neighbour = self.clashes[block].get(random.below(self.clashes[block].len()));
                let turn = neighbour
                    .and_then(|it| changed.order.iter().position(|&block| block == it.other));
                changed.order.insert(turn.map_or(0, |turn| turn + usize::from(kind == 4)), block);
            }
        }
        changed
    }
}

/// Numbers that are the same on every run, from Knuth's linear congruential generator.
#[derive(Default)]
struct Random(u64);

impl Random {
    /// One of `0..bound`, or zero if that is empty.
    fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }
}
