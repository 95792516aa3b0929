//! Comparing a region's tables with each other. They agree while no call is in progress.

use super::marks::Marks;
use crate::heap::memory::{AnyRegion, Run};
use crate::heap::{HeapFault, HeapOptions};

/// The cache entries that are compared with all others at a time.
const ENTRIES_AT_ONCE: usize = 32;

type Outcome = Result<(), (HeapFault, usize)>;

/// It only reads, and ends whatever other calls do.
pub fn audit<const N: usize, O: HeapOptions>(region: AnyRegion<'_, N, O>) -> Outcome {
    check_cached(region)?;
    region.check_at_rest()?;
    check_unreached(region)?;
    if O::TRACK_BLOCKS { check_marks(region) } else { Ok(()) }
}

pub fn runs<const N: usize, O: HeapOptions>(
    region: AnyRegion<'_, N, O>,
) -> impl Iterator<Item = Run> {
    core::iter::successors(region.next_run(0), move |run| region.next_run(run.end))
}

/// Everything above the peak is free.
fn check_unreached<const N: usize, O: HeapOptions>(region: AnyRegion<'_, N, O>) -> Outcome {
    let (mark, end) = (region.peak(), region.present());
    let is_whole =
        mark == end || runs(region).last().is_some_and(|it| it.start <= mark && it.end == end);
    if is_whole { Ok(()) } else { Err((HeapFault::OutOfRange, mark.min(end.saturating_sub(1)))) }
}

/// No cached granule is free in the bitmap, or cached twice.
fn check_cached<const N: usize, O: HeapOptions>(region: AnyRegion<'_, N, O>) -> Outcome {
    for run in region.cached() {
        if run.end > region.peak() {
            return Err((HeapFault::OutOfRange, run.start));
        }
        if let Some(position) = (run.start..run.end).find(|&position| region.is_free(position)) {
            return Err((HeapFault::FreeTwice, position));
        }
    }
    // There is no memory to sort all the entries in, so a few at a time meet all that follow them.
    let mut entries = region.cached();
    loop {
        let mut few = heapless::Vec::<Run, ENTRIES_AT_ONCE>::new();
        // Its place among the few, which are sorted and disjoint, unless it overlaps one.
        let place = |few: &[Run], run: Run| {
            let index = few.partition_point(|it| it.end <= run.start);
            let overlaps = few.get(index).is_some_and(|it| it.start < run.end);
            if overlaps { Err((HeapFault::FreeTwice, run.start)) } else { Ok(index) }
        };
        for run in entries.by_ref().take(ENTRIES_AT_ONCE) {
            let (index, mut carried) = (place(&few, run)?, run);
            for later in few.iter_mut().skip(index) {
                core::mem::swap(later, &mut carried);
            }
            let _ = few.push(carried);
        }
        if few.is_empty() {
            return Ok(());
        }
        entries.clone().try_for_each(|run| place(&few, run).map(drop))?;
    }
}

/// Every granule is in one live block, or else free.
fn check_marks<const N: usize, O: HeapOptions>(region: AnyRegion<'_, N, O>) -> Outcome {
    let (marks, reached) = (Marks::of::<O>(region.site()), region.peak());
    let mut accounted = 0;
    for free in runs(region).chain(region.cached()) {
        accounted += free.len();
        if let Some(block) = marks.next_block(Run { end: free.end.min(reached), ..free }) {
            return Err((HeapFault::FreeAndLive, block.start));
        }
    }
    let mut position = 0;
    while let Some(block) = marks.next_block(Run { start: position, end: reached }) {
        if block.end > reached {
            return Err((HeapFault::OutOfRange, block.start));
        }
        (accounted, position) = (accounted + block.len(), block.end);
    }
    match accounted.cmp(&region.present()) {
        core::cmp::Ordering::Less => Err((HeapFault::Lost, first_lost(region))),
        core::cmp::Ordering::Equal => Ok(()),
        core::cmp::Ordering::Greater => Err((HeapFault::Miscounted, 0)),
    }
}

/// The first granule that is neither live, free nor cached.
fn first_lost<const N: usize, O: HeapOptions>(region: AnyRegion<'_, N, O>) -> usize {
    let mut position = 0;
    loop {
        let live = Marks::of::<O>(region.site()).next_block(Run::at(position, 1));
        let starts_here = |run: &Run| run.start == position;
        let free = || region.next_run(position).filter(starts_here);
        match live.or_else(free).or_else(|| region.cached().find(starts_here)) {
            Some(run) => position = run.end.max(position + 1),
            None => return position,
        }
    }
}
