//! Where a [`Pool`](super::Pool) keeps its blocks.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

/// Where a [`Pool`](super::Pool) keeps its blocks: [`Inline`] or [`External`]. Sealed.
pub trait PoolStorage: Sealed {}

/// The blocks are inside the pool. This is the default.
#[derive(Debug)]
pub enum Inline {}

/// The blocks are memory that the user lends for `'s`.
#[derive(Debug)]
pub struct External<'s>(PhantomData<&'s mut ()>);

impl PoolStorage for Inline {}
impl PoolStorage for External<'_> {}

pub trait Sealed {
    type Blocks<T, const N: usize>;

    /// A pointer to the first block, which may be used to read and write all `N`.
    fn first<T, const N: usize>(blocks: &Self::Blocks<T, N>) -> NonNull<T>;
}

#[derive(Debug)]
pub struct InlineBlocks<T, const N: usize>(UnsafeCell<MaybeUninit<[T; N]>>);

impl<T, const N: usize> InlineBlocks<T, N> {
    pub(super) const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }
}

impl Sealed for Inline {
    type Blocks<T, const N: usize> = InlineBlocks<T, N>;

    #[inline]
    fn first<T, const N: usize>(blocks: &InlineBlocks<T, N>) -> NonNull<T> {
        NonNull::from(&blocks.0).cast()
    }
}

impl Sealed for External<'_> {
    type Blocks<T, const N: usize> = NonNull<[MaybeUninit<T>; N]>;

    #[inline]
    fn first<T, const N: usize>(blocks: &Self::Blocks<T, N>) -> NonNull<T> {
        blocks.cast()
    }
}
