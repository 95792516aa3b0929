//! What the probe images share.
//!
//! `measure` traces every instruction of an image. It counts each call of a function named
//! `counted_*`, and starts a new series at each call of `next_phase`.

#![no_std]

pub mod heaps;
pub mod workload;

/// talc links `alloc`, which insists on this. Nothing calls it.
#[global_allocator]
static UNUSED: heaps::Null = heaps::Null;

/// Defines a panic handler that links no formatting code.
#[macro_export]
macro_rules! exit_on_panic {
    () => {
        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
            semihosting::process::exit(101)
        }
    };
}

/// Defines an image that runs the workload on a [`heaps::Contestant`].
#[macro_export]
macro_rules! heap_image {
    ($heap:ty) => {
        use $crate::heaps::{Contestant, Memory};

        static HEAP: $heap = <$heap>::NEW;

        struct Subject;

        impl $crate::heaps::Static for Subject {
            #[inline(always)]
            fn heap() -> &'static (impl core::alloc::GlobalAlloc + 'static) {
                &HEAP
            }
        }

        #[cortex_m_rt::entry]
        fn main() -> ! {
            static mut MEMORY: Memory<{ <$heap>::LENT }> = Memory::UNINIT;

            HEAP.init(&mut MEMORY.0);
            $crate::heaps::run::<Subject>()
        }

        $crate::exit_on_panic!();
    };
}
