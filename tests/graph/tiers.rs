use crate::{apply, checked_plan};
use tensorheap::arena::ElementType::U8;
use tensorheap::arena::{Memory, TensorId};
use tensorheap::graph::{Graph, Operator};

/// `cold` waits through four steps, in each of which `hot` is touched.
fn graph(fast: usize) -> (Graph, [TensorId; 2]) {
    let mut graph = Graph::new();
    graph.set_fast_memory(fast);
    let cold = graph.input("cold", U8, &[64]);
    let hot = apply(&mut graph, "hot", &[], 64);
    for _ in 0..3 {
        graph.operator(Operator::new("use").reads([hot]));
    }
    graph.operator(Operator::new("last").reads([hot, cold]));
    (graph, [cold, hot])
}

fn memories(graph: &Graph, ids: [TensorId; 2]) -> [Memory; 2] {
    let plan = checked_plan(graph);
    ids.map(|id| plan.arena_plan().tensors()[id.index()].place().unwrap().0)
}

#[test]
fn fast_memory_goes_to_the_busiest_tensors_that_fit() {
    use Memory::{Fast, Main};
    for (fast, expected) in [(63, [Main, Main]), (127, [Main, Fast]), (128, [Fast, Fast])] {
        let (graph, ids) = graph(fast);
        assert_eq!(memories(&graph, ids), expected);
    }
}

#[test]
fn a_tensor_stays_in_the_memory_that_it_is_kept_in() {
    for (kept, memory) in [(0, Memory::Fast), (1, Memory::Main)] {
        let (mut graph, ids) = graph(64);
        graph.keep_in(ids[kept], memory);
        assert_eq!(memories(&graph, ids), [Memory::Fast, Memory::Main]);
    }
}
