//! A WebAssembly module whose heap starts empty and grows with `memory.grow`. `.ci/stages/wasm`
//! runs it in Node, where a failed assertion is an exception.

#![no_std]

extern crate alloc;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::arch::wasm32;
use core::hint::black_box;

use tensorheap::{GrowWasmMemory, Heap};

#[global_allocator]
static HEAP: Heap<0, GrowWasmMemory> = Heap::new();

/// Grows a buffer by `step` bytes, `steps` times, with no spare capacity.
#[unsafe(no_mangle)]
extern "C" fn grow_buffer(step: usize, steps: usize) {
    let (mut buffer, mut notes) = (Vec::new(), Vec::new());
    for index in 0..steps {
        buffer.reserve_exact(step);
        buffer.resize(buffer.len() + step, index as u8);
        // A program allocates other things in between.
        notes.push(black_box(Box::new(index)));
    }
    for (chunk, index) in black_box(&buffer).chunks(step).zip(notes) {
        assert!(chunk.iter().all(|&byte| byte == *index as u8));
    }
    assert!(HEAP.stats().used >= step * steps);
    drop(buffer);
    assert_eq!((HEAP.stats().used, HEAP.stats().failures), (0, 0));
    assert_eq!(HEAP.check_at_rest(), Ok(()));
}

#[panic_handler]
fn trap(_: &core::panic::PanicInfo<'_>) -> ! {
    wasm32::unreachable()
}
