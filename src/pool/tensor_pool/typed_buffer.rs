//! [`TypedBuffer`]: a zeroed tensor of plain data on loan from a [`TensorPool`].

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::{fmt, slice};

use bytemuck::Pod;

use super::{PooledBuffer, TensorPool};
use crate::pool::PoolError;
use crate::pool::backing::{Backing, Fill};
use crate::pool::forward::forward_to_slice;
use crate::util::shape_product;

/// A slice of plain data that returns to its [`TensorPool`] when dropped (feature `bytemuck`).
pub struct TypedBuffer<'a, T> {
    /// Aligned for `T`, and exactly `len` of them long.
    bytes: PooledBuffer<'a>,
    len: usize,
    elements: PhantomData<T>,
}

impl<A: Backing + Sync + ?Sized, const CLASSES: usize, const DEPTH: usize>
    TensorPool<'_, A, CLASSES, DEPTH>
{
    /// A tensor of `shape`, all zeroes (feature `bytemuck`). An empty shape is one element.
    ///
    /// It is as [`acquire`](Self::acquire), plus the time to write the zeroes.
    ///
    /// ```
    /// let pool = tensorheap::TensorPool::default();
    /// let mut logits = pool.acquire_zeroed::<f32>(&[2, 10])?;
    /// logits[19] += 0.5;
    /// assert_eq!(logits.iter().sum::<f32>(), 0.5);
    /// # Ok::<(), tensorheap::PoolError>(())
    /// ```
    ///
    /// # Errors
    /// As for [`acquire`](Self::acquire); `SizeOverflow` also if the shape's product overflows.
    pub fn acquire_zeroed<T: Pod>(&self, shape: &[usize]) -> Result<TypedBuffer<'_, T>, PoolError> {
        let len = shape_product(shape, 1).ok_or(PoolError::SizeOverflow)?;
        let size = len.checked_mul(size_of::<T>()).ok_or(PoolError::SizeOverflow)?;
        let bytes = self.lend(size, align_of::<T>(), Fill::Zeroes)?;
        Ok(TypedBuffer { bytes, len, elements: PhantomData })
    }
}

impl<'a, T> TypedBuffer<'a, T> {
    /// The same memory, as bytes.
    pub fn into_bytes(self) -> PooledBuffer<'a> {
        self.bytes
    }
}

impl<T: Pod> Deref for TypedBuffer<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the bytes are aligned and sized for `len` elements, and any bytes are a `Pod`.
        unsafe { slice::from_raw_parts(self.bytes.as_ptr().cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for TypedBuffer<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`. A `Pod` has no padding, so the bytes stay initialised.
        unsafe { slice::from_raw_parts_mut(self.bytes.as_mut_ptr().cast(), self.len) }
    }
}

forward_to_slice!(TypedBuffer<'_, T>, T: Pod);

impl<T> fmt::Debug for TypedBuffer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedBuffer").field("len", &self.len).finish_non_exhaustive()
    }
}
