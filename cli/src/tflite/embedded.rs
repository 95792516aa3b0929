//! The plan that a model has already.

use super::Model;
use super::timeline::{self, FILLING, LOADING, Timeline};
use crate::collision::{Collision, first_collision};
use crate::entry::Entry;
use crate::error::Result;
use crate::replay::replay_limit;
use crate::sharing::Sharing;
use crate::target::Libraries;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Embedded {
    /// What the runtime needs for activations under it.
    pub(crate) size: u64,
    /// How many activations it leaves to the runtime.
    pub(crate) unplaced: usize,
    /// The first two tensors that share bytes while both are live, views aside.
    pub(crate) overlap: Option<Collision>,
    /// The first two that do so although the library that the model names does not allow it.
    #[serde(skip)]
    pub(crate) fault: Option<Collision>,
}

impl Model {
    /// The timeline's entries with their `offsets`, and then the variables that those place.
    pub(crate) fn placed_entries(
        &self,
        timeline: &Timeline,
        offsets: Option<&[Option<u64>]>,
    ) -> Vec<Entry> {
        let offset = |tensor: usize| offsets?[tensor];
        let activations = timeline.entries.iter().zip(&timeline.tensors);
        let mut entries: Vec<_> = activations
            .map(|(entry, &tensor)| Entry { offset: offset(tensor), ..entry.clone() })
            .collect();
        let end = entries.iter().map(|entry| entry.lifetime.end).max().unwrap_or(1);
        for (index, tensor) in self.contents.tensors.iter().enumerate() {
            if tensor.is_variable && offset(index).is_some() {
                let variable = timeline::entry(&self.contents, index, FILLING..end).ok();
                entries.extend(variable.map(|entry| Entry { offset: offset(index), ..entry }));
            }
        }
        entries
    }

    pub(crate) fn embedded(&self) -> Result<Option<Embedded>> {
        let Some(offsets) = &self.contents.embedded else { return Ok(None) };
        let mut entries = self.placed_entries(&self.timeline, Some(offsets));
        let (size, _) = super::footprint::head(&entries, replay_limit());
        let unplaced = entries.iter().filter(|entry| entry.offset.is_none()).count();

        // Nothing reads or writes the tensors that live only while the model is loaded.
        for entry in entries.iter_mut().filter(|entry| entry.lifetime == (LOADING..FILLING)) {
            entry.offset = None;
        }
        let views = self.views(&self.timeline);
        let collision = |libraries: Option<Libraries>| {
            let overlaps = libraries.map(|it| self.timeline.overlaps(&self.contents, it));
            let sharing = Sharing { overlaps: overlaps.unwrap_or_default(), views: views.clone() };
            first_collision(&entries, |_| true, &sharing)
        };
        Ok(Some(Embedded {
            size,
            unplaced,
            overlap: collision(None)?,
            fault: collision(self.contents.overlapped_for)?,
        }))
    }
}
