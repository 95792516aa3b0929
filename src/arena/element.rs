//! What a tensor is made of, and the Rust types that may view it.

use core::fmt;

/// The type of a tensor's elements. Each is aligned to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ElementType {
    /// A truth value in one byte, viewed as `u8`: arena bytes can hold any value.
    Bool,
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `u16`.
    U16,
    /// `i16`.
    I16,
    /// `u32`.
    U32,
    /// `i32`.
    I32,
    /// `u64`.
    U64,
    /// `i64`.
    I64,
    /// An IEEE half-precision float, viewed as `u16`.
    F16,
    /// A bfloat16, viewed as `u16`.
    Bf16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl ElementType {
    /// The bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// The bytes in a tensor of this type and shape, if a slice can be that long.
    pub(crate) const fn size_of(self, shape: &[usize]) -> Option<usize> {
        match crate::util::shape_product(shape, self.size()) {
            Some(size) if size <= isize::MAX as usize => Some(size),
            _ => None,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::U16 => "u16",
            Self::I16 => "i16",
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::U64 => "u64",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}

/// A Rust type that can view a tensor: the primitive numbers, for which all bytes are valid.
///
/// Each views its own [`ElementType`]. `u16` also views the 16-bit floats, and `u8` views the bytes
/// of any tensor.
pub trait Element: Copy + sealed::Sealed + 'static {}

pub(super) mod sealed {
    /// Implemented only for types with no padding and no invalid values.
    pub trait Sealed {
        /// True only if the size of `Self` divides the size of `element`.
        fn views(element: super::ElementType) -> bool;
    }
}

macro_rules! elements {
    ($($rust:ty: $($element:ident)|+),*) => {$(
        impl Element for $rust {}
        impl sealed::Sealed for $rust {
            fn views(element: ElementType) -> bool {
                matches!(element, $(ElementType::$element)|+)
            }
        }
    )*};
}
elements!(i8: I8, u16: U16 | F16 | Bf16, i16: I16, u32: U32, i32: I32, u64: U64, i64: I64, f32: F32, f64: F64);

impl Element for u8 {}
impl sealed::Sealed for u8 {
    fn views(_: ElementType) -> bool {
        true
    }
}
