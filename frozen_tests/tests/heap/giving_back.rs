//! Requests that race with giving memory back, with fetching it again, and with extending a range.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;

use stepped_support::heap::{self, KIB, MIB, Memory, layout};
use stepped_support::heap_scene::PATIENCE;
use tensorheap::{Grant, GrowFromSystem, Heap, HeapOptions, steps};

use crate::stops::interrupt_sparsely;

/// Lends parts of one allocation. Whatever is not lent holds dirt, so that a touch shows.
struct Source {
    memory: Memory,
    /// How far each grant may be extended. With 0, grants lie apart, and none is used twice.
    extent: usize,
    /// The offset of the next grant, and the highest that it has been.
    next: usize,
    reach: usize,
    lent: Vec<Range<usize>>,
    returns: usize,
}

impl Source {
    fn assert_untouched(&self, range: Range<usize>) {
        // SAFETY: the bytes lie in the memory, and the heap must not be using them.
        let bytes = unsafe { std::slice::from_raw_parts(self.memory.at(range.start), range.len()) };
        let is_dirt = |it: &[u8]| it == &[Memory::DIRT; 4 * KIB][..it.len()];
        assert!(bytes.chunks(4 * KIB).all(is_dirt), "memory that was not lent has been written");
    }

    fn lend(&mut self, len: usize) -> Grant {
        // Grants that lie apart differ in their alignment too.
        let start = if self.extent == 0 {
            self.next.next_multiple_of(4 * KIB) + 16 * (1 + self.lent.len() + self.returns)
        } else {
            self.next
        };
        self.next = start + len;
        assert!(self.next <= self.memory.addresses().len(), "the heap has grown without measure");
        self.reach = self.reach.max(self.next);
        self.assert_untouched(start..self.next);
        match self.lent.iter_mut().find(|it| it.end == start) {
            Some(range) => range.end = self.next,
            None => self.lent.push(start..self.next),
        }
        // SAFETY: the bytes are lent once, and all grants are parts of one allocation.
        unsafe { Grant::raw(self.memory.at(start), len).extendable_to(self.extent) }
    }

    fn take_back(&mut self, base: NonNull<u8>, len: usize) {
        let start = base.addr().get() - self.memory.addresses().start;
        let index = self.lent.iter().position(|it| it.start <= start && start + len <= it.end);
        let whole = self.lent.swap_remove(index.expect("the heap gave back what it did not have"));
        let rest = [whole.start..start, start + len..whole.end];
        assert!(self.extent > 0 || rest.iter().all(Range::is_empty), "that is not a whole grant");
        self.lent.extend(rest.into_iter().filter(|it| !it.is_empty()));
        // SAFETY: the bytes were lent, and are the source's again. A live block in them will notice.
        unsafe { self.memory.at(start).write_bytes(Memory::DIRT, len) };
        if self.extent > 0 && start + len == self.next {
            self.next = start;
        }
        self.returns += 1;
    }
}

thread_local!(static SOURCE: RefCell<Source> = RefCell::new(Source {
    memory: Memory::new(16 * MIB),
    extent: 0,
    next: 0,
    reach: 0,
    lent: Vec::new(),
    returns: 0,
}));

struct Borrowing;

impl HeapOptions for Borrowing {
    const GIVES_BACK: bool = true;

    fn grow(len: usize) -> Option<Grant> {
        Some(SOURCE.with_borrow_mut(|source| source.lend(len)))
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        SOURCE.with_borrow_mut(|source| source.take_back(base, len));
    }
}

type Block<'a> = heap::Block<'a, 0, Borrowing>;

#[derive(Clone, Copy, Debug)]
enum Call {
    /// A request for which the heap has room, unless it gives that back.
    Take,
    /// A request for which the heap must grow.
    Grow,
    Trim,
    /// Gives memory back and fetches it again, perhaps at another address, with every bit as it was.
    Renew,
    /// Frees the blocks that other calls have taken, and gives their memory back.
    Empty,
}

const CALLS: [Call; 5] = [Call::Take, Call::Grow, Call::Trim, Call::Renew, Call::Empty];

/// Runs `inner` at step `at` of `outer`, in a heap that has held one block of `size` bytes. Returns
/// how many regions that left, and how often memory went back, if `outer` had such a step.
fn race(extent: usize, size: usize, [outer, inner]: [Call; 2], at: usize) -> Option<[usize; 2]> {
    SOURCE.with_borrow_mut(|it| (it.extent, it.next, it.reach, it.returns) = (extent, 0, 0, 0));
    let (heap, place) = (Heap::new(), format!("{inner:?} at step {at} of {outer:?}"));
    let live = RefCell::new(Vec::new());
    let take = |size| {
        let block = Block::new(&heap, layout(size, 256)).expect(&place);
        live.borrow_mut().push(block);
    };
    let run = |call| match call {
        Call::Take => take(size),
        Call::Grow => take(2 * size),
        Call::Trim => heap.trim(),
        Call::Renew => {
            heap.trim();
            take(KIB);
            let block = live.borrow_mut().pop();
            drop(block);
        }
        Call::Empty => {
            drop(live.take());
            heap.trim();
        }
    };
    take(size);
    if !matches!((outer, inner), (Call::Empty, _) | (_, Call::Empty)) {
        live.take();
    }
    let handler = || steps::count(PATIENCE, || run(inner));
    let reached = interrupt_sparsely(at, || run(outer), handler).1;
    let outcome = [heap.regions().count(), SOURCE.with_borrow(|source| source.returns)];

    assert_eq!(heap.check_at_rest(), Ok(()), "{place}");
    // Whatever the race has left must serve, and come free again.
    take(size);
    drop(live);
    assert_eq!((heap.stats().used, heap.check_at_rest()), (0, Ok(())), "{place}");
    drop(heap);
    SOURCE.with_borrow(|source| {
        assert_eq!(source.lent, [], "{place}");
        source.assert_untouched(0..source.reach);
    });
    reached.map(|_| outcome)
}

/// Runs each call inside each. Returns the most regions of a race-free run, and all the returns.
fn race_each_pair(extent: usize, size: usize) -> [usize; 2] {
    let (mut regions, mut returns) = (0, 0);
    for calls in CALLS.into_iter().flat_map(|outer| CALLS.map(|inner| [outer, inner])) {
        steps::at_each_step(|at| {
            let Some(outcome) = race(extent, size, calls, at) else { return false };
            if at == 0 {
                regions = regions.max(outcome[0]);
            }
            returns += outcome[1];
            true
        });
    }
    [regions, returns]
}

#[test]
fn requests_race_with_giving_back_a_small_region() {
    assert!(race_each_pair(0, 40 * KIB)[1] > 0, "nothing went back");
}

#[test]
fn requests_race_with_giving_back_a_large_region() {
    assert!(race_each_pair(0, 260 * KIB)[1] > 0, "nothing went back");
}

#[test]
fn requests_race_with_extending_and_shortening_a_small_region() {
    assert!(race_each_pair(256 * KIB, 66 * KIB)[1] > 0, "nothing went back");
}

#[test]
fn requests_race_with_extending_and_shortening_a_large_region() {
    let [regions, returns] = race_each_pair(2 * MIB, 66 * KIB);
    assert!(regions == 1 && returns > 0, "{regions} regions, and {returns} returns");
}

thread_local!(static RETURNS: Cell<usize> = const { Cell::new(0) });

/// Borrows from the system, and counts how often memory goes back.
struct Counting;

impl HeapOptions for Counting {
    const GIVES_BACK: bool = true;

    fn grow(len: usize) -> Option<Grant> {
        GrowFromSystem::grow(len)
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        RETURNS.set(RETURNS.get() + 1);
        // SAFETY: the contract is the same.
        unsafe { GrowFromSystem::give_back(base, len) };
    }
}

#[test]
fn a_swing_that_repeats_stops_giving_memory_back() {
    for size in [MIB / 2, 2 * MIB] {
        let (heap, request) = (Heap::<0, Counting>::new(), layout(size, 8));
        let returns = [(); 10].map(|()| {
            for block in Vec::from_iter((0..16 * MIB / size).map(|_| heap.allocate(request))) {
                // SAFETY: the block is live with this layout.
                unsafe { heap.deallocate(block.unwrap(), request) };
            }
            RETURNS.take()
        });
        assert_eq!(returns[5..], [0; 5], "{size}: {returns:?}");
    }
}
