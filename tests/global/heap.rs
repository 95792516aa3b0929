//! A whole program on a `Heap`.

mod program;

#[global_allocator]
static HEAP: tensorheap::Heap<{ 8 * 1024 }> = tensorheap::Heap::new();

fn main() {
    program::run();
    assert!(HEAP.stats().peak > 0);
}
