//! The traits that a smart pointer passes on to its value.

/// Implements them for `$pointer<'_, T>`, which is `Deref<Target = T>`. With `mut`, it is
/// `DerefMut` too.
macro_rules! forward_to_value {
    (mut $pointer:ident) => {
        forward_to_value!($pointer);

        impl<T> AsMut<T> for $pointer<'_, T> {
            fn as_mut(&mut self) -> &mut T {
                self
            }
        }

        impl<T> core::borrow::BorrowMut<T> for $pointer<'_, T> {
            fn borrow_mut(&mut self) -> &mut T {
                self
            }
        }
    };
    ($pointer:ident) => {
        impl<T> Unpin for $pointer<'_, T> {}

        // SAFETY: the value is in the pool, which cannot move while the pointer borrows it.
        #[cfg(feature = "stable_deref_trait")]
        unsafe impl<T> stable_deref_trait::StableDeref for $pointer<'_, T> {}

        impl<T> AsRef<T> for $pointer<'_, T> {
            fn as_ref(&self) -> &T {
                self
            }
        }

        impl<T> core::borrow::Borrow<T> for $pointer<'_, T> {
            fn borrow(&self) -> &T {
                self
            }
        }

        impl<T: core::fmt::Debug> core::fmt::Debug for $pointer<'_, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: core::fmt::Display> core::fmt::Display for $pointer<'_, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }

        #[cfg(feature = "defmt")]
        impl<T: defmt::Format> defmt::Format for $pointer<'_, T> {
            fn format(&self, f: defmt::Formatter<'_>) {
                T::format(self, f);
            }
        }

        impl<T: PartialEq> PartialEq for $pointer<'_, T> {
            fn eq(&self, other: &Self) -> bool {
                T::eq(self, other)
            }
        }

        impl<T: Eq> Eq for $pointer<'_, T> {}

        impl<T: PartialOrd> PartialOrd for $pointer<'_, T> {
            fn partial_cmp(&self, other: &Self) -> Option<core::cmp::Ordering> {
                T::partial_cmp(self, other)
            }
        }

        impl<T: Ord> Ord for $pointer<'_, T> {
            fn cmp(&self, other: &Self) -> core::cmp::Ordering {
                T::cmp(self, other)
            }
        }

        impl<T: core::hash::Hash> core::hash::Hash for $pointer<'_, T> {
            fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
                T::hash(self, state);
            }
        }
    };
}
pub(super) use forward_to_value;
