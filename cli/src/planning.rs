//! Plans each kind of input, and gathers what the report says about the result.

use crate::check::{self, greedy_size};
use crate::entry::{Entry, buffer, explain};
use crate::error::{Error, Result};
use crate::input::{Input, Source};
use crate::options::Options;
use crate::planned::{GraphResult, Planned, Verdict};
use crate::read::GraphFile;
use crate::tflite::{Model, RUNTIME_ALIGNMENT};
use std::ops::ControlFlow;
use tensorheap::arena::{Memory, TensorId};
use tensorheap::plan::{self, Budget, Buffer, Planner, Progress};

type Callback<'c> = &'c mut dyn FnMut(&Progress) -> ControlFlow<()>;

impl Options {
    pub(crate) fn plan_source<'i>(
        &self,
        input: &'i Input,
        progress: Callback<'_>,
    ) -> Result<Planned<'i>> {
        if self.alignment == Some(0) {
            return Err(Error::bad_input("the alignment must be at least 1"));
        }
        match &input.source {
            Source::Table(table) => {
                self.search(input, table.entries.clone(), self.alignment.unwrap_or(1), progress)
            }
            Source::Graph(file) => self.plan_graph(input, file, progress),
            Source::Model(model) => self.plan_model(input, model, progress),
        }
    }

    fn plan_graph<'i>(
        &self,
        input: &'i Input,
        file: &GraphFile,
        progress: Callback<'_>,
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
        let mut planned = self.search(input, entries, 1, progress)?;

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

    fn plan_model<'i>(
        &self,
        input: &'i Input,
        model: &Model,
        progress: Callback<'_>,
    ) -> Result<Planned<'i>> {
        let unit = self.alignment.unwrap_or(RUNTIME_ALIGNMENT);
        let mut planned = self.search(input, model.entries.clone(), unit, progress)?;
        planned.embedded = check::embedded(model)?;
        let embedded = model
            .embedded_entries()
            .and_then(|entries| Some((size_if_complete(&entries, unit)?, entries)));
        if let Some(embedded) = planned.embedded.as_ref().filter(|plan| plan.overlap.is_some()) {
            // That plan stays in the model, so it is the one that has to fit.
            let fits = self.capacity.is_none_or(|capacity| embedded.size <= capacity);
            planned.verdict = if fits { Verdict::Fits } else { Verdict::Impossible };
            return Ok(planned);
        }
        if let Some((size, entries)) = embedded.filter(|&(size, _)| size <= planned.size) {
            (planned.entries, planned.size) = (entries, size);
        } else if !model.scratch_steps.is_empty() {
            leave_room_for_scratch(&mut planned, model);
        }
        planned.verdict = self.verdict(planned.size, planned.lower_bound);
        Ok(planned)
    }

    /// Gives the entries of main memory their offsets.
    fn search<'i>(
        &self,
        input: &'i Input,
        mut entries: Vec<Entry>,
        unit: u64,
        progress: Callback<'_>,
    ) -> Result<Planned<'i>> {
        let indices = |memory| -> Vec<_> {
            (0..entries.len()).filter(|&index| entries[index].memory == memory).collect()
        };
        let rounded = |indices: &[usize]| {
            indices.iter().map(|&index| entries[index].rounded(unit)).collect::<Result<Vec<_>>>()
        };
        let (main, fast) = (indices(Memory::Main), indices(Memory::Fast));
        let named = |error| explain(error, |index| &entries[main[index]]);
        let buffers = rounded(&main)?;
        // Fast memory is pinned already, so this only checks and measures it.
        let fast_plan = Planner::new().with_budget(Budget::GREEDY).plan(&rounded(&fast)?);
        let fast_size =
            fast_plan.map_err(|error| explain(error, |index| &entries[fast[index]]))?.size();

        let planner = Planner::new().with_budget(self.budget);
        let planner =
            self.capacity.map_or(planner.clone(), |capacity| planner.with_capacity(capacity));
        let mut found = planner.plan_with_progress(&buffers, progress).map_err(named)?;
        let greedy_size = greedy_size(&buffers, || ControlFlow::Continue(())).map_err(named)?;
        // A search that ends early can leave a plan that is worse than a greedy one, and far worse if
        // it ends before its own first.
        let fallback = match greedy_size {
            Some(greedy) if greedy < found.size() => {
                Some(Planner::new().with_capacity(greedy).with_budget(Budget::BRIEF))
            }
            None if found.size() / 2 > found.lower_bound() => {
                Some(Planner::new().with_budget(Budget::GREEDY))
            }
            _ => None,
        };
        let mut lower_bound = found.lower_bound();
        if let Some(planner) = fallback {
            found = std::cmp::min_by_key(
                found,
                planner.plan(&buffers).map_err(named)?,
                plan::Plan::size,
            );
        }
        let mut peak = plan::max_load(&buffers).map_err(named)?;
        peak.live.iter_mut().for_each(|index| *index = main[*index]);

        let mut warnings = input.warnings.clone();
        if entries.iter().any(|entry| !entry.gaps.is_empty()) {
            warnings.push("gaps are treated as occupied: the plan is safe, but one that uses them may be smaller".into());
            // What the search proved does not hold for a plan that uses the gaps.
            let pieces = main.iter().flat_map(|&index| entries[index].pieces());
            let pieces: Vec<Buffer> =
                pieces.map(|(time, bytes)| buffer(&time, bytes.end - bytes.start)).collect();
            lower_bound = plan::max_load(&pieces).map_or(0, |load| load.bytes);
        }
        for (&index, &offset) in main.iter().zip(found.offsets()) {
            entries[index].offset = Some(offset);
        }
        Ok(Planned {
            input,
            entries,
            unit,
            size: found.size(),
            fast_size,
            lower_bound,
            capacity: self.capacity,
            verdict: self.verdict(found.size(), lower_bound),
            greedy_size,
            peak,
            graph: None,
            embedded: None,
            defers_to_runtime: false,
            warnings,
        })
    }

    fn verdict(&self, size: u64, lower_bound: u64) -> Verdict {
        match self.capacity {
            Some(capacity) if lower_bound > capacity => Verdict::Impossible,
            Some(capacity) if size > capacity => Verdict::NotFound,
            _ => Verdict::Fits,
        }
    }
}

/// The size of the plan in `entries`, if all have offsets and it is valid in multiples of `unit`.
fn size_if_complete(entries: &[Entry], unit: u64) -> Option<u64> {
    let buffers: Vec<_> =
        entries.iter().map(|entry| entry.rounded(unit).ok()).collect::<Option<_>>()?;
    let offsets: Vec<_> = entries.iter().map(|entry| entry.offset).collect::<Option<_>>()?;
    plan::check(&buffers, &offsets).ok()
}

fn leave_room_for_scratch(planned: &mut Planned<'_>, model: &Model) {
    if let Some(offsets) = model.offsets_with_room(planned.size, planned.unit) {
        for (entry, offset) in planned.entries.iter_mut().zip(offsets) {
            entry.offset = Some(offset);
        }
        // The search may have stopped early, and this plan be smaller.
        planned.size = size_if_complete(&planned.entries, planned.unit).unwrap_or(planned.size);
        return;
    }
    // No plan is then sure to beat the runtime's own rule, so keep that unless it cannot serve.
    let places_variables =
        model.planned.iter().any(|&index| model.contents.tensors[index].is_variable);
    let greedy_fits = planned
        .greedy_size
        .is_some_and(|greedy| planned.capacity.is_none_or(|capacity| greedy <= capacity));
    planned.defers_to_runtime = greedy_fits && !places_variables;
    let advice = if planned.defers_to_runtime {
        "a .tflite output leaves the offsets to the runtime, unless only this plan fits a given capacity"
    } else {
        "measure a .tflite output in the runtime"
    };
    planned.warnings.push(format!("this plan could get in the way of kernel scratch, so {advice}"));
}
