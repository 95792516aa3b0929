//! The only casts between pointers and addresses. Most are here to let Miri run a program whose
//! global allocator is ours, and do nothing outside Miri.
//!
//! Miri takes a free by its own allocator as the end of every borrow of a block. A free by ours is
//! an ordinary call, so Miri goes on applying the rules of a `Box` to memory that has been freed:
//!
//! - a function that got the `Box` by value keeps sole access until it returns, so nobody else may
//!   reuse the block before then (<https://github.com/rust-lang/miri/issues/2686>);
//! - the pointer that a `Box<u8>` frees reaches one byte, but a pool reuses the whole block through
//!   it (<https://github.com/rust-lang/miri/issues/2104>).
//!
//! With exposed provenance, Miri allows an access that any pointer to the block would allow.
//! `-Zmiri-strict-provenance` forbids exposing, so `--cfg tensorheap_strict_provenance` turns it off.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ptr;

const EXPOSING: bool = cfg!(all(miri, not(tensorheap_strict_provenance)));

/// Exposes a pointer that enters or leaves a `GlobalAlloc` method. The result may do whatever any
/// exposed pointer to that address may.
#[inline(always)]
pub(crate) fn expose_to_miri(block: *mut u8) -> *mut u8 {
    if EXPOSING { ptr::with_exposed_provenance_mut(block.expose_provenance()) } else { block }
}

/// As [`expose_to_miri`], for a block that another allocator made. Miri's leak check cannot follow
/// the result of that function, so this one borrows the block through it and returns that borrow.
///
/// # Safety
/// The caller owns `len` bytes at `block`.
#[inline(always)]
pub(crate) unsafe fn expose_and_borrow(block: *mut u8, len: usize) -> *mut u8 {
    if !EXPOSING {
        return block;
    }
    let bytes = ptr::slice_from_raw_parts(expose_to_miri(block).cast(), len);
    // SAFETY: the bytes are the caller's, and these cells may hold anything.
    let bytes: &[UnsafeCell<MaybeUninit<u8>>] = unsafe { &*bytes };
    let borrowed = UnsafeCell::raw_get(bytes.as_ptr()).cast::<u8>();
    borrowed.expose_provenance();
    borrowed
}

/// A pointer to memory that the platform has just made, and of which it gave only the address.
#[cfg(target_arch = "wasm32")]
pub(crate) fn outside_memory(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}
