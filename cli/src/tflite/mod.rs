//! TensorFlow Lite models: what TFLite Micro does with their memory, and the plan that it obeys.

mod attributes;
mod contents;
mod distance;
mod draft;
mod embed;
mod embedded;
mod esp_nn;
mod fold;
mod footprint;
mod front;
mod guard;
mod kind;
mod loadable;
mod op;
mod order;
mod parse;
mod persistent;
mod portable;
mod scratch;
mod shapes;
mod split;
mod table;
mod timeline;
mod views;
mod window;
mod writer;

pub(crate) use contents::Tensor;
pub(crate) use draft::Draft;
pub(crate) use embed::{OLD_RUNTIMES, Rewrite};
pub(crate) use embedded::Embedded;
pub(crate) use footprint::{Footprint, largest};
pub(crate) use guard::Guard;
pub(crate) use split::{Route, Split, SplitSettings, Splitter};
pub(crate) use timeline::{LOADING, Position, Timeline};

use crate::error::Result;
use contents::Contents;
use std::collections::HashSet;
use std::fmt;

/// The sources whose allocator and kernels this module follows.
pub(crate) const RUNTIME_VERSION: &str = "TFLite Micro 90b983c (August 2026)";

/// What TFLite Micro rounds sizes and offsets to.
pub(crate) const RUNTIME_ALIGNMENT: u64 = 16;

/// The name of the metadata entry that holds a plan.
const PLAN_METADATA: &str = "OfflineMemoryAllocation";
/// The name of our own metadata entry, which names the libraries that overlaps are for.
const KERNELS_METADATA: &str = "tensorheap_kernels";

pub(crate) struct Model {
    bytes: Vec<u8>,
    pub(crate) contents: Contents,
    /// For the order of the file.
    pub(crate) timeline: Timeline,
    /// Why the model's results might depend on where its tensors lie.
    doubt: Option<String>,
}

impl Model {
    pub(crate) fn read(bytes: Vec<u8>, warnings: &mut Vec<String>) -> Result<Self> {
        let mut contents = parse::contents(&bytes)?;
        let doubt = shapes::resize(&mut contents);
        let timeline = Timeline::new(&contents, 0..contents.subgraphs[0].operators.len())?;
        let unwritten = timeline.unwritten.map(|tensor| {
            format!("{} is read before anything writes it", contents.mention_tensor(tensor))
        });
        let model = Self { bytes, contents, timeline, doubt: doubt.or(unwritten) };
        warnings.extend(model.warnings());
        Ok(model)
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let model = &self.contents;
        let dynamic = self.timeline.tensors.iter().find(|&&index| model.tensors[index].is_dynamic);
        let dynamic = dynamic.map(|&index| {
            format!("{} has a dynamic shape; the plan is for the shapes stored in the model, as TFLite Micro's is", model.mention_tensor(index))
        });
        let unknown = model.nodes().find(|node| node.op().is_none()).map(|node| {
            format!("we do not know the kernel for {}, so the arena leaves out any memory that it asks for", crate::error::quoted(&node.kind().to_string()))
        });
        // A compiler that embeds a plan knows its own operators better than we do.
        let doubt = self
            .doubt
            .iter()
            .filter(|_| model.embedded.is_none())
            .map(|doubt| format!("the plan may be wrong: {}", crate::error::Printable(doubt)));
        dynamic.into_iter().chain(unknown).chain(doubt)
    }

    pub(crate) fn operator_count(&self) -> usize {
        self.contents.subgraphs.iter().map(|subgraph| subgraph.operators.len()).sum()
    }

    /// The tensor of the entry at `index`.
    pub(crate) fn tensor_of(&self, index: usize) -> &Tensor {
        &self.contents.tensors[self.timeline.tensors[index]]
    }

    /// The values of a constant of 32-bit integers, unless it has more than `most`.
    fn integers(&self, tensor: &Tensor, most: u64) -> Option<Vec<i32>> {
        let (words, _) = self.bytes[tensor.data.clone()].as_chunks();
        let is_plain =
            tensor.type_code == contents::INT32 && !tensor.is_compressed && !tensor.is_variable;
        (is_plain && words.len() as u64 == tensor.elements && tensor.elements <= most)
            .then(|| words.iter().copied().map(i32::from_le_bytes).collect())
    }

    /// Whether a pass may add, remove and reorder operators.
    pub(crate) fn is_editable(&self) -> bool {
        !self.contents.has_fixed_order
    }

    /// The subgraphs after the first that have tensors in the arena, the last first.
    fn planned_callees(&self) -> impl Iterator<Item = usize> {
        let tensors = &self.timeline.tensors;
        (1..self.contents.subgraphs.len()).rev().filter(|&index| {
            let own = &self.contents.subgraphs[index].tensors;
            tensors.partition_point(|&it| it < own.start)
                < tensors.partition_point(|&it| it < own.end)
        })
    }

    /// A subgraph other than the first that has tensors in the arena.
    pub(crate) fn planned_callee(&self) -> Option<String> {
        self.planned_callees().next().map(|index| self.contents.mention_subgraph(index))
    }

    /// Such a subgraph that the main one runs.
    fn running_callee(&self) -> Option<String> {
        let nodes = self.contents.nodes();
        let called: HashSet<_> = nodes.flat_map(|node| node.operator.attributes.calls()).collect();
        let callee = self.planned_callees().find(|index| called.contains(index))?;
        Some(self.contents.mention_subgraph(callee))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("entries", &self.timeline.entries).finish_non_exhaustive()
    }
}
