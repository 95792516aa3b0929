//! Verifies a plan.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::buffer::{Event, Permissions, events_of, validate};
use super::{Buffer, Overlap, Violation};

/// Verifies that `offsets` is a valid plan for `buffers`, and returns the arena size that it needs.
///
/// It takes O(n log n) time and O(n) memory, however many buffers are live together.
///
/// # Errors
///
/// The first buffer that is wrong by itself, or else the overlap that begins earliest.
///
/// ```
/// use tensorheap::plan::{Buffer, Violation, check};
///
/// let buffers = [Buffer::new(0..2, 8), Buffer::new(1..3, 8)];
/// assert_eq!(check(&buffers, &[0, 8]), Ok(16));
/// let overlap = Violation::Overlap { first: 0, second: 1, time: 1, offset: 4 };
/// assert_eq!(check(&buffers, &[0, 4]), Err(overlap));
/// ```
pub fn check(buffers: &[Buffer], offsets: &[u64]) -> Result<u64, Violation> {
    check_overlapping(buffers, &[], offsets)
}

/// Like [`check`], for a plan that may use `overlaps`. [`Overlap`] has an example.
///
/// Each buffer also costs time for every overlap that is in use when it starts.
///
/// # Errors
///
/// As for [`check`]. Two buffers that are closer than their distance are a [`Violation::Overlap`].
pub fn check_overlapping(
    buffers: &[Buffer],
    overlaps: &[Overlap],
    offsets: &[u64],
) -> Result<u64, Violation> {
    let permissions = Permissions::new(buffers, overlaps)?;
    validate(buffers)?;
    if buffers.len() != offsets.len() {
        return Err(Violation::WrongLength { buffers: buffers.len(), offsets: offsets.len() });
    }
    let mut size = 0;
    for (index, (buffer, &offset)) in buffers.iter().zip(offsets).enumerate() {
        if buffer.pin.is_some_and(|pin| pin != offset) {
            return Err(Violation::PinMoved { buffer: index });
        }
        if offset % buffer.alignment != 0 {
            return Err(Violation::Misaligned { buffer: index });
        }
        let top = offset.checked_add(buffer.size).ok_or(Violation::Overflow { buffer: index })?;
        size = size.max(top);
    }

    check_sharing(buffers, &permissions, offsets, |_| true)?;
    Ok(size)
}

/// Finds the earliest overlap that is not permitted, among the buffers that `is_included` picks.
pub(super) fn check_sharing(
    buffers: &[Buffer],
    permissions: &Permissions,
    offsets: &[u64],
    is_included: fn(&Buffer) -> bool,
) -> Result<(), Violation> {
    let mut live = Live { buffers, offsets, apart: BTreeMap::new(), sharing: Vec::new() };
    for event in events_of(buffers, is_included) {
        match event {
            Event::End(index) => live.remove(index),
            Event::Start(index) => {
                let is_allowed =
                    |other| permissions.allows((index, offsets[index]), (other, offsets[other]));
                if let Some(other) = live.touching(index).find(|&other| !is_allowed(other)) {
                    return Err(Violation::Overlap {
                        first: index.min(other),
                        second: index.max(other),
                        time: buffers[index].start,
                        offset: offsets[index].max(offsets[other]),
                    });
                }
                live.insert(index);
            }
        }
    }
    Ok(())
}

/// The buffers that are live at one time.
struct Live<'a> {
    buffers: &'a [Buffer],
    offsets: &'a [u64],
    /// Buffers that share no byte with each other, by offset.
    apart: BTreeMap<u64, usize>,
    /// The rest: each shares bytes with one of those.
    sharing: Vec<usize>,
}

impl Live<'_> {
    fn top(&self, index: usize) -> u64 {
        self.offsets[index] + self.buffers[index].size
    }

    /// The buffers in `apart` that share bytes with buffer `index`, from the top down.
    fn touching_apart(&self, index: usize) -> impl Iterator<Item = usize> {
        let below = self.apart.range(..self.top(index)).rev().map(|(_, &other)| other);
        below.take_while(move |&other| self.top(other) > self.offsets[index])
    }

    /// The live buffers that share bytes with buffer `index`.
    fn touching(&self, index: usize) -> impl Iterator<Item = usize> {
        let touches = move |&other: &usize| {
            self.offsets[other] < self.top(index) && self.offsets[index] < self.top(other)
        };
        self.touching_apart(index).chain(self.sharing.iter().copied().filter(touches))
    }

    fn insert(&mut self, index: usize) {
        if self.touching_apart(index).next().is_some() {
            self.sharing.push(index);
        } else {
            self.apart.insert(self.offsets[index], index);
        }
    }

    fn remove(&mut self, index: usize) {
        if self.apart.get(&self.offsets[index]) == Some(&index) {
            self.apart.remove(&self.offsets[index]);
        }
        for other in core::mem::take(&mut self.sharing) {
            if other != index {
                self.insert(other);
            }
        }
    }
}
