//! Greedy plans in which each item in turn takes the lowest hole that is free for its lifetime.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use super::meter::{Halt, WorkMeter};
use super::problem::{Item, Problem, order_by};

/// The work that [`paced_first_fit`] may do for each item, and how far it may fall behind that.
const PACE: u64 = 4000;
const HEAD_START: u64 = 40_000_000;

/// Largest first, and the later of two equal buffers first.
pub(super) fn tflite_micro_order(problem: &Problem) -> Vec<u32> {
    order_by(problem.items.iter().zip(&problem.origins).map(|(i, &row)| Reverse((i.size, row))))
}

/// Places the pinned items, and then the others in `order`.
pub(super) fn first_fit(
    problem: &Problem,
    order: &[u32],
    meter: &mut WorkMeter<'_>,
) -> Result<Vec<u64>, Halt> {
    place(problem, order, 0, meter)
}

/// [`first_fit`] for a first plan, which has no budget but must not take quadratic time. It gives
/// up as soon as it falls behind a steady pace.
pub(super) fn paced_first_fit(
    problem: &Problem,
    order: &[u32],
    meter: &mut WorkMeter<'_>,
) -> Result<Vec<u64>, Halt> {
    meter.limit = u64::MAX;
    place(problem, order, PACE, meter)
}

/// If `pace` is not 0, it replaces the meter's limit: each item that is placed earns that much work.
fn place(
    problem: &Problem,
    order: &[u32],
    pace: u64,
    meter: &mut WorkMeter<'_>,
) -> Result<Vec<u64>, Halt> {
    meter.spend_on_sort(order.len())?;
    let mut occupancy = Occupancy::new(problem);
    let mut offsets = vec![0; order.len()];
    // In rising order, each pin goes at the end of its sets, which is cheap.
    let pins =
        problem.items.iter().enumerate().filter_map(|(index, item)| Some((item.pin?, index)));
    let mut pins: Vec<_> = pins.collect();
    pins.sort_unstable();
    for (pin, index) in pins {
        meter.spend(occupancy.insert(&problem.items[index], pin))?;
        offsets[index] = pin;
    }
    if pace > 0 {
        meter.limit = meter.work() + HEAD_START;
    }
    for &index in order {
        let item = &problem.items[index as usize];
        if item.pin.is_none() {
            meter.limit = meter.limit.saturating_add(pace);
            let offset = occupancy.lowest_hole(item, meter)?;
            meter.spend(occupancy.insert(item, offset))?;
            offsets[index as usize] = offset;
        }
    }
    Ok(offsets)
}

/// The bytes that are taken, as a segment tree over the sections.
///
/// Two lifetimes meet only if one holds the other's start. So an item's neighbours are those that
/// cover a node above its start, and those that start within a node that it covers. Merging their
/// bytes at each node spares a list of neighbours, which can be quadratic.
struct Occupancy {
    /// Node `i` of level `l` stands for the sections `i << l..(i + 1) << l`. There is no level whose
    /// nodes are longer than every item.
    levels: Vec<Vec<Node>>,
}

#[derive(Clone, Default)]
struct Node {
    covering: ByteSet,
    starting: ByteSet,
}

impl Occupancy {
    fn new(problem: &Problem) -> Self {
        let longest = problem.items.iter().map(|item| item.span().len()).max().unwrap_or(1);
        let nodes = |level| vec![Node::default(); (problem.loads.len() >> level) + 1];
        Self { levels: (0..=longest.ilog2()).map(nodes).collect() }
    }

    /// Returns the work done.
    fn insert(&mut self, item: &Item, offset: u64) -> usize {
        let bytes = offset..offset + item.size;
        let mut work = 0;
        for (level, nodes) in self.levels.iter_mut().enumerate() {
            work += nodes[item.span().start >> level].starting.insert(bytes.clone());
        }
        for (level, node) in tiling(item.span()) {
            work += self.levels[level][node].covering.insert(bytes.clone());
        }
        work
    }

    fn lowest_hole(&self, item: &Item, meter: &mut WorkMeter<'_>) -> Result<u64, Halt> {
        let above = self.levels.iter().enumerate();
        let above = above.map(|(level, nodes)| &nodes[item.span().start >> level].covering);
        let within = tiling(item.span()).map(|(level, node)| &self.levels[level][node].starting);
        let mut sets = Vec::with_capacity(3 * self.levels.len());
        sets.extend(above.chain(within).map(|set| &set.0[..]).filter(|set| !set.is_empty()));

        let mut offset = 0;
        loop {
            let (before, mut work) = (offset, 0);
            for set in &mut sets {
                work += 2;
                while let [next, rest @ ..] = set
                    && next.start < offset + item.size
                {
                    if next.end > offset {
                        offset = item.align(next.end);
                    }
                    *set = rest;
                    work += 2;
                }
            }
            meter.spend(work)?;
            if offset == before {
                return Ok(offset);
            }
        }
    }
}

/// The fewest nodes, as level and index, that make up `span`.
fn tiling(mut span: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    core::iter::from_fn(move || {
        let level = span.len().checked_ilog2()?.min(span.start.trailing_zeros()) as usize;
        let node = span.start >> level;
        span.start += 1 << level;
        Some((level, node))
    })
}

/// Ranges in ascending order that neither overlap nor touch.
#[derive(Clone, Default)]
struct ByteSet(Vec<Range<u64>>);

impl ByteSet {
    /// Returns the work done.
    fn insert(&mut self, bytes: Range<u64>) -> usize {
        let ranges = &mut self.0;
        let first = ranges.partition_point(|range| range.end < bytes.start);
        let met = ranges[first..].iter().take_while(|range| range.start <= bytes.end).count();
        if met == 0 {
            // Most sets stay tiny, and there are several for each item.
            if ranges.len() < 4 {
                ranges.reserve_exact(1);
            }
            ranges.insert(first, bytes);
        } else {
            let end = bytes.end.max(ranges[first + met - 1].end);
            ranges[first] = bytes.start.min(ranges[first].start)..end;
            ranges.drain(first + 1..first + met);
        }
        40 + (ranges.len() - first) / 4
    }
}
