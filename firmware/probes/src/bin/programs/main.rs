//! Runs whole programs, replays their calls on each heap, and prints one figure on each line, such
//! as `mean/talc/16/json 120`. It needs QEMU's `-icount shift=7`.

#![no_std]
#![no_main]

extern crate alloc;

mod clock;
mod heaps;
mod options;
mod pools;
mod programs;
mod record;
mod replay;

use probes::heaps::SmallRegions;
use semihosting::{println, process};
use tensorheap::DefaultHeapOptions;

use heaps::Lend;
use record::Recording;
use replay::{refusal, replay};

#[cortex_m_rt::entry]
fn main() -> ! {
    record::init();
    clock::start();
    compare_heaps::<{ 4 * 1024 }>();
    compare_heaps::<{ 16 * 1024 }>();
    compare_heaps::<{ 64 * 1024 }>();
    options::compare();
    pools::compare();
    process::exit(0)
}

fn compare_heaps<const N: usize>() {
    let kib = N / 1024;
    let contestants: [(&str, Lend); 5] = [
        ("heap", heaps::built_in::<N>),
        ("added", heaps::added::<DefaultHeapOptions>),
        ("added_small", heaps::added::<SmallRegions>),
        ("talc", heaps::talc),
        ("tlsf", heaps::tlsf),
    ];
    for (program, run) in programs::ALL {
        let recording = record::record(|| run(kib));
        for (name, lend) in contestants {
            // This one needs just over 4 KiB of an added region, as its figure for RAM shows.
            let is_tight = (*program, kib) == ("json", 4) && name.starts_with("added");
            lend(if is_tight { N + 128 } else { N }, &mut |heap| {
                let Some(cost) = replay(&recording, heap) else {
                    panic!("{program} ({} B) does not fit in {kib} KiB of {name}", recording.peak)
                };
                println!("mean/{name}/{kib}/{program} {}", cost.mean);
                println!("worst/{name}/{kib}/{program} {}", cost.worst);
            });
            if ["added", "talc"].contains(&name) {
                println!("ram/{name}/{kib}/{program} {}", least_ram(&recording, lend));
            }
        }
    }
    for (name, lend) in contestants {
        lend(N, &mut |heap| println!("refusal/{name}/{kib} {}", refusal(heap)));
    }
}

/// The bytes of the smallest heap that runs the program, by bisection to within 1%.
fn least_ram(recording: &Recording, lend: Lend) -> usize {
    let runs_in = |len| {
        let mut runs = false;
        lend(len, &mut |heap| runs = replay(recording, heap).is_some());
        runs
    };
    let (mut fails, mut fits) = (recording.peak, 2 * recording.peak + 1024);
    assert!(runs_in(fits), "twice the peak is not enough");
    while fits - fails > fits / 100 {
        let middle = fails.midpoint(fits);
        if runs_in(middle) { fits = middle } else { fails = middle }
    }
    fits
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    semihosting::eprintln!("{info}");
    process::exit(101)
}
