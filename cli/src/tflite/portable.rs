//! Gets back the model that one of our rewrites was made from.

use super::draft::Draft;
use super::front::{FRONT_ALIGNMENT, IDENTIFIER};
use super::op::Op;
use super::parse::field::model::BUFFERS;
use super::table::Flatbuffer;
use super::{Model, Rewrite};
use crate::error::Result;
use std::sync::Arc;

/// Each rewrite of a rewritten model could add a front. This many are taken off.
const MAX_FRONTS: usize = 16;

impl Model {
    /// The model without the operators, the overlaps and the guard that we gave it.
    pub(crate) fn portable(self: &Arc<Self>) -> Result<Arc<Self>> {
        let mut model = Arc::clone(self);
        for _ in 0..MAX_FRONTS {
            let Some(behind) = model.behind_front().filter(|it| model.does_more_than_place(it))
            else {
                break;
            };
            model = Arc::new(behind);
        }
        if model.contents.overlapped_for.is_none() && !model.is_guarded() {
            return Ok(model);
        }
        // Another tool has saved it since. Its operators are right anywhere once its plan is gone.
        let mut rewrite = Rewrite::default();
        if model.is_guarded() {
            let (draft, mut nodes) =
                (rewrite.draft.insert(Draft::of(&model)), model.contents.nodes());
            draft
                .operators
                .retain(|_| nodes.next().and_then(|it| it.op()) != Some(Op::tensorheap_guard));
        }
        Self::read(model.rewritten(&rewrite)?, &mut Vec::new()).map(Arc::new)
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.contents.nodes().any(|node| node.op() == Some(Op::tensorheap_guard))
    }

    fn does_more_than_place(&self, behind: &Self) -> bool {
        let counts = |model: &Self| (model.operator_count(), model.contents.tensors.len());
        self.contents.overlapped_for.is_some() || counts(self) != counts(behind)
    }

    /// The old file, if this is a front of ours that points into one.
    fn behind_front(&self) -> Option<Self> {
        self.contents.embedded.as_ref()?;
        let mut starts = (FRONT_ALIGNMENT..self.bytes.len()).step_by(FRONT_ALIGNMENT);
        let start = starts.find(|&at| self.bytes.get(at + 4..at + 8) == Some(IDENTIFIER))?;
        let buffers = |bytes| Flatbuffer::new(bytes).root().ok()?.positions(BUFFERS).ok();
        let (new, old) = (buffers(&self.bytes)?, buffers(&self.bytes[start..])?);
        let is_shared = !old.is_empty()
            && old.iter().map(|position| start + position).eq(new.into_iter().take(old.len()));
        is_shared.then(|| Self::read(self.bytes[start..].into(), &mut Vec::new()).ok())?
    }
}
