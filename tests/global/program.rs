//! A small program for any global allocator. Miri rejects the first two functions unless the
//! allocator exposes provenance.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::thread;

/// Miri protects `argument` until this function returns, although its block is free before that.
fn drop_and_allocate_again(argument: Box<u64>) -> Box<u64> {
    let value = *argument;
    drop(argument);
    Box::new(value + 1)
}

/// The pointer that the small box frees reaches one byte of a block that the large box fills.
fn reuse_a_small_box_for_a_larger_value() {
    drop(Box::new(1_u8));
    assert_eq!(*Box::new([2_u8; 8]), [2; 8]);
}

fn grow_and_shrink(tag: u8) {
    let mut bytes = vec![0; 3];
    for len in [5, 40, 300] {
        bytes.resize(len, tag);
    }
    bytes.truncate(4);
    assert_eq!(*bytes.into_boxed_slice(), [0, 0, 0, tag]);
}

pub fn run() {
    // Miri must not take this for a leak.
    static KEPT: OnceLock<Vec<u8>> = OnceLock::new();
    KEPT.get_or_init(|| vec![1; 100]);

    assert_eq!(*drop_and_allocate_again(Box::new(1)), 2);
    reuse_a_small_box_for_a_larger_value();

    let other = thread::spawn(|| {
        grow_and_shrink(1);
        BTreeMap::from_iter((0..3).map(|key| (key, key.to_string())))
    });
    grow_and_shrink(2);
    assert_eq!(String::from_iter(other.join().unwrap().into_values()), "012");
}
