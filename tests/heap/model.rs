//! Random calls, checked at every step against a list of the live ranges.

use std::alloc::Layout;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tensorheap::{AllocError, DefaultHeapOptions, Heap, HeapOptions};

use crate::support::{Block, KIB, Memory, layout, rounded};

#[derive(Clone, Debug)]
pub enum Call {
    Allocate(Request),
    AllocateWaitFree(Request),
    Reallocate(usize, Request),
    Free(usize),
    AllocateLargest,
    Trim,
}

/// A size in 4096ths of the first region, some odd bytes, and an alignment.
#[derive(Clone, Copy, Debug)]
pub struct Request(pub usize, pub usize, pub u32);

fn call() -> impl Strategy<Value = Call> {
    let share = prop_oneof![4 => Just(0), 3 => 0..32_usize, 2 => 0..512_usize, 1 => 0..5000_usize];
    let align = prop_oneof![4 => 0..5_u32, 1 => 0..13_u32];
    let request = (share, 1..200_usize, align).prop_map(|(a, b, c)| Request(a, b, c));
    prop_oneof![
        20 => request.clone().prop_map(Call::Allocate),
        4 => request.clone().prop_map(Call::AllocateWaitFree),
        8 => (any::<usize>(), request).prop_map(|(index, new)| Call::Reallocate(index, new)),
        20 => any::<usize>().prop_map(Call::Free),
        1 => Just(Call::AllocateLargest),
        1 => Just(Call::Trim),
    ]
}

struct Model<'a, O: HeapOptions> {
    heap: &'a Heap<0, O>,
    /// The blocks' part of each region.
    regions: Vec<Range<usize>>,
    live: Vec<Block<'a, 0, O>>,
    peak: usize,
    failures: usize,
}

fn fits(run: &Range<usize>, layout: Layout) -> bool {
    run.start.next_multiple_of(layout.align()) + rounded(layout) <= run.end
}

impl<O: HeapOptions> Model<'_, O> {
    /// The free runs. Panics if live blocks overlap, or one is outside the regions.
    fn runs(&self) -> Vec<Range<usize>> {
        let mut live: Vec<_> = self.live.iter().map(Block::addresses).collect();
        live.sort_by_key(|range| range.start);
        let (mut runs, mut placed) = (Vec::new(), 0);
        for region in &self.regions {
            let mut at = region.start;
            for block in live.iter().filter(|block| region.contains(&block.start)) {
                assert!(at <= block.start && block.end <= region.end, "{block:x?} overlaps");
                runs.push(at..block.start);
                (at, placed) = (block.end, placed + 1);
            }
            runs.push(at..region.end);
        }
        assert_eq!(placed, live.len(), "a block is outside the regions");
        runs
    }

    fn refused(&mut self, error: AllocError, layout: Layout, otherwise: AllocError) {
        self.failures += 1;
        let possible = self.regions.iter().any(|region| fits(region, layout));
        assert_eq!(error, if possible { otherwise } else { AllocError::TooLarge });
        if error == AllocError::Full {
            let run = self.runs().into_iter().find(|run| fits(run, layout));
            assert_eq!(run, None, "refused {layout:?} with room for it");
        }
    }

    fn apply(&mut self, call: &Call) {
        let unit = self.regions[0].len();
        let layout_of = |Request(share, odd, align)| layout(unit * share / 4096 + odd, 1 << align);
        match *call {
            Call::Allocate(request) => match Block::new(self.heap, layout_of(request)) {
                Ok(block) => self.live.push(block),
                Err(error) => self.refused(error, layout_of(request), AllocError::Full),
            },
            Call::AllocateWaitFree(request) => {
                match Block::wait_free(self.heap, layout_of(request)) {
                    Ok(block) => self.live.push(block),
                    Err(error) => self.refused(error, layout_of(request), AllocError::GaveUp),
                }
            }
            Call::Reallocate(index, request) if !self.live.is_empty() => {
                let (index, new) = (index % self.live.len(), layout_of(request));
                let old = self.live[index].addresses();
                let behind = self.runs().into_iter().find(|run| run.start == old.end).unwrap();
                match self.live[index].resize(new) {
                    Ok(()) if self.live[index].addresses().start == old.start => {}
                    // A move holds both blocks for a moment.
                    Ok(()) => self.peak = self.peak.max(self.used() + old.len()),
                    Err(error) => {
                        let in_place = old.start + rounded(new) <= behind.end;
                        assert!(!in_place || !old.start.is_multiple_of(new.align()));
                        self.refused(error, new, AllocError::Full);
                    }
                }
            }
            Call::Free(index) if !self.live.is_empty() => {
                self.live.swap_remove(index % self.live.len());
            }
            Call::AllocateLargest => {
                let largest = self.heap.stats().largest_free;
                if largest > 0 {
                    self.live.push(Block::new(self.heap, layout(largest, O::GRANULE)).unwrap());
                }
            }
            Call::Trim => self.check_trimmed(),
            Call::Reallocate(..) | Call::Free(_) => {}
        }
        self.check_stats();
    }

    fn used(&self) -> usize {
        self.live.iter().map(|block| block.addresses().len()).sum()
    }

    fn check_trimmed(&self) {
        self.heap.trim();
        let longest = self.runs().iter().map(Range::len).max().unwrap();
        assert_eq!(self.heap.stats().largest_free, longest);
    }

    fn check_stats(&mut self) {
        let (stats, runs) = (self.heap.stats(), self.runs());
        self.peak = self.peak.max(self.used());
        assert_eq!(stats.used, self.used());
        assert_eq!(stats.free, runs.iter().map(Range::len).sum());
        assert!(stats.largest_free <= runs.iter().map(Range::len).max().unwrap());
        assert_eq!(stats.failures, self.failures);
        assert!(stats.peak >= self.peak && (stats.peak == self.peak || !O::EXACT_PEAK));
    }
}

pub fn run<O: HeapOptions>(regions: &[(usize, usize)], calls: &[Call]) {
    let least = Heap::<0, O>::region_size(1);
    let memory: Vec<_> =
        regions.iter().map(|(skip, len)| Memory::new(skip + least + len)).collect();
    let heap = Heap::<0, O>::new();
    let mut model = Model { heap: &heap, regions: vec![], live: vec![], peak: 0, failures: 0 };
    for (memory, &(skip, len)) in memory.iter().zip(regions) {
        let before = heap.stats().free;
        // SAFETY: the memory is this heap's alone, and outlives it.
        unsafe { heap.add_raw_region(memory.at(skip), least + len) }.unwrap();
        let end = memory.addresses().end / O::GRANULE * O::GRANULE;
        model.regions.push(end - (heap.stats().free - before)..end);
    }
    calls.iter().for_each(|call| model.apply(call));
    model.live.clear();
    model.check_stats();
    model.check_trimmed();
}

fn regions(most: usize) -> impl Strategy<Value = Vec<(usize, usize)>> {
    let len = (0..most, 0..8_u32).prop_map(|(len, halvings)| len >> halvings);
    prop::collection::vec((0..64_usize, len), 1..4)
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    prop::collection::vec(call(), 0..if cfg!(miri) { 40 } else { 400 })
}

pub struct Lines;

impl HeapOptions for Lines {
    const GRANULE: usize = 64;
    const EXACT_PEAK: bool = true;
}

/// Every call claims to come from another core.
pub struct Wandering;

impl HeapOptions for Wandering {
    const GRANULE: usize = 8;
    const CORES: usize = 3;

    fn core_index() -> usize {
        thread_local!(static CALLS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
        CALLS.replace(CALLS.get().wrapping_sub(1))
    }
}

proptest! {
    #![proptest_config(Config {
        cases: if cfg!(miri) { 2 } else { 200 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn default_options_match_the_model(regions in regions(512 * KIB), calls in calls()) {
        run::<DefaultHeapOptions>(&regions, &calls);
    }

    #[test]
    fn cache_lines_and_an_exact_peak_match_the_model(regions in regions(256 * KIB), calls in calls()) {
        run::<Lines>(&regions, &calls);
    }

    #[test]
    fn a_changing_core_index_matches_the_model(regions in regions(128 * KIB), calls in calls()) {
        run::<Wandering>(&regions, &calls);
    }
}
