//! What each debugging option costs a heap of 32 KiB.

use alloc::boxed::Box;

use probes::options::{Counted, Guarded, Owned, Tracked};
use semihosting::println;
use tensorheap::{DefaultHeapOptions, Heap, HeapOptions};

use crate::record::{Recording, record};
use crate::replay::replay;

const BYTES: usize = 32 * 1024;

/// The programs are those for a smaller heap, which leaves room for guards.
const PROGRAM_KIB: usize = 16;

pub fn compare() {
    for (program, run) in crate::programs::ALL {
        let recording = record(|| run(PROGRAM_KIB));
        measure::<DefaultHeapOptions>("heap", program, &recording);
        measure::<Tracked>("tracked", program, &recording);
        measure_added::<DefaultHeapOptions>("added", program, &recording);
        measure_added::<Tracked>("added_tracked", program, &recording);
        measure::<Counted>("counted", program, &recording);
        measure::<Owned>("owned", program, &recording);
        measure::<Guarded>("guarded", program, &recording);
    }
}

fn measure<O: HeapOptions>(name: &str, program: &str, recording: &Recording) {
    let heap = Box::new(Heap::<BYTES, O>::new());
    let cost = replay(recording, &*heap).expect("the program fits");
    println!("option/{name}/{program} {}", cost.mean);
    println!("tables/{name}/{program} {}", BYTES - heap.stats().capacity);
}

fn measure_added<O: HeapOptions>(name: &str, program: &str, recording: &Recording) {
    crate::heaps::added::<O>(BYTES, &mut |heap| {
        println!("option/{name}/{program} {}", replay(recording, heap).expect("it fits").mean);
    });
}
