use crate::apply;
use std::panic::UnwindSafe;
use std::sync::Barrier;
use std::thread;
use tensorheap::arena::ArenaError;
use tensorheap::arena::ElementType::{U8, U32};
use tensorheap::graph::AllocationStrategy::{Adaptive, Aggressive, Balanced, Conservative};
use tensorheap::graph::{
    AdaptiveMemoryManager, AllocationError, Graph, GraphMemoryLayout, Operator,
};

fn single(size: usize) -> Graph {
    let mut graph = Graph::new();
    graph.input("x", U8, &[size]);
    graph
}

/// A graph whose first greedy plan is not its smallest, with both sizes.
fn awkward() -> (Graph, usize, usize) {
    let size = |graph: &Graph, strategy| {
        AdaptiveMemoryManager::new(strategy).allocate_graph_memory(graph).unwrap().total_size()
    };
    let graphs = (1..1000_usize).map(|variant| {
        let mut graph = Graph::new();
        let mut made = vec![graph.input("x", U8, &[16]); 3];
        for index in 0..12 {
            let noise = (variant * 31 + index).pow(2) % 1009;
            let inputs = [made[index + 2], made[index + noise % 3]];
            made.push(apply(&mut graph, "t", &inputs, 16 * (1 + noise % 13)));
        }
        let sizes = (size(&graph, Aggressive), size(&graph, Conservative));
        (graph, sizes.0, sizes.1)
    });
    graphs
        .into_iter()
        .find(|(_, greedy, least)| least < greedy)
        .expect("search beats greedy somewhere")
}

#[test]
fn adaptive_takes_the_cheapest_strategy_that_fits_what_is_left() {
    let (graph, greedy, least) = awkward();
    let manager = AdaptiveMemoryManager::new(Adaptive).with_memory_limit(greedy + least);
    let first = manager.allocate_graph_memory(&graph).unwrap();
    let second = manager.allocate_graph_memory(&graph).unwrap();
    assert_eq!((first.strategy(), first.total_size()), (Aggressive, greedy));
    assert_eq!((second.strategy(), second.total_size()), (Balanced, least));
    assert_eq!(manager.strategy(), Adaptive);
    assert_eq!(Some(manager.memory_usage()), manager.memory_limit());

    let error = manager.allocate_graph_memory(&graph).unwrap_err();
    assert!(
        matches!(error, AllocationError::OverLimit { needed, available: 0, .. } if needed == least)
    );
    let hasty = AdaptiveMemoryManager::new(Aggressive).with_memory_limit(least);
    assert!(hasty.allocate_graph_memory(&graph).is_err());
}

#[test]
fn a_refusal_names_the_size_and_the_tensors_at_the_peak() {
    let mut graph = single(16);
    let small = apply(&mut graph, "small", &[], 100);
    let large = apply(&mut graph, "large", &[small], 200);
    apply(&mut graph, "last", &[large], 50);
    let manager = AdaptiveMemoryManager::new(Conservative).with_memory_limit(300);
    assert_eq!(
        manager.allocate_graph_memory(&graph).unwrap_err().to_string(),
        "the graph needs 320 bytes, but 300 are left of the limit; \
         live at the peak: \"large\" (200 bytes), \"small\" (100 bytes)"
    );
    assert_eq!(manager.memory_usage(), 0);
}

#[test]
fn a_layout_gives_its_bytes_back_once_and_to_its_own_manager() {
    let [manager, other] = [(); 2].map(|()| AdaptiveMemoryManager::new(Balanced));
    let _kept =
        [&manager, &other].map(|manager| manager.allocate_graph_memory(&single(32)).unwrap());
    let mut layout = manager.allocate_graph_memory(&single(64)).unwrap();
    assert_eq!(manager.memory_usage(), 96);
    other.deallocate_graph_memory(&layout);
    manager.deallocate_graph_memory(&layout);
    assert_eq!(layout.arena().unwrap_err(), ArenaError::Deallocated);
    drop(layout);
    drop(manager.allocate_graph_memory(&single(64)).unwrap());
    assert_eq!((manager.memory_usage(), other.memory_usage()), (32, 32));
}

#[test]
#[cfg(all(target_pointer_width = "64", not(miri)))]
fn an_arena_that_the_allocator_refuses_is_not_charged() {
    let manager = AdaptiveMemoryManager::new(Aggressive);
    let error = manager.allocate_graph_memory(&single(1 << 60)).unwrap_err();
    assert!(matches!(error, AllocationError::OutOfMemory { .. }));
    assert_eq!(manager.memory_usage(), 0);
}

#[test]
fn a_layout_outlives_its_graph_and_keeps_state_in_either_memory() {
    let manager = AdaptiveMemoryManager::new(Adaptive);
    for fast in [0, 16] {
        let mut graph = single(32);
        graph.set_fast_memory(fast);
        let count = graph.state("count", U32, &[]);
        graph.operator(Operator::new("tick").updates(count));
        let mut layout = manager.allocate_graph_memory(&graph).unwrap();
        drop(graph);
        for _ in 0..2 {
            layout
                .arena()
                .unwrap()
                .run(|mut step| step.in_place::<u32>(0).map(|n| n[0] += 1))
                .unwrap();
        }
        assert_eq!(layout.arena().unwrap().state::<u32>(count).unwrap(), [2]);
        assert_eq!((layout.plan().find("count"), manager.memory_usage()), (Some(count), 48));
    }
}

#[test]
fn racing_threads_get_exactly_what_the_limit_holds() {
    let manager = AdaptiveMemoryManager::new(Adaptive).with_memory_limit(3 * 64);
    let (graph, start) = (single(64), Barrier::new(6));
    for _ in 0..if cfg!(miri) { 2 } else { 200 } {
        let race = || {
            start.wait();
            manager.allocate_graph_memory(&graph).ok()
        };
        let layouts =
            thread::scope(|scope| [(); 6].map(|()| scope.spawn(race)).map(|t| t.join().unwrap()));
        assert_eq!(layouts.iter().flatten().count(), 3);
    }
}

#[test]
fn the_manager_and_its_layouts_can_cross_threads_and_panics() {
    fn portable<T: Send + Sync + UnwindSafe>() {}
    portable::<AdaptiveMemoryManager>();
    portable::<GraphMemoryLayout<'_>>();
}
