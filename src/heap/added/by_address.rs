//! Finds the region that an address is in: a skip list of the regions, by address.
//!
//! The list starts at the first region that was added, and counts addresses from there, wrapping
//! around. Every region is in level 0. Every fourth to arrive is in level 1 too, and so on.

use super::{Link, Linked, Regions};

const LEVELS: usize = 4;

/// The next region by address in each level.
pub struct Links([Link; LEVELS]);

impl Links {
    pub fn new() -> Self {
        Self(core::array::from_fn(|_| Link::new()))
    }
}

impl<'a> Linked<'a> {
    #[inline]
    fn start(self) -> usize {
        self.header().blocks.addr().get()
    }

    /// The last region in `level` that starts at or before `address`, going on from this one, and
    /// the region after it.
    #[inline]
    fn advance(mut self, first: Self, level: usize, address: usize) -> (Self, Option<Self>) {
        let offset = |address: usize| address.wrapping_sub(first.start());
        loop {
            match self.header().by_address.0.get(level).and_then(Link::get) {
                Some(next) if offset(next.start()) <= offset(address) => self = next,
                next => return (self, next),
            }
        }
    }
}

impl Regions {
    /// The only region that `address` can be in.
    #[inline]
    pub fn nearest(&self, address: usize) -> Option<Linked<'_>> {
        let first = self.first()?;
        Some((0..LEVELS).rev().fold(first, |region, level| region.advance(first, level, address).0))
    }
}

/// Links `region`, which arrives after `earlier` others. It is found as soon as it is in level 0.
pub fn insert<'a>(first: Linked<'a>, region: Linked<'a>, earlier: usize) {
    let levels = 1 + earlier.trailing_zeros() as usize / 2;
    for (level, own) in region.header().by_address.0.iter().enumerate().take(levels) {
        loop {
            let (before, after) = first.advance(first, level, region.start());
            own.set(after);
            if before
                .header()
                .by_address
                .0
                .get(level)
                .is_none_or(|link| link.replace(after, region))
            {
                break;
            }
        }
    }
}
