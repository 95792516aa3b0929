//! Models of the heap, with leaves of 8 granules and granules of 1 byte.
//!
//! Every granule has a loom cell that its owner writes, so two owners at once, or a hand-over
//! without release and acquire, fails the model. Bounds: 3 preemptions for two threads, 2 for
//! three, and 1 or 2 beside a sweep. Hints are not modelled as weak memory; `frozen_tests` covers
//! wrong ones.

mod options;
mod world;

use world::{Call, Call::*, bounded_model, model};

/// Every pair of `calls`, each with itself too, unless both need the same block.
fn pairs(len: usize, blocks: &'static [(usize, bool)], calls: &[Call]) {
    for (index, &first) in calls.iter().enumerate() {
        for &second in &calls[index..] {
            if first.block().is_none() || first.block() != second.block() {
                model(len, blocks, &[&[first], &[second]]);
            }
        }
    }
}

const LIVE: bool = true;
const FREE: bool = false;

/// Blocks of one granule go through the cache.
#[test]
fn calls_on_the_cache() {
    const BLOCKS: &[(usize, bool)] = &[(1, LIVE), (1, FREE), (1, LIVE), (2, LIVE)];
    pairs(8, BLOCKS, &[Allocate(1), WaitFree(1), Free(0), Free(2), Trim]);
    for other in [Resize(0, 2), Stats] {
        model(8, BLOCKS, &[&[Allocate(1), Free(2)], &[other]]);
    }
    model(8, BLOCKS, &[&[Allocate(1), Free(0)], &[Free(2), Allocate(1)]]);
}

/// Leaf 0 has runs at 2..4 and 6..8.
#[test]
fn calls_on_runs_in_one_leaf() {
    const BLOCKS: &[(usize, bool)] =
        &[(2, LIVE), (2, FREE), (2, LIVE), (2, FREE), (3, LIVE), (2, LIVE)];
    let calls = [Allocate(2), Aligned(1, 2), Free(0), Free(2), Free(4), Resize(2, 4), Stats];
    pairs(24, BLOCKS, &calls);
}

/// Spans at 3..18 and 21..26, and the top at 35. A request for 14 leaves a run behind.
#[test]
fn calls_on_spans_across_leaves() {
    const BLOCKS: &[(usize, bool)] =
        &[(3, LIVE), (15, FREE), (3, LIVE), (5, FREE), (3, LIVE), (6, LIVE)];
    let allocations = [Allocate(5), Allocate(14), WaitFree(6), Aligned(4, 4)];
    let others = [Free(0), Free(2), Free(4), Resize(0, 9), Resize(5, 2), Trim];
    pairs(64, BLOCKS, &[&allocations[..], &others].concat());
}

/// A span at 2..10, then two blocks, then the top at 20.
#[test]
fn calls_on_the_top() {
    const BLOCKS: &[(usize, bool)] = &[(2, LIVE), (8, FREE), (4, LIVE), (6, LIVE)];
    let allocations = [Allocate(9), Allocate(4), WaitFree(9), Aligned(8, 8)];
    let others = [Free(2), Free(3), Resize(3, 10), Resize(3, 2), Resize(2, 9), Stats];
    pairs(48, BLOCKS, &[&allocations[..], &others].concat());
}

/// Only the cached block at 9 joins the holes on its two sides, so the request must sweep.
#[test]
fn calls_beside_a_sweep() {
    const BLOCKS: &[(usize, bool)] = &[(2, LIVE), (7, FREE), (1, FREE), (3, FREE), (3, LIVE)];
    for other in [Allocate(3), Free(0), Free(4)] {
        bounded_model(2, 20, BLOCKS, &[&[Allocate(11)], &[other]]);
    }
    // These can make it fail, or sweep as well.
    for other in [Allocate(1), Resize(0, 5), Trim] {
        bounded_model(1, 20, BLOCKS, &[&[Allocate(11)], &[other]]);
    }
}

/// A span of 125 granules is too long to move, so freeing the block above it leaves a chain.
#[test]
fn calls_on_a_chain() {
    const BLOCKS: &[(usize, bool)] = &[(2, LIVE), (125, FREE), (10, FREE), (3, LIVE), (2, LIVE)];
    for other in [Allocate(4), Free(0), Free(3)] {
        model(290, BLOCKS, &[&[Allocate(130)], &[other]]);
    }
}

/// In a region this large, a miss brings a second block along for the cache.
#[test]
fn calls_beside_a_refill() {
    model(1024, &[], &[&[Allocate(1)], &[Allocate(1), Allocate(1)]]);
}

#[test]
fn three_neighbours_at_once() {
    const BLOCKS: &[(usize, bool)] = &[(3, LIVE), (6, LIVE), (3, LIVE), (6, LIVE), (2, LIVE)];
    model(32, BLOCKS, &[&[Free(1)], &[Free(2)], &[Free(3)]]);
    model(32, BLOCKS, &[&[Free(1)], &[Free(2)], &[Allocate(7)]]);
    model(32, BLOCKS, &[&[Free(2)], &[Resize(1, 8)], &[Allocate(3)]]);
}

/// Memory passes through a token that a third thread changes on the way.
#[test]
fn contents_are_handed_on_through_a_third_thread() {
    const BLOCKS: &[(usize, bool)] = &[(2, LIVE), (2, LIVE), (2, LIVE), (1, LIVE), (1, LIVE)];
    model(32, BLOCKS, &[&[Free(1)], &[Free(2)], &[WaitFree(2)]]);
    model(32, BLOCKS, &[&[Free(3)], &[Free(4)], &[WaitFree(1)]]);
}

#[test]
fn regions_arrive_beside_other_calls() {
    for other in [AddRegion(1), Allocate(12), Stats] {
        model(8, &[], &[&[AddRegion(0), Allocate(12)], &[other]]);
    }
    model(8, &[], &[&[AddRegion(0)], &[AddRegion(1)], &[WaitFree(12)]]);
    for other in [Free(0), Resize(0, 12), Trim] {
        bounded_model(2, 8, &[(4, LIVE)], &[&[AddRegion(0), WaitFree(6)], &[other]]);
    }
}
