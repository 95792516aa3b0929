//! Resolves each tensor to bytes of a *whole* tensor: one that is not a view.

use super::builder::{Attribute, Kind};
use super::{Graph, GraphError};
use crate::arena::{Memory, TensorId};
use alloc::vec::Vec;
use core::ops::{Index, Range};

#[derive(Clone, Debug)]
pub(super) struct Resolved {
    /// The whole tensor that has its bytes: itself, unless it is a view.
    pub(super) whole: TensorId,
    /// Its bytes within `whole`.
    pub(super) bytes: Range<usize>,
    /// The kind of `whole`.
    pub(super) kind: Kind,
    /// For a whole tensor, this covers its views too.
    pub(super) alignment: usize,
    pub(super) is_output: bool,
    /// For a whole tensor: it or a view of it is an output.
    pub(super) lasts: bool,
    /// For a whole tensor: the memory that it must be in.
    pub(super) memory: Option<Memory>,
}

impl Resolved {
    /// The arena bytes that a whole tensor takes.
    pub(super) fn footprint(&self) -> usize {
        self.bytes.end.next_multiple_of(self.alignment)
    }
}

/// A graph's tensors, with every id, size, view and alignment checked.
#[derive(Debug)]
pub(super) struct Tensors(Vec<Resolved>);

impl Index<TensorId> for Tensors {
    type Output = Resolved;

    fn index(&self, id: TensorId) -> &Resolved {
        &self.0[id.index()]
    }
}

impl Tensors {
    pub(super) fn resolve(graph: &Graph) -> Result<Self, GraphError> {
        if !graph.alignment.is_power_of_two() {
            return Err(GraphError::BadAlignment { alignment: graph.alignment, tensor: None });
        }
        let mut tensors = Self(Vec::with_capacity(graph.tensors.len()));
        for _ in &graph.tensors {
            tensors.0.push(tensors.resolve_next(graph)?);
        }
        for &(id, attribute) in &graph.attributes {
            tensors.apply(graph, id, attribute)?;
        }
        for id in graph.operators.iter().flat_map(|operator| operator.operands()) {
            tensors.get(id)?;
        }
        for id in tensors.ids() {
            let Resolved { whole, ref bytes, alignment, .. } = tensors[id];
            if bytes.start % alignment != 0 {
                return Err(GraphError::BadView {
                    tensor: graph.name(id),
                    base: graph.name(whole),
                });
            }
            tensors.raise_alignment(whole, alignment);
        }
        tensors.check_total(graph)?;
        Ok(tensors)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = TensorId> + use<> {
        (0..self.len()).map(TensorId::new)
    }

    /// The whole tensors that are not constants.
    pub(super) fn in_arena(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].whole == id && self[id].kind != Kind::Constant)
    }

    fn get(&self, id: TensorId) -> Result<&Resolved, GraphError> {
        self.0.get(id.index()).ok_or(GraphError::UnknownTensor(id))
    }

    fn resolve_next(&self, graph: &Graph) -> Result<Resolved, GraphError> {
        let id = TensorId::new(self.len());
        let declared = &graph.tensors[id.index()];
        let size = declared.element.size_of(&declared.shape);
        let size = size.ok_or_else(|| GraphError::Overflow { tensor: graph.name(id) })?;
        let (whole, start, kind, alignment) = match declared.kind {
            Kind::View { base: base_id, offset } => {
                let base = self.get(base_id)?;
                if offset.checked_add(size).is_none_or(|end| end > base.bytes.len()) {
                    let (tensor, base) = (graph.name(id), graph.name(base_id));
                    return Err(GraphError::BadView { tensor, base });
                }
                (base.whole, base.bytes.start + offset, base.kind, 1)
            }
            kind => (id, 0, kind, graph.alignment),
        };
        let (bytes, alignment) = (start..start + size, alignment.max(declared.element.size()));
        Ok(Resolved { whole, bytes, kind, alignment, is_output: false, lasts: false, memory: None })
    }

    fn apply(
        &mut self,
        graph: &Graph,
        id: TensorId,
        attribute: Attribute,
    ) -> Result<(), GraphError> {
        let &Resolved { whole, kind, .. } = self.get(id)?;
        match attribute {
            Attribute::Output if kind == Kind::Constant => {
                return Err(GraphError::NotInArena { tensor: graph.name(id) });
            }
            Attribute::Output => {
                self.0[id.index()].is_output = true;
                self.0[whole.index()].lasts = true;
            }
            Attribute::Alignment(alignment) if !alignment.is_power_of_two() => {
                return Err(GraphError::BadAlignment { alignment, tensor: Some(graph.name(id)) });
            }
            Attribute::Alignment(alignment) => self.raise_alignment(id, alignment),
            Attribute::Memory(memory) => self.0[whole.index()].memory = Some(memory),
        }
        Ok(())
    }

    fn raise_alignment(&mut self, id: TensorId, alignment: usize) {
        let tensor = &mut self.0[id.index()];
        tensor.alignment = tensor.alignment.max(alignment);
    }

    /// Lets all later sums of sizes and padding go unchecked in 64 bits.
    fn check_total(&self, graph: &Graph) -> Result<(), GraphError> {
        let mut total = 0_u64;
        for id in self.in_arena() {
            let (size, padding) = (self[id].footprint() as u64, self[id].alignment as u64);
            total = total.saturating_add(size).saturating_add(padding);
            if total > i64::MAX as u64 {
                return Err(GraphError::Overflow { tensor: graph.name(id) });
            }
        }
        Ok(())
    }
}
