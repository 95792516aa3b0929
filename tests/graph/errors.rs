use crate::apply;
use tensorheap::arena::ElementType::{F32, U8};
use tensorheap::arena::{Memory, TensorId};
use tensorheap::graph::{Graph, GraphError, Operator};

/// The error of a graph with the input `x` and the tensors `a` and `b`, all of 16 bytes.
fn error<T>(build: impl FnOnce(&mut Graph, [TensorId; 3]) -> T) -> String {
    let mut graph = Graph::new();
    let ids =
        [graph.input("x", U8, &[16]), graph.tensor("a", U8, &[16]), graph.tensor("b", U8, &[16])];
    build(&mut graph, ids);
    graph.plan().map(drop).unwrap_err().to_string()
}

fn f() -> Operator {
    Operator::new("f")
}

fn g() -> Operator {
    Operator::new("g")
}

#[test]
fn a_cycle_is_told_apart_from_a_wrong_order() {
    let cycle = error(|graph, [_, a, b]| {
        apply(graph, "downstream", &[a], 1);
        graph.operator(f().reads([b]).writes([a]));
        graph.operator(g().reads([a]).writes([b]));
    });
    assert_eq!(cycle, r#"operator "f" is on a cycle through tensor "b""#);
    let own = error(|graph, [_, a, _]| graph.operator(f().reads([a]).writes([a])));
    assert_eq!(own, r#"operator "f" is on a cycle through tensor "a""#);
    let early =
        error(|graph, [_, a, _]| [f().reads([a]), g().writes([a])].map(|op| graph.operator(op)));
    assert_eq!(early, r#"operator "f" reads "a" before "g" writes it"#);
}

#[test]
fn every_byte_is_written_exactly_once() {
    let never = error(|graph, [_, a, _]| graph.operator(f().reads([a])));
    assert_eq!(never, r#"operator "f" reads "a", which is never fully written"#);
    let twice = error(|graph, [_, a, _]| {
        let tail = graph.view("tail", U8, &[1], a, 15);
        [f().writes([a]), g().writes([tail])].map(|op| graph.operator(op))
    });
    assert_eq!(twice, r#"tensor "tail" is written twice: by "f" and by "g""#);
    let hole = error(|graph, [_, a, _]| {
        let parts = [0, 9].map(|offset| graph.view("part", U8, &[7], a, offset));
        graph.operator(f().writes(parts));
        graph.output(a);
    });
    assert_eq!(hole, r#"the output "a" is never fully written"#);
    let input = error(|graph, [x, ..]| graph.operator(f().writes([x])));
    assert_eq!(input, r#"operator "f" writes "x", an input or a constant"#);
}

#[test]
#[cfg_attr(miri, ignore = "too large")]
fn many_readers_of_many_parts_are_refused_before_they_take_quadratic_time() {
    let message = error(|graph, _| {
        let joined = graph.tensor("joined", U8, &[20_000]);
        for offset in 0..20_000 {
            let part = graph.view("part", U8, &[1], joined, offset);
            graph.operator(f().writes([part]));
            let all = graph.view("all", U8, &[20_000], joined, 0);
            graph.output(all);
        }
    });
    assert_eq!(message, r#"tensor "all" is read too often for the parts that it has"#);
}

#[test]
fn sizes_that_overflow_name_their_tensor() {
    let one = error(|graph, _| graph.input("huge", F32, &[usize::MAX / 8, 3]));
    assert_eq!(one, r#"the size overflows at tensor "huge""#);
    let sum = error(|graph, _| [(); 3].map(|()| graph.input("huge", U8, &[usize::MAX / 4])));
    assert_eq!(sum, one);

    let mut graph = Graph::new();
    graph.input("small", U8, &[16]);
    graph.input("huge", U8, &[usize::MAX / 4]);
    let half = isize::MAX as u64 + 1;
    let placed = graph.schedule().unwrap().place(&[half / 2 * 3, half - 16]);
    assert_eq!(placed.map(drop).unwrap_err().to_string(), one);
}

#[test]
fn views_and_alignments_are_checked() {
    for offset in [13, 2, usize::MAX] {
        let view = error(|graph, [x, ..]| graph.view("v", F32, &[1], x, offset));
        assert_eq!(view, r#"view "v" is misaligned or does not lie within "x""#);
    }
    assert_eq!(error(|graph, _| graph.set_alignment(0)), "the alignment 0 is not a power of two");
    let odd = error(|graph, [x, ..]| graph.align(x, 24));
    assert_eq!(odd, r#"the alignment 24 of tensor "x" is not a power of two"#);
}

#[test]
fn an_id_from_another_graph_is_refused() {
    let (stranger, expected) = (TensorId::new(3), "tensor 3 is not in this graph");
    assert_eq!(error(|graph, _| graph.output(stranger)), expected);
    assert_eq!(error(|graph, _| graph.operator(f().scratch(stranger))), expected);
    assert_eq!(error(|graph, _| graph.view("itself", U8, &[], stranger, 0)), expected);
}

#[test]
fn operands_must_suit_their_roles() {
    let pair = error(|graph, [x, ..]| {
        let floats = graph.tensor("floats", F32, &[4]);
        graph.operator(f().in_place(x, floats))
    });
    assert!(pair.contains("differ in type or size"), "{pair}");
    let scratch =
        error(|graph, [_, a, _]| [f().scratch(a), g().reads([a])].map(|op| graph.operator(op)));
    assert_eq!(scratch, r#"tensor "a" is scratch of "f", but its value is kept"#);
    let state = error(|graph, _| {
        let state = graph.state("h", U8, &[4]);
        graph.operator(f().reads([state]).writes([state]))
    });
    assert!(state.contains(r#"changes the state "h""#), "{state}");
    let constant = error(|graph, [_, a, _]| {
        let weights = graph.constant("w", U8, &[16]);
        graph.operator(f().in_place(weights, a))
    });
    assert_eq!(constant, r#"the constant "w" cannot be an output or an in-place source"#);
    let fast = error(|graph, [x, ..]| graph.keep_in(x, Memory::Fast));
    assert_eq!(
        fast,
        r#""x" and the other tensors kept in fast memory need 16 bytes, but it has 0"#
    );
}

#[test]
fn offsets_from_outside_are_checked() {
    let mut graph = Graph::new();
    let x = graph.input("x", U8, &[16]);
    apply(&mut graph, "y", &[x], 16);
    let schedule = graph.schedule().unwrap();
    for offsets in [&[0, 0][..], &[0], &[0, 17]] {
        assert!(matches!(schedule.place(offsets), Err(GraphError::BadOffsets(_))));
    }
    assert!(matches!(schedule.place(&[0, 1 << 63]), Err(GraphError::Overflow { .. })));
}
