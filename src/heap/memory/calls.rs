//! How a heap reaches code that most programs do not need.
//!
//! A `Heap<N>` may get regions of any size later, yet a program that adds none should not link the
//! code for them. And nothing tells whether the options have a `grow` of their own, except calling
//! it. So a heap calls both kinds of code through a table, which only adding and growing name.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Release};

use super::growth::{Need, Outcome};
use super::resize::Resize;
use super::{Memory, Scope, Site, Usage};
use crate::heap::HeapOptions;
use crate::heap::region::Request;

type Block = NonNull<u8>;
type OnMove<'a> = &'a dyn Fn(Block);

pub struct Calls<const N: usize, O: HeapOptions> {
    pub take: fn(&Memory<N, O>, Request, Scope) -> Option<Block>,
    pub take_or_grow: Grow<N, O>,
    pub give: unsafe fn(&Memory<N, O>, *mut u8, usize),
    pub resize: unsafe fn(&Memory<N, O>, &Resize, OnMove<'_>) -> Option<Block>,
    pub site: fn(&Memory<N, O>, *const u8) -> Option<Site<'_>>,
    pub count: fn(&Memory<N, O>, &mut Usage),
    pub trim: fn(&Memory<N, O>),
}

/// The same for a heap that has grown. A heap without a built-in region uses only `grow`.
#[repr(C)]
struct Table<const N: usize, O: HeapOptions> {
    grow: Option<Grow<N, O>>,
    calls: Option<Calls<N, O>>,
}

type Grow<const N: usize, O> = fn(&Memory<N, O>, &mut Need) -> Outcome;

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    const CALLS: Calls<N, O> = Calls {
        take: Self::take_added,
        take_or_grow: Self::take_added_or_grow,
        give: Self::give_added,
        resize: |memory, resize, on_move| {
            // SAFETY: whoever calls through the table keeps that function's contract.
            unsafe { memory.resize_added(*resize, on_move) }
        },
        site: Self::added_site,
        count: Self::count_added,
        trim: Self::trim_added,
    };

    const fn table(grow: Option<Grow<N, O>>) -> Table<N, O> {
        Table { grow, calls: if N > 0 { Some(Self::CALLS) } else { None } }
    }

    #[inline(always)]
    fn named_table(&self) -> Option<&Table<N, O>> {
        // Acquires from `name_calls` and `name_growth`, which orders nothing but a constant.
        // SAFETY: only those two write the pointer, in a heap of this type.
        unsafe { self.root().calls.load(Acquire).cast::<Table<N, O>>().as_ref() }
    }

    /// The calls for added regions, unless there is sure to be none.
    #[inline(always)] // Without a built-in region, this leaves a direct call.
    pub(super) fn calls(&self) -> Option<&Calls<N, O>> {
        if N == 0 { Some(const { &Self::CALLS }) } else { self.named_table()?.calls.as_ref() }
    }

    /// The function that grows the heap, once it has grown.
    #[inline(always)]
    pub(super) fn growth(&self) -> Option<impl Fn(&Self, &mut Need) -> Outcome> {
        let grow = self.named_table()?.grow?;
        // It gets a copy, so that the fields of the caller's `need` can stay constants.
        Some(move |memory: &Self, need: &mut Need| {
            grow(memory, &mut Need { extension: need.extension, ..*need })
        })
    }

    #[inline(always)]
    pub(super) fn name_calls(&self) {
        if N > 0 {
            let table = ptr::from_ref(const { &Self::table(None) }).cast_mut().cast();
            let _ = self.root().calls.compare_exchange(ptr::null_mut(), table, Release, Acquire);
        }
    }

    #[inline(always)]
    pub(super) fn name_growth(&self) {
        let table = ptr::from_ref(const { &Self::table(Some(Self::grow_further)) });
        self.root().calls.store(table.cast_mut().cast(), Release);
    }
}
