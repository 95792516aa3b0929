//! The rows of totals that spreadsheets have. One that is planned as a buffer inflates the arena.

use crate::entry::Entry;
use crate::error::{Error, Result};

/// How the labels of such rows start, in lower case.
const LABELS: [&str; 6] = ["total", "subtotal", "grandtotal", "sum", "somm", "gesamt"];

/// The sizes of the rows so far.
#[derive(Default)]
pub(super) struct Totals {
    all: u128,
    since_subtotal: u128,
}

impl Totals {
    pub(super) fn add(&mut self, size: u64) {
        self.all += u128::from(size);
        self.since_subtotal += u128::from(size);
    }

    /// Whether `size` is the total or the subtotal. If so, the next subtotal starts here.
    pub(super) fn take(&mut self, size: u64) -> bool {
        let is_total = [self.all, self.since_subtotal].contains(&size.into());
        if is_total {
            self.since_subtotal = 0;
        }
        is_total
    }
}

/// Refuses a row that could be a total and could be a buffer: it has a lifetime, and the size of
/// several others together. A row with an offset is a buffer.
pub(super) fn refuse_lookalike(entries: &[Entry]) -> Result<()> {
    let all: u128 = entries.iter().map(|entry| u128::from(entry.size)).sum();
    let mut above = 0;
    for (index, entry) in entries.iter().enumerate() {
        let size = u128::from(entry.size);
        let is_sum = index > 1 && size == above || entries.len() > 2 && 2 * size == all;
        let is_last = index + 1 == entries.len();
        if is_sum
            && size > 0
            && entry.offset.is_none()
            && (is_labelled(entry) || is_last && sums_times(entry, &entries[..index]))
        {
            return Err(Error::bad_input(format_args!(
                "{} has the size of the other rows together, so it looks like a row of totals; \
                 delete it, or if it is a buffer, rename it or give it an offset",
                entry.mention()
            )));
        }
        above += size;
    }
    Ok(())
}

fn is_labelled(entry: &Entry) -> bool {
    let id = entry.id.to_lowercase();
    let mut words = id.split(|c: char| !c.is_alphabetic());
    id.is_empty() || words.any(|word| LABELS.iter().any(|label| word.starts_with(label)))
}

/// Whether the row's times are sums too, whatever its label says.
fn sums_times(entry: &Entry, others: &[Entry]) -> bool {
    let is_sum = |time: fn(&Entry) -> i64| {
        others.iter().map(|other| i128::from(time(other))).sum::<i128>() == time(entry).into()
    };
    is_sum(|entry| entry.lifetime.start) && is_sum(|entry| entry.lifetime.end)
}
