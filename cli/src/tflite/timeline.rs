//! When each tensor of a model is live, as the runtime's `micro_allocation_info.cc` sees it.
//!
//! Operators take one step each. The steps of a subgraph follow the operator that runs it, whose
//! own operands stay live throughout. Values pass in and out of a subgraph, and from one turn of a
//! loop to the next, only through those operands. Two steps come before the first operator:
//! [`LOADING`] and [`FILLING`].

use super::contents::{Contents, Node, Tensor};
use super::distance::distances;
use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::target::Libraries;
use std::ops::Range;
use tensorheap::plan::Overlap;

/// The step in which the runtime holds all the tensors that no running operator names.
pub(crate) const LOADING: i64 = -2;
/// The step in which the application fills the inputs. It matters only if one is never read.
pub(super) const FILLING: i64 = -1;

/// How deep subgraphs may call each other.
const MAX_DEPTH: usize = 64;
/// How many steps and operands the repeated calls of subgraphs may add.
const MAX_REPEATED_WORK: usize = 20_000_000;

/// A model's activations, for one order of its main subgraph.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    /// The tensors that need arena space, with no offsets. They are the same in every order.
    pub(crate) entries: Vec<Entry>,
    /// The index of each entry's tensor, in rising order.
    pub(crate) tensors: Vec<usize>,
    /// The operators of each subgraph, in the order in which they run.
    pub(super) runs: Vec<Vec<Run>>,
    /// A tensor that is read before anything has written it.
    pub(super) unwritten: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Run {
    /// The operator's index in the file.
    pub(super) operator: usize,
    /// From the first time that it runs to the last. `None` if it never does.
    pub(super) steps: Option<Range<i64>>,
}

/// The operator that a step belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) subgraph: usize,
    /// Its index in the subgraph once that has this timeline's order.
    pub(crate) index: usize,
    /// An index into [`Contents::kinds`].
    pub(crate) kind: usize,
}

impl Timeline {
    /// `order` lists the operators of the main subgraph.
    pub(super) fn new(model: &Contents, order: impl Iterator<Item = usize>) -> Result<Self> {
        let not_run = |operator| Run { operator, steps: None };
        let mut runs = vec![order.map(not_run).collect::<Vec<_>>()];
        let callees = model.subgraphs[1..].iter();
        runs.extend(callees.map(|callee| (0..callee.operators.len()).map(not_run).collect()));
        let mut walk = Walk::new(model, runs);
        walk.subgraph(0)?;

        let (mut entries, mut tensors) = (Vec::new(), Vec::new());
        let activations = model.tensors.iter().zip(walk.lifetimes).enumerate();
        for (index, (tensor, lifetime)) in activations.filter(|(_, (it, _))| it.is_activation()) {
            let entry = entry(model, index, lifetime.unwrap_or(LOADING..FILLING))?;
            if tensor.elements > 0 {
                entries.push(entry);
                tensors.push(index);
            }
        }
        // Unless something dies before the first operator, the earlier steps make no difference.
        if entries.iter().all(|entry| entry.lifetime.end > 0) {
            entries.iter_mut().for_each(|entry| entry.lifetime.start = entry.lifetime.start.max(0));
        }
        Ok(Self { entries, tensors, runs: walk.runs, unwritten: walk.unwritten })
    }

    /// The operators of the main subgraph, unless they are in the order of the file.
    pub(crate) fn new_order(&self) -> Option<Vec<usize>> {
        let order = self.runs[0].iter().map(|run| run.operator);
        (!order.clone().is_sorted()).then(|| order.collect())
    }

    pub(super) fn entry_of(&self, tensor: usize) -> Option<usize> {
        self.tensors.binary_search(&tensor).ok()
    }

    /// Every operator in the model, with the steps in which its scratch is live.
    pub(super) fn nodes<'m>(
        &self,
        model: &'m Contents,
    ) -> impl Iterator<Item = (Node<'m>, Range<i64>)> {
        self.runs.iter().enumerate().flat_map(move |(subgraph, runs)| {
            runs.iter().map(move |run| {
                (model.node(subgraph, run.operator), run.steps.clone().unwrap_or(LOADING..FILLING))
            })
        })
    }

    /// Each operator with the first step in which it runs. The main subgraph's come first.
    pub(crate) fn positions(&self, model: &Contents) -> impl Iterator<Item = (i64, Position)> {
        self.runs.iter().enumerate().flat_map(move |(subgraph, runs)| {
            runs.iter().enumerate().filter_map(move |(index, run)| {
                let kind = model.node(subgraph, run.operator).operator.kind;
                Some((run.steps.as_ref()?.start, Position { subgraph, index, kind }))
            })
        })
    }

    /// The entries that may share bytes on `libraries`: an output of the main subgraph, and an
    /// input that nothing needs after that operator.
    pub(crate) fn overlaps(&self, model: &Contents, libraries: Libraries) -> Vec<Overlap> {
        let mut is_kept = vec![false; model.tensors.len()];
        model.subgraphs[0].outputs.iter().for_each(|&tensor| is_kept[tensor] = true);
        let mut overlaps = Vec::new();
        for (node, steps) in self.nodes(model).take(self.runs[0].len()) {
            overlaps.extend(distances(node, libraries).into_iter().filter_map(
                |(tensor, distance)| {
                    let (input, output) =
                        (self.entry_of(tensor)?, self.entry_of(node.operator.outputs[0])?);
                    let is_handed_over = self.entries[input].lifetime.end == steps.start + 1
                        && self.entries[output].lifetime.start == steps.start;
                    (is_handed_over && !is_kept[tensor] && input != output)
                        .then_some(Overlap::new(input, output, distance))
                },
            ));
        }
        overlaps
    }
}

pub(super) fn entry(model: &Contents, index: usize, lifetime: Range<i64>) -> Result<Entry> {
    let tensor = &model.tensors[index];
    let named = |cause| Error::bad_input(format_args!("{} {cause}", model.mention_tensor(index)));
    let entry = Entry::new(index.to_string(), lifetime, size(tensor).map_err(named)?);
    Ok(Entry { name: tensor.name.as_str().into(), ..entry })
}

fn size(tensor: &Tensor) -> Result<u64, &'static str> {
    let (element, _) = tensor.element().ok_or("has an element type with no fixed size")?;
    tensor.shape.iter().try_fold(element, |size, &dimension| {
        let dimension = u64::try_from(dimension).map_err(|_| "has a negative dimension")?;
        size.checked_mul(dimension).ok_or("has a size that overflows 64 bits")
    })
}

struct Walk<'m> {
    model: &'m Contents,
    lifetimes: Vec<Option<Range<i64>>>,
    runs: Vec<Vec<Run>>,
    unwritten: Option<usize>,
    /// For each tensor, whether an operator or the caller reads it.
    is_read: Vec<bool>,
    /// For each subgraph, whether it has steps of its own. One with no activations has none, so
    /// the usual `CALL_ONCE` leaves each later step with the number of its operator.
    has_steps: Vec<bool>,
    visited: Vec<bool>,
    /// The subgraphs that are running.
    path: Vec<usize>,
    /// The next step.
    now: i64,
    repeated_work: usize,
}

fn takes_space(tensor: &Tensor) -> bool {
    tensor.is_activation() && tensor.elements > 0
}

impl<'m> Walk<'m> {
    fn new(model: &'m Contents, runs: Vec<Vec<Run>>) -> Self {
        let mut is_read = vec![false; model.tensors.len()];
        let inputs = model.nodes().flat_map(|node| node.operator.inputs.iter().flatten());
        let outputs = model.subgraphs.iter().flat_map(|subgraph| &subgraph.outputs);
        inputs.chain(outputs).for_each(|&tensor| is_read[tensor] = true);
        let has_steps = model.subgraphs.iter().enumerate().map(|(index, subgraph)| {
            index == 0 || model.tensors[subgraph.tensors.clone()].iter().any(takes_space)
        });
        Self {
            model,
            lifetimes: vec![None; model.tensors.len()],
            runs,
            unwritten: None,
            is_read,
            has_steps: has_steps.collect(),
            visited: vec![false; model.subgraphs.len()],
            path: Vec::new(),
            now: 0,
            repeated_work: 0,
        }
    }

    /// Keeps `tensor` live until now. If it is new, it lives from `start`.
    fn touch(&mut self, tensor: usize, start: i64) {
        self.lifetimes[tensor].get_or_insert(start..start).end = self.now;
    }

    fn read(&mut self, tensor: usize) {
        if self.lifetimes[tensor].is_none() && takes_space(&self.model.tensors[tensor]) {
            self.unwritten.get_or_insert(tensor);
        }
        self.touch(tensor, LOADING);
    }

    fn enter(&mut self, index: usize) -> Result<()> {
        let subgraph = &self.model.subgraphs[index];
        if std::mem::replace(&mut self.visited[index], true) {
            let operands = subgraph
                .operators
                .iter()
                .map(|op| 1 + op.inputs.len() + op.outputs.len() + op.intermediates.len());
            self.repeated_work +=
                1 + subgraph.inputs.len() + subgraph.outputs.len() + operands.sum::<usize>();
        }
        if self.path.contains(&index)
            || self.path.len() == MAX_DEPTH
            || self.repeated_work > MAX_REPEATED_WORK
        {
            let name = self.model.mention_subgraph(index);
            return Err(Error::refused(format_args!(
                "{name} runs itself, or is nested or repeated too much to plan"
            )));
        }
        self.path.push(index);
        Ok(())
    }

    fn subgraph(&mut self, index: usize) -> Result<()> {
        self.enter(index)?;
        let (subgraph, stride) = (&self.model.subgraphs[index], i64::from(self.has_steps[index]));
        // An input that nothing reads is dead before the first operator, so it needs a step of its own.
        let is_unread =
            |&tensor: &usize| !self.is_read[tensor] && takes_space(&self.model.tensors[tensor]);
        let has_filling_step = subgraph.inputs.iter().any(is_unread);
        if has_filling_step && index == 0 {
            self.now = FILLING;
        }
        let first = self.now;
        self.now += stride;
        subgraph.inputs.iter().for_each(|&tensor| self.touch(tensor, first));

        for position in 0..subgraph.operators.len() {
            if position > 0 || has_filling_step {
                self.now += stride;
            }
            let (step, run) = (self.now - 1, &mut self.runs[index][position]);
            run.steps.get_or_insert(step..step).end = self.now;
            let operator = &subgraph.operators[run.operator];
            operator.attributes.calls().iter().try_for_each(|&callee| self.subgraph(callee))?;
            operator.inputs.iter().flatten().for_each(|&tensor| self.read(tensor));
            let written = operator.outputs.iter().chain(&operator.intermediates);
            written.for_each(|&tensor| self.touch(tensor, step));
        }
        subgraph.outputs.iter().for_each(|&tensor| self.read(tensor));
        self.path.pop();
        Ok(())
    }
}
