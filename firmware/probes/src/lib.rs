//! What the probe images share.
//!
//! `measure` reads an image's size, and traces it to see how long the calls of the functions named
//! `counted_*` mask interrupts. Only `programs` counts its own instructions.

#![no_std]

pub mod heaps;
pub mod options;
pub mod workload;

/// Defines what an image needs to link: a panic handler without formatting code, and an allocator.
#[macro_export]
macro_rules! runtime {
    () => {
        /// talc links `alloc`, which insists on this. Nothing calls it.
        #[global_allocator]
        static UNUSED: $crate::heaps::Null = $crate::heaps::Null;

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

        $crate::runtime!();
    };
}
