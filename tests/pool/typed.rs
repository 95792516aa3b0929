//! `Pool` and `PoolBox`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::iter::from_fn;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{ptr, thread};

use tensorheap::pool::PoolStorage;
use tensorheap::{External, FromRawError, Pool, PoolBox};

fn drain<T, const N: usize, S: PoolStorage>(
    pool: &Pool<T, N, S>,
) -> Vec<PoolBox<'_, MaybeUninit<T>>> {
    from_fn(|| pool.alloc_uninit().ok()).collect()
}

fn address<T>(boxed: &PoolBox<'_, T>) -> usize {
    ptr::from_ref::<T>(boxed).addr()
}

#[test]
fn every_size_of_pool_gives_exactly_its_blocks_twice_over() {
    fn check<const N: usize>() {
        let pool = Pool::<u16, N>::new();
        for _ in 0..2 {
            assert_eq!((pool.capacity(), pool.free_count()), (N, N));
            let all = drain(&pool);
            assert_eq!(all.len(), N);
            assert_eq!(all.iter().map(address).collect::<BTreeSet<_>>().len(), N);
            assert_eq!(pool.free_count(), 0);
        }
    }
    macro_rules! check {
        ($($n:literal)*) => { $(check::<$n>();)* };
    }
    check!(0 1 2 31 32 33 63 64 65 255 256 257);
    #[cfg(not(miri))]
    check!(511 512 1023 1024 1025 3839 3840 4096 4097 32769);
}

#[test]
fn a_full_pool_hands_the_value_back() {
    let pool = Pool::<String, 1>::new();
    let _held = pool.alloc("first".into()).unwrap();
    let full = pool.alloc("second".into()).unwrap_err();
    assert_eq!(full.to_string(), "the pool has no free block");
    assert_eq!(full.into_inner(), "second");
}

#[test]
fn a_new_pool_is_all_zeroes() {
    static POOL: Pool<(), 5000> = Pool::new();
    // SAFETY: nothing else uses the pool, and with `N` a multiple of 8 it has no padding.
    let bytes =
        unsafe { std::slice::from_raw_parts((&raw const POOL).cast::<u8>(), size_of_val(&POOL)) };
    assert!(bytes.iter().all(|&byte| byte == 0));
}

#[test]
fn bookkeeping_is_a_byte_a_block_and_six_words() {
    const FIXED: usize = 6 * size_of::<usize>();
    assert_eq!(size_of::<Pool<u64, 8>>(), 8 * 9 + FIXED);
    assert_eq!(size_of::<Pool<[u8; 64], 65_536>>(), 65_536 * 65 + FIXED);
    assert_eq!(size_of::<Option<PoolBox<u8>>>(), 3 * size_of::<usize>());
}

#[test]
fn min_free_is_exact_in_a_small_pool_and_never_too_high_in_a_large_one() {
    fn min_free_after_peak<const N: usize>(peak: usize) -> usize {
        let pool = Pool::<u8, N>::new();
        for count in [peak / 2, peak, 1, peak] {
            drop(Vec::from_iter((0..count).map(|_| pool.alloc(0).unwrap())));
        }
        pool.min_free()
    }
    assert_eq!(min_free_after_peak::<8>(5), 3);
    assert_eq!(min_free_after_peak::<300>(131), 169);
    assert_eq!(min_free_after_peak::<300>(300), 0);
    assert!(min_free_after_peak::<4096>(1000) <= 4096 - 1000);
    assert_eq!(min_free_after_peak::<4099>(4099), 0);
}

#[test]
fn a_pool_can_move_between_uses() {
    let pool = Pool::<u64, 3>::new();
    drop(drain(&pool));
    let moved = Box::new(pool);
    let inside =
        ptr::from_ref(&*moved).addr()..ptr::from_ref(&*moved).addr() + size_of_val(&*moved);
    assert_eq!(drain(&moved).iter().filter(|block| inside.contains(&address(block))).count(), 3);
}

#[test]
fn the_reserve_is_the_last_blocks_even_when_they_were_freed_last() {
    fn check<const N: usize>(reserve: usize) {
        let pool = Pool::<u8, N>::new();
        let mut all = drain(&pool);
        all.sort_by_key(address);
        let first = address(&all[0]);
        all.reverse();
        drop(all);
        let flood: Vec<_> = from_fn(|| pool.alloc_leaving(reserve, 0).ok()).collect();
        assert_eq!(flood.len(), N.saturating_sub(reserve));
        assert!(flood.iter().all(|block| address(block) - first < flood.len()));
        assert_eq!(drain(&pool).len(), reserve.min(N));
    }
    for reserve in [0, 1, 3, 64, 65, 4999, usize::MAX] {
        check::<4>(reserve);
        check::<130>(reserve);
        check::<5000>(reserve);
    }
}

#[test]
fn a_value_drops_once_and_its_block_returns_even_if_drop_panics() {
    struct Bomb<'a>(&'a Cell<u32>);
    impl Drop for Bomb<'_> {
        fn drop(&mut self) {
            self.0.set(self.0.get() + 1);
            std::panic::resume_unwind(Box::new(()));
        }
    }
    let (drops, pool) = (Cell::new(0), Pool::<Bomb, 1>::new());
    let boxed = pool.alloc(Bomb(&drops)).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| drop(boxed))).is_err());
    assert_eq!((drops.get(), pool.free_count()), (1, 1));
}

#[test]
fn moving_a_value_out_or_through_a_raw_pointer_does_not_drop_it() {
    let (value, pool) = (Rc::new(()), Pool::<Rc<()>, 1>::new());
    let raw = PoolBox::into_raw(pool.alloc(value.clone()).unwrap());
    assert_eq!((Rc::strong_count(&value), pool.free_count()), (2, 0));
    // SAFETY: it came from `into_raw`.
    let out = PoolBox::into_inner(unsafe { pool.from_raw(raw) }.unwrap());
    assert_eq!((Rc::strong_count(&out), pool.free_count()), (2, 1));
}

#[test]
fn an_unfilled_raw_block_returns_without_a_drop() {
    let pool = Pool::<String, 1>::new();
    let raw = PoolBox::into_raw(pool.alloc_uninit().unwrap());
    // SAFETY: it came from `into_raw`.
    drop(unsafe { pool.from_raw_uninit(raw) }.unwrap());
    assert_eq!(pool.free_count(), 1);
}

#[test]
fn a_box_has_a_stable_address() {
    fn moved<T: stable_deref_trait::StableDeref>(pointer: T) -> Box<T> {
        Box::new(pointer)
    }
    let pool = Pool::<u8, 1>::new();
    let boxed = pool.alloc(1).unwrap();
    assert_eq!(address(&boxed), address(&moved(boxed)));
}

/// Safe code must not send an `Rc` or share a `Cell`. The cases that need a borrow or an `unsafe`
/// check are the `compile_fail` examples on `PoolBox`.
/// <https://rustsec.org/advisories/RUSTSEC-2020-0142.html>
#[test]
fn bug_08_send_and_sync_follow_the_value() {
    macro_rules! is {
        ($type:ty: $bound:ident) => {{
            #[allow(dead_code)]
            trait Otherwise {
                const HOLDS: bool = false;
            }
            struct Probe<T>(T);
            impl<T> Otherwise for Probe<T> {}
            #[allow(dead_code)]
            impl<T: $bound> Probe<T> {
                const HOLDS: bool = true;
            }
            <Probe<$type>>::HOLDS
        }};
    }
    macro_rules! traits {
        ($value:ty) => {
            [
                is!(PoolBox<'static, $value>: Send),
                is!(PoolBox<'static, $value>: Sync),
                is!(Pool<$value, 1>: Sync),
                is!(Pool<$value, 1, External<'static>>: Send),
            ]
        };
    }
    assert_eq!(traits!(u8), [true; 4]);
    assert_eq!(traits!(Rc<u8>), [false; 4]);
    assert_eq!(traits!(Cell<u8>), [true, false, true, true]);
    assert_eq!(traits!(MutexGuard<'static, u8>), [false, true, false, false]);
}

/// Of four blocks, A and B are taken and A is freed twice.
/// <https://github.com/zephyrproject-rtos/zephyr/issues/96560>
#[test]
fn bug_09_a_second_raw_free_is_reported() {
    let pool = Pool::<[u8; 64], 4>::new();
    let a = PoolBox::into_raw(pool.alloc([1; 64]).unwrap());
    let _b = pool.alloc([2; 64]).unwrap();
    // SAFETY: it came from `into_raw`, and is refused after that.
    let free = || unsafe { pool.from_raw(a) }.map(drop);
    assert_eq!([free(), free()], [Ok(()), Err(FromRawError::NotRaw)]);
    assert_eq!(pool.free_count(), 3);
    let rest = drain(&pool);
    assert_eq!((rest.len(), free()), (3, Err(FromRawError::NotRaw)));
}

/// A stack address, a block plus one, one past the end and another pool's block are freed.
/// <https://github.com/zephyrproject-rtos/zephyr/pull/80343>
#[test]
fn bug_10_foreign_pointers_are_refused() {
    let [pool, other] = [Pool::<u64, 2>::new(), Pool::new()];
    let [a, b] = [1, 2].map(|value| PoolBox::into_raw(pool.alloc(value).unwrap()));
    let foreign = PoolBox::into_raw(other.alloc(3).unwrap());
    for (pointer, error) in [
        (ptr::from_mut(&mut 0), FromRawError::Foreign),
        (a.wrapping_byte_add(1), FromRawError::InsideBlock),
        (a.max(b).wrapping_add(1), FromRawError::Foreign),
        (a.min(b).wrapping_sub(1), FromRawError::Foreign),
        (foreign, FromRawError::Foreign),
        (ptr::null_mut(), FromRawError::Foreign),
    ] {
        // SAFETY: none of them names a block of this pool.
        assert_eq!(unsafe { pool.from_raw(pointer) }.unwrap_err(), error);
    }
    assert_eq!((pool.free_count(), other.free_count()), (0, 1));
    // SAFETY: they came from `into_raw`.
    assert_eq!([a, b].map(|raw| *unsafe { pool.from_raw(raw) }.unwrap()), [1, 2]);
}

/// Pools of `()` and of an empty type aligned to 64.
/// <https://github.com/rust-embedded/heapless/issues/239>
#[test]
fn bug_11_zero_sized_types_are_aligned_counted_and_dropped_once() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    #[repr(align(64))]
    struct Empty;
    impl Drop for Empty {
        fn drop(&mut self) {
            DROPS.fetch_add(1, Relaxed);
        }
    }
    assert_eq!(drain(&Pool::<(), 70>::new()).len(), 70);
    let pool = Pool::<Empty, 3>::new();
    for raw in [Empty, Empty, Empty].map(|value| PoolBox::into_raw(pool.alloc(value).unwrap())) {
        assert!(raw.is_aligned() && !raw.is_null());
        // SAFETY: it came from `into_raw`.
        drop(unsafe { pool.from_raw(raw) }.unwrap());
    }
    assert_eq!((DROPS.load(Relaxed), pool.free_count()), (3, 3));
}

/// Blocks of 1, 3, 258 and 4,095 bytes, aligned to 4, in exactly the storage that their type names.
/// <https://github.com/ARM-software/CMSIS_5/issues/313>
#[test]
fn bug_15_odd_sizes_keep_their_alignment() {
    #[repr(align(4))]
    struct Odd<const SIZE: usize>([u8; SIZE]);
    fn check<const SIZE: usize>() {
        let mut storage = [const { MaybeUninit::<Odd<SIZE>>::uninit() }; 5];
        let bounds = storage.as_ptr_range();
        let pool = Pool::with_storage(&mut storage);
        let mut starts: Vec<_> = drain(&pool).iter().map(address).collect();
        starts.sort();
        assert!(starts.len() == 5 && starts.iter().all(|start| start % 4 == 0));
        assert!(starts.windows(2).all(|pair| pair[0] + SIZE <= pair[1]));
        assert!(bounds.start.addr() <= starts[0] && starts[4] + SIZE <= bounds.end.addr());
    }
    check::<1>();
    check::<3>();
    check::<258>();
    check::<4095>();
}

#[test]
fn over_aligned_types_are_aligned() {
    #[repr(align(4096))]
    struct Page(#[expect(dead_code)] u8);
    static PAGES: Pool<Page, 3> = Pool::new();
    assert_eq!(drain(&PAGES).iter().filter(|page| address(page).is_multiple_of(4096)).count(), 3);
}

/// Three 19-byte DMA buffers on 32-byte lines; the middle one's line is overwritten, also when free.
/// <https://github.com/thesofproject/sof/pull/9676>
#[test]
fn bug_26_a_cache_line_holds_one_block_and_no_bookkeeping() {
    #[repr(align(32))]
    struct Dma([u8; 19]);
    let pool = Pool::<Dma, 3>::new();
    let [first, middle, last] = [1, 2, 3].map(|fill| pool.alloc(Dma([fill; 19])).unwrap());
    let raw = PoolBox::into_raw(middle);
    // SAFETY: the line is the block, and nobody else uses the pool.
    unsafe {
        raw.cast::<u8>().write_bytes(0xff, 32);
        drop(pool.from_raw(raw).unwrap());
        raw.cast::<u8>().write_bytes(0xff, 32);
    }
    assert_eq!((first.0, last.0), ([1; 19], [3; 19]));
    assert_eq!(drain(&pool).iter().map(address).collect::<Vec<_>>(), [raw.addr()]);
}

/// The blocks are mapped with no access, as a stand-in for RAM where atomics fail.
/// <https://github.com/esp-rs/esp-hal/issues/2027>
#[cfg(all(unix, not(miri)))]
#[test]
fn bug_27_the_pool_never_touches_external_blocks() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping, which only the pool is given, and no block is read or written.
    unsafe {
        let region = libc::mmap(ptr::null_mut(), 64 * 300, libc::PROT_NONE, flags, -1, 0);
        assert_ne!(region, libc::MAP_FAILED);
        let pool = Pool::<[u8; 64], 300, _>::with_raw_storage(region.cast());
        assert_eq!(drain(&pool).len(), 300);
        assert_eq!(drain(&pool).len(), 300);
        libc::munmap(region, 64 * 300);
    }
}

/// A 1 MiB block is taken and filled on a 64 KiB stack. Tests are optimised a little, so the example
/// on `alloc_uninit`, which is not, does the same.
/// <https://github.com/rust-embedded/heapless/issues/222>
#[test]
fn bug_29_a_large_block_stays_off_the_stack() {
    static FRAMES: Pool<[u8; 1 << 20], 2> = Pool::new();
    let fill = || {
        let mut frame = FRAMES.alloc_uninit().unwrap();
        // SAFETY: the write initialises the whole array.
        let frame = unsafe {
            frame.as_mut_ptr().write_bytes(7, 1);
            PoolBox::assume_init(frame)
        };
        frame.iter().all(|&byte| byte == 7)
    };
    assert!(thread::Builder::new().stack_size(64 << 10).spawn(fill).unwrap().join().unwrap());
}

/// The refused search passes a bitmap word that has only reserved blocks free, and is not full.
#[test]
fn a_refusal_for_the_reserves_sake_hides_no_block() {
    let pool = Pool::<u8, 70>::new();
    let mut all: Vec<_> = from_fn(|| pool.alloc(0).ok()).collect();
    all.sort_by_key(|block| ptr::from_ref(&**block));
    all.drain(20..30);
    assert!(pool.alloc_leaving(60, 0).is_err());
    all.extend(from_fn(|| pool.alloc(0).ok()));
    assert_eq!(all.len(), 70);
}
