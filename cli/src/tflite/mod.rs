//! TensorFlow Lite models: what TFLite Micro does with their memory, and the plan that it obeys.

mod attributes;
mod contents;
mod distance;
mod embed;
mod embedded;
mod footprint;
mod front;
mod kind;
mod op;
mod order;
mod parse;
mod persistent;
mod scratch;
mod shapes;
mod table;
mod timeline;
mod window;

pub(crate) use contents::Tensor;
pub(crate) use embed::Rewrite;
pub(crate) use embedded::Embedded;
pub(crate) use footprint::Footprint;
pub(crate) use timeline::{LOADING, Position, Timeline};

use crate::error::Result;
use contents::Contents;
use std::fmt;

/// The sources whose allocator and kernels this module follows.
pub(crate) const RUNTIME_VERSION: &str = "TFLite Micro 90b983c (August 2026)";

/// What TFLite Micro rounds sizes and offsets to.
pub(crate) const RUNTIME_ALIGNMENT: u64 = 16;

/// The name of the metadata entry that holds a plan.
const PLAN_METADATA: &str = "OfflineMemoryAllocation";
/// The name of our own metadata entry, which holds the name of the library that a plan is for.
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
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("entries", &self.timeline.entries).finish_non_exhaustive()
    }
}
