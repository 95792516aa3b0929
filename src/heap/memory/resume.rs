//! Where a search of the added regions resumes, so that it need not pass every full one again.

use core::sync::atomic::Ordering::Relaxed;

use super::header::{Added, Link};
use crate::heap::HeapOptions;
use crate::sync::Word;

/// No region before `region` has room for `len` granules. Both are hints.
pub struct ResumeHints {
    region: Link,
    len: Word,
}

#[cfg(tensorheap_loom)]
impl ResumeHints {
    pub fn new() -> Self {
        Self { region: Link::new(), len: Word::new(0) }
    }
}

/// The hints of the heap whose first region this is.
pub struct Resume<'a, O>(Added<'a, O>);

impl<'a, O: HeapOptions> Resume<'a, O> {
    /// A heap without large regions keeps none. It has few regions to pass.
    #[inline(always)]
    pub fn of(first: Added<'a, O>) -> Option<Self> {
        (!O::SMALL_REGIONS_ONLY).then_some(Self(first))
    }

    #[inline(always)]
    fn hints(&self) -> &'a ResumeHints {
        &self.0.header().shared.resume
    }

    #[inline(always)]
    fn region(&self) -> Option<Added<'a, O>> {
        self.0.follow(|it| &it.shared.resume.region)
    }

    /// The region at which a search for `len` granules can start, unless that is the first.
    #[inline(always)]
    pub fn start_for(&self, len: usize) -> Option<Added<'a, O>> {
        self.region().filter(|_| len >= self.hints().len.load(Relaxed))
    }

    /// No region before `region` has room for `len` granules.
    #[inline(always)]
    pub fn move_to(&self, region: Added<'_, O>, len: usize) {
        self.hints().region.set(region);
        self.hints().len.store(len, Relaxed);
    }

    /// `region` has room again.
    #[inline(always)]
    pub fn go_back_to(&self, region: Added<'_, O>) {
        if self.region().is_some_and(|it| it.number() > region.number()) {
            self.hints().region.set(region);
        }
    }
}
