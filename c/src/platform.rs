//! What depends on the platform: what a panic does, and a critical section in place of atomics.

#[cfg(not(any(target_os = "linux", target_os = "none")))]
compile_error!(
    "the C library is for bare metal and Linux: set TENSORHEAP_TARGET, such as to thumbv7m-none-eabi"
);

/// Allocating and freeing never panic. C's `abort` would link its signals and their system calls.
#[cfg(target_os = "none")]
#[panic_handler]
fn halt(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

#[cfg(feature = "critical-section")]
mod section {
    unsafe extern "C" {
        fn tensorheap_enter_critical() -> u32;
        fn tensorheap_exit_critical(state: u32);
    }

    struct OfTheProgram;

    critical_section::set_impl!(OfTheProgram);

    // SAFETY: the header asks the program for a section that keeps out handlers and other cores.
    // portable-atomic never nests it.
    unsafe impl critical_section::Impl for OfTheProgram {
        unsafe fn acquire() -> u32 {
            // SAFETY: the caller releases the section.
            unsafe { tensorheap_enter_critical() }
        }

        unsafe fn release(state: u32) {
            // SAFETY: the caller has the section, and this is its state.
            unsafe { tensorheap_exit_critical(state) }
        }
    }
}
