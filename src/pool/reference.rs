//! What [`PoolRef`](super::PoolRef) and [`AsyncPoolRef`](super::AsyncPoolRef) have in common.

/// Defines the methods that follow from `$alloc_uninit_leaving` and `from_raw_uninit`, under the four
/// names given, for a `$receiver` whose boxes are `$boxed<$life, T>`.
macro_rules! taking_methods {
    ($receiver:ty, $boxed:ident<$life:lifetime>,
     $alloc:ident, $alloc_uninit:ident, $alloc_leaving:ident, $alloc_uninit_leaving:ident) => {
        /// As [`Pool::alloc`](crate::Pool::alloc): it fails at once if no block is free.
        pub fn $alloc(self: $receiver, value: T) -> Result<$boxed<$life, T>, Full<T>> {
            self.$alloc_leaving(0, value)
        }

        /// As [`Pool::alloc_uninit`](crate::Pool::alloc_uninit).
        pub fn $alloc_uninit(self: $receiver) -> Result<$boxed<$life, MaybeUninit<T>>, Full<()>> {
            self.$alloc_uninit_leaving(0)
        }

        /// As [`Pool::alloc_leaving`](crate::Pool::alloc_leaving).
        pub fn $alloc_leaving(
            self: $receiver,
            reserve: usize,
            value: T,
        ) -> Result<$boxed<$life, T>, Full<T>> {
            match self.$alloc_uninit_leaving(reserve) {
                Ok(block) => Ok($boxed::write(block, value)),
                Err(_) => Err(Full(value)),
            }
        }

        /// Takes back the block that `into_raw` gave out, and refuses any other pointer.
        ///
        /// # Safety
        /// As for [`Pool::from_raw`](crate::Pool::from_raw).
        pub unsafe fn from_raw(
            self: $receiver,
            pointer: *mut T,
        ) -> Result<$boxed<$life, T>, FromRawError> {
            // SAFETY: the caller vouches for the value, and has finished with the pointer.
            unsafe { self.from_raw_uninit(pointer.cast()).map(|block| $boxed::assume_init(block)) }
        }
    };
}
pub(super) use taking_methods;

/// Makes `$reference<'_, T>`, whose field `pool` is a trait object, act as a `&` to that pool.
macro_rules! pool_reference {
    ($reference:ident) => {
        impl<T> $reference<'_, T> {
            /// The number of blocks in the pool.
            pub fn capacity(self) -> usize {
                self.pool.capacity()
            }

            /// As [`Pool::free_count`](crate::Pool::free_count).
            pub fn free_count(self) -> usize {
                self.pool.free_count()
            }

            /// As [`Pool::min_free`](crate::Pool::min_free).
            pub fn min_free(self) -> usize {
                self.pool.min_free()
            }
        }

        // SAFETY: it stands for a reference to a pool, which is `Sync` if its values are `Send`.
        unsafe impl<T: Send> Send for $reference<'_, T> {}
        // SAFETY: as above.
        unsafe impl<T: Send> Sync for $reference<'_, T> {}

        impl<T> Clone for $reference<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $reference<'_, T> {}
    };
}
pub(super) use pool_reference;
