//! What the planner places.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::Error;

/// A block of memory that is needed for a span of time.
///
/// Errors and results name a buffer by its index in the slice that was passed in. A buffer with no
/// bytes or an empty lifetime collides with nothing, but still lies inside the arena.
///
/// ```
/// use tensorheap::plan::Buffer;
///
/// let frame = Buffer::new(0..3, 9216).with_alignment(16).pinned_at(0);
/// assert!(frame.is_live_at(2) && !frame.is_live_at(3));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) size: u64,
    pub(super) alignment: u64,
    pub(super) pin: Option<u64>,
}

impl Buffer {
    /// A buffer of `size` bytes that is live from `lifetime.start` until just before `lifetime.end`.
    pub const fn new(lifetime: Range<u64>, size: u64) -> Self {
        Self { start: lifetime.start, end: lifetime.end, size, alignment: 1, pin: None }
    }

    /// Makes the offset a multiple of `alignment`, which need not be a power of two. The size is
    /// not rounded.
    #[must_use]
    pub const fn with_alignment(mut self, alignment: u64) -> Self {
        self.alignment = alignment;
        self
    }

    /// Fixes the offset. The other buffers are planned around this one.
    #[must_use]
    pub const fn pinned_at(mut self, offset: u64) -> Self {
        self.pin = Some(offset);
        self
    }

    /// The times at which the buffer is live.
    pub const fn lifetime(&self) -> Range<u64> {
        self.start..self.end
    }

    /// The size in bytes.
    pub const fn size(&self) -> u64 {
        self.size
    }

    /// What the offset must be a multiple of.
    pub const fn alignment(&self) -> u64 {
        self.alignment
    }

    /// The pinned offset, if there is one.
    pub const fn pin(&self) -> Option<u64> {
        self.pin
    }

    /// Whether `time` is within the lifetime.
    pub const fn is_live_at(&self, time: u64) -> bool {
        self.start <= time && time < self.end
    }

    /// Whether the buffer can collide with another.
    pub(super) const fn takes_space(&self) -> bool {
        self.size > 0 && self.start < self.end
    }
}

/// Lets two buffers share bytes, if the input starts at least `distance` bytes above the output.
///
/// A kernel that writes its output from the bottom up, and reads its input in the same direction,
/// can overwrite the part of the input that it is done with. The distance is the head start that
/// keeps its writes behind its reads. It is 0 for a kernel that works element by element.
///
/// ```text
/// input              [================]
/// output    [================]
///           |distance|                     addresses rise to the right
/// ```
///
/// The planner may also keep the two apart. It takes your word that nothing needs the input after
/// the output has been written.
///
/// ```
/// use tensorheap::plan::{self, Buffer, Overlap, Planner};
///
/// let buffers = [Buffer::new(0..2, 1000), Buffer::new(1..3, 1000)];
/// let overlaps = [Overlap::new(0, 1, 100)];
/// let placement = Planner::new().plan_overlapping(&buffers, &overlaps)?;
/// assert_eq!(placement.offsets(), [100, 0]);
/// assert_eq!(plan::check_overlapping(&buffers, &overlaps, placement.offsets()), Ok(1100));
/// # Ok::<(), plan::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Overlap {
    /// The index of the buffer that is read.
    pub input: usize,
    /// The index of the buffer that is written.
    pub output: usize,
    /// How many bytes above the start of the output the input must start, at least.
    pub distance: u64,
}

impl Overlap {
    /// Lets buffer `output` overlap buffer `input`, from at least `distance` bytes below it.
    pub const fn new(input: usize, output: usize, distance: u64) -> Self {
        Self { input, output, distance }
    }
}

/// A list of [`Overlap`]s, checked and indexed.
///
/// The map takes a lower and an upper buffer to their least distance. Each pair is in it both ways
/// round, with `None` for a way that is not allowed.
#[derive(Default)]
pub(super) struct Permissions(BTreeMap<(usize, usize), Option<u64>>);

impl Permissions {
    pub fn new(buffers: &[Buffer], overlaps: &[Overlap]) -> Result<Self, Error> {
        let mut distances = BTreeMap::<_, Option<u64>>::new();
        for (index, &Overlap { input, output, distance }) in overlaps.iter().enumerate() {
            if input == output || input.max(output) >= buffers.len() {
                return Err(Error::BadOverlap { overlap: index });
            }
            distances.entry((input, output)).or_default();
            // A pair that is given twice must keep both distances.
            let least = distances.entry((output, input)).or_default();
            *least = (*least).max(Some(distance));
        }
        Ok(Self(distances))
    }

    /// How far above `lower` the buffer `upper` must start, if the two may overlap that way round.
    pub fn distance(&self, lower: usize, upper: usize) -> Option<u64> {
        *self.0.get(&(lower, upper))?
    }

    /// Whether two buffers, each given with its offset, may share bytes there.
    pub fn allows(&self, a: (usize, u64), b: (usize, u64)) -> bool {
        [(a, b), (b, a)].into_iter().any(|((lower, low), (upper, high))| {
            self.distance(lower, upper).is_some_and(|least| high.checked_sub(low) >= Some(least))
        })
    }

    /// The buffers that `buffer` may overlap, either way round.
    pub fn partners(&self, buffer: usize) -> impl Iterator<Item = usize> {
        self.0.range((buffer, 0)..=(buffer, usize::MAX)).map(|(&(_, other), _)| other)
    }
}

/// Refuses the first buffer that makes no sense by itself.
pub(super) fn validate(buffers: &[Buffer]) -> Result<(), Error> {
    for (index, buffer) in buffers.iter().enumerate() {
        if buffer.start > buffer.end {
            return Err(Error::ReversedLifetime { buffer: index });
        }
        if buffer.alignment == 0 {
            return Err(Error::ZeroAlignment { buffer: index });
        }
        if buffer.pin.is_some_and(|pin| pin % buffer.alignment != 0) {
            return Err(Error::MisalignedPin { buffer: index });
        }
    }
    Ok(())
}

/// A buffer's first or last moment.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Start(usize),
    End(usize),
}

/// The starts and ends of the buffers that take space, in order of time. At equal times ends come
/// first, then lower indices.
pub(super) fn events(buffers: &[Buffer]) -> impl Iterator<Item = Event> {
    events_of(buffers, |_| true)
}

/// The [`events`] of the buffers that `is_included` picks.
pub(super) fn events_of(
    buffers: &[Buffer],
    is_included: fn(&Buffer) -> bool,
) -> impl Iterator<Item = Event> {
    let sorted_by = |time: fn(&Buffer) -> u64| {
        let solid = buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| buffer.takes_space() && is_included(buffer));
        let mut times: Vec<_> = solid.map(|(index, buffer)| (time(buffer), index)).collect();
        times.sort_unstable();
        times.into_iter().peekable()
    };
    let mut starts = sorted_by(|buffer| buffer.start);
    let mut ends = sorted_by(|buffer| buffer.end);
    core::iter::from_fn(move || {
        let &(next_end, _) = ends.peek()?;
        match starts.next_if(|&(start, _)| start < next_end) {
            Some((_, index)) => Some(Event::Start(index)),
            None => ends.next().map(|(_, index)| Event::End(index)),
        }
    })
}
