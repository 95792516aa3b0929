//! Plans each kind of input, and gathers what the report says about the result.

mod model;
mod scratch_room;
mod search;
mod watcher;

use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::Options;
use crate::planned::{GraphResult, Planned};
use crate::read::{GraphFile, Source};
use tensorheap::arena::{Memory, TensorId};
use watcher::{Callback, Watcher};

impl Options {
    pub(crate) fn plan_source<'i>(
        &self,
        input: &'i Input,
        progress: Callback<'_>,
    ) -> Result<Planned<'i>> {
        if self.alignment == Some(0) {
            return Err(Error::bad_input("the alignment must be at least 1"));
        }
        if self.kernels.is_some() && !matches!(input.source, Source::Model(_)) {
            return Err(Error::bad_input(
                "only a model can be planned for a kernel library; a graph states its own overlaps",
            ));
        }
        let watcher = &mut Watcher::new(progress);
        match &input.source {
            Source::Table(table) => self.search(
                input,
                table.entries.clone(),
                table.overlaps.clone(),
                self.alignment.unwrap_or(1),
                watcher,
            ),
            Source::Graph(file) => self.plan_graph(input, file, watcher),
            Source::Model(model) => self.plan_model(input, model, watcher),
        }
    }

    fn plan_graph<'i>(
        &self,
        input: &'i Input,
        file: &GraphFile,
        watcher: &mut Watcher<'_>,
    ) -> Result<Planned<'i>> {
        let realigned = self.alignment.map(|alignment| {
            let mut graph = file.graph.clone();
            graph.set_alignment(alignment.try_into().unwrap_or(usize::MAX));
            graph
        });
        let schedule =
            realigned.as_ref().unwrap_or(&file.graph).schedule().map_err(Error::bad_input)?;
        let mut entries = Vec::new();
        for memory in [Memory::Main, Memory::Fast] {
            entries.extend(schedule.buffers(memory).iter().zip(schedule.owners(memory)).map(
                |(buffer, owner)| {
                    let lifetime = buffer.lifetime().start as i64..buffer.lifetime().end as i64;
                    let entry =
                        Entry::new(file.names[owner.index()].as_str(), lifetime, buffer.size());
                    Entry { alignment: buffer.alignment(), memory, offset: buffer.pin(), ..entry }
                },
            ));
        }
        let mut planned = self.search(input, entries, schedule.overlaps().into(), 1, watcher)?;

        let main_count = schedule.buffers(Memory::Main).len();
        let offsets: Vec<_> =
            planned.entries[..main_count].iter().filter_map(|entry| entry.offset).collect();
        let entry_of = |index| {
            let location = schedule.location(TensorId::new(index))?;
            Some(location.buffer + if location.memory == Memory::Fast { main_count } else { 0 })
        };
        planned.graph = Some(GraphResult {
            plan: schedule.place(&offsets).map_err(Error::bad_input)?,
            entries: (0..file.names.len()).map(entry_of).collect(),
        });
        Ok(planned)
    }
}
