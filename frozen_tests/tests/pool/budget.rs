//! The two other things that are handed out atomically: a manager's limit, and arena storage.

use tensorheap_stepped::arena::{ElementType::U8, Storage};
use tensorheap_stepped::graph::{AdaptiveMemoryManager, AllocationStrategy, Graph};
use tensorheap_stepped::steps::{at_each_step, interrupt};

use crate::nest::within;

/// Each layout is a quarter of the limit, and a stopped call keeps at most its own from the others.
#[test]
fn stopped_calls_keep_only_their_own_share_of_a_managers_limit() {
    let mut graph = Graph::new();
    graph.input("x", U8, &[16]);
    let nest = |stops: [usize; 3]| {
        let manager = AdaptiveMemoryManager::new(AllocationStrategy::Aggressive);
        let manager = manager.with_memory_limit(64);
        let allocate = || manager.allocate_graph_memory(&graph).ok();
        let pair = || drop(allocate().unwrap());
        let probe = || {
            let layouts = Vec::from_iter(std::iter::from_fn(|| within(3, allocate)));
            assert_eq!(within(1, || manager.memory_usage()), 64);
            assert!(!layouts.is_empty());
            layouts.into_iter().for_each(|layout| within(2, || drop(layout)));
        };
        let inner = || interrupt(stops[2], pair, probe).1;
        let middle = || interrupt(stops[1], pair, inner).1.flatten();
        let reached = interrupt(stops[0], pair, middle).1.flatten().is_some();
        assert_eq!(manager.memory_usage(), 0);
        reached
    };
    at_each_step(|a| {
        nest([a, 0, 0])
            && 0 < at_each_step(|b| nest([a, b, 0]) && 0 < at_each_step(|c| nest([a, b, c])))
    });
}

#[test]
fn storage_goes_to_one_of_two_takers_in_one_step() {
    let steps = at_each_step(|at| {
        let storage = Storage::<16>::new();
        let take = || storage.take().is_some();
        let (first, second) = interrupt(at, take, || within(1, take));
        assert_ne!(first, second.unwrap_or(false));
        second.is_some()
    });
    assert_eq!(steps, 1);
}
