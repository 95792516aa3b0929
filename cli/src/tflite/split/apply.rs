//! Turns a route into a draft.

use super::rows::Reach;
use super::stage::{Program, Step, Value, Work};
use super::{Route, Splitter};
use crate::tflite::draft::{Action, Draft, Operator};
use crate::tflite::op::Op;
use std::ops::{Range, RangeInclusive};

/// What a split has done to a model.
#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub(crate) stages: Vec<SplitStage>,
    /// The multiply-adds that it adds, as a percentage of the model's.
    pub(crate) extra_work: f64,
    /// The methods of the resolver that add the kernels which the model did not need before.
    pub(crate) resolver_calls: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub(crate) struct SplitStage {
    /// By their indices in the original.
    pub(crate) operators: RangeInclusive<usize>,
    /// The steps of each strip, from the top of the image down.
    pub(crate) strips: Vec<Range<i64>>,
}

const RESOLVER_CALLS: [(Op, &str); 3] = [
    (Op::CONCATENATION, "AddConcatenation"),
    (Op::GATHER, "AddGather"),
    (Op::STRIDED_SLICE, "AddStridedSlice"),
];

impl Splitter<'_> {
    /// `draft` is the one that this splitter's model was made from.
    pub(crate) fn apply(&self, route: &Route, mut draft: Draft) -> (Draft, Split) {
        let (old, originals) = (std::mem::take(&mut draft.operators), draft.tensors.clone());
        let (mut next, mut stages) = (0, Vec::new());
        for stage in &route.stages {
            draft.operators.extend_from_slice(&old[next..stage.operators.start]);
            next = stage.operators.end;
            let results: Vec<_> = self.results(stage.operators.clone()).collect();
            let outputs = stage.operators.clone().map(|index| self.row_operator(index).output);
            outputs
                .filter(|tensor| !results.contains(tensor))
                .for_each(|tensor| draft.vacate(tensor));

            let (program, first) = (self.program(stage), draft.operators.len());
            let mut tensor = |&Value { tensor, rows, is_original }: &Value| {
                let mut shape = self.model.contents.tensors[tensor].shape.clone();
                shape[1] = rows.count() as i32;
                let name = format!("{tensor}[{}:{}]", rows.start, rows.end);
                if is_original {
                    tensor
                } else {
                    draft.add(originals[tensor].reshaped(shape, name))
                }
            };
            let tensors: Vec<_> = program.values.iter().map(&mut tensor).collect();
            for step in &program.steps {
                let operator = self.operator(&program, step, &tensors, &old, &mut draft);
                draft.operators.push(operator);
            }

            let origin = |index: usize| old[index].origin().expect("it has not been split before");
            let steps = |it: &Range<usize>| (first + it.start) as i64..(first + it.end) as i64;
            stages.push(SplitStage {
                operators: origin(stage.operators.start)..=origin(next - 1),
                strips: program.strips.iter().map(steps).collect(),
            });
        }
        draft.operators.extend_from_slice(&old[next..]);

        let is_new = |op: Op| {
            draft
                .operators
                .iter()
                .any(|it| matches!(it.action, Action::OnRows(added) if added == op))
                && self.model.contents.nodes().all(|node| node.op() != Some(op))
        };
        let calls = RESOLVER_CALLS.into_iter().filter(|&(op, _)| is_new(op)).map(|(_, call)| call);
        let extra_work = 100.0 * route.work as f64 / self.work.iter().sum::<u64>().max(1) as f64;
        let split = Split { stages, extra_work, resolver_calls: calls.collect() };
        (draft, split)
    }

    /// `tensors` has the draft's tensor for each of the program's values.
    fn operator(
        &self,
        program: &Program,
        step: &Step,
        tensors: &[usize],
        old: &[Operator],
        draft: &mut Draft,
    ) -> Operator {
        let (read, made) = (program.values[step.inputs[0]], program.values[step.output]);
        let mut inputs: Vec<_> = step.inputs.iter().map(|&value| Some(tensors[value])).collect();
        let op = match step.work {
            Work::Join => Op::CONCATENATION,
            Work::Cut => {
                let [start, end] =
                    [made.rows.start, made.rows.end].map(|row| (row - read.rows.start) as i32);
                let (op, shape) =
                    (self.cutter(made.tensor), &self.model.contents.tensors[made.tensor].shape);
                let operands = match op {
                    Op::GATHER => vec![(start..end).collect()],
                    _ => vec![vec![0, start, 0, 0], vec![1, end, shape[2], shape[3]], vec![1; 4]],
                };
                inputs.extend(
                    operands.into_iter().map(|it| Some(draft.constant(vec![it.len() as i32], it))),
                );
                op
            }
            Work::Run(index) => {
                let operator = self.row_operator(index);
                let strip_of = |tensor| operator.cut.iter().position(|&cut| Some(cut) == tensor);
                let all =
                    old[index].inputs.iter().map(|&it| strip_of(it).map_or(it, |at| inputs[at]));
                let mut inputs: Vec<_> = all.collect();
                if let Reach::Padding(mut paddings) = operator.reach {
                    let top = paddings[1][0];
                    paddings[1] = [
                        read.rows.start + top - made.rows.start,
                        made.rows.end - read.rows.end - top,
                    ];
                    let values = paddings.as_flattened().iter().map(|&rows| rows as i32).collect();
                    inputs[1] = Some(draft.constant(vec![4, 2], values));
                }
                return old[index].on(inputs, tensors[step.output]);
            }
        };
        Operator { action: Action::OnRows(op), inputs, outputs: vec![tensors[step.output]] }
    }
}
