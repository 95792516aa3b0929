//! The input, checked and reduced to what matters for packing.

use alloc::vec::Vec;
use core::ops::Range;

use super::buffer::{Event, events, validate};
use super::{Buffer, Error, Planner, Violation, check};

/// A buffer that takes space, with its lifetime in sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub start: u32,
    pub end: u32,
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
    pub least_peak: u64,
}

impl Problem {
    pub fn new(buffers: &[Buffer]) -> Result<Self, Error> {
        if buffers.len() > Planner::MAX_BUFFERS {
            return Err(Error::TooManyBuffers);
        }
        validate(buffers)?;
        refuse_overflow(buffers)?;
        refuse_overlapping_pins(buffers)?;

        let mut items = Vec::<Item>::with_capacity(buffers.len());
        let mut origins = Vec::with_capacity(buffers.len());
        let mut item_of = alloc::vec![0; buffers.len()];
        let mut loads = Vec::new();
        let (mut load, mut rising) = (0, false);
        for event in events(buffers) {
            match event {
                Event::Start(index) => {
                    let Buffer { size, alignment, pin, .. } = buffers[index];
                    item_of[index] = items.len() as u32;
                    items.push(Item { start: loads.len() as u32, end: 0, size, alignment, pin });
                    origins.push(index as u32);
                    (load, rising) = (load + size, true);
                }
                Event::End(index) => {
                    if rising {
                        loads.push(load);
                    }
                    let item = &mut items[item_of[index] as usize];
                    item.end = loads.len() as u32;
                    (load, rising) = (load - item.size, false);
                }
            }
        }
        let tops = buffers.iter().map(|buffer| buffer.pin.unwrap_or(0) + buffer.size);
        Ok(Self { items, origins, loads, least_peak: tops.max().unwrap_or(0) })
    }

    /// The arena size that the items' `offsets` need.
    pub fn peak(&self, offsets: &[u64]) -> u64 {
        let tops = self.items.iter().zip(offsets).map(|(item, offset)| offset + item.size);
        tops.fold(self.least_peak, u64::max)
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

fn refuse_overlapping_pins(buffers: &[Buffer]) -> Result<(), Error> {
    let (indices, (pinned, pins)): (Vec<_>, (Vec<_>, Vec<_>)) = (buffers.iter().enumerate())
        .filter_map(|(index, buffer)| Some((index, (*buffer, buffer.pin?))))
        .unzip();
    match check(&pinned, &pins) {
        Err(Violation::Overlap { first, second, .. }) => {
            Err(Error::PinsOverlap { first: indices[first], second: indices[second] })
        }
        _ => Ok(()),
    }
}
