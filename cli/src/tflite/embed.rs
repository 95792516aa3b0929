//! Writes a plan into a model.

use super::draft::Draft;
use super::guard::Guard;
use super::parse::field::model;
use super::table::Flatbuffer;
use super::{Embedded, Model, RUNTIME_ALIGNMENT, writer};
use crate::error::{Error, Result};
use crate::target::Libraries;

/// A rewritten model has to stay within FlatBuffers' 2 GiB, and so has the buffer that it grows in.
const MAX_REWRITTEN_BYTES: usize = (1 << 30) - (1 << 16);

/// The distributions that look up the offsets of every subgraph as if it were the first.
pub(crate) const OLD_RUNTIMES: &str = "the Arduino library, Chirale's and Edge Impulse's SDK";

/// What a rewritten model says.
#[derive(Debug, Default)]
pub(crate) struct Rewrite {
    /// A new main subgraph. There is one if there is an `order` or a `guard`.
    pub(crate) draft: Option<Draft>,
    /// A new order for the draft's operators.
    pub(crate) order: Option<Vec<usize>>,
    /// The plan: an offset for each tensor, or `None` where the runtime chooses.
    pub(crate) offsets: Option<Vec<Option<u64>>>,
    pub(crate) overlapped_for: Option<Libraries>,
    pub(crate) guard: Option<Guard>,
}

fn refuse(cause: impl std::fmt::Display) -> Error {
    Error::refused(format_args!("the model is not rewritten: {cause}"))
}

impl Model {
    /// Refuses a model that no plan can be written into.
    pub(crate) fn check_rewritable(
        &self,
        embedded: Option<&Embedded>,
        allows_subgraphs: bool,
    ) -> Result<()> {
        // Such a plan was made with knowledge that we lack.
        if let Some(overlap) = embedded.and_then(|plan| plan.overlap.as_ref()) {
            return Err(refuse(format_args!("its embedded plan overlaps on purpose ({overlap})")));
        }
        if let Some(data) = &self.contents.outside {
            return Err(refuse(format_args!("it has data outside the flatbuffer: {data}")));
        }
        if let Some(doubt) = &self.doubt {
            return Err(refuse(format_args!("its results could change, since {doubt}")));
        }
        if let Some(callee) = self.running_callee().filter(|_| !allows_subgraphs) {
            return Err(refuse(format_args!(
                "{callee} has activations, which {OLD_RUNTIMES} misplace; with Espressif's or the \
                 Pico's library, Zephyr from 3.6, or upstream from March 2023, give --rewrite-subgraphs"
            )));
        }
        let file = Flatbuffer::new(&self.bytes);
        match file.root()?.field_from(model::COUNT)? {
            Some(number) => Err(refuse(format_args!(
                "its root has field {number}, which this release does not know"
            ))),
            None => Ok(()),
        }
    }

    /// An embedded plan that gives the timeline's entries these offsets, as far as that is safe.
    pub(crate) fn tensor_offsets(&self, entry_offsets: &[u64]) -> Vec<Option<u64>> {
        let mut offsets = vec![None; self.contents.tensors.len()];
        for (&tensor, &offset) in self.timeline.tensors.iter().zip(entry_offsets) {
            offsets[tensor] = Some(offset);
        }
        // The runtime looks up a variable of any subgraph by its index within that subgraph. If it
        // finds another tensor's offset there, it gives the variable no memory at all.
        for subgraph in &self.contents.subgraphs {
            for (local, tensor) in
                self.contents.tensors[subgraph.tensors.clone()].iter().enumerate()
            {
                if tensor.is_variable {
                    offsets[local] = None;
                }
            }
        }
        offsets
    }

    /// Refuses offsets for this model's tensors that the runtime cannot take.
    pub(crate) fn check_offsets(&self, offsets: &[Option<u64>]) -> Result<()> {
        for (entry, &tensor) in self.timeline.entries.iter().zip(&self.timeline.tensors) {
            let offset = offsets[tensor].unwrap_or(0);
            if offset.saturating_add(entry.size) > i32::MAX as u64 {
                return Err(refuse(format_args!(
                    "{} would need an offset past i32",
                    entry.mention()
                )));
            }
            // The model's own plan may have any offsets: XMOS's compiler uses multiples of 8.
            if !offset.is_multiple_of(RUNTIME_ALIGNMENT)
                && self.contents.embedded.as_deref() != Some(offsets)
            {
                return Err(refuse("TFLite Micro needs an --align that is a multiple of 16"));
            }
        }
        Ok(())
    }

    pub(crate) fn rewritten(&self, rewrite: &Rewrite) -> Result<Vec<u8>> {
        if rewrite.draft.is_none()
            && self.contents.embedded == rewrite.offsets
            && self.contents.overlapped_for == rewrite.overlapped_for
        {
            return Ok(self.bytes.clone());
        }
        if self.bytes.len() > MAX_REWRITTEN_BYTES {
            return Err(refuse("it is larger than 1 GiB"));
        }
        writer::write(self, rewrite)
    }

    /// The size of its file.
    pub(crate) fn file_size(&self) -> usize {
        self.bytes.len()
    }
}
