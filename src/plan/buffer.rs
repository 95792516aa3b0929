//! What the planner places.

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
    let sorted_by = |time: fn(&Buffer) -> u64| {
        let solid = buffers.iter().enumerate().filter(|(_, buffer)| buffer.takes_space());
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
