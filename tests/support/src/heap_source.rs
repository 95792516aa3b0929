//! A source of pages for a growing heap, and random calls on such a heap.
//!
//! Pages that are not granted have no access, so any touch of memory that went back ends the process.

use std::cell::RefCell;
use std::ptr::{self, NonNull};

use tensorheap::{Grant, Heap, HeapOptions};

use crate::heap::{Block, MIB, Memory, layout};

/// A whole number of pages on any host.
pub const PAGE: usize = 64 << 10;

/// How a source describes its grants.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub is_extendable: bool,
    pub is_zeroed: bool,
}

/// It grants the lowest pages that are free, as a frame allocator would.
pub struct Source {
    base: *mut u8,
    terms: Terms,
    is_granted: Vec<bool>,
    /// The length of each call to `grow`.
    pub asked: Vec<usize>,
}

thread_local!(static SOURCE: RefCell<Option<Source>> = const { RefCell::new(None) });

impl Source {
    /// Gives this thread's heaps a new source of `len` bytes.
    pub fn open(len: usize, terms: Terms) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping overlaps nothing.
        let base =
            unsafe { libc::mmap(ptr::null_mut(), len + PAGE, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(base, libc::MAP_FAILED);
        SOURCE.set(Some(Self {
            base: base.cast(),
            terms,
            is_granted: vec![false; len / PAGE],
            asked: vec![],
        }));
    }

    pub fn with<R>(function: impl FnOnce(&mut Self) -> R) -> R {
        SOURCE.with_borrow_mut(|source| function(source.as_mut().unwrap()))
    }

    /// The bytes that are granted and have not come back.
    pub fn held() -> usize {
        Self::with(|source| PAGE * source.is_granted.iter().filter(|&&it| it).count())
    }

    fn page(&self, index: usize) -> *mut u8 {
        self.base.map_addr(|it| it.next_multiple_of(PAGE) + index * PAGE)
    }

    fn grant(&mut self, len: usize) -> Option<Grant> {
        self.asked.push(len);
        let pages = len.div_ceil(PAGE);
        let first = self.is_granted.windows(pages).position(|run| !run.contains(&true))?;
        self.is_granted[first..first + pages].fill(true);
        let (base, len) = (self.page(first), pages * PAGE);
        // SAFETY: the pages are free, zero, and part of one mapping.
        unsafe {
            assert_eq!(libc::mprotect(base.cast(), len, libc::PROT_READ | libc::PROT_WRITE), 0);
            if !self.terms.is_zeroed {
                base.write_bytes(Memory::DIRT, len);
            }
            let grant =
                if self.terms.is_zeroed { Grant::zeroed(base, len) } else { Grant::raw(base, len) };
            let rest = (self.is_granted.len() - first) * PAGE;
            Some(grant.extendable_to(if self.terms.is_extendable { rest } else { 0 }))
        }
    }

    fn take_back(&mut self, base: *mut u8, len: usize) {
        let offset = base.addr() - self.page(0).addr();
        assert_eq!((offset % PAGE, len % PAGE), (0, 0), "a part of a page came back");
        let pages = &mut self.is_granted[offset / PAGE..][..len / PAGE];
        assert!(!pages.contains(&false), "a page came back that was not granted");
        pages.fill(false);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the pages are this source's, and nobody may use them now.
        let mapped = unsafe { libc::mmap(base.cast(), len, libc::PROT_NONE, flags, -1, 0) };
        assert_eq!(mapped.cast(), base);
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // SAFETY: the heaps that used the mapping are gone.
        unsafe { libc::munmap(self.base.cast(), (self.is_granted.len() + 1) * PAGE) };
    }
}

/// Options for a heap that borrows from this thread's source.
pub struct Borrowing<const MAX_GROWTH: usize = { usize::MAX }>;

impl<const MAX_GROWTH: usize> HeapOptions for Borrowing<MAX_GROWTH> {
    const GIVES_BACK: bool = true;
    const MAX_GROWTH: usize = MAX_GROWTH;

    fn grow(len: usize) -> Option<Grant> {
        Source::with(|source| source.grant(len))
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        Source::with(|source| source.take_back(base.as_ptr(), len));
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// A size, and the logarithm of an alignment.
    Allocate(usize, u32),
    AllocateZeroed(usize),
    Reallocate(usize, usize),
    Free(usize),
    FreeAll,
    Trim,
}

/// Makes `calls` on a heap with a source of `len` bytes, which must all come back in the end.
pub fn run(len: usize, terms: Terms, calls: &[Call]) {
    Source::open(len, terms);
    let heap = Heap::<0, Borrowing>::new();
    let mut live = Vec::new();
    for &call in calls {
        let choose = |index: usize| index % live.len().max(1);
        let outcome = match call {
            Call::Allocate(size, align) => {
                Block::new(&heap, layout(size, 1 << align)).map(|it| live.push(it))
            }
            Call::AllocateZeroed(size) => {
                Block::zeroed(&heap, layout(size, 8)).map(|it| live.push(it))
            }
            Call::Reallocate(index, size) if !live.is_empty() => {
                let index = choose(index);
                live[index].resize(layout(size, 8))
            }
            Call::Free(index) if !live.is_empty() => {
                live.swap_remove(choose(index));
                Ok(())
            }
            Call::Trim => {
                heap.trim();
                Ok(())
            }
            Call::FreeAll | Call::Free(_) | Call::Reallocate(..) => {
                live.clear();
                Ok(())
            }
        };
        if outcome.is_err() {
            let least = Source::with(|source| *source.asked.last().unwrap());
            assert!(
                Source::with(|it| it.grant(least)).is_none(),
                "{call:?} was refused with pages free"
            );
        }
        let mut ranges = Vec::from_iter(live.iter().map(Block::addresses));
        ranges.sort_by_key(|range| range.start);
        assert!(ranges.is_sorted_by(|low, high| low.end <= high.start), "blocks overlap");
        assert!(live.iter().all(|block| heap.contains(block.start.as_ptr())));
        let (stats, asked) = (heap.stats(), live.iter().map(|it| it.layout.size()).sum());
        assert!(stats.used >= asked && stats.capacity <= Source::held(), "{stats:?}");
        assert_eq!(heap.check_at_rest(), Ok(()));
    }
    drop(live);
    heap.trim();
    assert_eq!(heap.stats().used, 0);
    assert!(Source::held() <= 5 * MIB, "an empty heap keeps {}", Source::held());
    drop(heap);
    assert_eq!(Source::held(), 0);
}
