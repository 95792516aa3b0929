//! Any plan as tensors and steps, which is what generated code holds.

use crate::entry::Entry;
use crate::error::{Error, Result, quoted};
use crate::planned::Planned;
use crate::tflite::{LOADING, Model};
use std::collections::{BTreeMap, HashSet};
use tensorheap::arena::{ElementType, Memory, OperatorId, Plan, Step, Tensor, TensorId};

/// The version of generated code. It changes if a name or its meaning does.
pub(super) const VERSION: u32 = 1;

/// The most tensors or steps in generated code. The compiler has to check the plan.
const MAX_ITEMS: usize = 20_000;
const MAX_OPERANDS: usize = 100_000;

/// Calls `write` with the plan, checked as the arena will check it.
pub(super) fn with_plan<T>(planned: &Planned<'_>, write: impl FnOnce(Plan<'_>) -> T) -> Result<T> {
    if planned.size.max(planned.fast_size) > isize::MAX as u64 {
        return Err(Error::refused("the arena is larger than a program can address"));
    }
    let check = |tensors: &[Tensor<'_>], steps: &[Step<'_>]| {
        let operands = steps.iter().map(|step| {
            step.inputs().len()
                + step.outputs().len()
                + step.in_place_pairs().len()
                + step.overlapping_pairs().len()
                + step.scratch_tensors().len()
        });
        if tensors.len().max(steps.len()) > MAX_ITEMS || operands.sum::<usize>() > MAX_OPERANDS {
            return Err(Error::refused(format_args!(
                "generated code takes at most {MAX_ITEMS} tensors or steps, and {MAX_OPERANDS} operands"
            )));
        }
        Plan::try_new(tensors, steps).map(write).map_err(|error| {
            let name = quoted(tensors.get(error.tensor.index()).map_or("", Tensor::name));
            Error::refused(format_args!("an arena cannot run this because of {name}: {error}"))
        })
    };
    let program = match (&planned.graph, planned.model()) {
        (Some(graph), _) => {
            return check(graph.plan.arena_plan().tensors(), graph.plan.arena_plan().steps());
        }
        (None, Some(model)) => Program::of_model(model, planned),
        (None, None) => Program::of_table(planned),
    };
    let tensors: Vec<_> = program.tensors.iter().map(Owned::tensor).collect();
    let steps = program.steps.iter().enumerate().map(
        |(index, Operands { name, reads, writes, scratch })| {
            Step::new(OperatorId::new(index), name).reads(reads).writes(writes).scratch(scratch)
        },
    );
    check(&tensors, &steps.collect::<Vec<_>>())
}

struct Program<'a> {
    tensors: Vec<Owned<'a>>,
    steps: Vec<Operands>,
}

/// A [`Tensor`] that owns its shape.
struct Owned<'a> {
    name: &'a str,
    element: ElementType,
    shape: Vec<usize>,
    place: Option<(Memory, usize)>,
    alignment: usize,
    is_input: bool,
    is_output: bool,
    is_state: bool,
}

#[derive(Default)]
struct Operands {
    name: String,
    reads: Vec<TensorId>,
    writes: Vec<TensorId>,
    scratch: Vec<TensorId>,
}

impl<'a> Owned<'a> {
    fn bytes(name: &'a str, size: u64) -> Self {
        let (element, shape) = (ElementType::U8, vec![size as usize]);
        Self {
            name,
            element,
            shape,
            place: None,
            alignment: 1,
            is_input: false,
            is_output: false,
            is_state: false,
        }
    }

    fn place(&mut self, entry: &Entry, unit: u64) {
        self.place = entry.offset.map(|offset| (entry.memory, offset as usize));
        self.alignment = power_of_two_in(unit);
    }

    fn tensor(&self) -> Tensor<'_> {
        let mut tensor = Tensor::new(self.name, self.element, &self.shape);
        let Some((memory, offset)) = self.place else { return tensor };
        tensor = tensor.at(memory, offset).with_alignment(self.alignment);
        tensor = if self.is_input { tensor.input() } else { tensor };
        tensor = if self.is_output { tensor.output() } else { tensor };
        if self.is_state { tensor.state() } else { tensor }
    }
}

/// The part of an alignment that an address can be given.
fn power_of_two_in(alignment: u64) -> usize {
    1 << alignment.trailing_zeros().min(usize::BITS - 2)
}

impl<'a> Program<'a> {
    /// Each buffer is bytes that are written at its first time and read at its last.
    fn of_table(planned: &'a Planned<'_>) -> Self {
        let mut tensors = Vec::new();
        let mut steps = BTreeMap::<i64, Operands>::new();
        for (index, entry) in planned.entries.iter().enumerate() {
            let mut tensor = Owned::bytes(&entry.id, entry.size);
            tensor.place(entry, planned.unit);
            tensors.push(tensor);
            if !entry.lifetime.is_empty() {
                let (first, last) = (entry.lifetime.start, entry.lifetime.end - 1);
                steps.entry(first).or_default().writes.push(TensorId::new(index));
                steps
                    .entry(last)
                    .or_default()
                    .reads
                    .extend((last > first).then_some(TensorId::new(index)));
            }
        }
        // An arena rounds a tensor's size up to its alignment, and a table does not. So an empty
        // tensor asks for the alignment of the start.
        for memory in [Memory::Main, Memory::Fast] {
            let entries = planned.entries.iter().filter(|entry| entry.memory == memory);
            let alignment =
                entries.map(|entry| power_of_two_in(entry.alignment)).max().unwrap_or(1);
            if alignment > power_of_two_in(planned.unit) {
                tensors.push(Owned {
                    place: Some((memory, 0)),
                    alignment,
                    ..Owned::bytes("(alignment)", 0)
                });
            }
        }
        let steps =
            steps.into_iter().map(|(time, step)| Operands { name: format!("time {time}"), ..step });
        Self { tensors, steps: steps.collect() }
    }

    /// Tensors and operators keep their indices, and operands their positions.
    fn of_model(model: &'a Model, planned: &Planned<'_>) -> Self {
        let main = &model.contents.subgraphs[0];
        let mut tensors: Vec<_> = model
            .contents
            .tensors
            .iter()
            .map(|tensor| {
                let mut owned = Owned::bytes(&tensor.name, 0);
                let (width, element) = tensor.element().unwrap_or((1, None));
                owned.shape =
                    tensor.shape.iter().map(|&dimension| dimension.max(0) as usize).collect();
                match element {
                    Some(element) => owned.element = element,
                    None => owned.shape.push(width as usize),
                }
                if tensor.is_handle {
                    owned.shape = vec![0];
                }
                owned.is_state = tensor.is_variable;
                owned.place = owned.shape.contains(&0).then_some((Memory::Main, 0));
                owned
            })
            .collect();
        // Only TFLite Micro gives space to the tensors that no operator names.
        let entries = planned.entries.iter().zip(&model.timeline.tensors);
        for (entry, &index) in entries.filter(|(entry, _)| entry.lifetime.end > LOADING + 1) {
            tensors[index].place(entry, planned.unit);
            // What no operator writes has to come from the caller.
            tensors[index].is_input = !tensors[index].is_state;
        }
        main.operators
            .iter()
            .flat_map(|operator| operator.outputs.iter().chain(&operator.intermediates))
            .for_each(|&index| tensors[index].is_input = false);
        main.inputs.iter().for_each(|&index| tensors[index].is_input = true);
        main.outputs.iter().for_each(|&index| tensors[index].is_output = true);

        let omitted = tensors.len();
        if main.operators.iter().any(|operator| operator.inputs.contains(&None)) {
            tensors.push(Owned::bytes("(omitted)", 0));
        }
        let ids = |indices: &[usize]| indices.iter().copied().map(TensorId::new).collect();
        let steps = main.operators.iter().enumerate().map(|(index, operator)| Operands {
            name: format!("{} {index}", model.contents.kinds[operator.kind]),
            reads: operator
                .inputs
                .iter()
                .map(|input| TensorId::new(input.unwrap_or(omitted)))
                .collect(),
            writes: ids(&operator.outputs),
            scratch: ids(&operator.intermediates),
        });
        Self { tensors, steps: steps.collect() }
    }
}

/// `name` in capitals, digits and single underscores. It may be empty or start with a digit.
pub(super) fn shouted(name: &str) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut text = words.join("_").to_ascii_uppercase();
    text.truncate(64);
    text.trim_end_matches('_').into()
}

/// A distinct identifier for each name. One that cannot start an identifier follows `initial`, and
/// one that is taken gets its index.
fn identifiers<'n>(initial: char, names: impl Iterator<Item = (usize, &'n str)>) -> Vec<String> {
    let mut taken = HashSet::new();
    let identifier = |(index, name): (usize, &str)| {
        let mut text = shouted(name);
        if text.is_empty() {
            text = index.to_string();
        }
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            text.insert(0, initial);
        }
        while !taken.insert(text.clone()) {
            text = format!("{text}_{index}");
        }
        text
    };
    names.map(identifier).collect()
}

/// The identifier of each tensor.
pub(super) fn tensor_identifiers(plan: Plan<'_>) -> Vec<String> {
    identifiers('T', plan.tensors().iter().map(Tensor::name).enumerate())
}

/// Each operator's index and identifier, which do not depend on the order of the steps.
pub(super) fn operator_identifiers(plan: Plan<'_>) -> impl Iterator<Item = (usize, String)> {
    let names: BTreeMap<_, _> =
        plan.steps().iter().map(|step| (step.operator().index(), step.name())).collect();
    let identifiers = identifiers('O', names.iter().map(|(&index, &name)| (index, name)));
    names.into_keys().zip(identifiers)
}
