//! Arithmetic that several modules need.

/// The smaller of two numbers, for `const` functions, which cannot call [`Ord::min`].
pub(crate) const fn min(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

/// The larger of two numbers, likewise.
pub(crate) const fn max(a: usize, b: usize) -> usize {
    if a < b { b } else { a }
}

/// `part / whole`, or 0 if there is no whole.
pub(crate) fn share(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// `factor` times the dimensions of `shape`, unless that overflows. A zero anywhere makes it 0.
pub(crate) const fn shape_product(mut shape: &[usize], factor: usize) -> Option<usize> {
    let mut product = Some(factor);
    while let [dimension, rest @ ..] = shape {
        shape = rest;
        product = match (product, *dimension) {
            (_, 0) => Some(0),
            (Some(product), dimension) => product.checked_mul(dimension),
            (None, _) => None,
        };
    }
    product
}

/// Marks a branch as rare. `core::hint` has this from Rust 1.95 on.
#[cold]
#[inline]
pub(crate) const fn cold_path() {}

/// Calls `function` out of line, so that its registers cost the caller's other paths nothing.
#[inline(never)]
pub(crate) fn apart<R>(function: impl FnOnce() -> R) -> R {
    function()
}
