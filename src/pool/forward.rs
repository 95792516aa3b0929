//! The traits that a smart pointer passes on to its value.

/// Implements them for `$pointer<'_, T>` or `$pointer<'_, T, $more>`, which is `Deref<Target = T>`.
macro_rules! forward_to_value {
    ($pointer:ident $(, $more:ident)?) => {
        impl<T $(, $more)?> Unpin for $pointer<'_, T $(, $more)?> {}

        // SAFETY: the value is in the pool, which cannot move while the pointer borrows it.
        #[cfg(feature = "stable_deref_trait")]
        unsafe impl<T $(, $more)?> stable_deref_trait::StableDeref for $pointer<'_, T $(, $more)?> {}

        impl<T $(, $more)?> AsRef<T> for $pointer<'_, T $(, $more)?> {
            fn as_ref(&self) -> &T {
                self
            }
        }

        impl<T $(, $more)?> core::borrow::Borrow<T> for $pointer<'_, T $(, $more)?> {
            fn borrow(&self) -> &T {
                self
            }
        }

        impl<T: core::fmt::Debug $(, $more)?> core::fmt::Debug for $pointer<'_, T $(, $more)?> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: core::fmt::Display $(, $more)?> core::fmt::Display for $pointer<'_, T $(, $more)?> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }

        #[cfg(feature = "defmt")]
        impl<T: defmt::Format $(, $more)?> defmt::Format for $pointer<'_, T $(, $more)?> {
            fn format(&self, f: defmt::Formatter<'_>) {
                T::format(self, f);
            }
        }

        impl<T: PartialEq $(, $more)?> PartialEq for $pointer<'_, T $(, $more)?> {
            fn eq(&self, other: &Self) -> bool {
                T::eq(self, other)
            }
        }

        impl<T: Eq $(, $more)?> Eq for $pointer<'_, T $(, $more)?> {}

        impl<T: PartialOrd $(, $more)?> PartialOrd for $pointer<'_, T $(, $more)?> {
            fn partial_cmp(&self, other: &Self) -> Option<core::cmp::Ordering> {
                T::partial_cmp(self, other)
            }
        }

        impl<T: Ord $(, $more)?> Ord for $pointer<'_, T $(, $more)?> {
            fn cmp(&self, other: &Self) -> core::cmp::Ordering {
                T::cmp(self, other)
            }
        }

        impl<T: core::hash::Hash $(, $more)?> core::hash::Hash for $pointer<'_, T $(, $more)?> {
            fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
                T::hash(self, state);
            }
        }
    };
}
pub(super) use forward_to_value;

/// Implements them for `$buffer`, which is `DerefMut<Target = [$element]>`.
macro_rules! forward_to_slice {
    ($buffer:ty, $element:ident $(: $bound:ident)?) => {
        // SAFETY: the elements are in the backing allocator's memory. As with a `Vec`, they move
        // only in `&mut self` methods other than `deref_mut`.
        #[cfg(feature = "stable_deref_trait")]
        unsafe impl$(<$element: $bound>)? stable_deref_trait::StableDeref for $buffer {}

        impl$(<$element: $bound>)? AsRef<[$element]> for $buffer {
            fn as_ref(&self) -> &[$element] {
                self
            }
        }

        impl$(<$element: $bound>)? AsMut<[$element]> for $buffer {
            fn as_mut(&mut self) -> &mut [$element] {
                self
            }
        }
    };
}
pub(super) use forward_to_slice;
