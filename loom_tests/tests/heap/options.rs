//! A built-in region with two cores, an exact peak and tracked blocks. 2 preemptions.

use std::alloc::Layout;
use std::cell::Cell;
use std::iter::from_fn;
use std::ptr::NonNull;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use tensorheap_loom::{FreeError, Heap, HeapOptions};

loom::thread_local!(static CORE: Cell<usize> = Cell::new(0));

struct TwoCores;

impl HeapOptions for TwoCores {
    const CORES: usize = 2;
    const COUNTERS: bool = true;
    const TRACK_BLOCKS: bool = true;

    fn core_index() -> usize {
        CORE.with(Cell::get)
    }
}

type Small = Heap<640, TwoCores>;
type Large = Heap<3072, TwoCores>;

const GRANULE: Layout = Layout::new::<[u8; 16]>();

fn model<const N: usize>(body: fn(Rc<Heap<N, TwoCores>>)) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 100_000);
    builder.check(move || body(Rc::new(Heap::new())));
}

fn on_second_core<R: 'static>(work: impl FnOnce() -> R + 'static) -> loom::thread::JoinHandle<R> {
    loom::thread::spawn(|| {
        CORE.with(|core| core.set(1));
        work()
    })
}

fn free(heap: &Small, block: NonNull<u8>) {
    // SAFETY: every block in these models has this layout, and is freed once.
    unsafe { heap.deallocate(block, GRANULE) };
}

#[test]
fn the_peak_is_one_that_was_reached() {
    model(|heap: Rc<Small>| {
        let shared = heap.clone();
        let other = on_second_core(move || shared.allocate(GRANULE).unwrap());
        free(&heap, heap.allocate(GRANULE).unwrap());
        let _kept = heap.allocate(GRANULE).unwrap();
        other.join().unwrap();
        let stats = heap.stats();
        assert_eq!((stats.used, stats.most_used), (32, Some(32)));
    });
}

#[test]
fn the_last_block_comes_from_another_core_with_its_contents() {
    model(|heap: Rc<Small>| {
        let last = from_fn(|| heap.allocate(GRANULE).ok()).last().unwrap();
        let contents = Rc::new(UnsafeCell::new(()));
        let shared = (heap.clone(), contents.clone());
        let other = on_second_core(move || {
            shared.1.with_mut(|_| ());
            free(&shared.0, last);
        });
        let early = heap.allocate(GRANULE).inspect(|_| contents.with_mut(|_| ()));
        other.join().unwrap();
        assert_eq!(heap.stats().failures, 1 + usize::from(early.is_err()));
        assert_eq!(early.or_else(|_| heap.allocate(GRANULE)), Ok(last));
    });
}

/// The longer block has its two marks in different words.
#[test]
fn of_two_racing_frees_exactly_one_wins() {
    fn race<const SIZE: usize>(heap: Rc<Large>) {
        let (block, shared) = (heap.allocate(Layout::new::<[u8; SIZE]>()).unwrap(), heap.clone());
        // SAFETY: the heap tracks its blocks, and nothing is allocated in between.
        let free = move |heap: &Large| unsafe { heap.free(block) };
        let other = on_second_core(move || free(&shared));
        let mut outcomes = [free(&heap), other.join().unwrap()];
        outcomes.sort_by_key(Result::is_err);
        assert_eq!(outcomes, [Ok(()), Err(FreeError::NotLive)]);
        assert_eq!((heap.stats().used, heap.check_at_rest()), (0, Ok(())));
    }
    model(race::<16>);
    model(race::<{ 16 * (usize::BITS as usize / 2 + 1) }>);
}
