//! A heap that starts empty and grows.

use std::alloc::Layout;
use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::rc::Rc;

use tensorheap_loom::{Grant, Heap, HeapOptions, without_stale_reads};

const GRANT: usize = 1024;
const GRANTS: usize = 4;

#[repr(align(64))]
struct Memory([[MaybeUninit<u8>; GRANT]; GRANTS]);

// loom runs all its threads on this one.
thread_local! {
    static MEMORY: *mut Memory = Box::into_raw(Box::new(Memory([[MaybeUninit::uninit(); _]; _])));
    static ASKED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

struct Growing;

impl HeapOptions for Growing {
    fn grow(len: usize) -> Option<Grant> {
        let index = ASKED.with_borrow_mut(|asked| (asked.len(), asked.push(len)).0);
        // SAFETY: each run of a model grants each part once, and its heap is gone before the next.
        Some(Grant::new(&mut MEMORY.with(|&memory| unsafe { &mut (*memory).0[index] })[..len]))
    }
}

type Grown = Heap<0, Growing>;

const BLOCK: Layout = Layout::new::<[u8; 32]>();

fn model(preemptions: usize, body: fn(Rc<Grown>)) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 100_000);
    builder.check(move || {
        ASKED.take();
        body(Rc::new(Grown::new()));
    });
}

fn allocate(heap: &Grown) -> NonNull<u8> {
    heap.allocate(BLOCK).unwrap()
}

#[test]
fn growth_against_growth() {
    fn race(heap: Rc<Grown>) {
        let (used, shared) = (heap.stats().used, heap.clone());
        let other = loom::thread::spawn(move || allocate(&shared));
        assert_ne!(allocate(&heap), other.join().unwrap());
        loom::stop_exploring();
        assert_eq!((heap.stats().used, heap.check_at_rest()), (used + 2 * BLOCK.size(), Ok(())));
        assert_eq!(heap.regions().count(), ASKED.with_borrow(Vec::len));
    }
    without_stale_reads(|| {
        model(2, race);
        model(1, |heap| {
            allocate(&heap);
            race(heap);
        });
    });
}

#[test]
fn growth_against_a_free() {
    model(2, |heap| {
        let (block, shared) = (allocate(&heap), heap.clone());
        // SAFETY: the block is live with this layout.
        let other = loom::thread::spawn(move || unsafe { shared.deallocate(block, BLOCK) });
        let second = allocate(&heap);
        other.join().unwrap();
        loom::stop_exploring();
        assert_eq!((heap.stats().used, heap.check_at_rest()), (BLOCK.size(), Ok(())));
        // The first region has room again, and is preferred.
        assert!(second == block || allocate(&heap) == block);
    });
}
