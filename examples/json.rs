//! Threads parse JSON on a `Heap` while a timer signal allocates in the middle of their calls.
//!
//! ```text
//! cargo run --release --example json -- [--spin-lock] [FILE]
//! ```
//!
//! With `--spin-lock` the heap is behind a spin lock, as most `no_std` heaps are. The handler then
//! waits for the thread that it interrupted, and the program reports the deadlock and exits with 1.

use std::alloc::{GlobalAlloc, Layout, System};
use std::error::Error;
use std::io::Read;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{env, fs, hint, process, thread};

use serde_json::{Value, json};
use tensorheap::Heap;

const THREADS: usize = 3;
const LARGEST_FILE: usize = 16 << 20;

// An application puts `#[global_allocator]` right here. This one needs a switch in between.
static HEAP: Heap<{ 4 << 20 }> = Heap::new();

#[global_allocator]
static SWITCH: Switch = Switch { use_lock: AtomicBool::new(false), held: AtomicBool::new(false) };

/// Passes calls on to `HEAP`: directly, or under a spin lock.
struct Switch {
    use_lock: AtomicBool,
    held: AtomicBool,
}

impl Switch {
    fn run<R>(&self, call: impl FnOnce() -> R) -> R {
        if !self.use_lock.load(Relaxed) {
            return call();
        }
        while self.held.swap(true, Acquire) {
            hint::spin_loop();
        }
        let result = call();
        self.held.store(false, Release);
        result
    }
}

// SAFETY: each method passes its caller's guarantees on to the heap.
unsafe impl GlobalAlloc for Switch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        self.run(|| unsafe { HEAP.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        self.run(|| unsafe { HEAP.dealloc(block, layout) });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        self.run(|| unsafe { HEAP.realloc(block, layout, size) })
    }
}

static SIGNALS: AtomicUsize = AtomicUsize::new(0);
static DOCUMENTS: AtomicUsize = AtomicUsize::new(0);
static STOP: AtomicBool = AtomicBool::new(false);

fn main() {
    if let Err(error) = run() {
        eprintln!("error: {error}\nusage: json [--spin-lock] [FILE]");
        process::exit(2);
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let (flags, paths): (Vec<_>, Vec<_>) =
        env::args_os().skip(1).partition(|it| it == "--spin-lock");
    let text = match &paths[..] {
        [] => generated(),
        [path] => read(path.as_ref()).map_err(|error| format!("{}: {error}", path.display()))?,
        _ => return Err("more than one file".into()),
    };
    // A `Value` can take nearly a hundred times the bytes of its text.
    add_memory((THREADS + 1) * 128 * text.len())?;
    let expected: Value = serde_json::from_str(&text)?;
    println!("{THREADS} threads parse {} bytes of JSON, again and again.", text.len());

    SWITCH.use_lock.store(!flags.is_empty(), Relaxed);
    let start = Instant::now();
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                while !STOP.load(Relaxed) {
                    assert!(serde_json::from_str::<Value>(&text).is_ok_and(|it| it == expected));
                    DOCUMENTS.fetch_add(1, Relaxed);
                }
            });
        }
        supervise();
    });

    let megabytes = DOCUMENTS.load(Relaxed) as f64 * text.len() as f64 / 1e6;
    println!("Throughput: {:.0} MB/s", megabytes / start.elapsed().as_secs_f64());
    println!("Signal handlers that allocated meanwhile: {}", SIGNALS.load(Relaxed));
    println!("Heap: {}", HEAP.stats());
    Ok(())
}

/// Lets the timer run for a second, unless the handlers stop finishing. It does not allocate.
fn supervise() {
    timer::start();
    for _ in 0..2 {
        thread::sleep(Duration::from_millis(250));
        let before = SIGNALS.load(Relaxed);
        thread::sleep(Duration::from_millis(250));
        if SIGNALS.load(Relaxed) == before && SWITCH.held.load(Relaxed) {
            println!(
                "Deadlock after {before} signals: a handler waits for the lock of the call that it interrupted."
            );
            SWITCH.use_lock.store(false, Relaxed);
            process::exit(1);
        }
    }
    STOP.store(true, Relaxed);
}

#[cfg(unix)]
mod timer {
    use std::{hint, mem, ptr};

    extern "C" fn on_signal(_: libc::c_int) {
        let count = super::SIGNALS.load(super::Relaxed);
        let samples = hint::black_box(vec![count; 1 + count % 300]);
        assert!(samples.iter().all(|&sample| sample == count));
        drop(samples);
        super::SIGNALS.fetch_add(1, super::Relaxed);
    }

    /// Interrupts the other threads every 100 µs.
    pub fn start() {
        let period = libc::timeval { tv_sec: 0, tv_usec: 100 };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: the handler touches only atomics and the heap, and the pointers are to locals.
        unsafe {
            let mut alarm: libc::sigset_t = mem::zeroed();
            libc::sigemptyset(&mut alarm);
            libc::sigaddset(&mut alarm, libc::SIGALRM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &alarm, ptr::null_mut());
            libc::signal(libc::SIGALRM, on_signal as *const () as libc::sighandler_t);
            libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut());
        }
    }
}

#[cfg(not(unix))]
mod timer {
    pub fn start() {
        println!("This system has no timer signals, so nothing interrupts them.");
    }
}

/// Gives the heap room for `capacity` more bytes, from the operating system.
fn add_memory(capacity: usize) -> Result<(), Box<dyn Error>> {
    let len = <Heap>::region_size(capacity);
    // SAFETY: the size is not zero, and the bytes are the heap's for good. It refuses null.
    unsafe { HEAP.add_raw_region(System.alloc(Layout::array::<u8>(len)?), len) }
        .map_err(|_| format!("the system has no {len} bytes to spare").into())
}

/// The text of a file in UTF-8 or UTF-16, without a byte-order mark.
fn read(path: &std::path::Path) -> Result<String, Box<dyn Error>> {
    let file = fs::File::open(path)?;
    add_memory(8 * LARGEST_FILE)?;
    let mut bytes = Vec::new();
    if file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)? > LARGEST_FILE {
        return Err("this example takes files of up to 16 MiB".into());
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes)?,
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn generated() -> String {
    let reading = |id: usize| {
        let samples: Vec<_> = (0..id % 24).map(|step| id * step % 1024).collect();
        json!({ "id": id, "sensor": format!("probe-{}", id % 17), "samples": samples })
    };
    Value::from_iter((0..1000).map(reading)).to_string()
}
