//! Programs have sized their memory with the first release's figures, so ours may be higher only
//! where `CHANGELOG.md` says so.

use tensorheap::{Heap, HeapOptions};
use test_support::heap::KIB;

const WORD: usize = size_of::<usize>();
const BITS: usize = usize::BITS as usize;
const MOST: usize = if BITS == 64 { (1 << 29) - 8192 } else { (1 << 27) - 1 };

/// The bytes of one region's tables in version 0.1.0.
fn released_tables(granules: usize, cores: usize) -> u128 {
    let cached = (granules / 4096).clamp((granules.saturating_sub(128) / 48).clamp(1, 16), 64);
    let cached = (granules / 64_000).clamp(cached, 256);
    let depth = (granules / 1024).min(4 + granules / 4096).min(64 + granules / 8192).min(4096);
    let stacks = (cores * cached) as u128 * (2 + usize::from(granules >= 512) + depth) as u128;
    let precision = [900, 3000, 12_000].iter().filter(|&&from| granules >= from).count() as u32;
    let shift = granules.ilog2().saturating_sub(precision);
    let classes = (((shift as usize) << precision) + (granules >> shift)).min(1 + granules / 50);
    let leaves = granules.div_ceil(BITS);
    let links = (4 * (classes + 1 + 2 * leaves)).next_multiple_of(WORD);
    (stacks + (3 + 2 * leaves + classes / BITS + 1) as u128) * WORD as u128 + links as u128
}

fn released_bookkeeping<O: HeapOptions>(len: usize) -> u128 {
    let region = |granules| {
        if granules == 0 { 0 } else { 25 * WORD as u128 + released_tables(granules, O::CORES) }
    };
    let granules = len / O::GRANULE;
    region(MOST) * (granules / MOST) as u128 + region(granules % MOST) + WORD as u128 - 1
}

struct Options<const GRANULE: usize, const CORES: usize>;

impl<const GRANULE: usize, const CORES: usize> HeapOptions for Options<GRANULE, CORES> {
    const GRANULE: usize = GRANULE;
    const CORES: usize = CORES;
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn bookkeeping_never_falls_with_size_nor_exceeds_the_first_releases() {
    fn check<O: HeapOptions>() {
        let sparse = std::iter::successors(Some(70_000_usize), |it| it.checked_add(it / 997));
        let around_the_limit = [MOST - 1, MOST, MOST + 1, MOST + 20_000, 2 * MOST];
        let mut counts = Vec::from_iter((0..70_000).chain(sparse).chain(around_the_limit));
        counts.sort_unstable();
        let mut previous = 0;
        for len in counts.into_iter().map_while(|granules| granules.checked_mul(O::GRANULE)) {
            let (now, then) = (Heap::<0, O>::bookkeeping_size(len), released_bookkeeping::<O>(len));
            let more = match len / O::GRANULE {
                0..=128 => (if BITS == 64 { 3 } else { 9 }) * WORD,
                16_385..131_072 if O::CORES > 1 => 2 * KIB * O::CORES,
                _ => 0,
            };
            assert!(
                previous <= now && now as u128 <= then + more as u128,
                "{len} B: {previous}, {now}, once {then}"
            );
            previous = now;
        }
    }
    check::<Options<16, 1>>();
    check::<Options<1, 2>>();
    check::<Options<4096, 3>>();
    check::<Options<8, 8>>();
    check::<Options<16, 512>>();
}

#[test]
fn a_built_in_region_holds_no_less_than_it_did() {
    fn check<const N: usize, O: HeapOptions>() {
        let room = N - 2 * WORD;
        let fitted = |granules: &usize| {
            released_tables(*granules, O::CORES) + 16 * *granules as u128 <= room as u128
        };
        let then = 16 * (1..N / 16).rfind(fitted).unwrap();
        assert!(Heap::<N, O>::new().stats().capacity >= then, "{N}");
    }
    check::<{ 12 * WORD + 32 }, Options<16, 1>>();
    check::<{ 4 * KIB }, Options<16, 2>>();
    check::<{ 16 * KIB }, Options<16, 1>>();
    check::<{ 300 * KIB }, Options<16, 1>>();
}
