//! Finds two entries that hold the same byte at the same time.

use crate::entry::{Entry, buffer, renumbered, signed_time};
use crate::error::{Error, Result};
use serde::Serialize;
use std::fmt;
use tensorheap::plan::{self, Overlap, Violation};

/// The earliest time at which two buffers share a byte.
#[derive(Debug, Serialize)]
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

/// The first collision that `overlaps` does not allow, among the included entries that have
/// offsets. An entry that is in `overlaps` has no gaps.
pub(crate) fn first_collision(
    entries: &[Entry],
    is_included: impl Fn(&Entry) -> bool,
    overlaps: &[Overlap],
) -> Result<Option<Collision>> {
    let (mut owners, mut buffers, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| is_included(entry)) {
        let Some(offset) = entry.offset else { continue };
        entry.end()?;
        for (time, bytes) in entry.pieces() {
            owners.push(index);
            buffers.push(buffer(&time, bytes.end - bytes.start));
            offsets.push(offset + bytes.start);
        }
    }
    match plan::check_overlapping(&buffers, &renumbered(overlaps, &owners), &offsets) {
        Ok(_) => Ok(None),
        Err(Violation::Overlap { first, second, time, offset }) => {
            let pair = [first, second].map(|piece| &entries[owners[piece]]);
            let (ids, mentions) = (pair.map(|entry| entry.id.clone()), pair.map(Entry::mention));
            Ok(Some(Collision { ids, mentions, time: signed_time(time), offset }))
        }
        Err(other) => Err(Error::bad_input(other)),
    }
}
