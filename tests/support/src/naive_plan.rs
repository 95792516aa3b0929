//! Slow and obvious answers to compare with.

use tensorheap::plan::Buffer;

/// Whether two buffers at these offsets share a byte at some time.
pub fn collide((a, at_a): (&Buffer, u64), (b, at_b): (&Buffer, u64)) -> bool {
    a.lifetime().start.max(b.lifetime().start) < a.lifetime().end.min(b.lifetime().end)
        && at_a.max(at_b) < (at_a + a.size()).min(at_b + b.size())
}

/// Panics unless the plan is valid, and returns its size.
pub fn verified_size(buffers: &[Buffer], offsets: &[u64]) -> u64 {
    assert_eq!(buffers.len(), offsets.len());
    let placed: Vec<_> = buffers.iter().zip(offsets.iter().copied()).collect();
    for (index, &(buffer, offset)) in placed.iter().enumerate() {
        assert_eq!(offset % buffer.alignment(), 0, "buffer {index} is misaligned");
        assert_eq!(buffer.pin().unwrap_or(offset), offset, "buffer {index} left its pin");
        let other = placed[..index].iter().position(|&other| collide(other, (buffer, offset)));
        assert_eq!(other, None, "buffer {index} overlaps another");
    }
    placed.iter().map(|(buffer, offset)| offset + buffer.size()).max().unwrap_or(0)
}

/// The size when the pinned buffers are placed, and then the others take the lowest hole in `order`.
pub fn first_fit_size(buffers: &[Buffer], order: &[usize]) -> u64 {
    let mut placed: Vec<_> = buffers.iter().filter_map(|b| Some((b, b.pin()?))).collect();
    for buffer in order.iter().map(|&index| &buffers[index]).filter(|b| b.pin().is_none()) {
        let mut offset = 0;
        while let Some((other, at)) = placed.iter().find(|&&p| collide(p, (buffer, offset))) {
            offset = (at + other.size()).next_multiple_of(buffer.alignment());
        }
        placed.push((buffer, offset));
    }
    placed.iter().map(|(buffer, offset)| offset + buffer.size()).max().unwrap_or(0)
}

/// The least size of any plan. First fit in order of a plan's offsets is no higher than that plan,
/// so it is enough to try every order.
pub fn least_size(buffers: &[Buffer]) -> u64 {
    fn permute(buffers: &[Buffer], order: &mut [usize], fixed: usize) -> u64 {
        let sizes = (fixed..order.len()).map(|next| {
            order.swap(fixed, next);
            let size = permute(buffers, order, fixed + 1);
            order.swap(fixed, next);
            size
        });
        sizes.min().unwrap_or_else(|| first_fit_size(buffers, order))
    }
    permute(buffers, &mut Vec::from_iter(0..buffers.len()), 0)
}
