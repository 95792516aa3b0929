//! Checks what the operators read and write, and finds which must run before which.

use super::builder::Kind;
use super::tensors::{Resolved, Tensors};
use super::{Graph, GraphError, Operator};
use crate::arena::TensorId;
use crate::arena::conflict::{Access, first_conflict};
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

/// A tensor that is written through `n` views makes each of its readers depend on `n` writers, which
/// can take quadratic time and memory. This limits the sum of `n - 1` over all reads.
const MAX_EXTRA_PARTS: usize = 10_000_000;

/// The operator at index `to` must run after the one at `from`, because of `tensor`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub(super) from: usize,
    pub(super) to: usize,
    tensor: TensorId,
}

/// Checks the operators and the order that they were given in, and returns their dependencies.
pub(super) fn edges(graph: &Graph, tensors: &Tensors) -> Result<Vec<Edge>, GraphError> {
    let mut flow =
        Flow { graph, tensors, writes: BTreeMap::new(), edges: Vec::new(), extra_parts: 0 };
    for (index, operator) in graph.operators.iter().enumerate() {
        flow.check_pairs(operator)?;
        flow.check_state(operator)?;
        for id in operator.results() {
            flow.write(id, index, false)?;
        }
        for &id in &operator.scratch {
            flow.write(id, index, true)?;
        }
    }
    for (index, operator) in graph.operators.iter().enumerate() {
        for id in operator.needed() {
            flow.read(id, Some(index))?;
        }
    }
    for id in tensors.ids().filter(|&id| tensors[id].is_output) {
        flow.read(id, None)?;
    }
    if let Some(&early) = flow.edges.iter().find(|edge| edge.from >= edge.to) {
        return Err(flow.explain(early));
    }
    flow.order_state();
    Ok(flow.edges)
}

#[derive(Clone, Copy)]
struct Write {
    end: usize,
    operator: usize,
    is_scratch: bool,
}

struct Flow<'g> {
    graph: &'g Graph,
    tensors: &'g Tensors,
    /// The writes to computed tensors, which are disjoint, by whole tensor and first byte.
    writes: BTreeMap<(TensorId, usize), Write>,
    edges: Vec<Edge>,
    extra_parts: usize,
}

impl Flow<'_> {
    fn operator_name(&self, index: usize) -> String {
        self.graph.operators[index].name.clone()
    }

    fn check_pairs(&self, operator: &Operator) -> Result<(), GraphError> {
        let signature =
            |id: TensorId| (self.graph.tensors[id.index()].element, self.tensors[id].bytes.len());
        let sources = operator.pairs.iter().map(|pair| pair.0);
        for source in sources.chain(operator.overlaps.iter().map(|pair| pair.0)) {
            if self.tensors[source].kind == Kind::Constant {
                return Err(GraphError::NotInArena { tensor: self.graph.name(source) });
            }
        }
        for &(source, result) in &operator.pairs {
            if signature(source) != signature(result) {
                let (source, result) = (self.graph.name(source), self.graph.name(result));
                return Err(GraphError::UnequalPair {
                    source,
                    result,
                    operator: operator.name.clone(),
                });
            }
        }
        Ok(())
    }

    /// State that an operator changes must overlap none of its other operands.
    fn check_state(&self, operator: &Operator) -> Result<(), GraphError> {
        let copied = operator.pairs.iter().filter(|(source, result)| source != result);
        let reads = operator.read().chain(copied.map(|&(source, _)| source));
        let uses = reads.map(|id| (id, false)).chain(operator.results().map(|id| (id, true)));
        let access = |(tensor, is_changed): (TensorId, bool)| {
            let Resolved { whole, ref bytes, kind, .. } = self.tensors[tensor];
            (kind == Kind::State).then(|| Access {
                tensor,
                space: whole,
                bytes: bytes.clone(),
                is_changed,
            })
        };
        match first_conflict(&mut uses.filter_map(access).collect::<Vec<_>>()) {
            Some((id, _)) => Err(GraphError::StateConflict {
                tensor: self.graph.name(id),
                operator: operator.name.clone(),
            }),
            None => Ok(()),
        }
    }

    /// The writes that overlap `id`, from the top down, each with its first byte.
    fn writes_to(&self, id: TensorId) -> impl Iterator<Item = (usize, Write)> {
        let (whole, bytes) = (self.tensors[id].whole, &self.tensors[id].bytes);
        let below = self.writes.range((whole, 0)..(whole, bytes.end)).rev();
        let below = below.map(|(&(_, start), &write)| (start, write));
        below.take_while(|(_, write)| write.end > bytes.start && !bytes.is_empty())
    }

    fn write(&mut self, id: TensorId, operator: usize, is_scratch: bool) -> Result<(), GraphError> {
        let target = &self.tensors[id];
        let names = || (self.graph.name(id), self.operator_name(operator));
        if matches!(target.kind, Kind::Input | Kind::Constant) {
            let (tensor, operator) = names();
            return Err(GraphError::ReadOnly { tensor, operator });
        }
        if target.kind == Kind::State && is_scratch {
            let (tensor, operator) = names();
            return Err(GraphError::SharedScratch { tensor, operator });
        }
        if let Some((_, earlier)) = self.writes_to(id).next() {
            let ((tensor, second), first) = (names(), self.operator_name(earlier.operator));
            return Err(GraphError::WrittenTwice { tensor, first, second });
        }
        if target.kind == Kind::Computed && !target.bytes.is_empty() {
            let write = Write { end: target.bytes.end, operator, is_scratch };
            self.writes.insert((target.whole, target.bytes.start), write);
        }
        Ok(())
    }

    /// Links `reader`, an operator or else the caller, to the writers of `id`.
    fn read(&mut self, id: TensorId, reader: Option<usize>) -> Result<(), GraphError> {
        if self.tensors[id].kind != Kind::Computed {
            return Ok(());
        }
        self.extra_parts += self.writes_to(id).skip(1).count();
        if self.extra_parts > MAX_EXTRA_PARTS {
            return Err(GraphError::TooManyParts { tensor: self.graph.name(id) });
        }
        let mut edges = core::mem::take(&mut self.edges);
        let mut missing = self.tensors[id].bytes.clone();
        for (start, write) in self.writes_to(id) {
            if write.is_scratch {
                let (tensor, operator) = (self.graph.name(id), self.operator_name(write.operator));
                return Err(GraphError::SharedScratch { tensor, operator });
            }
            if write.end >= missing.end {
                missing.end = start;
            }
            edges.extend(reader.map(|to| Edge { from: write.operator, to, tensor: id }));
        }
        self.edges = edges;
        if missing.is_empty() {
            return Ok(());
        }
        let reader = reader.map(|index| self.operator_name(index));
        Err(GraphError::NeverWritten { tensor: self.graph.name(id), reader })
    }

    /// The error for an edge that points backwards: a cycle if there is one, as no order helps then.
    fn explain(&self, early: Edge) -> GraphError {
        match find_cycle(self.graph.operators.len(), &self.edges) {
            Some(edge) => GraphError::Cycle {
                tensor: self.graph.name(edge.tensor),
                operator: self.operator_name(edge.to),
            },
            None => GraphError::ReadBeforeWritten {
                tensor: self.graph.name(early.tensor),
                reader: self.operator_name(early.to),
                writer: self.operator_name(early.from),
            },
        }
    }

    /// Keeps each use of a state tensor on its side of every write to it.
    fn order_state(&mut self) {
        // For each state tensor, its last writer and the readers since.
        let mut users = BTreeMap::<TensorId, (Option<usize>, Vec<usize>)>::new();
        for (to, operator) in self.graph.operators.iter().enumerate() {
            let reads = operator.needed().map(|id| (id, false));
            for (id, writes) in reads.chain(operator.results().map(|id| (id, true))) {
                if self.tensors[id].kind != Kind::State {
                    continue;
                }
                let (writer, readers) = users.entry(self.tensors[id].whole).or_default();
                let edge = |from| (from != to).then_some(Edge { from, to, tensor: id });
                self.edges.extend(writer.and_then(edge));
                if writes {
                    self.edges.extend(readers.drain(..).filter_map(edge));
                    *writer = Some(to);
                } else {
                    readers.push(to);
                }
            }
        }
    }
}

/// An edge on a cycle, by depth-first search.
fn find_cycle(operators: usize, edges: &[Edge]) -> Option<Edge> {
    let mut unexplored = vec![Vec::new(); operators];
    for edge in edges {
        unexplored[edge.from].push(*edge);
    }
    let mut on_path = vec![false; operators];
    let mut path = Vec::new();
    for start in 0..operators {
        path.push(start);
        while let Some(&current) = path.last() {
            on_path[current] = true;
            match unexplored[current].pop() {
                Some(edge) if on_path[edge.to] => return Some(edge),
                Some(edge) => path.push(edge.to),
                None => {
                    on_path[current] = false;
                    path.pop();
                }
            }
        }
    }
    None
}
