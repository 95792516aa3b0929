//! The manager's limit, under every interleaving. No model here has a preemption bound.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use tensorheap_loom::arena::ElementType::U8;
use tensorheap_loom::graph::{AdaptiveMemoryManager, AllocationStrategy, Graph, GraphMemoryLayout};

type Manager = &'static AdaptiveMemoryManager;

/// Runs `body` with a new manager each time, and checks that all its bytes come back.
fn model(limit: usize, body: fn(Manager)) {
    loom::model(move || {
        let manager = AdaptiveMemoryManager::new(AllocationStrategy::Aggressive);
        let manager = Box::leak(Box::new(manager.with_memory_limit(limit)));
        body(manager);
        assert_eq!(manager.memory_usage(), 0);
    });
}

fn allocate(manager: Manager, size: usize) -> Option<GraphMemoryLayout<'static>> {
    let mut graph = Graph::new();
    graph.input("x", U8, &[size]);
    manager.allocate_graph_memory(&graph).ok()
}

/// loom's default stack is too small for the planner.
fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
}

#[test]
fn three_racers_get_exactly_the_two_layouts_that_fit() {
    model(32, |manager| {
        let racers = [(); 3].map(|()| spawn(move || allocate(manager, 16)));
        let layouts = racers.map(|racer| racer.join().unwrap());
        assert_eq!(layouts.iter().flatten().count(), 2);
    });
}

#[test]
fn a_request_that_is_too_large_never_crowds_out_one_that_fits() {
    model(16, |manager| {
        let racers = [32, 16].map(|size| spawn(move || allocate(manager, size).is_some()));
        assert_eq!(racers.map(|racer| racer.join().unwrap()), [false, true]);
    });
}

#[test]
fn the_next_holder_of_the_whole_limit_comes_after_the_last() {
    struct Shared(UnsafeCell<u8>);
    // SAFETY: the limit admits one writer at a time, which is what loom checks here.
    unsafe impl Sync for Shared {}

    model(16, |manager| {
        let shared = Arc::new(Shared(UnsafeCell::new(0)));
        let racers = [shared.clone(), shared].map(|shared| {
            spawn(move || allocate(manager, 16).map(|_layout| shared.0.with_mut(|_| ())))
        });
        assert!(racers.map(|racer| racer.join().unwrap()).contains(&Some(())));
    });
}

#[test]
fn racing_deallocations_give_the_bytes_back_once() {
    model(48, |manager| {
        let layouts = spawn(move || [16, 32].map(|size| allocate(manager, size).unwrap()));
        let [_kept, freed] = layouts.join().unwrap();
        let freed = Arc::new(freed);
        let racers = [freed.clone(), freed]
            .map(|freed| spawn(move || manager.deallocate_graph_memory(&freed)));
        racers.into_iter().for_each(|racer| racer.join().unwrap());
        assert_eq!(manager.memory_usage(), 16);
    });
}
