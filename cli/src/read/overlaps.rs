//! The overlaps in a table of buffers, where each output names its inputs by id.

use super::Whole;
use crate::entry::Entry;
use crate::error::{Error, Result, quoted};
use std::collections::{BTreeMap, HashMap};
use tensorheap::plan::Overlap;

/// The distance for each input that a buffer may overlap, by the input's id.
pub(super) type Distances = BTreeMap<String, Whole<u64>>;

/// `stated` has the index of each output. An input must end with its output's first step.
pub(super) fn resolve(entries: &[Entry], stated: &[(usize, Distances)]) -> Result<Vec<Overlap>> {
    if stated.is_empty() {
        return Ok(Vec::new());
    }
    if entries.iter().any(|entry| !entry.gaps.is_empty()) {
        return Err(Error::bad_input("a file cannot have both gaps and overlaps"));
    }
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
