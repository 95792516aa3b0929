//! Finds two operands of one step that share bytes, where the step changes at least one of them.

use super::TensorId;
use core::ops::Range;

/// Bytes that a step reads or changes. Only bytes of the same `space` can be shared.
pub(crate) struct Access<Space> {
    pub(crate) tensor: TensorId,
    pub(crate) space: Space,
    pub(crate) bytes: Range<usize>,
    pub(crate) is_changed: bool,
}

/// The tensors of two accesses that conflict, in O(n log n) time. It sorts `accesses`.
pub(crate) fn first_conflict<Space: Copy + Ord>(
    accesses: &mut [Access<Space>],
) -> Option<(TensorId, TensorId)> {
    accesses.sort_unstable_by_key(|access| (access.space, access.bytes.start, access.tensor));
    let top = |access: &Access<Space>| (access.space, access.bytes.end);
    // The access that reaches highest so far, and the change that does.
    let (mut highest, mut highest_change) = (None, None);
    for access in accesses.iter().filter(|access| !access.bytes.is_empty()) {
        if let Some(other) = if access.is_changed { highest } else { highest_change }
            && top(other) > (access.space, access.bytes.start)
        {
            return Some((access.tensor, other.tensor));
        }
        highest = highest.filter(|other| top(other) > top(access)).or(Some(access));
        highest_change = if access.is_changed { Some(access) } else { highest_change };
    }
    None
}
