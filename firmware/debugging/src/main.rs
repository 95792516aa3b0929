//! A radio driver leaks until its limit stops it, a sensor writes past a block, and a display writes
//! to one that it has freed. The heap names each of them, and dumps itself before and after.
//!
//! `cargo run > uart.log`, and then `tensorheap map uart.log --output heap.svg`.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::alloc::Layout;
use core::fmt;
use core::hint::black_box;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cortex_m_rt::entry;
use semihosting::{print, println, process};
use tensorheap::{AllocError, Checked, Damage, DamageKind, Heap, HeapFault, HeapOptions};

const SYSTEM: usize = 0;
const RADIO: usize = 1;
const SENSOR: usize = 2;
const DISPLAY: usize = 3;

const RADIO_LIMIT: usize = 2048;

static RUNNING: AtomicUsize = AtomicUsize::new(SYSTEM);
/// The offset of each owner's last damage.
static DAMAGE: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

struct Debugged;

impl HeapOptions for Debugged {
    const GUARD_BLOCKS: bool = true;
    const OWNERS: usize = 4;

    fn owner() -> usize {
        RUNNING.load(Relaxed)
    }

    fn limit(owner: usize) -> usize {
        if owner == RADIO { RADIO_LIMIT } else { usize::MAX }
    }

    fn on_damage(damage: Damage) {
        println!("damage: {damage}");
        assert_eq!(damage.kind == DamageKind::Overflow, damage.owner == SENSOR);
        DAMAGE[damage.owner].store(damage.offset, Relaxed);
    }
}

#[global_allocator]
static HEAP: Heap<{ 8 * 1024 }, Debugged> = Heap::new();

struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        print!("{text}");
        Ok(())
    }
}

fn run_as<R>(owner: usize, work: impl FnOnce() -> R) -> R {
    let outer = RUNNING.swap(owner, Relaxed);
    let result = black_box(work());
    RUNNING.store(outer, Relaxed);
    result
}

fn bytes(owner: usize, len: usize) -> Box<[u8]> {
    run_as(owner, || vec![0; len].into())
}

/// Keeps its packet when the checksum is bad, as it is for every third.
fn receive(number: usize) -> Result<(), AllocError> {
    let layout = Layout::array::<u8>(60 + number % 4 * 40).unwrap();
    let packet = run_as(RADIO, || HEAP.allocate(layout))?;
    if !number.is_multiple_of(3) {
        // SAFETY: the packet is live, with this layout.
        unsafe { HEAP.deallocate(packet, layout) };
    }
    Ok(())
}

/// Writes one byte, `offset` into a block of 20, before or after freeing it.
fn scribble(owner: usize, offset: usize, is_late: bool) {
    let layout = Layout::new::<[u8; 20]>();
    let block = run_as(owner, || HEAP.allocate(layout)).unwrap();
    // SAFETY: these are the mistakes on show. They hit only the pattern, which the heap expects.
    let write = |block: NonNull<u8>| unsafe { block.add(offset).write_volatile(0) };
    if !is_late {
        write(block);
    }
    // SAFETY: the block is live, with this layout.
    unsafe { HEAP.deallocate(block, layout) };
    if is_late {
        write(block);
    }
}

#[entry]
fn main() -> ! {
    let _kept = [bytes(SYSTEM, 700), bytes(DISPLAY, 1024), bytes(SENSOR, 256), bytes(SYSTEM, 90)];
    println!("started");
    HEAP.dump(&mut Console).unwrap();

    let mut readings = Vec::with_capacity(16);
    let refusal = (0..).find_map(|number: usize| {
        if number.is_multiple_of(6) {
            readings.push(bytes(SENSOR, 200));
        }
        receive(number).err()
    });
    drop(readings);
    println!("radio: {} with {} bytes", refusal.unwrap(), HEAP.used_by(RADIO));
    assert_eq!(refusal, Some(AllocError::OverLimit));
    assert!(HEAP.used_by(RADIO) <= RADIO_LIMIT);
    // The others go on.
    drop(bytes(DISPLAY, 1024));
    assert_eq!((HEAP.check(), HEAP.stats().damage_reports), (Ok(Checked::All), 0));

    scribble(SENSOR, 20, false);
    scribble(DISPLAY, 4, true);
    let error = HEAP.check().unwrap_err();
    println!("check: {error}");
    assert_eq!(error.fault, HeapFault::WriteAfterFree);
    assert_eq!(DAMAGE.each_ref().map(|offset| offset.load(Relaxed)), [0, 0, 20, 4]);

    HEAP.dump(&mut Console).unwrap();
    process::exit(0)
}
