//! The busiest moment.

use alloc::vec::Vec;

use super::buffer::{Event, events, validate};
use super::{Buffer, Error};

/// The moment at which the most bytes are live. No plan is smaller than this.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// The sum of the live sizes.
    pub bytes: u64,
    /// The first time at which that many bytes are live.
    pub time: u64,
    /// The indices of the buffers that hold bytes then, in ascending order.
    pub live: Vec<usize>,
}

/// Finds the moment at which the most bytes are live, in O(n log n) time.
///
/// # Errors
///
/// A buffer is wrong by itself, or the live sizes overflow 64 bits.
///
/// ```
/// use tensorheap::plan::{Buffer, max_load};
///
/// let load = max_load(&[Buffer::new(0..2, 1), Buffer::new(1..3, 2), Buffer::new(2..4, 4)])?;
/// assert_eq!((load.bytes, load.time, load.live), (6, 2, vec![1, 2]));
/// # Ok::<(), tensorheap::plan::Error>(())
/// ```
pub fn max_load(buffers: &[Buffer]) -> Result<Load, Error> {
    validate(buffers)?;
    let (mut now, mut bytes, mut time) = (0u64, 0, 0);
    for event in events(buffers) {
        match event {
            Event::End(index) => now -= buffers[index].size,
            Event::Start(index) => {
                let buffer = &buffers[index];
                now = now.checked_add(buffer.size).ok_or(Error::Overflow { buffer: index })?;
                if now > bytes {
                    (bytes, time) = (now, buffer.start);
                }
            }
        }
    }
    let is_live = |&index: &usize| buffers[index].size > 0 && buffers[index].is_live_at(time);
    Ok(Load { bytes, time, live: (0..buffers.len()).filter(is_live).collect() })
}
