//! The input, checked and reduced to what matters for packing.

use alloc::vec::Vec;
use core::ops::Range;

use super::buffer::{Event, Permissions, events, validate};
use super::check::check_sharing;
use super::error::MAX_BUFFERS;
use super::{Buffer, Error, Violation};

/// A buffer that takes space, with its lifetime in sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub start: u32,
    pub end: u32,
    /// The start and the end among the distinct times, which are finer than sections.
    pub moments: [u32; 2],
    pub size: u64,
    pub alignment: u64,
    pub pin: Option<u64>,
}

impl Item {
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The lowest aligned offset at or above `floor`.
    #[inline]
    pub fn align(&self, floor: u64) -> u64 {
        if self.alignment.is_power_of_two() {
            (floor + (self.alignment - 1)) & !(self.alignment - 1)
        } else {
            floor.next_multiple_of(self.alignment)
        }
    }
}

/// Time is cut into *sections*, one for each maximal set of buffers that are live together.
///
/// The sizes, the worst padding and the highest pin add up to no more than `u64::MAX`, so no sum
/// overflows while each item rests on zero or on another.
pub(super) struct Problem {
    /// In order of their starts.
    pub items: Vec<Item>,
    /// For each item, the index of its buffer.
    pub origins: Vec<u32>,
    /// For each section, the bytes that are live.
    pub loads: Vec<u64>,
    /// The top of the highest buffer if all that are not pinned are put at zero.
    pub least_arena_size: u64,
}

impl Problem {
    pub fn new(buffers: &[Buffer]) -> Result<Self, Error> {
        let problem = Self::with_any_pins(buffers)?;
        refuse_overlapping_pins(buffers, &Permissions::default())?;
        Ok(problem)
    }

    /// A problem whose pinned items may share bytes. Only first fit and the search for overlaps
    /// can plan such a one.
    pub fn with_any_pins(buffers: &[Buffer]) -> Result<Self, Error> {
        if buffers.len() > MAX_BUFFERS {
            return Err(Error::TooManyBuffers);
        }
        validate(buffers)?;
        refuse_overflow(buffers)?;

        let mut items = Vec::<Item>::with_capacity(buffers.len());
        let mut origins = Vec::with_capacity(buffers.len());
        let mut item_of = alloc::vec![0; buffers.len()];
        let mut loads = Vec::new();
        let (mut load, mut rising) = (0, false);
        let (mut now, mut moment) = (0, 0);
        for event in events(buffers) {
            let time = match event {
                Event::Start(index) => buffers[index].start,
                Event::End(index) => buffers[index].end,
            };
            (now, moment) = (time, moment + u32::from(time > now));
            match event {
                Event::Start(index) => {
                    let Buffer { size, alignment, pin, .. } = buffers[index];
                    item_of[index] = items.len() as u32;
                    let (start, moments) = (loads.len() as u32, [moment; 2]);
                    items.push(Item { start, end: start, moments, size, alignment, pin });
                    origins.push(index as u32);
                    (load, rising) = (load + size, true);
                }
                Event::End(index) => {
                    if rising {
                        loads.push(load);
                    }
                    let item = &mut items[item_of[index] as usize];
                    (item.end, item.moments[1]) = (loads.len() as u32, moment);
                    (load, rising) = (load - item.size, false);
                }
            }
        }
        let tops = buffers.iter().map(|buffer| buffer.pin.unwrap_or(0) + buffer.size);
        Ok(Self { items, origins, loads, least_arena_size: tops.max().unwrap_or(0) })
    }

    /// The runs of items that no other item overlaps in time, and that so can be planned alone.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let mut next = 0;
        core::iter::from_fn(move || {
            let (first, mut end) = (next, self.items.get(next)?.end);
            while let Some(item) = self.items.get(next).filter(|item| item.start < end) {
                (next, end) = (next + 1, end.max(item.end));
            }
            Some(first..next)
        })
    }

    /// One of the [`parts`](Self::parts), as a problem of its own.
    pub fn part(&self, range: Range<usize>) -> Self {
        let items = &self.items[range.clone()];
        let (start, end) = (items[0].start, items.iter().fold(0, |end, item| item.end.max(end)));
        let shift =
            |item: &Item| Item { start: item.start - start, end: item.end - start, ..*item };
        Self {
            items: items.iter().map(shift).collect(),
            origins: self.origins[range].to_vec(),
            loads: self.loads[start as usize..end as usize].to_vec(),
            least_arena_size: 0,
        }
    }

    /// The items of at least `least_size` bytes, cut to `sections`. A size that is too small for
    /// this window is too small for the whole problem.
    pub fn window(&self, sections: Range<u64>, least_size: u64) -> Result<Self, Error> {
        let clip = |&Item { start, end, size, alignment, pin, .. }: &Item| {
            let (start, end) = (sections.start.max(start.into()), sections.end.min(end.into()));
            (start < end && size >= least_size).then_some(Buffer {
                start,
                end,
                size,
                alignment,
                pin,
            })
        };
        Self::new(&self.items.iter().filter_map(clip).collect::<Vec<_>>())
    }

    /// The later items that item `index` meets in time.
    pub fn later_neighbours(&self, index: usize) -> Range<usize> {
        index + 1..self.items.partition_point(|item| item.start < self.items[index].end)
    }

    /// How many pairs of items meet in time.
    pub fn pairs(&self) -> u64 {
        (0..self.items.len()).map(|index| self.later_neighbours(index).len() as u64).sum()
    }

    pub fn has_pins(&self) -> bool {
        self.items.iter().any(|item| item.pin.is_some())
    }

    /// The lowest offset that is above every pinned item.
    pub fn top_of_pins(&self) -> u64 {
        self.items.iter().filter_map(|item| Some(item.pin? + item.size)).max().unwrap_or(0)
    }

    /// The arena size that the items' `offsets` need.
    pub fn arena_size(&self, offsets: &[u64]) -> u64 {
        top_of(&self.items, offsets).max(self.least_arena_size)
    }

    /// Turns the items' offsets into the buffers'.
    pub fn offsets_of(&self, buffers: &[Buffer], item_offsets: &[u64]) -> Vec<u64> {
        let mut offsets: Vec<_> = buffers.iter().map(|buffer| buffer.pin.unwrap_or(0)).collect();
        for (&origin, &offset) in self.origins.iter().zip(item_offsets) {
            offsets[origin as usize] = offset;
        }
        offsets
    }
}

/// The highest byte that `items` reach at `offsets`, plus one.
pub(super) fn top_of(items: &[Item], offsets: &[u64]) -> u64 {
    items.iter().zip(offsets).map(|(item, offset)| offset + item.size).max().unwrap_or(0)
}

/// The indices of `keys`, least key first.
pub(super) fn order_by(keys: impl Iterator<Item = impl Ord>) -> Vec<u32> {
    let mut keyed: Vec<_> = keys.zip(0..).collect();
    keyed.sort_unstable();
    keyed.iter().map(|&(_, index)| index).collect()
}

fn refuse_overflow(buffers: &[Buffer]) -> Result<(), Error> {
    let (mut highest_pin, mut stacked) = (0, 0u128);
    for (index, buffer) in buffers.iter().enumerate() {
        highest_pin = buffer.pin.unwrap_or(0).max(highest_pin);
        stacked += u128::from(buffer.size) + u128::from(buffer.alignment - 1);
        if u64::try_from(stacked + u128::from(highest_pin)).is_err() {
            return Err(Error::Overflow { buffer: index });
        }
    }
    Ok(())
}

/// The buffers must have passed [`Problem::with_any_pins`].
pub(super) fn refuse_overlapping_pins(
    buffers: &[Buffer],
    permissions: &Permissions,
) -> Result<(), Error> {
    let pins: Vec<_> = buffers.iter().map(|buffer| buffer.pin.unwrap_or(0)).collect();
    match check_sharing(buffers, permissions, &pins, |buffer| buffer.pin.is_some()) {
        Err(Violation::Overlap { first, second, .. }) => Err(Error::PinsOverlap { first, second }),
        _ => Ok(()),
    }
}
