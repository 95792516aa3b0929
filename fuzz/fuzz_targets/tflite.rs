//! The reader of TensorFlow Lite models, and all that is written from them.
#![no_main]

#[allow(dead_code)]
#[path = "../../cli/tests/command/fixture.rs"]
mod fixture;
mod outputs;

use fixture::{Model, Operator, Subgraph, Tensor};
use tensorheap_fuzz::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // An input that looks like a model is one, so real models can join the corpus.
    if bytes.get(4..8) == Some(b"TFL3") {
        return outputs::exercise(bytes, &Choices::new(&[]));
    }
    let choices = &Choices::new(bytes);
    let [options, damage] = [8, 32].map(|len| Choices::new(choices.bytes(len)));
    let mut file = model(choices).build();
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
        type_code: if choices.one_in(4) { choices.below(25) as u8 } else { fixture::INT8 },
        is_constant: choices.one_in(8),
        is_variable: choices.one_in(8),
    });
    let indices = |most| choices.some(most, || choices.wild(tensors.len().max(1)) as i32);
    let (inputs, outputs) = (indices(2), indices(2));
    let operators = choices.some(8, || Operator {
        inputs: indices(3),
        outputs: indices(2),
        code: if choices.one_in(2) { choices.below(6) } else { choices.below(160) } as u8,
        options: choices.one_in(2).then(|| {
            // Convolutions, pools, and the other tables of options that affect memory.
            let table = choices.pick(&[1, 2, 5, 6, 19, 23, 49, 92, 94, 101, 103]);
            (table, choices.some(7, || choices.wild(subgraphs.max(3)) as i32))
        }),
    });
    Subgraph { tensors, inputs, outputs, operators }
}
