//! Checking a heap's tables against each other.

use super::region::{Home, Region, Run, with_region};
use super::{CheckError, Heap, HeapFault, HeapOptions};

/// The cache entries that are compared with all others at a time.
const ENTRIES_AT_ONCE: usize = 32;

/// # Checking
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Checks that the heap's tables are consistent. Call it while no other call is in progress:
    /// the tables of a call that is half done can look wrong.
    ///
    /// A correct program never gets an error. One that frees a block twice or with the wrong size,
    /// or that writes over the tables, often does. With [`HeapOptions::TRACK_BLOCKS`] the check also
    /// accounts for every granule.
    ///
    /// It only reads. Its time is linear in the bookkeeping, and quadratic in the cached blocks.
    ///
    /// ```
    /// static HEAP: tensorheap::Heap<4096> = tensorheap::Heap::new();
    /// HEAP.check()?;
    /// # Ok::<(), tensorheap::CheckError>(())
    /// ```
    ///
    /// # Errors
    /// The first inconsistency that it finds.
    pub fn check(&self) -> Result<(), CheckError> {
        self.storage.built_in().map_or(Ok(()), check_region)?;
        self.calls().map_or(Ok(()), |calls| (calls.check)(self))?;
        if self
            .totals()
            .and_then(|totals| totals.used())
            .is_some_and(|used| used != self.stats().used)
        {
            let address = self.regions().next().map_or(0, |region| region.addresses().start);
            return Err(CheckError { fault: HeapFault::Miscounted, address });
        }
        Ok(())
    }

    pub(super) fn check_added(&self) -> Result<(), CheckError> {
        self.added().try_for_each(check_region)
    }
}

type Outcome = Result<(), (HeapFault, usize)>;

fn check_region<'a, H: Home<'a>>(home: H) -> Result<(), CheckError> {
    let outcome = with_region!(home, |region| {
        let marks = |()| if H::Options::TRACK_BLOCKS { check_marks(region) } else { Ok(()) };
        check_cached(region)
            .and_then(|()| check_unreached(region))
            .and_then(|()| region.check())
            .and_then(marks)
    });
    outcome.map_err(|(fault, position)| CheckError {
        fault,
        address: home.address(position).addr().get(),
    })
}

/// Everything above the high-water mark is free.
fn check_unreached<'a>(region: impl Region<'a>) -> Outcome {
    let (mark, end) = (region.home().high_water(), region.home().granules());
    let is_whole =
        mark == end || region.runs().last().is_some_and(|it| it.start <= mark && it.end == end);
    if is_whole { Ok(()) } else { Err((HeapFault::OutOfRange, mark.min(end - 1))) }
}

/// No cached granule is free in the bitmap, or cached twice.
fn check_cached<'a>(region: impl Region<'a>) -> Outcome {
    for run in region.cached() {
        if run.end > region.home().high_water() {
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
fn check_marks<'a>(region: impl Region<'a>) -> Outcome {
    let home = region.home();
    let (marks, reached) = (home.marks(), home.high_water());
    let mut accounted = 0;
    for free in region.runs().chain(region.cached()) {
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
    match accounted.cmp(&home.granules()) {
        core::cmp::Ordering::Less => Err((HeapFault::Lost, first_lost(region))),
        core::cmp::Ordering::Equal => Ok(()),
        core::cmp::Ordering::Greater => Err((HeapFault::Miscounted, 0)),
    }
}

/// The first granule that is neither live, free nor cached.
fn first_lost<'a>(region: impl Region<'a>) -> usize {
    let mut position = 0;
    loop {
        let live = region.home().marks().next_block(Run::at(position, 1));
        let starts_here = |run: &Run| run.start == position;
        let free = || region.next_run(position).filter(starts_here);
        match live.or_else(free).or_else(|| region.cached().find(starts_here)) {
            Some(run) => position = run.end,
            None => return position,
        }
    }
}
