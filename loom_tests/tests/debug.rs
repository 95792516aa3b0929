//! The race for a limit, and a check beside a free.

use std::alloc::Layout;
use std::rc::Rc;

use tensorheap_loom::{AllocError, Heap, HeapOptions};

const BLOCK: Layout = Layout::new::<[u8; 8]>();

struct Limited;

impl HeapOptions for Limited {
    const OWNERS: usize = 1;

    fn limit(_: usize) -> usize {
        16
    }
}

struct Guarded;

impl HeapOptions for Guarded {
    const GUARD_BLOCKS: bool = true;
}

fn model<O: HeapOptions + 'static>(preemptions: usize, body: fn(Rc<Heap<320, O>>)) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 100_000);
    builder.check(move || body(Rc::new(Heap::new())));
}

#[test]
fn one_of_two_requests_gets_the_last_of_a_limit() {
    model::<Limited>(3, |heap| {
        let shared = heap.clone();
        let other = loom::thread::spawn(move || shared.allocate(BLOCK).err());
        let errors = [heap.allocate(BLOCK).err(), other.join().unwrap()];
        assert!(errors.contains(&None) && errors.contains(&Some(AllocError::OverLimit)));
        assert_eq!((heap.used_by(0), heap.stats().used), (16, 16));
    });
}

#[test]
fn a_block_that_is_freed_beside_a_check_is_freed_once() {
    model::<Guarded>(1, |heap| {
        let (shared, block) = (heap.clone(), heap.allocate(BLOCK).unwrap());
        // SAFETY: each block is live, with this layout. The second would be found in place of the
        // first one's guard, if it could have its memory while the check reads that.
        let user = loom::thread::spawn(move || unsafe {
            shared.deallocate(block, BLOCK);
            shared.allocate(Layout::new::<[u8; 20]>()).unwrap().write_bytes(0, 20);
        });
        heap.check().unwrap();
        user.join().unwrap();
        let stats = heap.stats();
        assert_eq!((stats.used, stats.damage_reports, heap.check_at_rest()), (32, 0, Ok(())));
    });
}
