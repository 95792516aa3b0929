//! Verifies a plan.

use alloc::collections::BTreeMap;

use super::buffer::{Event, events, validate};
use super::{Buffer, Violation};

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

    // The live buffers by offset. They are disjoint, so only the last that begins below a
    // newcomer's top can reach into it.
    let mut live = BTreeMap::<u64, usize>::new();
    for event in events(buffers) {
        match event {
            Event::End(index) => _ = live.remove(&offsets[index]),
            Event::Start(index) => {
                let (buffer, offset) = (&buffers[index], offsets[index]);
                if let Some((&below, &other)) = live.range(..offset + buffer.size).next_back()
                    && below + buffers[other].size > offset
                {
                    return Err(Violation::Overlap {
                        first: index.min(other),
                        second: index.max(other),
                        time: buffer.start,
                        offset: offset.max(below),
                    });
                }
                live.insert(offset, index);
            }
        }
    }
    Ok(size)
}
