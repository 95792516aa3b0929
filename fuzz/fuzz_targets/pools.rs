//! Each pool against its shadow model.
#![no_main]

use tensorheap_fuzz::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    choices.pick(&[typed, waiting, blocks, slots, buffers])(choices);
});

fn typed(choices: &Choices) {
    use test_support::pool_model::{Op, check};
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

fn waiting(choices: &Choices) {
    use test_support::async_pool_model::{MAX_TASKS, Op, check};
    let checks = [check::<1, 1>, check::<3, 2>, check::<3, MAX_TASKS>, check::<70, 1>];
    choices.pick(&checks)(&choices.rest(150, || match (choices.below(16), choices.below(24)) {
        (0..5, pick) => Op::Spawn(pick / 8),
        (5, pick) => Op::TryAlloc(pick / 8),
        (6..8, pick) => Op::Poll(pick),
        (8, pick) => Op::PollWithNewWaker(pick),
        (9..11, pick) => Op::Cancel(pick),
        (11, pick) => Op::Clone(pick),
        (12..15, pick) => Op::Drop(pick),
        _ => Op::Settle,
    }));
}

fn blocks(choices: &Choices) {
    use test_support::block_pool_model::{Op, check};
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
    use test_support::memory_pool_model::{Op, check};
    let op = || match choices.below(10) {
        0..5 => Op::Allocate(choices.wild(70)),
        5..9 => Op::Deallocate(choices.scaled(128)),
        _ => Op::Evict(choices.wild(20)),
    };
    check(choices.scaled(80), choices.rest(150, || (op(), choices.below(6) as u64)));
}

fn buffers(choices: &Choices) {
    use test_support::tensor_pool_model::{Op, check};
    let op = || match choices.below(16) {
        0..8 => Op::Acquire(choices.scaled(100_000)),
        8..15 => Op::Release(choices.below(256)),
        _ => Op::Prune(choices.below(4)),
    };
    check(choices.below(17), choices.scaled(400_000), choices.rest(150, op));
}
