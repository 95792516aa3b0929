use crate::Sandbox;
use serde_json::json;
use tensorheap_cli::{Input, InputFormat, Options, OutputFormat};
use test_support::tflite::{
    FLOAT32, IF, IF_OPTIONS, Model, STRING, SVDF, Subgraph, Tensor, bytes, chain, operator,
};

/// TFLite Micro's greedy rule needs 112 bytes for this chain, and 80 are enough.
const AWKWARD: [i32; 4] = [48, 30, 32, 47];

fn sandbox(model: &Model) -> Sandbox {
    Sandbox::with("m.tflite", model.build())
}

/// The rows of the model's CSV plan, without their offsets.
fn lifetimes(model: &Model) -> Vec<String> {
    let sandbox = sandbox(model);
    sandbox.run("plan m.tflite -o p.csv").expect(0, "");
    sandbox
        .text("p.csv")
        .lines()
        .skip(1)
        .map(|row| row.rsplit_once(',').unwrap().0.into())
        .collect()
}

/// A model with a constant, a variable, an optional input, an empty tensor, an unread output and
/// a tensor that nothing names.
pub fn varied() -> Model {
    Model::of([Subgraph {
        tensors: vec![
            Tensor { shape: vec![2, 5], type_code: FLOAT32, ..Tensor::default() },
            Tensor { is_constant: true, ..bytes(8) },
            Tensor { is_variable: true, ..bytes(64) },
            bytes(20),
            bytes(0),
            bytes(7),
            bytes(9),
            bytes(5),
            bytes(1000),
        ],
        inputs: vec![0],
        outputs: vec![3, 7],
        operators: vec![
            operator(&[0, 1, -1, 2], &[3, 4]),
            operator(&[0], &[5, 6]),
            operator(&[5], &[7]),
        ],
    }])
}

#[test]
fn only_activations_get_lifetimes() {
    assert_eq!(
        lifetimes(&varied()),
        ["0,0,2,40", "3,0,3,20", "5,1,3,7", "6,1,2,9", "7,2,3,5", "8,-2,-1,1000"]
    );
}

#[test]
fn the_report_gives_the_size_and_the_peak() {
    let sandbox = sandbox(&Model::of([chain(&AWKWARD)]));
    let run =
        sandbox.run("plan m.tflite").expect(0, "80 bytes, optimal").expect(0, "needs the same");
    run.expect(0, "step 0 (ADD):\n  48  #0 i8[48] t0\n  30  #1 i8[30] t1")
        .expect(0, "activations only");
    let report = sandbox.run("plan m.tflite --json --align 1").json();
    assert_eq!(
        (&report["activations"]["planned"], &report["optimal"], &report["peak"]["step"]),
        (&79.into(), &true.into(), &2.into())
    );
    let largest = json!({"id": "3", "name": "t3", "size": 47, "type": "i8", "shape": [47]});
    assert_eq!(
        (&report["peak"]["operator"], &report["peak"]["live"][0]),
        (&json!("ADD"), &largest)
    );
}

#[test]
fn generated_code_names_each_step_by_its_operator() {
    let mut graph = chain(&[1, 2, 3]);
    graph.operators[1].code = SVDF;
    let sandbox = sandbox(&Model::of([graph]));
    sandbox.run("plan m.tflite -o p.rs").expect(0, "");
    let source = sandbox.text("p.rs");
    assert!(source.contains("const ADD_0: OperatorId") && source.contains(r#"(1), "SVDF 1")"#));
}

#[test]
fn an_output_that_does_not_fit_is_written_with_a_warning() {
    let sandbox = sandbox(&Model::of([chain(&AWKWARD)]));
    sandbox
        .run("plan m.tflite --capacity 79 -o p.tflite")
        .expect(1, "written is valid, but larger");
    sandbox.run("check p.tflite --capacity 1184").expect(0, "(1.2 KiB): 16 to spare");
}

#[test]
fn a_rewritten_model_keeps_every_byte_and_every_output_passes_check() {
    let sandbox = sandbox(&Model::of([chain(&AWKWARD)]));
    sandbox.run("check m.tflite").expect(2, "no embedded plan");
    sandbox.run("plan m.tflite -o p.tflite -o p.csv -o p.json").expect(0, "");
    for output in ["p.tflite", "p.csv", "p.json"] {
        sandbox.run(&format!("check {output}")).expect(0, " 80 bytes");
    }
    sandbox.run("check p.csv --capacity 79").expect(1, "needs 80 bytes");
    let (old, new) = (sandbox.bytes("m.tflite"), sandbox.bytes("p.tflite"));
    assert!(new.ends_with(&old) && (new.len() - old.len()) % 16 == 0);

    sandbox.run("plan p.tflite -o p.tflite").expect(0, "embedded plan  80 bytes");
    assert_eq!(sandbox.bytes("p.tflite"), new);
}

#[test]
fn a_wasteful_or_partial_plan_is_replaced() {
    for (plan, size) in [([0, 48, 80, 112], "160 bytes"), ([0, -1, -1, -1], "112 bytes")] {
        let sandbox = sandbox(&Model { plan: Some(plan.into()), ..Model::of([chain(&AWKWARD)]) });
        sandbox.run("check m.tflite").expect(0, size);
        sandbox.run("plan m.tflite -o p.tflite").expect(0, "");
        sandbox.run("check p.tflite").expect(0, "80 bytes");
    }
}

#[test]
fn a_plan_that_is_better_than_ours_stays_whatever_its_alignment() {
    let model = Model { plan: Some(vec![0, 2056]), ..Model::of([chain(&[2050, 2040])]) };
    let sandbox = sandbox(&model);
    sandbox.run("plan m.tflite --kernels reference -o p.tflite").expect(0, "");
    sandbox.run("check p.tflite").expect(0, "4104 bytes");
    assert_eq!(sandbox.bytes("p.tflite"), sandbox.bytes("m.tflite"));
}

#[test]
fn a_variable_that_a_plan_placed_is_checked_for_the_whole_run() {
    let mut plan = vec![-1; 9];
    plan[2] = 0;
    plan[7] = 48;
    sandbox(&Model { plan: Some(plan), ..varied() })
        .run("check m.tflite")
        .expect(1, "byte 48 at step 2");
}

#[test]
fn a_plan_that_overlaps_on_purpose_is_reported_and_left_alone() {
    let sandbox = sandbox(&Model { plan: Some(vec![0; 4]), ..Model::of([chain(&AWKWARD)]) });
    sandbox.run("plan m.tflite --capacity 1168").expect(0, "embedded plan  48 bytes");
    sandbox.run("plan m.tflite --capacity 1167").expect(1, "cannot fit");
    sandbox
        .run("check m.tflite")
        .expect(1, r#"tensor 0 ("t0") and tensor 1 ("t1") both hold byte 0 at step 0"#);
    sandbox.run("plan m.tflite -o p.csv -o p.tflite").expect(2, "overlaps on purpose");
    assert_eq!(sandbox.files(), 1);
}

#[test]
fn a_rewrite_that_the_runtime_could_misread_is_refused() {
    let plain = || Model::of([chain(&AWKWARD)]);
    let zipped = [plain().build(), b"PK\x05\x06".into(), vec![0; 18]].concat();
    for (bytes, options, cause) in [
        (Model::of([chain(&[i32::MAX - 64, 1 << 30])]).build(), "", "past i32"),
        (
            Model { has_outside_data: true, ..plain() }.build(),
            "",
            "outside the flatbuffer: buffer 1",
        ),
        (zipped, "", "zip archive"),
        (Model::of([chain(&[1, 1])]).build(), " --align 1", "multiple of 16"),
    ] {
        let sandbox = Sandbox::with("m.tflite", bytes);
        sandbox.run(&format!("plan m.tflite -o p.json -o p.tflite{options}")).expect(2, cause);
        assert_eq!(sandbox.files(), 1);
    }
}

#[test]
fn a_step_that_takes_scratch_keeps_its_tensors_at_the_bottom() {
    let mut graph = chain(&[192, 96, 64, 16]);
    graph.operators[1].code = SVDF;
    let sandbox = sandbox(&Model::of([graph.clone()]));
    sandbox.run("plan m.tflite -o p.csv").expect(0, "288 bytes, optimal");
    assert!(sandbox.text("p.csv").contains("\n1,0,2,96,0\n2,1,3,64,96\n"));

    // That cannot hold for both of these steps.
    graph.operators[2].code = SVDF;
    sandbox.write("m.tflite", Model::of([graph]).build());
    sandbox.run("plan m.tflite -o p.tflite").expect(0, "leaves the offsets to the runtime");
    sandbox.run("check p.tflite").expect(0, "leaves 4 of the activations");

    let mut graph = chain(&AWKWARD.map(|size| size * 64));
    graph.operators.iter_mut().for_each(|operator| operator.code = SVDF);
    sandbox.write("m.tflite", Model::of([graph]).build());
    sandbox.run("plan m.tflite --capacity 6K -o p.tflite").expect(0, "measure a .tflite output");
    sandbox.run("check p.tflite --capacity 6K").expect(0, "valid");
}

fn branching(branches: [i32; 2]) -> Model {
    let mut main = chain(&[1, 2, 3]);
    main.operators[0] = operator(&[0], &[1]).of(IF).with_options(IF_OPTIONS, branches.into());
    Model::of([main, chain(&[4, 5, 6]), chain(&[7])])
}

#[test]
fn subgraphs_are_planned_within_the_operator_that_runs_them() {
    let expected = ["0,0,4,1", "1,0,5,2", "2,4,5,3", "3,1,2,4", "4,1,3,5", "5,2,3,6", "6,3,4,7"];
    assert_eq!(lifetimes(&branching([1, 2])), expected);
    for output in ["p.tflite", "p.rs"] {
        sandbox(&branching([1, 2]))
            .run(&format!("plan m.tflite -o {output}"))
            .expect(2, r#"subgraph 2 ("part")"#);
    }
    let rewriting = sandbox(&branching([1, 2]));
    rewriting
        .run("plan m.tflite --rewrite-subgraphs -o p.tflite -o p.svg")
        .expect(0, "step 1 (ADD, operator 0 of subgraph 1)");
    rewriting.run("check p.tflite").expect(0, "valid");
    assert!(rewriting.text("p.svg").contains(">1:1</text>"));
    sandbox(&branching([1, 0])).run("plan m.tflite").expect(2, "runs itself");
    sandbox(&branching([1, 3])).run("plan m.tflite").expect(2, "subgraph 3, which does not exist");
}

#[test]
fn a_tensor_with_no_usable_size_is_named() {
    for (tensor, cause) in [
        (Tensor { shape: vec![i32::MAX; 3], ..bytes(0) }, "has a size that overflows"),
        (bytes(-1), "has a negative dimension"),
        (Tensor { type_code: STRING, ..bytes(1) }, "has an element type with no fixed size"),
    ] {
        let mut graph = chain(&[1, 1]);
        graph.tensors[1] = tensor;
        sandbox(&Model::of([graph]))
            .run("plan m.tflite")
            .expect(2, &format!(r#"tensor 1 ("t1") {cause}"#));
    }
    let short = Model { plan: Some(vec![0]), ..Model::of([chain(&[1, 1])]) };
    sandbox(&short).run("plan m.tflite").expect(2, "1 offsets for 2 tensors");
}

#[test]
fn every_cut_of_a_model_is_an_error() {
    let whole = varied().build();
    // The last bytes are a string's terminator and padding.
    for len in 0..whole.len() - 4 {
        assert!(Input::from_bytes(whole[..len].into(), InputFormat::Tflite).is_err(), "{len}");
    }
    Sandbox::with("m.tflite", &whole[..200]).run("plan m.tflite").expect(2, "truncated or corrupt");
}

#[test]
fn a_damaged_model_gives_an_error_or_outputs_that_pass_check() {
    let whole = Model { plan: Some(vec![-1; 9]), ..varied() }.build();
    for (at, value) in (0..whole.len()).flat_map(|at| [0, 1, 0x7f, 0xff].map(|value| (at, value))) {
        let mut bytes = whole.clone();
        bytes[at] = value;
        let Ok(input) = Input::from_bytes(bytes, InputFormat::Tflite) else { continue };
        let Ok(planned) = Options::new().plan(&input) else { continue };
        _ = (
            planned.to_string(),
            planned.render(OutputFormat::Svg, ""),
            planned.render(OutputFormat::Rust, ""),
        );
        for (output, format) in
            [(OutputFormat::Tflite, InputFormat::Tflite), (OutputFormat::Json, InputFormat::Json)]
        {
            if let Ok(written) = planned.render(output, "") {
                let checked =
                    Input::from_bytes(written, format).and_then(|input| input.check(None));
                assert!(
                    checked.as_ref().is_ok_and(|checked| checked.is_valid()),
                    "byte {at} = {value}: {checked:?}"
                );
            }
        }
    }
}
