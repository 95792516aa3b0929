//! Folded pads, strips and views. `cli/scripts/check_splits.py` compares their outputs in the runtime.

use crate::Sandbox;
use crate::kernels::{CONV_3X3, Conv, convolutions};
use test_support::tflite::{Model, Subgraph, image, integers, operator};

const CONCATENATION: u8 = 2;
const PAD: u8 = 34;
const GATHER: u8 = 36;

const SPLIT: &str = "plan m.tflite --kernels cmsis-nn --split --json";

/// Two narrow tensors with two wide ones between them.
fn hourglass() -> Sandbox {
    let wide = Conv { channels: 32, ..CONV_3X3 };
    let layers =
        [wide, Conv { filter: [1, 1], ..wide }, Conv { filter: [1, 1], channels: 4, ..wide }];
    Sandbox::with("m.tflite", convolutions([1, 47, 32, 4], &layers).build())
}

#[test]
fn a_split_saves_what_the_report_says_and_every_output_passes_check() {
    let sandbox = hourglass();
    let plain = sandbox.run("plan m.tflite --kernels cmsis-nn --json");
    let split = sandbox.run(&format!("{SPLIT} -o p.tflite -o p.csv -o p.json -o p.svg"));
    assert!(2 * split.arena() < plain.arena());
    assert_eq!(plain.json()["runtime"]["could_save"]["--split"], plain.arena() - split.arena());
    assert_eq!(
        sandbox.run("check p.tflite --kernels cmsis-nn --json").expect(0, "").arena(),
        split.arena()
    );
    for table in ["p.csv", "p.json"] {
        sandbox.run(&format!("check {table}")).expect(0, "valid");
    }
    sandbox.run("plan p.json -o again.csv").expect(0, "");
    sandbox.run("check again.csv").expect(0, "valid");

    let report = &split.json()["runtime"]["split"];
    assert_eq!(
        report["extra_flash"],
        sandbox.bytes("p.tflite").len() - sandbox.bytes("m.tflite").len()
    );
    assert_eq!(
        report["stages"][0]["strips"],
        sandbox.text("p.svg").matches(r#"class="strip""#).count()
    );
    sandbox
        .run("plan m.tflite --split")
        .expect(0, "resolver.AddGather();")
        .expect(0, "resolver.AddConcatenation();");
    sandbox.run("plan m.tflite --split -o p.rs").expect(2, "your own kernels");
}

#[test]
fn a_plain_plan_of_a_split_model_has_its_old_operators() {
    let sandbox = hourglass();
    sandbox.run("plan m.tflite -o plain.tflite").expect(0, "");
    sandbox.run(&format!("{SPLIT} --overlap --guard g.h -o p.tflite")).expect(0, "");
    sandbox.run("check p.tflite").expect(0, "valid");
    sandbox.run("plan p.tflite -o p.tflite").expect(0, "");
    assert_eq!(sandbox.bytes("p.tflite"), sandbox.bytes("plain.tflite"));
}

#[test]
fn a_split_keeps_to_its_budget_and_with_a_capacity_is_the_cheapest() {
    let sandbox = hourglass();
    let run = |options: &str| {
        let run = sandbox.run(&format!("{SPLIT} {options}")).expect(0, "");
        (run.arena(), run.json()["runtime"]["split"]["extra_multiply_adds_percent"].as_f64())
    };
    let (smallest, most_work) = run("--split-budget 50");
    let (size, work) = run("--split-budget 5%");
    assert!(smallest < size && work.unwrap() <= 5.0 && most_work > Some(5.0));
    let (size, work) = run("--split-budget 50 --capacity 80K");
    assert!(size <= 80 << 10 && work.is_some() && work < Some(most_work.unwrap() / 2.0));
    assert_eq!(run("--capacity 200K").1, None);
}

#[test]
fn a_model_that_cannot_fit_is_told_whether_a_split_would() {
    let sandbox = hourglass();
    let hint = |capacity: &str| {
        let run = sandbox.run(&format!("plan m.tflite --kernels reference --capacity {capacity}"));
        let report = run.expect(1, "cannot fit").stdout;
        report.lines().find(|line| line.starts_with("could save")).unwrap().to_owned()
    };
    assert!(hint("60K").contains("with --split") && hint("60K").ends_with("which would fit"));
    assert!(hint("4K").ends_with("which would not fit either"));
}

#[test]
fn a_split_that_does_not_pay_leaves_the_operators_alone() {
    let sandbox = Sandbox::with("m.tflite", convolutions([1, 4, 2, 16], &[CONV_3X3]).build());
    sandbox.run("plan m.tflite --split -o split.tflite").expect(0, "none was found that pays");
    sandbox.run("plan m.tflite -o plain.tflite").expect(0, "nothing with --split");
    assert_eq!(sandbox.bytes("split.tflite"), sandbox.bytes("plain.tflite"));
}

#[test]
fn a_pad_is_folded_only_where_the_convolution_would_pad_the_same() {
    for (stride, [before, after], filter, folded) in [
        (1, [1, 1], 3, 1),
        (2, [0, 1], 3, 1),
        (2, [1, 1], 3, 0),
        (1, [2, 0], 3, 0),
        (2, [1, 2], 5, 0),
    ] {
        let side = 16 + before + after;
        let layer = Conv { stride, is_padded: false, filter: [filter; 2], ..CONV_3X3 };
        let mut model = convolutions([1, side, side, 16], &[layer]);
        let graph = &mut model.subgraphs[0];
        let paddings = integers(&[4, 2], &[0, 0, before, after, before, after, 0, 0]);
        graph.tensors.extend([image([1, 16, 16, 16]), paddings]);
        graph.operators.insert(0, operator(&[3, 4], &[0]).of(PAD));
        graph.inputs = vec![3];
        let sandbox = Sandbox::with("m.tflite", model.build());
        let pads = |outputs: &str| {
            let run = sandbox.run(&format!("plan m.tflite --kernels reference --json {outputs}"));
            run.json()["runtime"]["folded_pads"].clone()
        };
        assert_eq!(pads("-o p.tflite"), folded, "{stride} {before} {after}");
        sandbox.run("check p.tflite").expect(0, "valid");
        // Offsets alone are for the operators that the user has.
        assert_eq!([pads("-o p.csv"), pads("-o p.tflite -o p.rs")], [0, 0]);
    }
}

#[test]
fn a_view_is_valid_only_on_its_own_bytes() {
    // Rows 1 and 2 of tensor 0 are cut out as 1, and 2 is made from those. Then 3 joins the two.
    let check = |rows: [i32; 2], plan: [i32; 4], outputs: &[i32]| {
        let mut tensors = Vec::from([4, 2, 2, 4].map(|rows| image([1, rows, 1, 16])));
        tensors.push(integers(&[2], &rows));
        let operators = vec![
            operator(&[0, 4], &[1]).of(GATHER).with_options(23, vec![1]),
            operator(&[1], &[2]),
            operator(&[2, 2], &[3]).of(CONCATENATION).with_options(10, vec![1]),
        ];
        let graph = Subgraph { tensors, inputs: vec![0], outputs: outputs.into(), operators };
        let model = Model { plan: Some([&plan[..], &[-1]].concat()), ..Model::of([graph]) };
        Sandbox::with("m.tflite", model.build()).run("check m.tflite").code
    };
    assert_eq!(check([1, 2], [0, 16, 48, 48], &[3]), 0);
    assert_eq!(check([1, 2], [0, 16, 48, 16], &[3]), 0);
    assert_eq!(check([1, 2], [0, 16, 48, 32], &[3]), 1, "a piece is one row off");
    assert_eq!(check([1, 2], [0, 32, 64, 64], &[3]), 1, "the cut is one row off");
    assert_eq!(check([1, 3], [0, 16, 48, 48], &[3]), 1, "the rows are not a run");
    assert_eq!(check([1, 2], [0, 16, 48, 48], &[0, 3]), 1, "the last row is still needed");
    assert_eq!(check([1, 2], [0, 16, 48, 16], &[1, 3]), 1, "the cut is still needed");
}
