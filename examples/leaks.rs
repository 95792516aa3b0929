//! Reports which blocks leaked between two points of a program.
//!
//! The heap's hooks keep a table of the blocks that are allocated while a watch is on, and strike
//! each out when it is freed. What is left at the end has leaked. The hooks run inside the
//! allocator, so the table is a fixed array of atomics: it neither allocates nor takes a lock.

use std::cell::Cell;
use std::fmt;
use std::hint::black_box;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tensorheap::{Heap, HeapOptions};

#[global_allocator]
static HEAP: Heap<{ 4 << 20 }, Watched> = Heap::new();

/// A watched block. Its address is 0 while the entry is vacant.
struct Entry {
    address: AtomicUsize,
    size: AtomicUsize,
    number: AtomicUsize,
}

static TABLE: [Entry; 256] = [const {
    Entry { address: AtomicUsize::new(0), size: AtomicUsize::new(0), number: AtomicUsize::new(0) }
}; 256];

thread_local! {
    /// The totals of this thread's watch, while it is on. Firmware would keep them for each task.
    static WATCH: Cell<Option<Totals>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Default)]
struct Totals {
    allocations: usize,
    /// The blocks for which the table had no room.
    missed: usize,
}

struct Watched;

impl HeapOptions for Watched {
    fn on_allocate(block: NonNull<u8>, size: usize) {
        let Some(mut totals) = WATCH.get() else { return };
        totals.allocations += 1;
        // Acquires from `on_free`, which left the entry vacant.
        let claim = |entry: &&Entry| {
            entry.address.compare_exchange(0, block.addr().get(), Acquire, Relaxed).is_ok()
        };
        match TABLE.iter().find(claim) {
            Some(entry) => {
                entry.size.store(size, Relaxed);
                entry.number.store(totals.allocations, Relaxed);
            }
            None => totals.missed += 1,
        }
        WATCH.set(Some(totals));
    }

    /// Any thread may free a watched block, so this looks even if its own has no watch.
    fn on_free(block: NonNull<u8>, _: usize) {
        if let Some(entry) = TABLE.iter().find(|it| it.address.load(Relaxed) == block.addr().get())
        {
            // Releases to `on_allocate`.
            entry.address.store(0, Release);
        }
    }
}

struct Leak {
    /// Which of the watch's allocations made it, from 1: a condition for a breakpoint in the hook.
    number: usize,
    address: usize,
    size: usize,
}

struct Report {
    totals: Totals,
    leaks: Vec<Leak>,
}

/// Runs `work`, and reports the blocks that it allocated and nobody freed. Use one watch at a time.
fn watch(work: impl FnOnce()) -> Report {
    WATCH.set(Some(Totals::default()));
    work();
    let totals = WATCH.take().expect("watches do not nest");
    let leaks = TABLE.iter().map(|entry| Leak {
        address: entry.address.swap(0, Relaxed),
        number: entry.number.load(Relaxed),
        size: entry.size.load(Relaxed),
    });
    let mut leaks: Vec<_> = leaks.filter(|leak| leak.address != 0).collect();
    leaks.sort_by_key(|leak| leak.number);
    Report { totals, leaks }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} of {} blocks leaked", self.leaks.len(), self.totals.allocations)?;
        for Leak { number, address, size } in &self.leaks {
            writeln!(f, "  allocation {number}: {size} B at {address:#x}")?;
        }
        match self.totals.missed {
            0 => Ok(()),
            missed => writeln!(f, "  the table had no room for {missed} more"),
        }
    }
}

struct Session {
    peer: Cell<Option<Rc<Session>>>,
    _buffer: Vec<u8>,
}

/// Opens three sessions. The last two point at each other, so they are never dropped.
fn serve() {
    let [_, second, third] = black_box([100, 200, 300].map(|len| {
        let buffer = black_box(vec![0; len]);
        Rc::new(Session { peer: Cell::new(None), _buffer: buffer })
    }));
    second.peer.set(Some(third.clone()));
    third.peer.set(Some(second));
}

fn main() {
    print!("{}", watch(serve));
}

#[test]
fn reports_exactly_the_leaked_blocks() {
    let report = watch(serve);
    let session = (2 * size_of::<usize>() + size_of::<Session>()).next_multiple_of(16);
    let leaks: Vec<_> = report.leaks.iter().map(|leak| (leak.number, leak.size)).collect();
    assert_eq!(leaks, [(3, 208), (4, session), (5, 304), (6, session)]);
    assert!(report.to_string().starts_with("4 of 6 blocks leaked\n  allocation 3: 208 B at 0x"));

    // An older block that is freed is no leak, and a block that grows is one leak.
    let (older, mut grown) = (black_box(Box::new(1)), Vec::<u8>::new());
    let report = watch(|| {
        drop(older);
        for len in [10, 1000] {
            black_box(&mut grown).reserve_exact(len);
        }
    });
    let address = grown.as_ptr();
    let expected = format!("1 of 2 blocks leaked\n  allocation 2: 1008 B at {address:?}\n");
    assert_eq!(report.to_string(), expected);

    let report = watch(|| (0..300).for_each(|n| std::mem::forget(black_box(Box::new(n)))));
    assert!(report.to_string().ends_with("the table had no room for 44 more\n"));
}
