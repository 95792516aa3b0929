//! [`PooledBuffer`]: bytes on loan from a [`TensorPool`](super::TensorPool).

use core::alloc::Layout;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::{fmt, slice};

use super::bucket_for;
use crate::pool::PoolError;
use crate::pool::forward::forward_to_slice;

/// The pool that a buffer came from, whatever its allocator and size.
pub(super) trait Home: Sync {
    fn acquire(&self, min_bytes: usize) -> Result<PooledBuffer<'_>, PoolError>;

    /// # Safety
    /// The pool handed out `memory` with this layout, and it is not used again.
    unsafe fn take_back(&self, memory: NonNull<u8>, layout: Layout);
}

/// A buffer of bytes that returns to its [`TensorPool`](super::TensorPool) when dropped, on any
/// thread or in an interrupt handler.
///
/// Like a `Vec` it has a length and a capacity. It starts empty, and only the bytes within its
/// length can be read, so it never shows what an earlier holder wrote.
///
/// ```
/// use tensorheap::TensorPool;
///
/// let pool = TensorPool::default();
/// let mut buffer = pool.acquire(1000)?;
/// assert_eq!((buffer.len(), buffer.capacity()), (0, 1024));
/// buffer.extend_from_slice(b"head")?;
/// buffer.resize(6, b'.')?;
/// assert_eq!(buffer.as_slice(), b"head..");
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
pub struct PooledBuffer<'a> {
    home: &'a dyn Home,
    memory: NonNull<u8>,
    layout: Layout,
    /// This many bytes are initialised, and were written through this buffer.
    len: usize,
}

// SAFETY: it owns its bytes as a `Vec<u8>` does, and its pool is `Sync`.
unsafe impl Send for PooledBuffer<'_> {}
// SAFETY: as above.
unsafe impl Sync for PooledBuffer<'_> {}

impl<'a> PooledBuffer<'a> {
    /// # Safety
    /// `home` has just handed out `memory` with this layout, and its first `len` bytes are zeroes.
    #[inline]
    pub(super) unsafe fn new(
        home: &'a dyn Home,
        memory: NonNull<u8>,
        layout: Layout,
        len: usize,
    ) -> Self {
        Self { home, memory, layout, len }
    }

    /// The bucket for this buffer's capacity.
    pub fn bucket(&self) -> usize {
        bucket_for(self.capacity())
    }

    /// How many bytes the buffer can hold without moving: at least as many as were asked for.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.layout.size()
    }

    /// How many bytes it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that it holds.
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the buffer owns these bytes, and they are initialised.
        unsafe { slice::from_raw_parts(self.memory.as_ptr(), self.len) }
    }

    /// The bytes that it holds.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: as in `as_slice`, and the buffer is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.memory.as_ptr(), self.len) }
    }

    /// Sets the length, and fills any new bytes with `value`.
    ///
    /// Past its capacity, the buffer moves to a larger one from the same pool.
    ///
    /// # Errors
    /// Only past its capacity, as for [`TensorPool::acquire`](super::TensorPool::acquire). The
    /// buffer is then as it was.
    pub fn resize(&mut self, new_len: usize, value: u8) -> Result<(), PoolError> {
        self.make_room(new_len)?;
        // SAFETY: the capacity is at least `new_len`.
        unsafe { self.memory.add(self.len).write_bytes(value, new_len.saturating_sub(self.len)) };
        self.len = new_len;
        Ok(())
    }

    /// Appends `bytes`.
    ///
    /// # Errors
    /// As for [`resize`](Self::resize).
    pub fn extend_from_slice(&mut self, bytes: &[u8]) -> Result<(), PoolError> {
        self.make_room(self.len + bytes.len())?;
        // SAFETY: there is room now.
        unsafe { self.append(bytes) };
        Ok(())
    }

    /// Copies the bytes into a `Vec` of the same capacity, and returns the buffer to its pool.
    #[cfg(feature = "alloc")]
    pub fn into_inner(self) -> alloc::vec::Vec<u8> {
        let mut bytes = alloc::vec::Vec::with_capacity(self.capacity());
        bytes.extend_from_slice(&self);
        bytes
    }

    fn make_room(&mut self, capacity: usize) -> Result<(), PoolError> {
        if capacity > self.capacity() {
            // Sizes above the largest class are not rounded up. Growing by at least an eighth keeps
            // many small steps from each copying the whole buffer.
            let ample = capacity.max(self.capacity() + self.capacity() / 8);
            let mut larger = match self.home.acquire(ample) {
                Err(_) if ample > capacity => self.home.acquire(capacity),
                result => result,
            }?;
            // SAFETY: it is empty, and larger than this one.
            unsafe { larger.append(self) };
            *self = larger;
        }
        Ok(())
    }

    /// # Safety
    /// `bytes` fit in the capacity that is left.
    unsafe fn append(&mut self, bytes: &[u8]) {
        // SAFETY: they fit, and a borrowed slice cannot overlap bytes that nobody else can reach.
        unsafe {
            self.memory
                .as_ptr()
                .add(self.len)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        self.len += bytes.len();
    }
}

impl Drop for PooledBuffer<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `new` was given this memory and layout by this pool.
        unsafe { self.home.take_back(self.memory, self.layout) };
    }
}

impl Deref for PooledBuffer<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_slice()
    }
}

impl DerefMut for PooledBuffer<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.as_mut_slice()
    }
}

forward_to_slice!(PooledBuffer<'_>, u8);

impl fmt::Debug for PooledBuffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PooledBuffer")
            .field("len", &self.len)
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}
