//! Where a search of the added regions resumes, so that it need not pass every full one again.
//! A heap without large regions has few to pass, and does without this.

use core::sync::atomic::Ordering::Relaxed;

use super::header::{Added, Link};
use crate::heap::HeapOptions;
use crate::sync::Word;

/// No region before `region` has room for `len` granules. Both are hints.
pub struct Resume {
    region: Link,
    len: Word,
}

#[cfg(tensorheap_loom)]
impl Resume {
    pub fn new() -> Self {
        Self { region: Link::new(), len: Word::new(0) }
    }
}

/// The heap's first region keeps the hints.
impl<'a, O: HeapOptions> Added<'a, O> {
    /// The region at which a search for `len` granules can start, unless that is the first.
    #[inline(always)]
    pub fn resume_for(self, len: usize) -> Option<Self> {
        let resume = &self.header().shared.resume;
        self.follow(|_| &resume.region).filter(|_| len >= resume.len.load(Relaxed))
    }

    /// No region before `region` has room for `len` granules.
    #[inline(always)]
    pub fn resume_at(self, region: Added<'_, O>, len: usize) {
        let resume = &self.header().shared.resume;
        resume.region.set(region);
        resume.len.store(len, Relaxed);
    }

    /// `region` has room again.
    #[inline(always)]
    pub fn resume_by(self, region: Added<'_, O>) {
        let link = &self.header().shared.resume.region;
        if self.follow(|_| link).is_some_and(|it| it.number() > region.number()) {
            link.set(region);
        }
    }
}
