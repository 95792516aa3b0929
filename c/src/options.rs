//! The heap's options, from those of the build, and the hooks that lead to the C program.

use core::alloc::Layout;
use core::ffi::{c_int, c_void};
#[cfg(target_os = "linux")]
use core::ptr::NonNull;

use tensorheap::{DamageKind, FreeError, HeapOptions};
#[cfg(target_os = "linux")]
use tensorheap::{Grant, GrowFromSystem};

use crate::handler::Handler;
use crate::regions;

/// The number in the build's environment variable `$name`, or `$default`.
macro_rules! setting {
    ($name:literal, $default:expr) => {
        match option_env!($name) {
            None => $default,
            Some(text) => match usize::from_str_radix(text, 10) {
                Ok(number) => number,
                Err(_) => panic!(concat!($name, " must be a decimal number that fits a size_t")),
            },
        }
    };
}

/// The bytes of the heap's built-in region.
pub const SIZE: usize = setting!("TENSORHEAP_SIZE", 0);

// SAFETY: the header asks the program for this function, where there are several cores.
unsafe extern "C" {
    safe fn tensorheap_current_core() -> usize;
}

type BadFreeHandler = unsafe extern "C" fn(*mut c_void, c_int);

// SAFETY: it is a function pointer.
static BAD_FREE_HANDLER: Handler<BadFreeHandler> = unsafe { Handler::none() };

/// `struct tensorheap_damage`.
#[repr(C)]
struct Damage {
    block: *mut c_void,
    offset: usize,
    owner: usize,
    is_after_free: bool,
}

type DamageHandler = unsafe extern "C" fn(&Damage);

// SAFETY: it is a function pointer.
static DAMAGE_HANDLER: Handler<DamageHandler> = unsafe { Handler::none() };

pub struct Options;

impl HeapOptions for Options {
    const GRANULE: usize = setting!("TENSORHEAP_GRANULE", 16);
    const CORES: usize = setting!("TENSORHEAP_CORES", 1);
    const TRACK_BLOCKS: bool = true;
    const GUARD_BLOCKS: bool = cfg!(feature = "guards");
    #[cfg(feature = "owners")]
    const OWNERS: usize = setting!("TENSORHEAP_OWNERS", 2);
    const COUNTERS: bool = cfg!(feature = "freertos");
    const SMALL_REGIONS_ONLY: bool = cfg!(feature = "small-regions-only");

    #[cfg(target_os = "linux")]
    const MIN_GROWTH: usize = GrowFromSystem::MIN_GROWTH;
    const GIVES_BACK: bool = cfg!(target_os = "linux");

    #[cfg(target_os = "linux")]
    fn grow(len: usize) -> Option<Grant> {
        GrowFromSystem::grow(len)
    }

    #[cfg(target_os = "linux")]
    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        // SAFETY: the caller's promise is the same, and the grant is from there.
        unsafe { GrowFromSystem::give_back(base, len) }
    }

    #[cfg(target_os = "linux")]
    unsafe fn resize_grant(base: NonNull<u8>, len: usize, new_len: usize) -> Option<Grant> {
        // SAFETY: likewise.
        unsafe { GrowFromSystem::resize_grant(base, len, new_len) }
    }

    #[inline]
    fn reclaim(_: Layout) -> bool {
        regions::start()
    }

    #[inline]
    fn core_index() -> usize {
        if Self::CORES > 1 { tensorheap_current_core() } else { 0 }
    }

    #[cfg(feature = "owners")]
    fn owner() -> usize {
        crate::owners::tensorheap_current_owner()
    }

    #[cfg(feature = "owners")]
    fn limit(owner: usize) -> usize {
        crate::owners::limit(owner)
    }

    fn on_damage(tensorheap::Damage { block, owner, offset, kind, .. }: tensorheap::Damage) {
        let block = core::ptr::without_provenance_mut(block);
        let damage = Damage { block, offset, owner, is_after_free: kind != DamageKind::Overflow };
        match DAMAGE_HANDLER.get() {
            // SAFETY: whoever set the handler promised that it can be called.
            Some(handler) => unsafe { handler(&damage) },
            None => tensorheap::__c::freertos::assert_on_damage(),
        }
    }

    fn on_bad_free(pointer: *mut u8, error: FreeError) {
        if let Some(handler) = BAD_FREE_HANDLER.get() {
            // SAFETY: whoever set the handler promised that it can be called.
            unsafe { handler(pointer.cast(), tensorheap::__c::malloc::code_of(error)) };
        }
    }
}

/// # Safety
/// The handler can be called from wherever the program frees.
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_set_bad_free_handler(handler: Option<BadFreeHandler>) {
    BAD_FREE_HANDLER.set(handler);
}

/// # Safety
/// The handler can be called from wherever the program uses the heap.
#[cfg(feature = "guards")]
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_set_damage_handler(handler: Option<DamageHandler>) {
    DAMAGE_HANDLER.set(handler);
}
