//! Models of the heap, with words of 8 bits and granules of 1 byte. A region of up to 32 granules is
//! small, one of up to 127 has two tiers, and a longer one has three.
//!
//! Every granule has a loom cell that its owner writes, so two owners at once, or a hand-over
//! without release and acquire, fails the model. So does a hole that is refused afterwards.
//! Bounds: 3 preemptions for two threads in a small region, 2 for three threads or a large region,
//! and 1 or 2 beside a request that may fail. Models of long searches leave out stale reads.

mod giving_back;
mod growth;
mod options;
mod refusals;
mod small_only;
mod world;

use tensorheap_loom::without_stale_reads;
use world::{Call, Call::*, bounded_model, model};

/// Every pair of `calls`, each with itself too, unless both need the same block.
fn pairs(preemptions: usize, len: usize, blocks: &'static [(usize, bool)], calls: &[Call]) {
    for (index, &first) in calls.iter().enumerate() {
        for &second in &calls[index..] {
            if first.block().is_none() || first.block() != second.block() {
                bounded_model(preemptions, len, blocks, &[&[first], &[second]]);
            }
        }
    }
}

const LIVE: bool = true;
const FREE: bool = false;

/// In a large region, blocks of one granule go through a stack. The first free only opens it.
#[test]
fn calls_on_a_stack() {
    const BLOCKS: &[(usize, bool)] = &[(1, LIVE), (1, FREE), (1, LIVE), (1, FREE), (2, LIVE)];
    pairs(2, 40, BLOCKS, &[Allocate(1), WaitFree(1), Free(0), Free(2), Trim]);
    for other in [Resize(0, 2), Stats] {
        bounded_model(2, 40, BLOCKS, &[&[Allocate(1), Free(2)], &[other]]);
    }
    bounded_model(2, 40, BLOCKS, &[&[Allocate(1), Free(0)], &[Free(2), Allocate(1)]]);
}

/// Word 0 has runs at 2..4 and 6..8.
#[test]
fn calls_on_runs_in_one_word() {
    const BLOCKS: &[(usize, bool)] =
        &[(2, LIVE), (2, FREE), (2, LIVE), (2, FREE), (3, LIVE), (2, LIVE)];
    let calls = [Allocate(2), Aligned(1, 2), Free(0), Free(2), Free(4), Resize(2, 4)];
    pairs(3, 24, BLOCKS, &calls);
    pairs(2, 40, BLOCKS, &calls);
}

/// A small region with a run at 3..19, over three words. A claim that finds its last word taken
/// gives the first ones back.
#[test]
fn a_claim_across_words_against_its_neighbours() {
    const BLOCKS: &[(usize, bool)] = &[(3, LIVE), (16, FREE), (3, LIVE)];
    for other in [Free(0), Free(2), Allocate(2), Resize(0, 9), Resize(2, 2)] {
        bounded_model(2, 32, BLOCKS, &[&[Allocate(15)], &[other]]);
    }
    for rival in [Aligned(2, 16), Aligned(8, 8), Allocate(14)] {
        bounded_model(2, 32, BLOCKS, &[&[Allocate(15)], &[rival]]);
    }
    bounded_model(2, 32, BLOCKS, &[&[WaitFree(15)], &[Resize(2, 18)]]);
}

/// The same for a short block in a large region. The rival's cursor names the run's second word.
#[test]
fn a_short_claim_across_two_words_against_its_neighbours() {
    const BLOCKS: &[(usize, bool)] = &[(5, LIVE), (5, FREE), (2, LIVE), (4, LIVE)];
    for other in [Allocate(2), Allocate(5), Free(0), Free(2)] {
        without_stale_reads(|| bounded_model(2, 64, BLOCKS, &[&[Allocate(5)], &[other]]));
    }
}

/// A request moves the cursor up to its hole, while a free lowers it. If the free's update is lost,
/// the only hole lies below the cursor, and the model's last request must still find it.
#[test]
fn a_lost_cursor_update_hides_no_hole() {
    const SMALL: &[(usize, bool)] = &[(3, LIVE), (13, LIVE), (3, FREE), (5, LIVE)];
    const LARGE: &[(usize, bool)] = &[(3, LIVE), (29, LIVE), (3, FREE), (5, LIVE)];
    for (len, blocks) in [(24, SMALL), (40, LARGE)] {
        bounded_model(2, len, blocks, &[&[Need(3)], &[Free(0)]]);
        bounded_model(2, len, blocks, &[&[Need(3)], &[Free(0), Need(3)]]);
    }
}

/// A run at 3..19 in a large region: a token of the second tier, with a row of granules at each end.
#[test]
fn a_claim_across_tiers_against_its_neighbours() {
    const BLOCKS: &[(usize, bool)] = &[(3, LIVE), (16, FREE), (21, LIVE)];
    for other in [Free(0), Allocate(2), Aligned(8, 8), Allocate(14)] {
        bounded_model(2, 40, BLOCKS, &[&[Allocate(15)], &[other]]);
    }
}

/// The last token of the top tier names granules past the region's end.
#[test]
fn a_search_against_a_claim_of_the_last_token() {
    without_stale_reads(|| {
        bounded_model(1, 132, &[(128, LIVE)], &[&[Allocate(3)], &[Allocate(3)]])
    });
}

/// Runs at 3..18 and 21..26, and the tail from 35. Frees fill words, and requests cut them.
#[test]
fn calls_on_two_tiers() {
    const BLOCKS: &[(usize, bool)] =
        &[(3, LIVE), (15, FREE), (3, LIVE), (5, FREE), (3, LIVE), (6, LIVE)];
    let allocations = [Allocate(5), Allocate(14), WaitFree(6), Aligned(4, 4)];
    let others = [Free(0), Free(2), Free(4), Free(5), Resize(0, 9)];
    pairs(2, 64, BLOCKS, &[&[Allocate(14), WaitFree(6)], &others[..]].concat());
    without_stale_reads(|| pairs(2, 64, BLOCKS, &[&allocations[..], &others].concat()));
}

/// A run at 3..61. With the blocks on both sides it makes one token of the third tier.
#[test]
fn calls_on_three_tiers() {
    const BLOCKS: &[(usize, bool)] = &[(3, LIVE), (58, FREE), (70, LIVE), (2, LIVE)];
    let calls = [Allocate(4), Allocate(60), Free(0), Free(2), Resize(2, 2)];
    pairs(2, 256, BLOCKS, &calls[2..]);
    without_stale_reads(|| pairs(2, 256, BLOCKS, &calls));
}

/// The only run that fits moves while the request searches.
#[test]
fn a_request_against_a_hole_that_moves() {
    // A hole joins the tail.
    const JOINING: &[(usize, bool)] = &[(8, LIVE), (24, FREE), (4, LIVE)];
    bounded_model(3, 40, JOINING, &[&[Need(24)], &[Free(2)]]);
    // It joins the tail, and an aligned block at 32..48 cuts it off again.
    const CUT_OFF: &[(usize, bool)] = &[(17, LIVE), (13, FREE), (2, LIVE)];
    bounded_model(2, 48, CUT_OFF, &[&[Need(13)], &[Free(2), Aligned(16, 16)]]);
    // A hole opens behind the search, and then the tail is taken.
    const HOPPING: &[(usize, bool)] = &[(2, LIVE), (4, LIVE), (2, LIVE), (20, LIVE)];
    bounded_model(2, 32, HOPPING, &[&[Need(4)], &[Free(1), Resize(3, 24)]]);
    const HOPPING_FAR: &[(usize, bool)] = &[(2, LIVE), (4, LIVE), (2, LIVE), (28, LIVE)];
    bounded_model(3, 40, HOPPING_FAR, &[&[Need(4)], &[Free(1), Resize(3, 32)]]);
}

/// Only the stacked block at 10 joins the holes on its two sides, so the request must drain.
#[test]
fn calls_beside_a_drain() {
    const BLOCKS: &[(usize, bool)] =
        &[(1, FREE), (2, LIVE), (7, FREE), (1, FREE), (3, FREE), (26, LIVE)];
    for other in [Allocate(3), Free(1), Allocate(1), Resize(1, 5), Trim] {
        bounded_model(1, 40, BLOCKS, &[&[Allocate(11)], &[other]]);
    }
}

/// Short requests in a new region open a word of the second tier, and share the rest of it.
#[test]
fn calls_that_open_a_word() {
    without_stale_reads(|| {
        bounded_model(2, 64, &[], &[&[Allocate(1)], &[Allocate(1), Allocate(1)]])
    });
}

/// A large region has two spare runs for blocks that are longer than a word, until three quarters of
/// it have been used.
#[test]
#[cfg(target_pointer_width = "64")]
fn calls_on_spare_runs() {
    // Two frees may both find the slot vacant, and one then loses it.
    const VACANT: &[(usize, bool)] = &[(9, LIVE), (9, LIVE)];
    pairs(2, 48, VACANT, &[Free(0), Free(1), WaitFree(9), Trim]);
    const CACHED: &[(usize, bool)] = &[(9, LIVE), (9, FREE), (9, LIVE)];
    // A block joins the runs on both its sides, while another call takes from one.
    const BETWEEN: &[(usize, bool)] = &[(9, FREE), (9, LIVE), (9, FREE)];
    bounded_model(2, 48, BETWEEN, &[&[Free(1)], &[WaitFree(9)]]);
    without_stale_reads(|| {
        pairs(2, 48, CACHED, &[Allocate(9), Free(0), Trim]);
        // Another block takes the slot while a request is about to empty it.
        bounded_model(2, 48, CACHED, &[&[WaitFree(9)], &[Allocate(9), Free(0)]]);
        // The tail alone is too short, so the request must empty the spare runs.
        bounded_model(1, 48, BETWEEN, &[&[Free(1)], &[Allocate(42)]]);
        // A hole opens in a spare run, behind the search, and then the tail is taken.
        bounded_model(2, 48, VACANT, &[&[Need(9)], &[Free(0), Resize(1, 39)]]);
    });
}

#[test]
fn three_neighbours_at_once() {
    const BLOCKS: &[(usize, bool)] = &[(3, LIVE), (6, LIVE), (3, LIVE), (6, LIVE), (2, LIVE)];
    for (preemptions, len) in [(2, 32), (1, 40)] {
        bounded_model(preemptions, len, BLOCKS, &[&[Free(1)], &[Free(2)], &[Free(3)]]);
        bounded_model(preemptions, len, BLOCKS, &[&[Free(1)], &[Free(2)], &[WaitFree(7)]]);
        bounded_model(1, len, BLOCKS, &[&[Free(1)], &[Free(2)], &[Allocate(7)]]);
        without_stale_reads(|| {
            bounded_model(1, len, BLOCKS, &[&[Free(2)], &[Resize(1, 8)], &[Allocate(3)]])
        });
    }
}

/// Memory passes through a token that a third thread changes on the way.
#[test]
fn contents_are_handed_on_through_a_third_thread() {
    const BLOCKS: &[(usize, bool)] = &[(2, LIVE), (2, LIVE), (2, LIVE), (1, LIVE), (1, LIVE)];
    model(32, BLOCKS, &[&[Free(1)], &[Free(2)], &[WaitFree(2)]]);
    model(32, BLOCKS, &[&[Free(3)], &[Free(4)], &[WaitFree(1)]]);
    const FILLING: &[(usize, bool)] = &[(4, LIVE), (4, LIVE), (32, LIVE)];
    bounded_model(1, 40, FILLING, &[&[Free(0)], &[Free(1)], &[WaitFree(8)]]);
}

#[test]
fn regions_arrive_beside_other_calls() {
    bounded_model(2, 8, &[], &[&[AddRegion(0)], &[WaitFree(12)]]);
    without_stale_reads(|| {
        for other in [AddRegion(1), Allocate(12), Stats] {
            bounded_model(2, 8, &[], &[&[AddRegion(0), Allocate(12)], &[other]]);
        }
        bounded_model(1, 8, &[], &[&[AddRegion(0)], &[AddRegion(1)], &[WaitFree(12)]]);
        for other in [Free(0), Resize(0, 12), Trim] {
            bounded_model(2, 8, &[(4, LIVE)], &[&[AddRegion(0), WaitFree(6)], &[other]]);
        }
    });
}
