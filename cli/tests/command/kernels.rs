//! Sizes for each kernel library, and plans that overlap tensors and reorder operators for one.

use crate::Sandbox;
use serde_json::Value;
use tensorheap_cli::{Input, InputFormat, Kernels, Options, OutputFormat, Overlaps};
use test_support::tflite::{Model, Operator, Subgraph, Tensor, bytes, chain, image, operator};

const CONV_2D: u8 = 3;
const RESHAPE: u8 = 22;
const NEG: u8 = 59;

const OVERLAP: &str = "--kernels reference --overlap --unguarded";

#[derive(Clone, Copy, Debug)]
pub struct Conv {
    pub filter: [i32; 2],
    pub stride: i32,
    pub dilation: i32,
    pub is_padded: bool,
    pub channels: i32,
}

pub const CONV_3X3: Conv =
    Conv { filter: [3, 3], stride: 1, dilation: 1, is_padded: true, channels: 16 };

impl Conv {
    /// The size of the output along one axis, and the padding before the input.
    fn axis(self, axis: usize, input: i32) -> (i32, i32) {
        let reach = (self.filter[axis] - 1) * self.dilation + 1;
        let output =
            (input + self.stride - if self.is_padded { 1 } else { reach }).max(0) / self.stride;
        (output, ((output - 1) * self.stride + reach - input).max(0) / 2)
    }

    fn output(self, [batches, height, width, _]: [i32; 4]) -> [i32; 4] {
        [batches, self.axis(0, height).0, self.axis(1, width).0, self.channels]
    }

    /// Runs pixel by pixel within `arena`. Each output byte depends on every byte of its window.
    fn run(self, arena: &mut [u8], shape: [i32; 4], input: usize, mut output: usize) {
        let ([batches, height, width, depth], [_, rows, columns, _]) = (shape, self.output(shape));
        for index in 0..batches * rows * columns * self.channels {
            let pixel = index / self.channels;
            let (batch, row, column) =
                (pixel / columns / rows, pixel / columns % rows, pixel % columns);
            let mut sum = index as u8;
            for tap in 0..self.filter[0] * self.filter[1] {
                let y = row * self.stride - self.axis(0, height).1
                    + tap / self.filter[1] * self.dilation;
                let x = column * self.stride - self.axis(1, width).1
                    + tap % self.filter[1] * self.dilation;
                if (0..height).contains(&y) && (0..width).contains(&x) {
                    let start = input + (((batch * height + y) * width + x) * depth) as usize;
                    let window = &arena[start..start + depth as usize];
                    sum = window
                        .iter()
                        .fold(sum, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte));
                }
            }
            arena[output] = sum;
            output += 1;
        }
    }
}

/// A chain of convolutions. The activations come first, and then the filters.
pub fn convolutions(mut shape: [i32; 4], layers: &[Conv]) -> Model {
    let mut graph = chain(&vec![1; layers.len() + 1]);
    graph.tensors[0] = image(shape);
    for (index, layer) in layers.iter().enumerate() {
        let [height, width] = layer.filter;
        graph
            .tensors
            .push(Tensor { is_constant: true, ..image([layer.channels, height, width, shape[3]]) });
        shape = layer.output(shape);
        graph.tensors[index + 1] = image(shape);
        let options = vec![
            i32::from(!layer.is_padded),
            layer.stride,
            layer.stride,
            0,
            layer.dilation,
            layer.dilation,
        ];
        let inputs = [index as i32, graph.tensors.len() as i32 - 1];
        graph.operators[index] =
            operator(&inputs, &[index as i32 + 1]).of(CONV_2D).with_options(1, options);
    }
    Model::of([graph])
}

/// The last tensor, once the chain has run with its tensors at `offsets`.
fn run(mut shape: [i32; 4], layers: &[Conv], offsets: &[usize]) -> Vec<u8> {
    let len = |shape: [i32; 4]| shape.iter().product::<i32>() as usize;
    let mut arena = vec![0; 1 << 17];
    (0..len(shape)).for_each(|index| arena[offsets[0] + index] = (index * index % 251) as u8);
    for (layer, pair) in layers.iter().zip(offsets.windows(2)) {
        layer.run(&mut arena, shape, pair[0], pair[1]);
        shape = layer.output(shape);
    }
    arena[offsets[layers.len()]..][..len(shape)].into()
}

/// The offsets with no rounding, so that each distance is exactly what was worked out.
fn tight_offsets(model: &Model) -> Vec<usize> {
    let input = Input::from_bytes(model.build(), InputFormat::Tflite).unwrap();
    let options = Options::new().with_kernels(Kernels::Reference).with_alignment(1);
    let options = options.with_overlaps(Overlaps::Unguarded);
    let plan = options.plan(&input).unwrap().render(OutputFormat::Json, "").unwrap();
    let plan: Value = serde_json::from_slice(&plan).unwrap();
    plan["buffers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["offset"].as_u64().unwrap() as usize)
        .collect()
}

const APART: [usize; 4] = [0, 1 << 14, 2 << 14, 3 << 14];

#[test]
fn generated_convolutions_give_the_same_bytes_overlapped_and_apart() {
    let mut state = 1_u64;
    let mut pick = |most: i32| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        1 + (state >> 33) as i32 % most
    };
    let mut compared = 0;
    for _ in 0..500 {
        let shape = [pick(2), 4 + pick(12), 4 + pick(12), pick(9)];
        let layers = [(); 3].map(|()| Conv {
            filter: [pick(4), pick(4)],
            stride: pick(2),
            dilation: pick(2),
            is_padded: pick(3) > 1,
            channels: pick(12),
        });
        if !layers.iter().fold(shape, |shape, layer| layer.output(shape)).contains(&0) {
            let offsets = tight_offsets(&convolutions(shape, &layers));
            assert!(
                run(shape, &layers, &offsets) == run(shape, &layers, &APART),
                "{shape:?} {layers:?}"
            );
            compared += 1;
        }
    }
    assert!(compared > 250);
}

#[test]
fn a_distance_of_a_row_and_two_pixels_is_needed_and_enough() {
    let (shape, distance) = ([1, 8, 8, 16], (8 + 2) * 16);
    assert_eq!(tight_offsets(&convolutions(shape, &[CONV_3X3])), [distance, 0]);
    assert_ne!(run(shape, &[CONV_3X3], &[distance - 2, 0]), run(shape, &[CONV_3X3], &APART));
}

fn one_convolution() -> Sandbox {
    Sandbox::with("m.tflite", convolutions([1, 8, 8, 16], &[CONV_3X3]).build())
}

#[test]
fn naming_a_library_changes_only_the_size() {
    let sandbox = one_convolution();
    let all = sandbox.run("plan m.tflite --json -o all.tflite");
    // Two windows widened; and a filter twice, an input padded in two ways, sums and a margin.
    let esp32_s3 = 2 * 2304 + 2 * 10 * 10 * 16 + 64 + 64;
    for (kernels, scratch) in [("reference", 0), ("cmsis-nn", 4 * 3 * 3 * 16), ("esp-nn", esp32_s3)]
    {
        let run = sandbox.run(&format!("plan m.tflite --json --kernels {kernels} -o p.tflite"));
        let runtime = &run.json()["runtime"];
        assert_eq!([&runtime["activations"], &runtime["scratch"]], [2048, scratch]);
        assert_eq!(all.json()["runtime"]["by_kernels"][kernels], run.arena());
        assert!(run.arena() <= all.arena());
        assert_eq!(sandbox.bytes("p.tflite"), sandbox.bytes("all.tflite"));
        assert_eq!(
            sandbox.run(&format!("check p.tflite --json --kernels {kernels}")).arena(),
            run.arena()
        );
    }
}

#[test]
fn overlaps_need_a_guard_or_a_word_that_there_is_none() {
    let sandbox = one_convolution();
    let run = sandbox.run("plan m.tflite --kernels reference --overlap -o p.tflite");
    run.expect(2, "--guard FILE").expect(2, "--unguarded");
    sandbox.run("plan m.tflite --guard g.h").expect(2, "--overlap");
    sandbox.run("plan m.tflite --overlap --guard m.tflite").expect(2, "a file of its own");
    assert_eq!(sandbox.files(), 1);

    let unguarded = sandbox.run(&format!("plan m.tflite {OVERLAP} --json")).arena();
    let run = sandbox.run("plan m.tflite --kernels reference --overlap --guard g.h -o p.tflite");
    run.expect(0, "tensorheap::AddGuard(").expect(0, "trials: 1");
    assert!(sandbox.text("g.h").contains("TfLiteStatus AddGuard("));
    sandbox.run("check p.tflite").expect(0, "does not load until its guard has passed");
    assert_eq!(sandbox.run("check p.tflite --json").arena(), unguarded + 32);
    sandbox.run("check p.tflite --kernels cmsis-nn").expect(1, "wrong results on cmsis-nn");
}

#[test]
fn a_plain_plan_of_an_overlapped_model_is_portable_again() {
    let sandbox = one_convolution();
    sandbox.run("plan m.tflite -o portable.tflite").expect(0, "");
    for choice in ["--unguarded", "--guard g.h"] {
        let overlap = format!("--kernels reference --overlap {choice} -o p.tflite");
        sandbox.run(&format!("plan m.tflite {overlap}")).expect(0, "reference only");
        let overlapped = sandbox.bytes("p.tflite");
        sandbox.run(&format!("plan p.tflite {overlap}")).expect(0, "");
        assert_eq!(sandbox.bytes("p.tflite"), overlapped);
        sandbox.run("plan p.tflite -o p.tflite").expect(0, "starts again from its original");
        assert_eq!(sandbox.bytes("p.tflite"), sandbox.bytes("portable.tflite"));

        // Once another tool has saved it, the original is no longer at its end.
        let original = overlapped.len() - sandbox.bytes("m.tflite").len();
        let mut saved = overlapped;
        saved[original + 4] = 0;
        sandbox.write("p.tflite", saved);
        sandbox.run("plan p.tflite -o p.tflite").expect(0, "");
        let checked = sandbox.run("check p.tflite --json").expect(0, "");
        assert!(checked.json()["runtime"]["overlaps"].is_null());
        assert_eq!(checked.arena(), sandbox.run("check portable.tflite --json").arena());
    }
}

#[test]
fn with_overlaps_a_reshape_lies_on_its_source_and_nowhere_near_it() {
    let mut graph = chain(&[1024, 1024, 1024]);
    graph.operators.iter_mut().for_each(|operator| operator.code = RESHAPE);
    let sandbox = Sandbox::with("m.tflite", Model::of([graph.clone()]).build());
    sandbox
        .run(&format!("plan m.tflite {OVERLAP} -o p.tflite -o p.csv"))
        .expect(0, "activations  1024");
    sandbox.run("check p.tflite").expect(0, "valid");
    sandbox.run("check p.csv").expect(0, "1024 bytes");
    let shifted =
        Model { plan: Some(vec![16, 0, 0]), kernels: Some("reference"), ..Model::of([graph]) };
    Sandbox::with("m.tflite", shifted.build()).run("check m.tflite").expect(1, "both hold byte 16");
}

#[test]
fn the_plan_names_its_library_and_every_output_passes_check() {
    let sandbox = one_convolution();
    sandbox.run("plan m.tflite").expect(0, "832 bytes with --kernels reference --overlap");
    let run =
        sandbox.run(&format!("plan m.tflite {OVERLAP} -o p.tflite -o p.csv -o p.json -o p.svg"));
    run.expect(0, "1184 bytes (1.2 KiB), optimal")
        .expect(0, "reference only")
        .expect(0, "add up to more than the plan");
    for output in ["p.tflite", "p.csv", "p.json"] {
        sandbox.run(&format!("check {output}")).expect(0, "1184 bytes");
    }
    sandbox.run("check p.tflite").expect(0, "reference only: unguarded");
    sandbox.run("plan p.csv -o again.json").expect(0, "1184 bytes");
    assert!(sandbox.text("p.svg").contains("overwrites 864 bytes"));
    sandbox.write("close.csv", sandbox.text("p.csv").replace(",160,", ",144,"));
    sandbox.run("check close.csv").expect(1, "both hold byte 144");

    sandbox.run(&format!("plan m.tflite {OVERLAP} -o p.rs")).expect(2, "your own kernels");
    sandbox.run("plan p.csv --kernels reference").expect(2, "only a model");
}

#[test]
fn cmsis_nn_keeps_a_1x1_convolution_apart_and_leaves_room_for_scratch() {
    let pointwise = Conv { filter: [1, 1], ..CONV_3X3 };
    let sandbox = Sandbox::with("m.tflite", convolutions([1, 8, 8, 16], &[pointwise]).build());
    sandbox.run("plan m.tflite --kernels cmsis-nn").expect(0, "nothing with --overlap");
    sandbox.run(&format!("plan m.tflite {OVERLAP} -o p.tflite")).expect(0, "1040 bytes");
    for kernels in ["cmsis-nn", "esp-nn"] {
        let run = sandbox
            .run(&format!("plan p.tflite --kernels {kernels} --overlap --unguarded -o q.tflite"));
        run.expect(0, "none is used");
        sandbox.run("check q.tflite").expect(0, "2048 bytes");
    }

    // The same offsets are wrong under the other library's name.
    let plan = Some(vec![16, 0, -1]);
    for (kernels, code) in [("reference", 0), ("cmsis-nn", 1)] {
        let model = Model {
            plan: plan.clone(),
            kernels: Some(kernels),
            ..convolutions([1, 8, 8, 16], &[pointwise])
        };
        Sandbox::with("m.tflite", model.build()).run("check m.tflite").expect(code, kernels);
    }

    sandbox.write("m.tflite", convolutions([1, 8, 8, 16], &[CONV_3X3]).build());
    let run = sandbox.run("plan m.tflite --kernels cmsis-nn --overlap --unguarded --json");
    let runtime = &run.json()["runtime"];
    assert_eq!([&runtime["activations"], &runtime["scratch"]], [1184, 4 * 3 * 3 * 16]);
}

#[test]
fn a_tensor_that_is_needed_later_is_not_overwritten() {
    let size = |graph: &Subgraph| {
        let sandbox = Sandbox::with("m.tflite", Model::of([graph.clone()]).build());
        sandbox.run(&format!("plan m.tflite {OVERLAP} --json")).json()["activations"]["planned"]
            .clone()
    };
    let mut graph = chain(&[64, 64]);
    assert_eq!(size(&graph), 64);
    graph.outputs.push(0);
    assert_eq!(size(&graph), 128);
}

/// Two branches that each make a large tensor and shrink it. The file makes both large ones first.
fn two_branches(operators: [Operator; 4]) -> Model {
    let tensors = [16, 1024, 1024, 16, 16].map(bytes).into();
    Model::of([Subgraph {
        tensors,
        inputs: vec![0],
        outputs: vec![3, 4],
        operators: operators.into(),
    }])
}

#[test]
fn operators_are_reordered_but_not_past_one_that_is_unknown() {
    let mut operators =
        [(0, 1), (0, 2), (1, 3), (2, 4)].map(|(from, to)| operator(&[from], &[to]).of(NEG));
    let sandbox = Sandbox::with("m.tflite", two_branches(operators.clone()).build());
    sandbox.run("plan m.tflite").expect(0, "2064 bytes");
    sandbox.run(&format!("plan m.tflite {OVERLAP} -o p.tflite")).expect(0, "are reordered");
    sandbox.run("check p.tflite").expect(0, "1056 bytes");
    assert!(sandbox.bytes("p.tflite").ends_with(&sandbox.bytes("m.tflite")));

    operators[1] = operators[1].clone().of(150);
    sandbox.write("m.tflite", two_branches(operators).build());
    sandbox.run(&format!("plan m.tflite {OVERLAP}")).expect(0, "2064 bytes");
}

#[test]
fn a_graph_states_its_own_overlaps() {
    let graph = r#"{"format": "tensorheap-graph", "version": 1,
        "tensors": [{"name": "x", "type": "u8", "shape": [256], "kind": "input"},
                    {"name": "y", "type": "u8", "shape": [256], "output": true}],
        "operators": [{"name": "blur", "overlapping": [{"input": "x", "output": "y", "distance": 20}]}]}"#;
    let sandbox = Sandbox::with("g.json", graph);
    sandbox.run("plan g.json -o p.json -o p.rs -o p.h").expect(0, "288 bytes, optimal");
    sandbox.run("check p.json").expect(0, "288 bytes");
    assert!(sandbox.text("p.rs").contains(".overlapping(&[(Id::new(0), Id::new(1), 20)])"));
    assert!(sandbox.text("p.h").contains(r#"{"blur", 0, 0, 1, 1, 0, 0}"#));

    sandbox.write(
        "late.csv",
        "id,lower,upper,size,tensorheap_overlaps\nx,0,3,8,\ny,1,3,8,\"{\"\"x\"\":0}\"",
    );
    sandbox.run("plan late.csv").expect(2, "must have its last step at 1");
}
