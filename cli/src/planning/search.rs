//! Gives a list of entries their offsets, whatever kind of file they came from.

use super::watcher::Watcher;
use crate::entry::{Entry, buffer, explain, renumbered, signed_time};
use crate::error::Result;
use crate::input::Input;
use crate::options::Options;
use crate::planned::{Peak, Planned, Verdict};
use crate::sharing::Sharing;
use std::ops::ControlFlow;
use tensorheap::arena::Memory;
use tensorheap::plan::{self, Budget, Buffer, Overlap, Planner};

/// With more buffers than this, finishing a replay would delay a stop too long.
const MAX_REPLAYED_AFTER_STOP: usize = 100_000;

/// The best offsets so far.
struct Best {
    offsets: Vec<u64>,
    size: u64,
    lower_bound: u64,
}

impl Best {
    fn offer(&mut self, offsets: Vec<u64>, size: u64) {
        if size <= self.size {
            (self.offsets, self.size) = (offsets, size);
        }
    }
}

impl Options {
    /// Plans the entries of main memory, with their sizes rounded up to `unit`.
    pub(super) fn search<'i>(
        &self,
        input: &'i Input,
        mut entries: Vec<Entry>,
        overlaps: Vec<Overlap>,
        unit: u64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Planned<'i>> {
        let indices = |memory| -> Vec<_> {
            (0..entries.len()).filter(|&index| entries[index].memory == memory).collect()
        };
        let rounded = |indices: &[usize]| {
            indices.iter().map(|&index| entries[index].rounded(unit)).collect::<Result<Vec<_>>>()
        };
        let (main, fast) = (indices(Memory::Main), indices(Memory::Fast));
        let named = |error| explain(error, |index| &entries[main[index]]);
        // Fast memory is pinned already, so this only checks and measures it.
        let fast_plan = Planner::new()
            .with_budget(Budget::GREEDY)
            .plan_overlapping(&rounded(&fast)?, &renumbered(&overlaps, &fast));
        let fast_size =
            fast_plan.map_err(|error| explain(error, |index| &entries[fast[index]]))?.size();

        let (buffers, main_overlaps) = (rounded(&main)?, renumbered(&overlaps, &main));
        // This comes first, so that little is left to do once the search is stopped.
        let load = peak(&buffers, &main_overlaps).map_err(named)?;
        let step = if load.live.is_empty() { 0 } else { signed_time(load.time) };
        let live = load.live.into_iter().map(|index| main[index]).collect();
        let peak = Peak { step, bytes: load.bytes, live };
        let (mut best, greedy_size) =
            self.best_offsets(&buffers, &main_overlaps, watcher).map_err(named)?;

        let mut warnings = input.warnings.clone();
        if entries.iter().any(|entry| !entry.gaps.is_empty()) {
            warnings.push("gaps are treated as occupied: the plan is safe, but one that uses them may be smaller".into());
            // What the search proved does not hold for a plan that uses the gaps.
            let pieces = main.iter().flat_map(|&index| entries[index].pieces());
            let pieces: Vec<Buffer> =
                pieces.map(|(time, bytes)| buffer(&time, bytes.end - bytes.start)).collect();
            best.lower_bound = plan::max_load(&pieces).map_or(0, |load| load.bytes);
        }
        for (&index, offset) in main.iter().zip(best.offsets) {
            entries[index].offset = Some(offset);
        }
        Ok(Planned {
            input,
            entries,
            sharing: Sharing { overlaps, views: Vec::new() },
            unit,
            size: best.size,
            fast_size,
            lower_bound: best.lower_bound,
            capacity: self.capacity,
            verdict: self.verdict(best.size, best.lower_bound),
            greedy_size,
            peak,
            graph: None,
            model: None,
            runtime: None,
            warnings,
        })
    }

    /// Makes a greedy plan, which cannot be stopped, then replays TFLite Micro's rule, and then
    /// searches. The second result is the size under that rule, if it finished.
    fn best_offsets(
        &self,
        buffers: &[Buffer],
        overlaps: &[Overlap],
        watcher: &mut Watcher<'_>,
    ) -> Result<(Best, Option<u64>), plan::Error> {
        let mut progress = None;
        let greedy = Planner::new().with_budget(Budget::GREEDY);
        let first = greedy.plan_overlapping_with_progress(buffers, overlaps, |latest| {
            progress = Some(*latest);
            ControlFlow::Continue(())
        })?;
        let (size, lower_bound) = (first.size(), first.lower_bound());
        let mut best = Best { offsets: first.into_offsets(), size, lower_bound };
        if let Some(mut progress) = progress {
            (progress.size, progress.lower_bound) = (size, lower_bound);
            _ = watcher.report(progress);
        }

        let (mut greedy_size, is_large) = (None, buffers.len() > MAX_REPLAYED_AFTER_STOP);
        if is_large {
            watcher.spare_calls = 0;
        }
        if !(watcher.is_stopped && is_large)
            && let Some(offsets) = plan::tflite_micro_offsets(buffers, watcher.replay())?
        {
            let tops = buffers.iter().zip(&offsets).map(|(buffer, offset)| offset + buffer.size());
            greedy_size = Some(tops.max().unwrap_or(0));
            if let Some(size) = greedy_size.filter(|&size| size < best.size) {
                best.offer(offsets, size);
            }
        }

        let is_done = best.size <= self.capacity.unwrap_or(0).max(lower_bound);
        if !is_done && !watcher.is_stopped {
            let planner = Planner::new().with_budget(self.budget);
            let planner =
                self.capacity.map_or(planner.clone(), |bytes| planner.with_capacity(bytes));
            let found = planner.plan_overlapping_with_progress(buffers, overlaps, |latest| {
                watcher.report(*latest)
            })?;
            let size = found.size();
            best.lower_bound = lower_bound.max(found.lower_bound());
            best.offer(found.into_offsets(), size);
        }
        Ok((best, greedy_size))
    }

    pub(super) fn verdict(&self, size: u64, lower_bound: u64) -> Verdict {
        match self.capacity {
            Some(capacity) if lower_bound > capacity => Verdict::Impossible,
            Some(capacity) if size > capacity => Verdict::NotFound,
            _ => Verdict::Fits,
        }
    }
}

/// The busiest step, if every output overlaps an input as far as it may.
fn peak(buffers: &[Buffer], overlaps: &[Overlap]) -> Result<plan::Load, plan::Error> {
    if overlaps.is_empty() {
        return plan::max_load(buffers);
    }
    let mut shared = vec![0; buffers.len()];
    for &Overlap { input, output, distance, .. } in overlaps {
        let bytes = buffers[output].size().saturating_sub(distance).min(buffers[input].size());
        shared[output] = bytes.max(shared[output]);
    }
    // An output does not count the bytes that it shares until after its first step.
    let pieces = buffers.iter().zip(shared).flat_map(|(buffer, shared)| {
        let time = buffer.lifetime();
        let second_step = time.start.saturating_add(1).min(time.end);
        [
            Buffer::new(time, buffer.size() - shared),
            Buffer::new(second_step..buffer.lifetime().end, shared),
        ]
    });
    let mut load =
        plan::max_load(&pieces.collect::<Vec<_>>()).or_else(|_| plan::max_load(buffers))?;
    let is_live =
        |&index: &usize| buffers[index].size() > 0 && buffers[index].is_live_at(load.time);
    load.live = (0..buffers.len()).filter(is_live).collect();
    Ok(load)
}
