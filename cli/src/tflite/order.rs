//! Looks for an order of the main subgraph's operators that keeps fewer bytes live.

use super::Model;
use super::contents::Node;
use super::distance::distances;
use super::op::Op;
use super::persistent::resource_names;
use super::timeline::{FILLING, Timeline};
use crate::target::{Libraries, Targets};
use std::collections::{BTreeSet, HashMap};
use tensorheap::arena::{ElementType::U8, TensorId};
use tensorheap::graph::{Graph, Operator};

impl Model {
    /// The timeline of a better order, if reordering is safe and finds one.
    pub(crate) fn reordered(&self, libraries: Libraries, targets: Targets) -> Option<Timeline> {
        if self.contents.has_fixed_order || self.timeline.unwritten.is_some() {
            return None;
        }
        let mut builder = Builder::new(self)?;
        let operators = self.contents.subgraphs[0].operators.len();
        for (node, steps) in self.timeline.nodes(&self.contents).take(operators) {
            let scratch = super::footprint::most_scratch(node, targets);
            builder.add(node, steps.start, libraries, scratch.try_into().ok()?);
        }
        let schedule = builder.graph.schedule().ok()?;
        let order = schedule.order().iter().map(|operator| operator.index());
        Timeline::new(&self.contents, order).ok().filter(|timeline| timeline.new_order().is_some())
    }
}

/// Describes the main subgraph as a [`Graph`].
///
/// A graph keeps the users of a state tensor in order around each write to it. So whatever else
/// ties operators together becomes an empty state tensor: variables, handles and resources.
struct Builder<'m> {
    model: &'m Model,
    graph: Graph,
    /// For each tensor of the main subgraph. An activation that takes space is not state.
    ids: Vec<TensorId>,
    resource_names: HashMap<usize, &'m str>,
    resources: HashMap<&'m str, TensorId>,
    /// Every operator reads this, so nothing moves past one that writes it.
    barrier: TensorId,
}

impl<'m> Builder<'m> {
    fn new(model: &'m Model) -> Option<Self> {
        let (main, mut graph) = (&model.contents.subgraphs[0], Graph::new());
        graph.set_reordering(true);
        let inputs: BTreeSet<_> = main.inputs.iter().collect();
        let mut ids = Vec::new();
        for tensor in main.tensors.clone() {
            let entry = model.timeline.entry_of(tensor).map(|entry| &model.timeline.entries[entry]);
            ids.push(match entry.filter(|entry| entry.lifetime.end > FILLING + 1) {
                Some(entry) if inputs.contains(&tensor) => {
                    graph.input("", U8, &[entry.size.try_into().ok()?])
                }
                Some(entry) => graph.tensor("", U8, &[entry.size.try_into().ok()?]),
                None => graph.state("", U8, &[0]),
            });
        }
        main.outputs.iter().for_each(|&tensor| graph.output(ids[tensor]));
        let (barrier, resource_names) =
            (graph.state("", U8, &[0]), resource_names(&model.contents));
        Some(Self { model, graph, ids, resource_names, resources: HashMap::new(), barrier })
    }

    /// Appends the operator that runs at `step` in the order of the file.
    fn add(&mut self, node: Node<'_>, step: i64, libraries: Libraries, scratch: usize) {
        let timeline = &self.model.timeline;
        let mut reads: BTreeSet<_> = node.operator.inputs.iter().flatten().copied().collect();
        let mut writes: BTreeSet<_> =
            node.operator.outputs.iter().chain(&node.operator.intermediates).copied().collect();
        // A kernel changes the variables that it is given as inputs.
        writes.extend(reads.iter().filter(|&&tensor| node.model.tensors[tensor].is_variable));

        // An output has one partner in a graph, so prefer an input that dies here.
        let mut operator = Operator::new("").scratch(self.graph.tensor("", U8, &[scratch]));
        let last_use = |tensor| Some(timeline.entries[timeline.entry_of(tensor)?].lifetime.end - 1);
        let partners =
            distances(node, libraries).into_iter().filter(|&(input, _)| last_use(input).is_some());
        if let Some((input, distance)) =
            partners.min_by_key(|&(input, _)| last_use(input) != Some(step))
        {
            let output = node.operator.outputs[0];
            reads.remove(&input);
            writes.remove(&output);
            operator = operator.overlapping(
                self.ids[input],
                self.ids[output],
                distance.try_into().unwrap_or(usize::MAX),
            );
        }
        operator =
            operator.reads(reads.iter().map(|&tensor| self.ids[tensor])).reads([self.barrier]);
        operator = operator.writes(writes.iter().map(|&tensor| self.ids[tensor]));

        let resource = self.resource(node);
        self.graph.operator(match (node.op(), resource) {
            (Some(Op::READ_VARIABLE), Some(resource)) => operator.reads([resource]),
            (Some(Op::ASSIGN_VARIABLE), Some(resource)) => operator.writes([resource]),
            // These have effects that their operands do not show.
            (
                None
                | Some(
                    Op::READ_VARIABLE
                    | Op::ASSIGN_VARIABLE
                    | Op::IF
                    | Op::WHILE
                    | Op::CALL_ONCE
                    | Op::CIRCULAR_BUFFER
                    | Op::TFLM_DECODE,
                ),
                _,
            ) => operator.writes([self.barrier]),
            _ => operator,
        });
    }

    /// The state that stands for the resource variable whose handle is the operator's first input.
    fn resource(&mut self, node: Node<'_>) -> Option<TensorId> {
        let name = self.resource_names.get(node.operator.inputs.first()?.as_ref()?)?;
        Some(*self.resources.entry(name).or_insert_with(|| self.graph.state("", U8, &[0])))
    }
}
