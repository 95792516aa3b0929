//! What a stage costs, and the edges between its strips that cost the least.

use super::stage::{Program, Stage, Step, Value, Work};
use super::{Effort, Splitter};
use crate::sharing::{Sharing, Span};
use crate::tflite::distance::sliding_distance;
use crate::tflite::footprint::scratch_room;
use crate::tflite::op::Op;
use crate::tflite::persistent::added_operator;
use std::ops::Range;
use tensorheap::plan::Overlap;

/// The units of a [`Budget`](tensorheap::plan::Budget) that it takes to cost one step.
const WORK_PER_STEP: u64 = 400;

#[derive(Clone, Debug)]
pub(super) struct Cost {
    /// For each strip, from the top of the image down: the most bytes live, with scratch.
    pub(super) peaks: Vec<u64>,
    /// What the stage adds to the arena's tail.
    pub(super) persistent: u64,
    /// The multiply-adds that it adds.
    pub(super) work: u64,
}

impl Cost {
    pub(super) fn peak(&self) -> u64 {
        self.peaks.iter().copied().max().unwrap_or(0)
    }

    /// About the least that moving the edges can bring the peak to.
    pub(super) fn mean_peak(&self) -> u64 {
        self.peaks.iter().sum::<u64>() / self.peaks.len() as u64
    }

    /// The peaks from the highest down, so that lowering one of two equal peaks counts as progress.
    fn ranking(&self) -> Vec<u64> {
        let mut peaks = self.peaks.clone();
        peaks.sort_unstable_by(|a, b| b.cmp(a));
        peaks
    }
}

impl Splitter<'_> {
    pub(super) fn cost(&self, stage: &Stage, effort: &mut Effort<'_>) -> Cost {
        let program = self.program(stage);
        effort.spend(program.steps.len() as u64 * WORK_PER_STEP);
        let mut loads = self.loads(stage, &program);
        let (word, mut persistent, mut work) = (self.settings.targets.word, 0, 0);
        for (step, load) in program.steps.iter().zip(&mut loads) {
            let output = program.values[step.output];
            persistent += match step.work {
                Work::Cut => added_operator(self.cutter(output.tensor), word),
                Work::Join => added_operator(Op::CONCATENATION, word),
                Work::Run(index) => {
                    *load += self.scratch(index, program.values[step.inputs[0]].rows.count());
                    work += self.work[index] / self.height(output.tensor) * output.rows.count();
                    self.persistent[index]
                }
            };
        }
        // The steps before the first strip and after the last count towards those.
        let strips = program.strips.iter();
        let (first, last) =
            (strips.clone().map(|it| it.start).min(), strips.clone().map(|it| it.end).max());
        let peak = |steps: &Range<usize>| {
            let start = if Some(steps.start) == first { 0 } else { steps.start };
            let end = if Some(steps.end) == last { loads.len() } else { steps.end };
            loads[start..end].iter().copied().max().unwrap_or(0)
        };
        Cost {
            peaks: strips.map(peak).collect(),
            persistent: persistent - self.persistent[stage.operators.clone()].iter().sum::<u64>(),
            work: work.saturating_sub(self.work[stage.operators.clone()].iter().sum()),
        }
    }

    /// The bytes of activations that are live in each step of `program`.
    fn loads(&self, stage: &Stage, program: &Program) -> Vec<u64> {
        let (values, count) = (&program.values, program.steps.len());
        let size = |tensor, rows: u64| {
            (self.row_bytes(tensor) * rows).next_multiple_of(self.settings.unit)
        };
        let span =
            |value: &Value| Span { steps: 0..1, size: size(value.tensor, value.rows.count()) };
        let mut spans: Vec<_> = values.iter().map(span).collect();
        for (at, step) in program.steps.iter().enumerate() {
            spans[step.output].steps = at..at + 1;
            step.inputs.iter().for_each(|&input| spans[input].steps.end = at + 1);
        }
        let mut bystanders = self.crossing[stage.operators.start];
        for (value, span) in values.iter().zip(&mut spans).filter(|(value, _)| value.is_original) {
            if self.lives[value.tensor].end > stage.operators.end {
                span.steps.end = count;
            }
            if self.makers[value.tensor].is_none_or(|maker| maker < stage.operators.start) {
                bystanders -= span.size;
            }
        }

        let mut overlaps = self.copy_pieces(stage, program, &mut spans);
        overlaps.extend(self.kernel_overlaps(program, &spans));
        let loads = Sharing { overlaps, views: program.views.clone() }.loads(&spans);
        loads.into_iter().map(|load| load + bystanders).collect()
    }

    /// Allows for the pieces that are cut from a strip with spare rows, and returns the handovers.
    fn copy_pieces(&self, stage: &Stage, program: &Program, spans: &mut [Span]) -> Vec<Overlap> {
        let mut handovers = Vec::new();
        let pieces = program
            .steps
            .iter()
            .filter(|step| step.work == Work::Join)
            .flat_map(|step| &step.inputs);
        for &piece in pieces {
            let at = spans[piece].steps.start;
            let Step { work: Work::Cut, inputs, .. } = &program.steps[at] else { continue };
            let (source, values) = (inputs[0], &program.values);
            let maker = &program.steps[spans[source].steps.start];
            let is_on_top = values[source].rows.start == values[piece].rows.start;
            let reads_stage_input = |&input: &usize| {
                self.makers[values[input].tensor].is_none_or(|it| it < stage.operators.start)
            };
            if is_on_top && !stage.is_reversed && spans[source].steps.end == at + 1 {
                handovers.push(Overlap::new(source, piece, 0));
            } else if maker.inputs.iter().all(reads_stage_input) {
                // Neither that input nor the result can move, so nothing can use the piece's place
                // while the strip is computed.
                spans[piece].steps.start = spans[source].steps.start;
            }
        }
        handovers
    }

    /// About where the kernels may write over their inputs.
    fn kernel_overlaps(&self, program: &Program, spans: &[Span]) -> Vec<Overlap> {
        let mut overlaps = Vec::new();
        for (at, step) in program.steps.iter().enumerate() {
            let Work::Run(index) = step.work else { continue };
            for &input in step.inputs.iter().filter(|&&input| spans[input].steps.end == at + 1) {
                let Value { tensor, rows, .. } = program.values[input];
                if !self.overlapped[index].contains(&tensor) {
                    continue;
                }
                let distance = match self.row_operator(index).geometry(rows.count()) {
                    Some(geometry) => sliding_distance(geometry, self.element_bytes(tensor)),
                    None => Some(spans[step.output].size.saturating_sub(spans[input].size)),
                };
                overlaps
                    .extend(distance.map(|distance| Overlap::new(input, step.output, distance)));
            }
        }
        overlaps
    }

    /// The scratch of an operator on `rows` rows of input.
    fn scratch(&self, index: usize, rows: u64) -> u64 {
        *self.scratch.borrow_mut().entry((index, rows)).or_insert_with(|| {
            let (node, geometry) =
                (self.model.contents.node(0, index), self.row_operator(index).geometry(rows));
            self.settings.targets.most(|target| scratch_room(node, geometry, target))
        })
    }

    /// Moves rows from the strip with the highest peak to others, for as long as that helps.
    ///
    /// Even strips are rarely the best. The first still has all the input beside it, the last all
    /// the output, and only those between them compute spare rows on both sides.
    pub(super) fn balanced(&self, mut stage: Stage, effort: &mut Effort<'_>) -> (Stage, Cost) {
        let (mut cost, count) = (self.cost(&stage, effort), stage.edges.len() - 1);
        let mut rows = (stage.edges[count] / count as u64 / 2).max(2).next_power_of_two();
        while rows > 0 && effort.goes_on() {
            let mut strips: Vec<_> = (0..count).collect();
            strips.sort_by_key(|&strip| cost.peaks[strip]);
            let highest = strips.pop().expect("a stage has strips");
            let has_rows = stage.edges[highest + 1] - stage.edges[highest] > rows;
            let better = strips.into_iter().take(3).filter(|_| has_rows).find_map(|taker| {
                let mut moved = stage.clone();
                if taker < highest {
                    moved.edges[taker + 1..=highest].iter_mut().for_each(|edge| *edge += rows);
                } else {
                    moved.edges[highest + 1..=taker].iter_mut().for_each(|edge| *edge -= rows);
                }
                let new = self.cost(&moved, effort);
                (new.ranking() < cost.ranking()).then_some((moved, new))
            });
            match better {
                Some(better) => (stage, cost) = better,
                None => rows /= 2,
            }
        }
        (stage, cost)
    }
}
