//! Each of the four pools against its shadow model.
#![no_main]

#[path = "../../tests/support/audited.rs"]
mod audited;
#[path = "../../tests/support/block_pool_model.rs"]
mod block_pool_model;
#[path = "../../tests/support/memory_pool_model.rs"]
mod memory_pool_model;
#[path = "../../tests/support/pool_model.rs"]
mod pool_model;
#[path = "../../tests/support/tensor_pool_model.rs"]
mod tensor_pool_model;

use tensorheap_fuzz::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    choices.pick(&[typed, blocks, slots, buffers])(choices);
});

/// The index in a block's or a slot's id.
fn index(id: u64) -> u64 {
    id & 0xffff_ffff
}

fn typed(choices: &Choices) {
    use pool_model::{Op, check};
    let checks = [
        check::<1>,
        check::<5>,
        check::<64>,
        check::<65>,
        check::<511>,
        check::<700>,
        check::<4300>,
    ];
    choices.pick(&checks)(&choices.rest(30, || match choices.below(8) {
        0..3 => Op::Take { count: 1 + choices.scaled(6000), reserve: 0 },
        3 => Op::Take { count: 1 + choices.scaled(6000), reserve: choices.below(300) },
        4..7 => Op::Drop { count: 1 + choices.scaled(6000), stride: choices.below(256) },
        _ => Op::ThroughRaw(choices.below(256)),
    }));
}

fn blocks(choices: &Choices) {
    use block_pool_model::{Op, check};
    let name = || choices.pick(&["", "a", "größe", "a name that has thirty-two bytes"]).into();
    let (initial_blocks, room, allow_growth) =
        (choices.below(7), choices.below(7), !choices.one_in(4));
    let ops = choices.rest(150, || match choices.below(16) {
        0..4 => Op::Allocate(name()),
        4..9 => Op::Deallocate(choices.below(16)),
        9..11 => Op::Reserve(choices.below(16), name()),
        11 => Op::Release(choices.below(16)),
        12..14 => Op::Claim(choices.below(16)),
        14 => Op::Defragment,
        _ => Op::Shrink,
    });
    check(initial_blocks, room, allow_growth, ops);
}

fn slots(choices: &Choices) {
    use memory_pool_model::{Op, check};
    let op = || match choices.below(10) {
        0..5 => Op::Allocate(choices.wild(70)),
        5..9 => Op::Deallocate(choices.scaled(128)),
        _ => Op::Evict(choices.wild(20)),
    };
    check(choices.scaled(80), choices.rest(150, || (op(), choices.below(6) as u64)));
}

fn buffers(choices: &Choices) {
    use tensor_pool_model::{Op, check};
    let op = || match choices.below(16) {
        0..8 => Op::Acquire(choices.scaled(100_000)),
        8..15 => Op::Release(choices.below(256)),
        _ => Op::Prune(choices.below(4)),
    };
    check(choices.below(17), choices.scaled(400_000), choices.rest(150, op));
}
