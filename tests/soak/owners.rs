//! Which granules are in use, so that an overlap is seen as soon as it is made.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
// Relaxed, so that the map lends the allocators no ordering.
use std::sync::atomic::Ordering::Relaxed;

const GRANULE: usize = 16;

pub struct Owners {
    addresses: Range<usize>,
    taken: Vec<AtomicBool>,
}

impl Owners {
    pub fn new(addresses: Range<usize>) -> Self {
        let taken = (0..addresses.len() / GRANULE).map(|_| AtomicBool::new(false)).collect();
        Self { addresses, taken }
    }

    fn granules(&self, block: Range<usize>) -> &[AtomicBool] {
        let Range { start, end } = self.addresses;
        assert!(start <= block.start && block.end <= end, "{block:x?} is outside the heap");
        &self.taken[(block.start - start) / GRANULE..(block.end - start).div_ceil(GRANULE)]
    }

    pub fn take(&self, block: Range<usize>) {
        let granules = self.granules(block.clone());
        assert!(granules.iter().all(|taken| !taken.swap(true, Relaxed)), "{block:x?} overlaps");
    }

    pub fn give(&self, block: Range<usize>) {
        self.granules(block).iter().for_each(|taken| taken.store(false, Relaxed));
    }
}
