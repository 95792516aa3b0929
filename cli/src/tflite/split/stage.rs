//! A run of operators, repeated on horizontal strips of its tensors.

use super::Splitter;
use super::rows::{RowOperator, Rows};
use crate::sharing::View;
use std::ops::Range;

/// The most inputs that the runtime's `CONCATENATION` takes.
const MAX_JOINED: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stage {
    pub(super) operators: Range<usize>,
    /// Where the strips meet, from 0 to the height of the lowest of the stage's results.
    pub(super) edges: Vec<u64>,
    /// Whether the strips run from the bottom of the image to the top.
    pub(super) is_reversed: bool,
}

/// Some rows of one of the model's tensors.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub(super) tensor: usize,
    pub(super) rows: Rows,
    /// Whether it is that tensor itself: an input or a result of the stage.
    pub(super) is_original: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Cut,
    /// One of the model's operators.
    Run(usize),
    Join,
}

pub(super) struct Step {
    pub(super) work: Work,
    /// Indices of values. For a run, one for each input that is cut.
    pub(super) inputs: Vec<usize>,
    pub(super) output: usize,
}

/// What runs in place of a stage's operators.
#[derive(Default)]
pub(super) struct Program {
    pub(super) values: Vec<Value>,
    pub(super) steps: Vec<Step>,
    /// The steps of each strip, from the top of the image down.
    pub(super) strips: Vec<Range<usize>>,
    pub(super) views: Vec<View>,
}

impl Splitter<'_> {
    /// The outputs of `operators` that are needed after them, or by nothing.
    pub(super) fn results(&self, operators: Range<usize>) -> impl Iterator<Item = usize> {
        let end = operators.end;
        operators.filter_map(move |index| {
            let output = self.row_operator(index).output;
            let last_use = self.lives[output].end - 1;
            (last_use >= end || last_use == index).then_some(output)
        })
    }

    pub(super) fn row_operator(&self, index: usize) -> &RowOperator {
        self.row_operators[index].as_ref().expect("a stage has only such operators")
    }

    pub(super) fn program(&self, stage: &Stage) -> Program {
        let mut builder = Builder {
            splitter: self,
            operators: stage.operators.clone(),
            program: Program::default(),
            early: Vec::new(),
            originals: Vec::new(),
        };
        let results: Vec<_> = self.results(stage.operators.clone()).collect();
        let (count, height) = (stage.edges.len() - 1, stage.edges[stage.edges.len() - 1]);
        let mut pieces = vec![vec![0; count]; results.len()];
        let mut strips = vec![0..0; count];
        for turn in 0..count {
            let strip = if stage.is_reversed { count - 1 - turn } else { turn };
            let own = results.iter().map(|&tensor| {
                let row = |edge: usize| stage.edges[edge] * self.height(tensor) / height;
                (tensor, Rows { start: row(strip), end: row(strip + 1) })
            });
            let start = builder.program.steps.len();
            for (pieces, piece) in pieces.iter_mut().zip(builder.strip(&own.collect::<Vec<_>>())) {
                pieces[strip] = piece;
            }
            strips[strip] = start..builder.program.steps.len();
        }
        results.into_iter().zip(pieces).for_each(|(tensor, pieces)| builder.join(tensor, pieces));
        builder.finish(strips)
    }
}

struct Builder<'s> {
    splitter: &'s Splitter<'s>,
    operators: Range<usize>,
    program: Program,
    /// The cuts that are views of the stage's inputs. They cost nothing, and once all are taken,
    /// the rows of those inputs die strip by strip.
    early: Vec<Step>,
    /// The values that are the stage's inputs.
    originals: Vec<usize>,
}

impl Builder<'_> {
    fn value(&mut self, tensor: usize, rows: Rows, is_original: bool) -> usize {
        self.program.values.push(Value { tensor, rows, is_original });
        self.program.values.len() - 1
    }

    fn original(&mut self, tensor: usize) -> usize {
        let known =
            self.originals.iter().find(|&&value| self.program.values[value].tensor == tensor);
        known.copied().unwrap_or_else(|| {
            let value =
                self.value(tensor, Rows { start: 0, end: self.splitter.height(tensor) }, true);
            self.originals.push(value);
            value
        })
    }

    /// The place of `part` inside `whole`, if it is aligned as kernels expect.
    fn view(&self, part: usize, whole: usize) -> Option<View> {
        let [inner, outer] = [part, whole].map(|value| self.program.values[value]);
        let offset = (inner.rows.start - outer.rows.start) * self.splitter.row_bytes(inner.tensor);
        offset.is_multiple_of(self.splitter.settings.unit).then_some(View { part, whole, offset })
    }

    /// A value with just these rows of `source`. Values from `first` on are of the present strip.
    fn cut(&mut self, source: usize, rows: Rows, first: usize) -> usize {
        let Value { tensor, is_original, .. } = self.program.values[source];
        let has_rows = |&value: &usize| {
            let value = self.program.values[value];
            value.tensor == tensor && value.rows == rows
        };
        if let Some(known) =
            [source].into_iter().chain(first..self.program.values.len()).find(has_rows)
        {
            return known;
        }
        let output = self.value(tensor, rows, false);
        let is_early = is_original && self.view(output, source).is_some();
        let steps = if is_early { &mut self.early } else { &mut self.program.steps };
        steps.push(Step { work: Work::Cut, inputs: vec![source], output });
        output
    }

    /// Adds the steps that make the rows `own` of each result, and returns those pieces.
    fn strip(&mut self, own: &[(usize, Rows)]) -> Vec<usize> {
        let (splitter, operators) = (self.splitter, self.operators.clone());
        // The position in the stage of the operator that makes a tensor, if one there does.
        let maker = |tensor: usize| splitter.makers[tensor]?.checked_sub(operators.start);
        let mut needed: Vec<Option<Rows>> = vec![None; operators.len()];
        own.iter().for_each(|&(tensor, rows)| {
            needed[maker(tensor).expect("it is a result")] = Some(rows)
        });
        let mut runs = Vec::with_capacity(operators.len());
        for index in operators.clone().rev() {
            let operator = splitter.row_operator(index);
            let rows = needed[index - operators.start].expect("it is a result, or it is read");
            let (read, made) = operator.run_for(rows);
            for position in operator.cut.iter().filter_map(|&tensor| maker(tensor)) {
                needed[position] = Some(needed[position].map_or(read, |rows| rows.hull(read)));
            }
            runs.push((index, read, made));
        }

        let (first, mut outputs, mut pieces) = (self.program.values.len(), Vec::new(), Vec::new());
        for (index, read, made) in runs.into_iter().rev() {
            let operator = splitter.row_operator(index);
            let mut input = |&tensor: &usize| {
                let source = maker(tensor).map_or_else(|| self.original(tensor), |at| outputs[at]);
                self.cut(source, read, first)
            };
            let inputs = operator.cut.iter().map(&mut input).collect();
            let output = self.value(operator.output, made, false);
            self.program.steps.push(Step { work: Work::Run(index), inputs, output });
            outputs.push(output);
            if let Some(&(_, rows)) = own.iter().find(|&&(tensor, _)| tensor == operator.output) {
                pieces.push(self.cut(output, rows, first));
            }
        }
        pieces
    }

    fn join(&mut self, tensor: usize, mut pieces: Vec<usize>) {
        while pieces.len() > 1 {
            let inputs: Vec<_> = pieces.drain(..pieces.len().min(MAX_JOINED)).collect();
            let end = self.program.values[inputs[inputs.len() - 1]].rows.end;
            let output = self.value(tensor, Rows { start: 0, end }, pieces.is_empty());
            self.program.steps.push(Step { work: Work::Join, inputs, output });
            pieces.insert(0, output);
        }
    }

    fn finish(mut self, strips: Vec<Range<usize>>) -> Program {
        let shift = self.early.len();
        self.program.steps.splice(..0, self.early.drain(..));
        self.program.strips =
            strips.into_iter().map(|it| it.start + shift..it.end + shift).collect();
        // Pieces come first, as in `Model::views`.
        let steps = |work| self.program.steps.iter().filter(move |step| step.work == work);
        let pieces =
            steps(Work::Join).flat_map(|it| it.inputs.iter().map(|&part| (part, it.output)));
        let cuts = steps(Work::Cut).map(|step| (step.output, step.inputs[0]));
        self.program.views =
            pieces.chain(cuts).filter_map(|(part, whole)| self.view(part, whole)).collect();
        self.program
    }
}
