//! Finds two entries that hold the same byte at the same time.

use crate::entry::{Entry, buffer, renumbered, signed_time};
use crate::error::{Error, Result};
use crate::sharing::{self, Sharing};
use serde::Serialize;
use std::collections::HashMap;
use std::fmt;
use tensorheap::plan::{self, Buffer, Violation};

/// The earliest time at which two buffers share a byte.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Collision {
    ids: [Box<str>; 2],
    time: i64,
    offset: u64,
    #[serde(skip)]
    mentions: [String; 2],
}

impl fmt::Display for Collision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mentions: [first, second], time, offset, .. } = self;
        write!(f, "{first} and {second} both hold byte {offset} at step {time}")
    }
}

/// The first collision that `sharing` does not allow, among the included entries that have offsets.
/// If anything is shared, no entry has gaps.
pub(crate) fn first_collision(
    entries: &[Entry],
    is_included: impl Fn(&Entry) -> bool,
    sharing: &Sharing,
) -> Result<Option<Collision>> {
    entries.iter().try_for_each(|entry| entry.end().map(drop))?;
    let offset_of = |index: usize| entries[index].offset.filter(|_| is_included(&entries[index]));
    let mut sharing = sharing.clone();
    sharing.keep_views_in_use(entries);
    if !sharing.views.is_empty() {
        return among_views(entries, offset_of, &sharing);
    }
    let (mut owners, mut buffers, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        let Some(offset) = offset_of(index) else { continue };
        for (time, bytes) in entry.pieces() {
            owners.push(index);
            buffers.push(buffer(&time, bytes.end - bytes.start));
            offsets.push(offset + bytes.start);
        }
    }
    let verdict =
        plan::check_overlapping(&buffers, &renumbered(&sharing.overlaps, &owners), &offsets);
    collision(verdict, |piece| &entries[owners[piece]], signed_time)
}

/// Checks the segments that the views cut the entries into.
///
/// Each step has two halves. An output that keeps its distance from an input starts in the second,
/// and that input ends with the first. Bytes of it that another view still needs live on.
fn among_views(
    entries: &[Entry],
    offset_of: impl Fn(usize) -> Option<u64>,
    sharing: &Sharing,
) -> Result<Option<Collision>> {
    let (mut spans, times) = sharing::spans(entries, 1);
    spans.iter_mut().for_each(|span| span.steps = 2 * span.steps.start..2 * span.steps.end);
    let mut late_outputs = HashMap::new();
    for overlap in &sharing.overlaps {
        let offsets = offset_of(overlap.input).zip(offset_of(overlap.output));
        let distance = offsets.and_then(|(input, output)| input.checked_sub(output));
        let second_half = spans[overlap.output].steps.start | 1;
        if distance.is_some_and(|distance| distance >= overlap.distance)
            && *late_outputs.entry(second_half).or_insert(overlap.output) == overlap.output
        {
            spans[overlap.output].steps.start = second_half;
            spans[overlap.input].steps.end = second_half;
        }
    }
    let (mut owners, mut buffers, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for segment in sharing::segments(&spans, &sharing.views) {
        let Some(offset) = offset_of(segment.root) else { continue };
        let steps = segment.steps.start as u64..segment.steps.end as u64;
        owners.push(segment.owner);
        buffers.push(Buffer::new(steps, segment.bytes.end - segment.bytes.start));
        offsets.push(offset + segment.bytes.start);
    }
    let verdict = plan::check(&buffers, &offsets);
    collision(verdict, |segment| &entries[owners[segment]], |half| times[half as usize / 2])
}

fn collision<'e>(
    verdict: Result<u64, Violation>,
    entry_of: impl Fn(usize) -> &'e Entry,
    time_of: impl Fn(u64) -> i64,
) -> Result<Option<Collision>> {
    match verdict {
        Ok(_) => Ok(None),
        Err(Violation::Overlap { first, second, time, offset }) => {
            let pair = [first, second].map(entry_of);
            let (ids, mentions) = (pair.map(|entry| entry.id.clone()), pair.map(Entry::mention));
            Ok(Some(Collision { ids, mentions, time: time_of(time), offset }))
        }
        Err(other) => Err(Error::bad_input(other)),
    }
}
