//! The overlaps and views in a table of buffers, where each buffer names the others by id.

use super::Whole;
use crate::entry::Entry;
use crate::error::{Error, Result, quoted};
use crate::sharing::{Sharing, View};
use std::collections::{BTreeMap, HashMap};
use tensorheap::arena::Memory;
use tensorheap::plan::Overlap;

/// The distance for each input that a buffer may overlap, by the input's id.
pub(super) type Distances = BTreeMap<String, Whole<u64>>;

/// What the rows say of each other, each with its own index.
#[derive(Default)]
pub(super) struct Stated {
    pub(super) distances: Vec<(usize, Distances)>,
    /// The id of the buffer that it lies inside.
    pub(super) wholes: Vec<(usize, String)>,
}

impl Stated {
    pub(super) fn resolve(&self, entries: &[Entry]) -> Result<Sharing> {
        if self.distances.is_empty() && self.wholes.is_empty() {
            return Ok(Sharing::default());
        }
        if entries.iter().any(|entry| !entry.gaps.is_empty()) {
            return Err(Error::bad_input("a file cannot have both gaps and overlaps or views"));
        }
        Ok(Sharing {
            overlaps: overlaps(entries, &self.distances)?,
            views: views(entries, &self.wholes)?,
        })
    }
}

fn views(entries: &[Entry], stated: &[(usize, String)]) -> Result<Vec<View>> {
    if !stated.is_empty() && entries.iter().any(|entry| entry.memory != Memory::Main) {
        return Err(Error::bad_input("a file cannot have both fast memory and views"));
    }
    let mut by_id = HashMap::<_, Vec<usize>>::new();
    for (index, entry) in entries.iter().enumerate() {
        by_id.entry(plain(&entry.id)).or_default().push(index);
    }
    let view = |&(part, ref id): &(usize, String)| {
        let &[whole] = by_id.get(&plain(id))?.as_slice() else { return None };
        let offset = entries[part].offset?.checked_sub(entries[whole].offset?)?;
        (part != whole && offset.checked_add(entries[part].size)? <= entries[whole].size)
            .then_some(View { part, whole, offset })
    };
    let views = stated.iter().map(|stated @ (part, id)| {
        view(stated).ok_or_else(|| {
            Error::bad_input(format_args!(
                "{} is said to lie inside {}, so exactly one other buffer must have that id, and their offsets must agree",
                entries[*part].mention(),
                quoted(id)
            ))
        })
    });
    views.collect()
}

/// An input must end with its output's first step.
fn overlaps(entries: &[Entry], stated: &[(usize, Distances)]) -> Result<Vec<Overlap>> {
    let key = |id: &str, last_step: i64| (plain(id), last_step);
    let mut ending = HashMap::<_, Vec<usize>>::new();
    for (index, entry) in entries.iter().enumerate().filter(|(_, it)| !it.lifetime.is_empty()) {
        ending.entry(key(&entry.id, entry.lifetime.end - 1)).or_default().push(index);
    }
    let mut overlaps = Vec::new();
    for (output, distances) in stated {
        for (id, distance) in distances {
            let entry = &entries[*output];
            match ending.get(&key(id, entry.lifetime.start)).map(Vec::as_slice) {
                Some(&[input]) if input != *output => {
                    overlaps.push(Overlap::new(input, *output, distance.0))
                }
                _ => {
                    return Err(Error::bad_input(format_args!(
                        "{} may overlap {}, so exactly one other buffer with that id must have its last step at {}",
                        entry.mention(),
                        quoted(id),
                        entry.lifetime.start
                    )));
                }
            }
        }
    }
    Ok(overlaps)
}

/// An id without what a CSV file may do to it: add padding, lose zero bytes, or turn `4` into `4.0`.
fn plain(id: &str) -> String {
    let id = id.trim();
    let number = id.strip_suffix(".0").filter(|digits| digits.parse::<u64>().is_ok());
    number.unwrap_or(id).replace('\0', "\u{fffd}")
}
