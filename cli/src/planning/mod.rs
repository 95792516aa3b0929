//! Plans each kind of input, and gathers what the report says about the result.

mod blocks;
mod hints;
mod model;
mod scratch_room;
mod search;
mod strips;
mod watcher;
mod whole;

use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::{Options, Overlaps};
use crate::planned::{GraphResult, Planned};
use crate::read::{GraphFile, Source, Table};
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
        if self.extra_work.is_some_and(|percent| percent.is_nan() || percent < 0.0) {
            return Err(Error::bad_input("a split's budget must be a percentage of 0 or more"));
        }
        let is_for_model =
            self.kernels.is_some() || self.extra_work.is_some() || self.overlaps != Overlaps::Off;
        if is_for_model && !matches!(input.source, Source::Model(_)) {
            return Err(Error::bad_input(
                "only a model has a kernel library, or can be split or overlapped; a graph states its own overlaps",
            ));
        }
        let watcher = &mut Watcher::new(progress);
        match &input.source {
            Source::Table(table) if !table.sharing.views.is_empty() => self.convert(input, table),
            Source::Table(table) => self.search(
                input,
                table.entries.clone(),
                table.sharing.overlaps.clone(),
                self.alignment.unwrap_or(1),
                watcher,
            ),
            Source::Graph(file) => self.plan_graph(input, file, watcher),
            Source::Model(model) => self.plan_model(input, model, watcher),
        }
    }

    /// A table with views has all its offsets, so it is only checked.
    fn convert<'i>(&self, input: &'i Input, table: &Table) -> Result<Planned<'i>> {
        let unit = self.alignment.unwrap_or(1);
        let offsets: Vec<_> = table.entries.iter().filter_map(|entry| entry.offset).collect();
        if let Some(fault) = input.check(None)?.fault {
            return Err(Error::bad_input(fault));
        }
        if offsets.iter().any(|offset| offset % unit != 0) {
            return Err(Error::bad_input("a plan with views cannot be given another alignment"));
        }
        let planned = Planned::of_views(input, &table.entries, &offsets, table.sharing.clone(), 1);
        let verdict = self.verdict(planned.size, planned.lower_bound);
        Ok(Planned { capacity: self.capacity, verdict, ..planned })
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
