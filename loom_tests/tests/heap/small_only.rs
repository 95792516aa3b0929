//! A heap with `SMALL_REGIONS_ONLY`, which searches its regions in a way of its own.

use std::alloc::Layout;
use std::rc::Rc;

use tensorheap_loom::{Heap, HeapOptions};

struct SmallOnly;

impl HeapOptions for SmallOnly {
    const GRANULE: usize = 1;
    const SMALL_REGIONS_ONLY: bool = true;
}

const LEN: usize = 8;
const WHOLE: Layout = Layout::new::<[u8; LEN]>();
const BYTE: Layout = Layout::new::<u8>();

#[repr(align(64))]
struct Memory([u8; 4096]);

// loom runs all its threads on this one.
thread_local!(static MEMORY: *mut Memory = Box::into_raw(Box::new(Memory([0; _]))));

fn add(heap: &Heap<0, SmallOnly>, which: usize) {
    // SAFETY: each run of a model adds each part once, and its heap is gone before the next.
    unsafe {
        let blocks = MEMORY.with(|&memory| &raw mut (*memory).0[which * 2048]);
        heap.add_raw_region_with_bookkeeping(blocks, LEN, blocks.add(64), 1024).unwrap();
    }
}

/// Races `request`, which must be met, with the call that `prepare` returns.
fn model<F: FnOnce(&Heap<0, SmallOnly>) + 'static>(
    request: Layout,
    prepare: fn(&Heap<0, SmallOnly>) -> F,
) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 100_000);
    builder.check(move || {
        let heap = Rc::new(Heap::new());
        add(&heap, 0);
        let (rival, shared) = (prepare(&heap), heap.clone());
        let other = loom::thread::spawn(move || rival(&shared));
        assert!(heap.allocate(request).is_ok(), "a run was free");
        other.join().unwrap();
        loom::stop_exploring();
        assert_eq!(heap.check_at_rest(), Ok(()));
    });
}

#[test]
fn a_request_against_a_hole_that_hops_to_the_first_region() {
    model(WHOLE, |heap| {
        let block = heap.allocate(WHOLE).unwrap();
        add(heap, 1);
        move |heap| {
            // SAFETY: the block is live with this layout.
            unsafe { heap.deallocate(block, WHOLE) };
            let _ = heap.regions().last().unwrap().allocate(WHOLE);
        }
    });
}

#[test]
fn a_request_against_a_second_region_and_the_filling_of_the_first() {
    model(BYTE, |_| {
        |heap| {
            add(heap, 1);
            let first = heap.regions().next().unwrap();
            let _ = [WHOLE, BYTE].map(|layout| first.allocate(layout));
        }
    });
}
