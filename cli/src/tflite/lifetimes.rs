//! When each tensor of a model is live.
//!
//! Operators take one step each, in file order. The steps of a subgraph follow the operator that
//! runs it, whose own operands stay live throughout. Values pass in and out of a subgraph, and from
//! one turn of a loop to the next, only through those operands.

use super::{Contents, Tensor};
use crate::entry::Entry;
use crate::error::{Error, Result};
use std::ops::Range;

/// How deep subgraphs may call each other.
const MAX_DEPTH: usize = 64;
/// How many steps and operands the repeated calls of subgraphs may add.
const MAX_REPEATED_WORK: usize = 20_000_000;

/// The fields of [`Model`](super::Model) that have the same names.
pub(super) struct Lifetimes {
    pub(super) entries: Vec<Entry>,
    pub(super) planned: Vec<usize>,
    pub(super) scratch_steps: Vec<i64>,
}

pub(super) fn of(model: &Contents) -> Result<Lifetimes> {
    let mut walk = Walk {
        model,
        lifetimes: vec![None; model.tensors.len()],
        visited: vec![false; model.subgraphs.len()],
        path: Vec::new(),
        now: 0,
        repeated_work: 0,
        scratch_steps: Vec::new(),
    };
    walk.subgraph(0)?;
    if let Some(index) = walk.visited.iter().position(|visited| !visited) {
        return Err(Error::refused(format_args!(
            "{} is not run by any IF, WHILE or CALL_ONCE operator, so its lifetimes are unknown",
            model.subgraphs[index].mention(index)
        )));
    }

    let (mut entries, mut planned) = (Vec::new(), Vec::new());
    for (index, (tensor, lifetime)) in model.tensors.iter().zip(walk.lifetimes).enumerate() {
        // The runtime keeps a variable in its persistent part, unless a plan places it.
        let is_placed = || model.embedded.as_ref().is_some_and(|offsets| offsets[index].is_some());
        let lifetime =
            if tensor.is_variable { is_placed().then_some(0..walk.now) } else { lifetime };
        let Some(lifetime) = lifetime.filter(|_| tensor.is_variable || !tensor.is_constant) else {
            continue;
        };
        let mut entry = Entry::new(index.to_string(), lifetime, 0);
        entry.name = tensor.name.as_str().into();
        let named = |cause| {
            Error::bad_input(format_args!(
                "tensor {index} ({}) {cause}",
                crate::error::quoted(&tensor.name)
            ))
        };
        entry.size = size(tensor).map_err(named)?;
        if entry.size > 0 {
            entries.push(entry);
            planned.push(index);
        }
    }
    Ok(Lifetimes { entries, planned, scratch_steps: walk.scratch_steps })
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
    visited: Vec<bool>,
    /// The subgraphs that are running.
    path: Vec<usize>,
    /// The next step.
    now: i64,
    repeated_work: usize,
    scratch_steps: Vec<i64>,
}

impl Walk<'_> {
    /// Keeps `tensor` live until now. If it is new, it lives from `start`.
    fn touch(&mut self, tensor: usize, start: i64) {
        self.lifetimes[tensor].get_or_insert(start..start).end = self.now;
    }

    fn subgraph(&mut self, index: usize) -> Result<()> {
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
            let name = subgraph.mention(index);
            return Err(Error::refused(format_args!(
                "{name} runs itself, or is nested or repeated too much to plan"
            )));
        }
        self.path.push(index);

        let first = self.now;
        self.now += 1;
        subgraph.inputs.iter().for_each(|&tensor| self.touch(tensor, first));
        for (position, operator) in subgraph.operators.iter().enumerate() {
            self.now += i64::from(position > 0);
            let step = self.now - 1;
            let takes_scratch = self.model.kinds[operator.kind].takes_scratch();
            self.scratch_steps.extend(takes_scratch.then_some(step));
            operator.calls.iter().try_for_each(|&callee| self.subgraph(callee))?;
            // What is read before anything writes it must be there from the very start.
            operator.inputs.iter().flatten().for_each(|&tensor| self.touch(tensor, 0));
            operator
                .outputs
                .iter()
                .chain(&operator.intermediates)
                .for_each(|&tensor| self.touch(tensor, step));
        }
        subgraph.outputs.iter().for_each(|&tensor| self.touch(tensor, first));
        self.path.pop();
        Ok(())
    }
}
