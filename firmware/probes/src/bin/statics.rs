//! A `Heap` and a `Pool` of `STATIC_KIB` KiB each, from the environment. With `STATIC_CALLS` set,
//! it also links the code that allocates from them.

#![no_std]
#![no_main]

use core::alloc::Layout;
use core::hint::black_box;

use tensorheap::{Heap, Pool};

const KIB: usize = match option_env!("STATIC_KIB") {
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(kib) => kib,
        Err(_) => panic!("STATIC_KIB is not a number"),
    },
    None => 1,
};

#[unsafe(no_mangle)]
static HEAP: Heap<{ KIB * 1024 }> = Heap::new();
#[unsafe(no_mangle)]
static POOL: Pool<[u8; KIB * 64], 16> = Pool::new();

#[cortex_m_rt::entry]
fn main() -> ! {
    black_box((&HEAP, &POOL));
    if option_env!("STATIC_CALLS").is_some() {
        let _ = black_box((HEAP.allocate(black_box(Layout::new::<u32>())), POOL.alloc_uninit()));
    }
    #[cfg(feature = "planted-lock")]
    black_box(&portable_atomic::AtomicU64::new(0)).fetch_add(1, portable_atomic::Ordering::Relaxed);
    semihosting::process::exit(0)
}

probes::runtime!();
