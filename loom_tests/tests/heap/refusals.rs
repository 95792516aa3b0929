//! A region remembers a refusal until a free makes room. Each model ends with a request for the
//! longest hole, which fails if a race has left a refusal standing.

use tensorheap_loom::without_stale_reads;

use crate::world::{Call::*, bounded_model};
use crate::{FREE, LIVE};

type Blocks = &'static [(usize, bool)];

/// Full regions, a small one and a large one, with a hole of 2 granules between blocks 0 and 2.
const FULL: [(usize, Blocks); 2] = [
    (16, &[(3, LIVE), (2, FREE), (4, LIVE), (3, LIVE), (4, LIVE)]),
    (40, &[(3, LIVE), (2, FREE), (4, LIVE), (3, LIVE), (28, LIVE)]),
];

#[test]
fn a_refusal_against_a_free() {
    for (len, blocks) in FULL {
        for request in [Allocate(5), Aligned(4, 4)] {
            bounded_model(2, len, blocks, &[&[request], &[Free(2)]]);
        }
        // The first run is too short to end the refusal.
        bounded_model(2, len, blocks, &[&[Allocate(6)], &[Free(3), Free(2)]]);
    }
}

/// Neither block alone makes a run that fits, so one of the frees must measure both.
#[test]
fn a_refusal_against_two_frees_side_by_side() {
    for (len, blocks) in FULL {
        bounded_model(2, len, blocks, &[&[Allocate(8), Free(3)], &[Free(2)]]);
    }
}

/// The requests share a notice or replace each other's, and the free must end whichever stands.
#[test]
fn two_refusals_against_a_free() {
    for (len, blocks) in FULL {
        for other in [Allocate(3), Allocate(7)] {
            without_stale_reads(|| {
                bounded_model(1, len, blocks, &[&[Allocate(5)], &[other, Free(0)]]);
                bounded_model(1, len, blocks, &[&[Allocate(5)], &[Free(0), other]]);
            });
        }
    }
}

/// The longer request shares the aligned one's notice, and proves nothing about the hole at 6..10.
#[test]
fn a_refusal_against_a_shorter_aligned_one() {
    const SMALL: Blocks = &[(6, LIVE), (4, FREE), (6, LIVE)];
    const LARGE: Blocks = &[(6, LIVE), (4, FREE), (30, LIVE)];
    for (len, blocks) in [(16, SMALL), (40, LARGE)] {
        without_stale_reads(|| bounded_model(1, len, blocks, &[&[Aligned(4, 4)], &[Allocate(5)]]));
    }
}

/// The free finds the stack or the spare runs open, and the request's drain may have passed them.
#[test]
fn a_refusal_against_a_free_to_a_cache() {
    const STACKED: Blocks = &[(1, FREE), (1, LIVE), (38, LIVE)];
    bounded_model(2, 40, STACKED, &[&[Allocate(2)], &[Free(1)]]);
    bounded_model(2, 40, &[(9, LIVE)], &[&[Free(0)], &[Allocate(38)]]);
}

/// A claim that fails holds some words for a moment, and a request is refused meanwhile.
#[test]
fn a_refusal_against_a_claim_that_rolls_back() {
    const BLOCKS: Blocks = &[(3, LIVE), (16, FREE), (5, LIVE)];
    without_stale_reads(|| {
        bounded_model(2, 24, BLOCKS, &[&[Allocate(15)], &[Allocate(2), Allocate(13)]])
    });
}

/// A claim takes a whole token of the second tier, and puts back what it does not need.
#[test]
fn a_refusal_against_a_claim_that_splits_a_token() {
    for claim in [Allocate(2), Aligned(2, 2)] {
        without_stale_reads(|| bounded_model(2, 40, &[(32, LIVE)], &[&[claim], &[Allocate(5)]]));
    }
}

/// No ordinary request has succeeded yet, so the heap has only the refusal to go by.
#[test]
fn a_refusal_against_a_free_in_a_region_that_is_not_current() {
    for len in [8, 40] {
        bounded_model(2, len, &[], &[&[Borrow(len)], &[Allocate(len)]]);
    }
}
