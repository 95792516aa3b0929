//! The two ways in which buffers that are live together may share bytes.
//!
//! An [`Overlap`] lets a kernel write over an input that it has read, which depends on the order of
//! its loops. A [`View`] lies on bytes that hold its values anyway, which does not.

use crate::entry::Entry;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use tensorheap::plan::Overlap;

/// A buffer whose values are those of `whole` from `offset` on. One is copied to or from the other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    pub(crate) part: usize,
    pub(crate) whole: usize,
    pub(crate) offset: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sharing {
    pub(crate) overlaps: Vec<Overlap>,
    /// A buffer lies in one other at most: the first that is listed for it. A later view at offset 0
    /// is a *handover*, if its whole dies as the part is made: the two may start at the same byte.
    /// So a strip can be computed in its place, with its spare rows where the next strip will go.
    pub(crate) views: Vec<View>,
}

/// A buffer, with its steps counted from zero.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) steps: Range<usize>,
    pub(crate) size: u64,
}

/// Bytes that the same buffers cover, and the steps in which any of those is live.
pub(crate) struct Segment {
    /// The buffer that `bytes` count from.
    pub(crate) root: usize,
    /// The last of the buffers to die.
    pub(crate) owner: usize,
    pub(crate) bytes: Range<u64>,
    pub(crate) steps: Range<usize>,
}

/// The entries as spans whose sizes are multiples of `unit`, and the time of each step.
pub(crate) fn spans(entries: &[Entry], unit: u64) -> (Vec<Span>, Vec<i64>) {
    let mut times: Vec<_> =
        entries.iter().flat_map(|entry| [entry.lifetime.start, entry.lifetime.end]).collect();
    times.sort_unstable();
    times.dedup();
    let step = |time| times.partition_point(|&other| other < time);
    let span = |entry: &Entry| Span {
        steps: step(entry.lifetime.start)..step(entry.lifetime.end),
        size: entry.size.checked_next_multiple_of(unit).unwrap_or(u64::MAX),
    };
    (entries.iter().map(span).collect(), times)
}

/// For each of `count` buffers, the outermost one that it lies in, and its offset there.
pub(crate) fn roots(count: usize, views: &[View]) -> Vec<(usize, u64)> {
    let mut parents: Vec<_> = (0..count).map(|index| (index, 0)).collect();
    for view in views {
        let (root, offset) = root(&mut parents, view.whole);
        if parents[view.part].0 == view.part && root != view.part {
            parents[view.part] = (root, offset.saturating_add(view.offset));
        }
    }
    (0..count).map(|index| root(&mut parents, index)).collect()
}

/// Follows `parents` up from `index`, and halves the path on the way.
fn root(parents: &mut [(usize, u64)], mut index: usize) -> (usize, u64) {
    let mut total = 0_u64;
    while parents[index].0 != index {
        let (parent, offset) = parents[index];
        parents[index] = (parents[parent].0, offset.saturating_add(parents[parent].1));
        total = total.saturating_add(parents[index].1);
        index = parents[index].0;
    }
    (index, total)
}

/// Cuts the spans at the edges of their views, so that each byte is named once.
pub(crate) fn segments(spans: &[Span], views: &[View]) -> Vec<Segment> {
    let mut members: Vec<_> = roots(spans.len(), views).into_iter().zip(0..).collect();
    members.retain(|&(_, index): &(_, usize)| !spans[index].steps.is_empty());
    members.sort_unstable();
    let (mut segments, mut edges) = (Vec::with_capacity(spans.len()), Vec::new());
    // Of the members that reach above the present edge: the first to start and the last to end.
    let (mut firsts, mut lasts) = (BinaryHeap::new(), BinaryHeap::new());
    for family in members.chunk_by(|((root, _), _), ((other, _), _)| root == other) {
        let top = |offset: u64, index: usize| offset.saturating_add(spans[index].size);
        edges.clear();
        edges.extend(family.iter().flat_map(|&((_, offset), index)| [offset, top(offset, index)]));
        edges.sort_unstable();
        edges.dedup();
        firsts.clear();
        lasts.clear();
        let (((root, _), _), mut waiting) = (family[0], family.iter().peekable());
        for bytes in edges.windows(2).map(|pair| pair[0]..pair[1]) {
            while let Some(&((_, offset), index)) = waiting.next_if(|it| it.0.1 <= bytes.start) {
                firsts.push((Reverse(spans[index].steps.start), top(offset, index)));
                lasts.push((spans[index].steps.end, top(offset, index), index));
            }
            while firsts.peek().is_some_and(|&(_, top)| top <= bytes.start) {
                firsts.pop();
            }
            while lasts.peek().is_some_and(|&(_, top, _)| top <= bytes.start) {
                lasts.pop();
            }
            if let Some((&(Reverse(start), _), &(end, _, owner))) = firsts.peek().zip(lasts.peek())
            {
                segments.push(Segment { root, owner, bytes, steps: start..end });
            }
        }
    }
    segments
}

impl Sharing {
    /// The fewest bytes that each step needs, if the spans share all that they may.
    pub(crate) fn loads(&self, spans: &[Span]) -> Vec<u64> {
        let count = spans.iter().map(|span| span.steps.end).max().unwrap_or(0);
        let [mut born, mut dying, mut shared] = [(); 3].map(|()| vec![0_u128; count]);
        for Segment { bytes, steps, .. } in segments(spans, &self.views) {
            born[steps.start] += u128::from(bytes.end - bytes.start);
            dying[steps.end - 1] += u128::from(bytes.end - bytes.start);
        }
        for overlap in &self.overlaps {
            let (input, output) = (&spans[overlap.input], &spans[overlap.output]);
            if let Some(shared) = shared.get_mut(output.steps.start) {
                let bytes = output.size.saturating_sub(overlap.distance).min(input.size);
                *shared += u128::from(bytes);
            }
        }
        let mut live = 0;
        let load = |step: usize| {
            live += born[step];
            let load = live - shared[step].min(dying[step]).min(born[step]);
            live -= dying[step];
            load.try_into().unwrap_or(u64::MAX)
        };
        (0..count).map(load).collect()
    }

    /// Drops the views that the entries' offsets do not make use of. A handover that they do use
    /// becomes an overlap.
    pub(crate) fn keep_views_in_use(&mut self, entries: &[Entry]) {
        let mut is_inside = vec![false; entries.len()];
        self.views.retain(|view| {
            let (part, whole) = (&entries[view.part], &entries[view.whole]);
            let place = whole.offset.and_then(|whole| whole.checked_add(view.offset));
            if place.is_none() || part.offset != place {
                return false;
            }
            let is_second = std::mem::replace(&mut is_inside[view.part], true);
            let is_last_use = part.lifetime.start.checked_add(1) == Some(whole.lifetime.end);
            if is_second && view.offset == 0 && is_last_use {
                self.overlaps.push(Overlap::new(view.whole, view.part, 0));
            }
            !is_second
        });
    }
}
