//! A named buffer: what every input is reduced to.

use crate::error::{Error, Result, quoted};
use std::ops::Range;
use tensorheap::arena::Memory;
use tensorheap::plan::{self, Buffer, Overlap};

/// The most buffers, or tensors, that an input may have.
pub(crate) const MAX_ENTRIES: usize = 5_000_000;

pub(crate) fn too_many(what: &str) -> Error {
    Error::bad_input(format_args!("there are more than {MAX_ENTRIES} {what}, which is the limit"))
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) id: Box<str>,
    /// A model's name for the tensor whose index is `id`. Otherwise empty.
    pub(crate) name: Box<str>,
    pub(crate) lifetime: Range<i64>,
    pub(crate) size: u64,
    /// At least 1.
    pub(crate) alignment: u64,
    /// In order, apart, and within the lifetime.
    pub(crate) gaps: Box<[Gap]>,
    pub(crate) memory: Memory,
    /// A pin in an input, and the answer in a plan.
    pub(crate) offset: Option<u64>,
}

/// A time in which a buffer holds only some of its bytes, or none.
#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub(crate) time: Range<i64>,
    pub(crate) window: Option<Range<u64>>,
}

/// Maps our signed times onto the planner's, in order.
fn planner_time(time: i64) -> u64 {
    time.abs_diff(i64::MIN)
}

pub(crate) fn signed_time(time: u64) -> i64 {
    i64::MIN.wrapping_add_unsigned(time)
}

pub(crate) fn buffer(time: &Range<i64>, size: u64) -> Buffer {
    Buffer::new(planner_time(time.start)..planner_time(time.end), size)
}

/// The overlaps among the entries at `indices`, which are in rising order, by their positions there.
pub(crate) fn renumbered(overlaps: &[Overlap], indices: &[usize]) -> Vec<Overlap> {
    let position = |index| indices.binary_search(&index).ok();
    let renumber =
        |it: &Overlap| Some(Overlap::new(position(it.input)?, position(it.output)?, it.distance));
    overlaps.iter().filter_map(renumber).collect()
}

impl Entry {
    pub(crate) fn new(id: impl Into<Box<str>>, lifetime: Range<i64>, size: u64) -> Self {
        let (name, gaps) = Default::default();
        Self {
            id: id.into(),
            name,
            lifetime,
            size,
            alignment: 1,
            gaps,
            memory: Memory::Main,
            offset: None,
        }
    }

    /// Sets the gaps, or says what is wrong with them.
    pub(crate) fn set_gaps(&mut self, mut gaps: Vec<Gap>) -> Result<(), &'static str> {
        gaps.sort_by_key(|gap| (gap.time.start, gap.time.end));
        let mut now = self.lifetime.start;
        for Gap { time, window } in &gaps {
            if time.start < now || time.end < time.start || time.end > self.lifetime.end {
                return Err("has a gap that is outside the lifetime or overlaps another");
            }
            if window.as_ref().is_some_and(|bytes| bytes.end < bytes.start || bytes.end > self.size)
            {
                return Err("has a gap whose bytes are outside the buffer");
            }
            now = time.end;
        }
        self.gaps = gaps.into();
        Ok(())
    }

    /// Its offset plus its size, or 0 if it has no offset.
    pub(crate) fn end(&self) -> Result<u64> {
        let end = self.offset.map_or(Some(0), |offset| offset.checked_add(self.size));
        end.ok_or_else(|| {
            Error::bad_input(format_args!("the end of {} overflows 64 bits", self.mention()))
        })
    }

    /// What people call it.
    pub(crate) fn label(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    /// How a message refers to it.
    pub(crate) fn mention(&self) -> String {
        match &*self.name {
            "" => quoted(&self.id),
            name => format!("tensor {} ({})", self.id, quoted(name)),
        }
    }

    /// The buffer to plan, with its size and alignment made multiples of `unit`.
    pub(crate) fn rounded(&self, unit: u64) -> Result<Buffer> {
        let (mut a, mut b) = (self.alignment, unit);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        let alignment = (self.alignment / a).checked_mul(unit);
        let (size, alignment) = (self.size.checked_next_multiple_of(unit).zip(alignment))
            .ok_or_else(|| {
                Error::bad_input(format_args!("aligning {} overflows 64 bits", self.mention()))
            })?;
        let buffer = buffer(&self.lifetime, size).with_alignment(alignment);
        Ok(self.offset.map_or(buffer, |offset| buffer.pinned_at(offset)))
    }

    /// The times between and within its gaps, each with the bytes that it holds then.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = (Range<i64>, Range<u64>)> {
        let starts =
            [self.lifetime.start].into_iter().chain(self.gaps.iter().map(|gap| gap.time.end));
        let ends = self.gaps.iter().map(|gap| gap.time.start).chain([self.lifetime.end]);
        let windows =
            self.gaps.iter().filter_map(|gap| Some((gap.time.clone(), gap.window.clone()?)));
        starts.zip(ends).map(|(start, end)| (start..end, 0..self.size)).chain(windows)
    }
}

/// The planner's error, with names for its indices.
pub(crate) fn explain<'e>(error: plan::Error, entry: impl Fn(usize) -> &'e Entry) -> Error {
    let name = |index| entry(index).mention();
    Error::bad_input(match error {
        plan::Error::MisalignedPin { buffer } => {
            format!("the offset of {} is not a multiple of its alignment", name(buffer))
        }
        plan::Error::PinsOverlap { first, second } => {
            let has_gaps = !(entry(first).gaps.is_empty() && entry(second).gaps.is_empty());
            let aside = if has_gaps { " (planning treats gaps as occupied)" } else { "" };
            format!(
                "{} and {} are pinned to offsets that overlap{aside}",
                name(first),
                name(second)
            )
        }
        plan::Error::Overflow { buffer } => {
            format!("the total size overflows 64 bits at {}", name(buffer))
        }
        other => other.to_string(),
    })
}
