//! Runs the planner on the buffers of a graph, and names the tensor if that fails.

use super::GraphError;
use crate::plan::{self, Buffer, Overlap, Placement, Planner};
use alloc::string::String;

/// The graph has been checked, so only the total size of the buffers can be wrong. `name` gives
/// the name of a buffer's tensor.
pub(super) fn search(
    planner: &Planner,
    buffers: &[Buffer],
    overlaps: &[Overlap],
    name: impl Fn(usize) -> String,
) -> Result<Placement, GraphError> {
    planner.plan_overlapping(buffers, overlaps).map_err(|error| match error {
        plan::Error::Overflow { buffer } => GraphError::Overflow { tensor: name(buffer) },
        _ => GraphError::Overflow { tensor: name(buffers.len() - 1) },
    })
}
