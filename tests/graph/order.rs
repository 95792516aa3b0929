use crate::{apply, arena_size, config};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tensorheap::arena::ElementType::U8;
use tensorheap::arena::Memory;
use tensorheap::graph::{Graph, Operator};
use tensorheap::plan::max_load;

#[test]
fn branches_that_were_listed_side_by_side_run_one_after_another() {
    let mut graph = Graph::new();
    let x = graph.input("x", U8, &[16]);
    let wide: Vec<_> = (0..40).map(|_| apply(&mut graph, "expand", &[x], 1024)).collect();
    let narrow: Vec<_> = wide.iter().map(|&id| apply(&mut graph, "reduce", &[id], 16)).collect();
    apply(&mut graph, "join", &narrow, 16);
    assert_eq!(arena_size(&graph), 16 + 40 * 1024);
    graph.set_reordering(true);
    assert_eq!(arena_size(&graph), 1024 + 40 * 16);
}

#[test]
fn state_keeps_its_readers_and_writers_in_order() {
    let mut graph = Graph::new();
    graph.set_reordering(true);
    let state = graph.state("state", U8, &[16]);
    let old = apply(&mut graph, "read", &[state], 1024);
    let scratch = graph.tensor("scratch", U8, &[1024]);
    let token = graph.tensor("token", U8, &[16]);
    // Running this first would halve the peak, but `read` would see the new state.
    graph.operator(Operator::new("update").updates(state).scratch(scratch).writes([token]));
    graph.operator(Operator::new("last").reads([old, token]));
    assert!(graph.schedule().unwrap().order().is_sorted());
}

/// Each operator reads some earlier ones, and writes this many bytes.
type Nodes = [(Vec<usize>, usize)];

/// The least peak over all orders that continue from the set `done`.
fn least_peak(nodes: &Nodes, done: u32) -> usize {
    let has_run = |node: usize| done >> node & 1 == 1;
    let waiting = || (0..nodes.len()).filter(|&node| !has_run(node));
    let is_live =
        |&node: &usize| has_run(node) && waiting().any(|reader| nodes[reader].0.contains(&node));
    let live: usize = (0..nodes.len()).filter(is_live).map(|node| nodes[node].1).sum();
    let ready = waiting().filter(|&node| nodes[node].0.iter().all(|&input| has_run(input)));
    ready
        .map(|node| least_peak(nodes, done | 1 << node).max(live + nodes[node].1))
        .min()
        .unwrap_or(0)
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn reordering_finds_the_least_peak_of_a_small_graph(
        raw in vec((vec(any::<Index>(), 0..3), 1..100_usize), 1..9),
    ) {
        let mut graph = Graph::new();
        graph.set_alignment(1);
        graph.set_reordering(true);
        let (mut nodes, mut ids) = (Vec::new(), Vec::new());
        for (picks, size) in raw {
            let inputs: Vec<_> = picks.iter().take(ids.len()).map(|pick| pick.index(ids.len())).collect();
            let tensors: Vec<_> = inputs.iter().map(|&input| ids[input]).collect();
            ids.push(apply(&mut graph, "node", &tensors, size));
            nodes.push((inputs, size));
        }
        let load = max_load(graph.schedule()?.buffers(Memory::Main))?;
        prop_assert_eq!(load.bytes as usize, least_peak(&nodes, 0));
    }
}
