//! What differs between Linux and bare metal: where more memory comes from, and what a panic does.

#[cfg(not(any(target_os = "linux", target_os = "none")))]
compile_error!(
    "the C library is for bare metal and Linux: pass a --target, such as thumbv7m-none-eabi"
);

// For its panic handler.
#[cfg(not(target_os = "none"))]
extern crate std;

use tensorheap::Grant;

/// Maps fresh pages. The system's allocator is no use here: it is this heap.
#[cfg(target_os = "linux")]
pub fn grow(len: usize) -> Option<Grant> {
    use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};

    // SAFETY: a new anonymous mapping is zero, overlaps nothing, and is never unmapped. `errno` is
    // this thread's.
    unsafe {
        let (errno, anywhere) = (libc::__errno_location(), core::ptr::null_mut());
        let before = errno.read();
        let base =
            libc::mmap(anywhere, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        // The heap may go on to succeed with less.
        errno.write(before);
        (base != MAP_FAILED).then(|| Grant::zeroed(base.cast(), len))
    }
}

#[cfg(not(target_os = "linux"))]
#[inline]
pub fn grow(_: usize) -> Option<Grant> {
    None
}

/// Allocating and freeing never panic. C's `abort` would link its signals and their system calls.
#[cfg(target_os = "none")]
#[panic_handler]
fn halt(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
