//! Random calls, checked at every step against a list of the live ranges.

use std::alloc::Layout;
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use tensorheap::{AllocError, DefaultHeapOptions, FreeError, Heap, HeapOptions};

use crate::heap::{Block, Memory, SmallOnly, layout, taken};

#[derive(Clone, Debug)]
pub enum Call {
    Allocate(Request),
    AllocateWaitFree(Request),
    Reallocate(usize, Request),
    Free(usize),
    /// A free near some block that a heap which tracks its blocks must refuse.
    BadFree(usize, usize),
    AllocateLargest,
    Trim,
}

/// A size in 4096ths of the first region, some odd bytes, and an alignment.
#[derive(Clone, Copy, Debug)]
pub struct Request(pub usize, pub usize, pub u32);

/// What the model asks of a heap that only some options allow.
pub trait Checked: HeapOptions + Sized {
    fn check(_: &Model<'_, Self>) {}

    fn free(_: &Heap<0, Self>, _: Block<'_, 0, Self>) {}

    fn free_badly(_: &mut Model<'_, Self>, _choice: usize, _offset: usize) {}
}

pub struct Model<'a, O: HeapOptions> {
    heap: &'a Heap<0, O>,
    /// The blocks' part of each region.
    regions: Vec<Range<usize>>,
    live: Vec<Block<'a, 0, O>>,
    peak: usize,
    perhaps_peak: usize,
    failures: usize,
    bad_frees: usize,
}

impl<O: Checked> Model<'_, O> {
    fn fits(&self, run: &Range<usize>, layout: Layout) -> bool {
        let region = self.regions.iter().find(|region| region.contains(&run.start));
        let len = taken::<O>(layout, region.map_or(0, Range::len));
        run.start.next_multiple_of(layout.align()) + len <= run.end
    }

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
        let possible = self.regions.iter().any(|region| self.fits(region, layout));
        assert_eq!(error, if possible { otherwise } else { AllocError::TooLarge });
        if error == AllocError::Full {
            let run = self.runs().into_iter().find(|run| self.fits(run, layout));
            assert_eq!(run, None, "refused {layout:?} with room for it");
        }
    }

    fn apply(&mut self, call: &Call) {
        let unit = self.regions[0].len() as u64;
        let bytes = |share: usize| (unit * share as u64 / 4096) as usize;
        let layout_of = |Request(share, odd, align)| layout(bytes(share) + odd, 1 << align);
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
                let runs = self.runs();
                let below = runs.iter().find(|run| run.end == old.start).unwrap();
                let around = below.start..runs.iter().find(|run| run.start == old.end).unwrap().end;
                match self.live[index].resize(new) {
                    Ok(()) if around.contains(&self.live[index].addresses().start) => {
                        // It may have slid, or moved to a block that happens to lie next to it.
                        self.perhaps_peak = self.perhaps_peak.max(self.used() + old.len());
                    }
                    // A move holds both blocks for a moment.
                    Ok(()) => self.peak = self.peak.max(self.used() + old.len()),
                    Err(error) => {
                        let slides_down = around.start.next_multiple_of(new.align()) <= old.start;
                        assert!(
                            !(slides_down && self.fits(&around, new)),
                            "refused {new:?} with room around the block"
                        );
                        self.refused(error, new, AllocError::Full);
                    }
                }
            }
            Call::Free(index) if !self.live.is_empty() => {
                O::free(self.heap, self.live.swap_remove(index % self.live.len()));
            }
            Call::BadFree(choice, offset) => O::free_badly(self, choice, offset),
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
        let largest = self.heap.stats().largest_free;
        let fits = |size| self.runs().iter().any(|run| self.fits(run, layout(size, 1)));
        assert!((largest == 0 || fits(largest)) && !fits(largest + 1), "{largest}");
    }

    fn check_stats(&mut self) {
        let (stats, runs) = (self.heap.stats(), self.runs());
        self.peak = self.peak.max(self.used());
        assert_eq!(stats.used, self.used());
        assert_eq!(stats.free, runs.iter().map(Range::len).sum());
        assert!(stats.largest_free <= runs.iter().map(Range::len).max().unwrap());
        assert_eq!(stats.failures, self.failures);
        assert_eq!(stats.capacity, self.regions.iter().map(Range::len).sum());
        assert!(stats.peak >= self.peak);
        let exact = self.peak..=self.peak.max(self.perhaps_peak);
        assert_eq!(stats.most_used.is_some_and(|most| exact.contains(&most)), O::COUNTERS);
        assert_eq!(self.heap.check_at_rest(), Ok(()));
        O::check(self);
    }
}

pub fn run<O: Checked>(regions: &[(usize, usize)], calls: &[Call]) {
    let least = Heap::<0, O>::region_size(1);
    let memory: Vec<_> =
        regions.iter().map(|(skip, len)| Memory::new(skip + least + len)).collect();
    let heap = Heap::<0, O>::new();
    let mut model = Model {
        heap: &heap,
        regions: vec![],
        live: vec![],
        peak: 0,
        perhaps_peak: 0,
        failures: 0,
        bad_frees: 0,
    };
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

pub struct Lines;

impl HeapOptions for Lines {
    const GRANULE: usize = 64;
    const COUNTERS: bool = true;
}

/// Every call claims to come from another core.
pub struct Wandering;

impl HeapOptions for Wandering {
    const GRANULE: usize = 8;
    const CORES: usize = 3;

    fn core_index() -> usize {
        thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
        CALLS.replace(CALLS.get().wrapping_sub(1))
    }
}

/// Knows its blocks, and keeps every total.
pub struct Tracked;

impl HeapOptions for Tracked {
    const GRANULE: usize = 8;
    const TRACK_BLOCKS: bool = true;
    const COUNTERS: bool = true;

    fn on_bad_free(_: *mut u8, error: FreeError) {
        REPORTED.set(Some(error));
    }
}

thread_local!(static REPORTED: Cell<Option<FreeError>> = const { Cell::new(None) });

impl Checked for DefaultHeapOptions {}
impl Checked for Lines {}
impl Checked for SmallOnly {}
impl Checked for Wandering {}

impl Checked for Tracked {
    fn check(model: &Model<'_, Self>) {
        let (heap, mut expected) = (model.heap, Vec::new());
        let live = model.live.iter().map(|block| (block.addresses(), true));
        let free = model.runs().into_iter().filter(|run| !run.is_empty()).map(|run| (run, false));
        expected.extend(live.chain(free));
        let region = |at| model.regions.iter().position(|region| region.contains(&at));
        expected.sort_by_key(|(range, _)| (region(range.start), range.start));
        let walk = heap.walk().map(|it| (it.address..it.address + it.size, it.is_live));
        assert_eq!(Vec::from_iter(walk), expected);
        for block in &model.live {
            assert_eq!(heap.block_size(block.start), Some(block.addresses().len()));
        }
        let (counters, stats) = (heap.counters(), heap.stats());
        assert_eq!((counters.used, counters.capacity), (stats.used, stats.capacity));
        assert_eq!(counters.allocations - counters.frees, model.live.len());
        assert_eq!(stats.bad_frees, model.bad_frees);
    }

    fn free(heap: &Heap<0, Self>, block: Block<'_, 0, Self>) {
        if block.layout.size().is_multiple_of(2) {
            // SAFETY: the block is live, and is given up.
            unsafe { heap.free(block.into_raw()) }.unwrap();
        }
    }

    fn free_badly(model: &mut Model<'_, Self>, choice: usize, offset: usize) {
        let near = model.live.get(choice % (model.live.len() + 1)).map(Block::addresses);
        let near = near.unwrap_or(model.regions[choice % model.regions.len()].clone());
        let address = match offset % 3 {
            0 => near.start,
            1 => near.start + offset % near.len(),
            _ => near.end + offset % 64 / 8 * 8,
        };
        let hit = model.live.iter().map(Block::addresses).find(|it| it.contains(&address));
        let expected = match &hit {
            Some(block) if block.start == address => FreeError::WrongSize,
            Some(_) => FreeError::Inner,
            None if model.regions.iter().any(|it| it.contains(&address)) => FreeError::NotLive,
            None => FreeError::Foreign,
        };
        let pointer = NonNull::new(std::ptr::without_provenance_mut(address)).unwrap();
        let wrong = layout(hit.map_or(0, |block| block.len()) + Self::GRANULE, 1);
        // SAFETY: the heap tracks its blocks, and none of this size starts there.
        unsafe {
            match choice % 3 {
                0 if expected != FreeError::WrongSize => {
                    assert_eq!(model.heap.free(pointer), Err(expected))
                }
                1 => assert_eq!(
                    model.heap.reallocate(pointer, wrong, wrong),
                    Err(AllocError::BadBlock)
                ),
                _ => model.heap.deallocate(pointer, wrong),
            }
        }
        assert_eq!(REPORTED.take(), Some(expected));
        model.bad_frees += 1;
    }
}
