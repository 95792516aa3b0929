//! The reader of TensorFlow Lite models, and all that is written from them.
#![no_main]

mod outputs;

use tensorheap_fuzz::Choices;
use test_support::tflite::{self, Model, Operator, Subgraph, Tensor, image, integers, operator};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // An input that looks like a model is one, so real models can join the corpus.
    if bytes.get(4..8) == Some(b"TFL3") {
        return outputs::exercise(bytes, &Choices::new(&[]));
    }
    let choices = &Choices::new(bytes);
    let [options, damage] = [8, 32].map(|len| Choices::new(choices.bytes(len)));
    let model = if choices.one_in(3) { Model::of([network(choices)]) } else { model(choices) };
    let mut file = model.build();
    damage.damage(&mut file);
    outputs::exercise(&file, &options);
});

fn model(choices: &Choices) -> Model {
    let (has_plan, has_outside_data) = (choices.one_in(3), choices.one_in(32));
    let count = choices.pick(&[1, 1, 2, 4]);
    let subgraphs = Vec::from_iter((0..count).map(|_| subgraph(choices, count)));
    let tensors = subgraphs.iter().flat_map(|subgraph| &subgraph.tensors);
    let offset = |_| if choices.one_in(4) { -1 } else { choices.wild(32).wrapping_mul(8) as i32 };
    let kernels = choices.pick(&[None, None, Some("reference"), Some("cmsis-nn")]);
    Model {
        kernels,
        plan: has_plan.then(|| tensors.map(offset).collect()),
        subgraphs,
        has_outside_data,
    }
}

fn subgraph(choices: &Choices, subgraphs: usize) -> Subgraph {
    let tensors = choices.some(10, || Tensor {
        shape: choices.some(4, || choices.wild(12) as i32),
        type_code: if choices.one_in(4) { choices.below(25) as u8 } else { tflite::INT8 },
        is_constant: choices.one_in(8),
        is_variable: choices.one_in(8),
        integers: if choices.one_in(8) {
            choices.some(8, || choices.wild(4) as i32)
        } else {
            vec![]
        },
    });
    let indices = |most| choices.some(most, || choices.wild(tensors.len().max(1)) as i32);
    let (inputs, outputs) = (indices(2), indices(2));
    let operators = choices.some(8, || Operator {
        inputs: indices(3),
        outputs: indices(2),
        code: if choices.one_in(2) { choices.below(6) } else { choices.below(160) } as u8,
        options: choices.one_in(2).then(|| {
            // Convolutions, pools, and the other tables of options that affect memory.
            let table = choices.pick(&[1, 2, 5, 6, 10, 19, 23, 32, 49, 92, 94, 101, 103]);
            (table, choices.some(7, || choices.wild(subgraphs.max(3)) as i32))
        }),
    });
    Subgraph { tensors, inputs, outputs, operators }
}

/// Convolutions, pads, sums and reshapes whose shapes agree, so that the passes have work.
fn network(choices: &Choices) -> Subgraph {
    let between = |low: usize, high: usize| (low + choices.below(high + 1 - low)) as i32;
    let mut tensors = vec![image([1, between(2, 40), between(1, 24), between(1, 8)])];
    let (mut operators, mut images) = (Vec::new(), vec![0]);
    for _ in 0..between(1, 8) {
        let source = images[images.len() - 1 - usize::from(images.len() > 1 && choices.one_in(4))];
        let shape = tensors[source as usize].shape.clone();
        let (height, width, depth, next) = (shape[1], shape[2], shape[3], tensors.len() as i32);
        match choices.below(6) {
            0 => {
                let (before, after) = (between(0, 2), between(0, 2));
                tensors.push(image([1, height + before + after, width + before + after, depth]));
                tensors.push(integers(&[4, 2], &[0, 0, before, after, before, after, 0, 0]));
                operators.push(operator(&[source, next + 1], &[next]).of(34));
            }
            1 => {
                let other = images.iter().find(|&&it| tensors[it as usize].shape == shape);
                operators.push(operator(&[source, *other.unwrap()], &[next]));
                tensors.push(image([1, height, width, depth]));
            }
            2 => {
                tensors.push(image([1, width, height, depth]));
                operators.push(operator(&[source], &[next]).of(22));
            }
            _ => {
                let (filter, stride, channels) = (between(1, 4), between(1, 3), between(1, 64));
                let is_valid = filter <= height.min(width) && choices.one_in(2);
                let side = |size: i32| (size - if is_valid { filter } else { 1 }) / stride + 1;
                tensors.push(image([1, side(height), side(width), channels]));
                tensors
                    .push(Tensor { is_constant: true, ..image([channels, filter, filter, depth]) });
                let options = vec![is_valid.into(), stride, stride];
                operators
                    .push(operator(&[source, next + 1], &[next]).of(3).with_options(1, options));
            }
        }
        images.push(next);
    }
    Subgraph { tensors, inputs: vec![0], outputs: images.split_off(images.len() - 1), operators }
}
