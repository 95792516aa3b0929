use crate::{apply, arena_size, bytes_of, checked_plan};
use tensorheap::arena::ElementType::{F32, U8};
use tensorheap::arena::{Arena, ArenaError, Memory, Storage};
use tensorheap::graph::{
    AdaptiveMemoryManager, AllocationError, AllocationStrategy, Graph, Operator,
};

/// A chain of 100, 200 and 50 bytes with 64 of scratch, aligned to 16, must run in exactly the size
/// reported. <https://github.com/tensorflow/tflite-micro/issues/2738>
#[test]
fn bug_31_the_reported_size_is_enough_and_one_byte_less_is_an_error() {
    let mut graph = Graph::new();
    let a = graph.input("a", U8, &[100]);
    let [b, scratch] = [("b", 200), ("scratch", 64)].map(|(name, n)| graph.tensor(name, U8, &[n]));
    graph.operator(Operator::new("first").reads([a]).writes([b]).scratch(scratch));
    let c = apply(&mut graph, "c", &[b], 50);
    graph.output(c);
    let plan = checked_plan(&graph);
    let size = plan.arena_plan().size(Memory::Main);
    assert_eq!(size, 112 + 208 + 64);

    let storage = Storage::<512>::new();
    let bytes = storage.take().unwrap();
    let error = Arena::new(plan.arena_plan(), &mut bytes[..size - 1]).unwrap_err();
    assert_eq!(error.to_string(), "the plan needs 384 bytes of main memory, but was given 383");

    let mut arena = Arena::new(plan.arena_plan(), &mut bytes[..size]).unwrap();
    arena.input::<u8>(a).unwrap().fill(1);
    let kernel = |mut step: tensorheap::arena::StepViews<'_>| {
        let (input, output) = (step.input::<u8>(0)?, step.output::<u8>(0)?);
        output.fill(input[input.len() - 1] + 1);
        step.scratch::<u8>(0).unwrap_or_default().fill(0xff);
        Ok::<_, ArenaError>(())
    };
    arena.run(kernel).unwrap();
    assert_eq!(arena.output::<u8>(c).unwrap(), [3; 50]);

    let manager =
        |limit| AdaptiveMemoryManager::new(AllocationStrategy::Adaptive).with_memory_limit(limit);
    assert!(manager(size).allocate_graph_memory(&graph).is_ok());
    let error = manager(size - 1).allocate_graph_memory(&graph).unwrap_err();
    assert!(matches!(error, AllocationError::OverLimit { needed: 384, available: 383, .. }));
}

/// A is last read at step 1 and a view of it at step 3. B lives for steps 2 and 3, and step 2 also
/// writes C, which nothing reads. <https://github.com/pytorch/executorch/pull/21840>,
/// <https://github.com/tensorflow/tflite-micro/pull/1575>
#[test]
fn bug_32_views_and_unread_outputs_keep_their_bytes() {
    let mut graph = Graph::new();
    let a = apply(&mut graph, "a", &[], 128);
    let view = graph.view("view", F32, &[32], a, 0);
    let [b, c] = ["b", "c"].map(|name| graph.tensor(name, U8, &[128]));
    graph.operator(Operator::new("step 1").reads([a]));
    graph.operator(Operator::new("step 2").writes([b, c]));
    graph.operator(Operator::new("step 3").reads([view, b]));

    let plan = checked_plan(&graph);
    let mut places = [a, b, c].map(|id| bytes_of(&plan, id));
    assert_eq!(bytes_of(&plan, view), places[0]);
    places.sort_by_key(|bytes| bytes.start);
    assert_eq!(places, [0..128, 128..256, 256..384]);
}

#[test]
fn an_in_place_result_shares_only_a_source_that_is_not_needed_again() {
    let graph = |finish: fn(&mut Graph, _)| {
        let mut graph = Graph::new();
        let x = graph.input("x", U8, &[64]);
        let y = graph.tensor("y", U8, &[64]);
        graph.operator(Operator::new("relu").in_place(x, y));
        graph.output(y);
        finish(&mut graph, x);
        graph
    };
    assert_eq!(arena_size(&graph(|_, _| ())), 64);
    assert_eq!(arena_size(&graph(|graph, x| graph.output(x))), 128);
    assert_eq!(
        arena_size(&graph(|graph, x| _ = graph.operator(Operator::new("late").reads([x])))),
        128
    );
}

#[test]
fn writing_views_concatenates_without_a_copy() {
    let mut graph = Graph::new();
    let joined = graph.tensor("joined", F32, &[8]);
    for offset in [16, 0] {
        let half = graph.view("half", F32, &[4], joined, offset);
        graph.operator(Operator::new("branch").writes([half]));
    }
    graph.output(joined);
    assert_eq!(arena_size(&graph), 32);
}

#[test]
fn constants_and_untouched_tensors_take_no_space_and_state_always_does() {
    let mut graph = Graph::new();
    let weights = graph.constant("weights", F32, &[1000]);
    graph.tensor("unused", F32, &[1000]);
    let state = graph.state("state", U8, &[32]);
    graph.operator(Operator::new("first").reads([weights]).updates(state));
    apply(&mut graph, "second", &[], 64);
    assert_eq!(arena_size(&graph), 96);
    assert_eq!(arena_size(&Graph::new()), 0);
}

#[test]
fn alignment_holds_for_the_graph_and_for_each_tensor() {
    let mut graph = Graph::new();
    graph.set_alignment(1);
    let ids = [(U8, 3), (F32, 1), (U8, 1)].map(|(element, len)| graph.input("x", element, &[len]));
    assert_eq!(arena_size(&graph), 8);
    graph.align(ids[2], 256);
    let plan = checked_plan(&graph);
    assert_eq!(plan.arena_plan().alignment(Memory::Main), 256);
    assert_eq!(bytes_of(&plan, ids[2]).start % 256, 0);
}

#[test]
#[cfg_attr(miri, ignore = "too large")]
fn a_long_graph_needs_no_deep_stack() {
    let mut graph = Graph::new();
    graph.set_reordering(true);
    graph.set_fast_memory(16);
    let first = graph.input("x", U8, &[16]);
    (0..100_000).fold(first, |last, _| apply(&mut graph, "link", &[last], 16));
    assert_eq!(arena_size(&graph), 16);
}
