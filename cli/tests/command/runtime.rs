//! Where TFLite Micro does more than a model's shapes and lifetimes say. The expected sizes of
//! whole arenas follow from its structs; `cli/scripts/check_in_runtime.py` runs the real one.

use crate::Sandbox;
use serde_json::Value;
use test_support::tflite::{
    FLOAT32, INT8, Model, Subgraph, Tensor, UINT8, bytes, chain, image, operator,
};

const DEPTH_TO_SPACE: u8 = 5;
const FULLY_CONNECTED: u8 = 9;
const RESHAPE: u8 = 22;
const GATHER: u8 = 36;
const CALL_ONCE: u8 = 129;
const VAR_HANDLE: u8 = 142;
const READ_VARIABLE: u8 = 143;
const ASSIGN_VARIABLE: u8 = 144;
const UNKNOWN: u8 = 150;

const RESOURCE: u8 = 13;
const INT4: u8 = 17;

fn sandbox(subgraphs: impl Into<Vec<Subgraph>>) -> Sandbox {
    Sandbox::with("m.tflite", Model::of(subgraphs).build())
}

fn report(subgraphs: impl Into<Vec<Subgraph>>, options: &str) -> Value {
    sandbox(subgraphs).run(&format!("plan m.tflite --json{options}")).expect(0, "").json()
}

#[test]
fn the_whole_arena_is_the_sum_of_its_parts_and_leads_the_report() {
    let graph = || [chain(&[4096, 4096])];
    // The allocators; the tables and ADD's options; ADD's own data; one input and one output.
    for (options, persistent) in
        [("", 240 + 80 + 64 + 2 * 64), (" --word-size 64", 464 + 144 + 64 + 2 * 80)]
    {
        let report = report(graph(), options);
        assert_eq!(report["runtime"]["persistent"], persistent);
        assert_eq!(report["runtime"]["tensor_arena_size"], 8192 + persistent);
        assert!(report["size"].is_null() && report["runtime_arena"].is_null());
    }
    assert!(sandbox(graph()).run("plan m.tflite").stdout.starts_with("tensor arena   8704 bytes"));
}

#[test]
fn the_capacity_is_for_the_whole_arena_unless_the_kernels_are_your_own() {
    let sandbox = sandbox([chain(&[4096, 4096])]);
    sandbox.run("plan m.tflite --capacity 8704 -o p.tflite").expect(0, "fits, with 0 to spare");
    sandbox.run("plan m.tflite --capacity 8703").expect(1, "cannot fit; the plan is 1 over");
    sandbox.run("check p.tflite --capacity 8704").expect(0, "0 to spare");
    sandbox.run("check p.tflite --capacity 8703").expect(1, "needs 8704 bytes");
    sandbox.run("plan m.tflite --capacity 8K -o p.rs").expect(0, "fits, with 0 to spare");
}

#[test]
fn a_model_with_small_tensors_needs_more_to_load_than_to_run() {
    let report = report([chain(&[16; 100])], "");
    assert_eq!(report["runtime"]["loading"], 12 * 12 + 100 * (24 + 40) + 16 - 32);
}

#[test]
fn a_model_that_the_runtime_cannot_load_gets_no_size() {
    for (input, weights, types) in [
        (FLOAT32, INT8, "float32 input and int8 weights"),
        (UINT8, UINT8, "uint8 input and uint8 weights"),
    ] {
        let mut graph = chain(&[4, 4]);
        graph.tensors[0].type_code = input;
        graph.tensors.push(Tensor { type_code: weights, is_constant: true, ..bytes(16) });
        graph.operators[0] = operator(&[0, 2], &[1]).of(FULLY_CONNECTED);
        let sandbox = sandbox([graph]);
        let run = sandbox.run("plan m.tflite");
        assert_eq!(run.expect(2, &format!("operator 0 (FULLY_CONNECTED) has {types}")).stdout, "");
        sandbox.run("plan m.tflite -o p.rs").expect(0, "");
    }
}

#[test]
fn an_output_has_the_size_that_its_kernel_gives_it() {
    let indices = Tensor { is_constant: true, ..bytes(10) };
    for (made_by, stored, size) in [
        (operator(&[0], &[1]).of(DEPTH_TO_SPACE).with_options(94, vec![2]), [1, 1, 1, 1], 64),
        (operator(&[0, 2], &[1]).of(GATHER).with_options(23, vec![-2]), [1, 1, 1, 1], 320),
        (operator(&[0], &[1]).of(RESHAPE), [1, -1, 1, 4], 64),
    ] {
        let tensors = vec![image([1, 2, 2, 16]), image(stored), indices.clone()];
        let graph = Subgraph { tensors, operators: vec![made_by], ..chain(&[1, 1]) };
        assert_eq!(report([graph], " -o p.tflite")["activations"]["planned"], 64 + size);
    }
}

#[test]
fn a_model_whose_results_could_change_is_refused_by_name() {
    let mut stale = chain(&[1, 1, 1]);
    stale.tensors[0] = image([1, 2, 2, 16]);
    stale.operators[0] = operator(&[0], &[1]).of(DEPTH_TO_SPACE).with_options(94, vec![2]);
    let mut shapeless = chain(&[1, 1]);
    (shapeless.operators[0], shapeless.tensors[1].shape) =
        (operator(&[0], &[1]).of(UNKNOWN), vec![]);
    let unwritten = Subgraph { inputs: vec![], ..chain(&[1, 1]) };
    for (graph, cause) in [
        (stale, "operator 1 (ADD) of subgraph 0 reads a tensor that is larger"),
        (shapeless, "operator 0 (BUILTIN_150) of subgraph 0 has a kernel that we do not know"),
        (unwritten, r#"tensor 0 ("t0") is read before anything writes it"#),
    ] {
        let sandbox = sandbox([graph]);
        sandbox.run("plan m.tflite").expect(0, cause);
        sandbox.run("plan m.tflite -o p.tflite").expect(2, cause);
    }
}

#[test]
fn an_int4_filter_is_unpacked_into_scratch() {
    let mut graph = chain(&[64, 32]);
    graph.tensors.push(Tensor {
        shape: vec![32, 64],
        type_code: INT4,
        is_constant: true,
        ..Tensor::default()
    });
    graph.operators[0] = operator(&[0, 2], &[1]).of(FULLY_CONNECTED);
    let report = report([graph], "");
    assert_eq!([&report["activations"]["planned"], &report["runtime"]["scratch"]], [96, 2048]);
}

/// A model that adds its input to a resource variable, which `CALL_ONCE` has initialised.
fn streaming() -> [Subgraph; 2] {
    let handle = Tensor { shape: vec![], type_code: RESOURCE, ..Tensor::default() };
    let get_handle = |tensor| operator(&[], &[tensor]).of(VAR_HANDLE).with_options(111, vec![]);
    let main = Subgraph {
        tensors: vec![bytes(32), handle.clone(), bytes(32), bytes(32)],
        inputs: vec![0],
        outputs: vec![3],
        operators: vec![
            operator(&[], &[]).of(CALL_ONCE).with_options(103, vec![1]),
            get_handle(1),
            operator(&[1], &[2]).of(READ_VARIABLE),
            operator(&[0, 2], &[3]),
            operator(&[1, 3], &[]).of(ASSIGN_VARIABLE),
        ],
    };
    let tensors = vec![handle, Tensor { is_constant: true, ..bytes(32) }];
    let operators = vec![get_handle(0), operator(&[0, 1], &[]).of(ASSIGN_VARIABLE)];
    [main, Subgraph { tensors, operators, ..Subgraph::default() }]
}

#[test]
fn a_streaming_model_is_rewritten_and_its_steps_are_its_operators() {
    let report = report(streaming(), " -o p.tflite");
    assert_eq!([&report["activations"]["planned"], &report["peak"]["step"]], [96, 3]);
    assert_eq!(report["peak"]["operator"], "ADD");
}

#[test]
fn an_activation_under_call_once_is_refused_with_the_runtimes_that_misplace_it() {
    let [main, mut init] = streaming();
    init.tensors.push(bytes(32));
    init.operators.splice(1.., [operator(&[1], &[2]), operator(&[0, 2], &[]).of(ASSIGN_VARIABLE)]);
    let sandbox = sandbox([main, init]);
    sandbox.run("plan m.tflite -o p.tflite").expect(2, "the Arduino library, Chirale's and Edge");
    sandbox.run("plan m.tflite -o p.tflite --rewrite-subgraphs").expect(0, "");
}

#[test]
fn a_resource_is_read_before_it_is_assigned_in_every_order() {
    // The large tensor would die sooner if the assignment could go before the read.
    let [mut main, init] = streaming();
    main.tensors = vec![bytes(1024), main.tensors[1].clone(), bytes(1024)];
    main.operators.truncate(3);
    main.operators.push(operator(&[1, 0], &[]).of(ASSIGN_VARIABLE));
    main.outputs = vec![2];
    assert_eq!(
        report([main, init], " --kernels reference --overlap --unguarded")["activations"]["planned"],
        2048
    );
}

#[test]
fn a_variable_of_another_subgraph_gets_no_offset_by_mistake() {
    let [mut main, _] = streaming();
    main.operators = vec![main.operators[0].clone(), operator(&[0], &[3])];
    main.tensors[1..3].fill(bytes(0));
    let init =
        Subgraph { tensors: vec![Tensor { is_variable: true, ..bytes(8) }], ..Subgraph::default() };
    let sandbox = sandbox([main, init]);
    sandbox.run("plan m.tflite -o p.tflite").expect(0, "");
    sandbox.run("check p.tflite").expect(0, "leaves 1 of the activations");
}

#[test]
fn tensors_that_nothing_names_and_inputs_that_nothing_reads_live_before_the_first_step() {
    let mut orphans = chain(&[32, 32]);
    orphans.tensors.extend([bytes(4096), bytes(4096)]);
    assert_eq!(report([orphans.clone()], " -o p.rs")["size"], 8192);
    orphans.tensors.pop();
    orphans.inputs.push(2);
    assert_eq!(report([orphans], " -o p.rs")["size"], 4096 + 32);
    assert_eq!(
        report([chain(&[16, 16]), chain(&[64, 64, 64])], " -o p.tflite")["activations"]["planned"],
        192
    );
}
