//! A built-in region, with a cache for each of two cores and an exact peak. 2 preemptions.

use std::alloc::Layout;
use std::cell::Cell;
use std::iter::from_fn;
use std::ptr::NonNull;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use tensorheap_loom::{Heap, HeapOptions};

loom::thread_local!(static CORE: Cell<usize> = Cell::new(0));

struct TwoCores;

impl HeapOptions for TwoCores {
    const CORES: usize = 2;
    const EXACT_PEAK: bool = true;

    fn core_index() -> usize {
        CORE.with(Cell::get)
    }
}

type Small = Heap<320, TwoCores>;

const GRANULE: Layout = Layout::new::<[u8; 16]>();

fn model(body: fn(Rc<Small>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || body(Rc::new(Small::new())));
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
    model(|heap| {
        let shared = heap.clone();
        let other = on_second_core(move || shared.allocate(GRANULE).unwrap());
        free(&heap, heap.allocate(GRANULE).unwrap());
        let _kept = heap.allocate(GRANULE).unwrap();
        other.join().unwrap();
        let stats = heap.stats();
        assert_eq!((stats.used, stats.peak), (32, 32));
    });
}

#[test]
fn the_last_block_comes_out_of_another_cores_cache_with_its_contents() {
    model(|heap| {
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
