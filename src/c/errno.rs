//! Reporting a failure as C does: with null, and a code in `errno`.

use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};

/// The codes are the same in newlib, picolibc, glibc and musl.
#[derive(Clone, Copy, Debug)]
pub enum Errno {
    /// `ENOMEM`.
    NoMemory = 12,
    /// `EINVAL`.
    Invalid = 22,
}

/// A block or null, or why the call failed.
pub type Outcome = Result<*mut c_void, Errno>;

/// What a C function returns. A failure sets `errno`.
#[inline]
pub fn or_errno(outcome: Outcome) -> *mut c_void {
    outcome.unwrap_or_else(|code| {
        set(code as c_int);
        ptr::null_mut()
    })
}

/// What one of newlib's `_r` functions returns. A failure sets the `errno` in `reent`.
///
/// # Safety
/// `reent` is null, or the caller's `struct _reent`, whose first field is its `errno`.
#[inline]
pub unsafe fn or_errno_in(reent: *mut c_int, outcome: Outcome) -> *mut c_void {
    match (outcome, NonNull::new(reent)) {
        (Err(code), Some(errno)) => {
            // SAFETY: the caller vouches for the field.
            unsafe { errno.write(code as c_int) };
            ptr::null_mut()
        }
        _ => or_errno(outcome),
    }
}

#[cfg(target_os = "linux")]
#[cold]
fn set(code: c_int) {
    unsafe extern "C" {
        fn __errno_location() -> *mut c_int;
    }
    // SAFETY: the C library returns the address of this thread's `errno`.
    unsafe { __errno_location().write(code) };
}

#[cfg(not(target_os = "linux"))]
use bare_metal::set;

/// The target does not say which C library is linked, if any. picolibc's `errno` is a thread-local
/// variable, which only C can name, so the program can supply a function that sets it.
#[cfg(not(target_os = "linux"))]
mod bare_metal {
    use core::ffi::c_int;

    use crate::c::weak::weak_symbol;

    weak_symbol!(own_setter: unsafe extern "C" fn(c_int) = "tensorheap_set_errno");
    weak_symbol!(newlib_errno: unsafe extern "C" fn() -> *mut c_int = "__errno");

    #[cold]
    pub(super) fn set(code: c_int) {
        if let Some(set_errno) = own_setter() {
            // SAFETY: the manual gives this function's signature.
            unsafe { set_errno(code) };
        } else if let Some(errno) = newlib_errno() {
            // SAFETY: newlib returns the address of this task's `errno`.
            unsafe { errno().write(code) };
        }
    }
}
