//! Prints the tables of `docs/firmware.md`, and fails if a target is missed.
//!
//! With `--write`, it also puts them in that page.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use measure::{Build, Image, Result, Series, Trace};

/// Each probe, and its column's heading.
const COLUMNS: [(&str, &str); 6] = [
    ("heap", "`Heap`"),
    ("tlsf", "embedded-alloc TLSF"),
    ("llff", "embedded-alloc LLFF"),
    ("talc", "talc"),
    ("pool", "`Pool`"),
    ("heapless_pool", "heapless pool"),
];

const BEGIN: &str = "<!-- Written by firmware/measure. -->\n";
const END: &str = "<!-- End of firmware/measure's tables. -->\n";

/// The figures of one heap or pool on a Cortex-M3.
struct Column {
    fast: Trace,
    small: Trace,
    flash: u64,
    /// For a heap, at 4 KiB and at 64 KiB.
    ram: Vec<u64>,
}

struct Target {
    claim: &'static str,
    figure: String,
    met: bool,
}

fn main() -> ExitCode {
    let outcome = match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => report(false),
        [option] if option == "--write" => report(true),
        _ => Err("usage: measure [--write]".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn report(write: bool) -> Result<()> {
    let [null_heap, null_pool, heap_4k, ram] =
        Build::SIZE.images(["null_heap", "null_pool", "heap_4k", "ram"])?;
    let columns = columns(&null_heap, &null_pool, &measure::run(&ram)?)?;
    let targets = targets(&columns, heap_4k.flash - null_heap.flash);

    let mut text = cortex_m3(&columns);
    text += "\n";
    text += &table(
        &["Target on Cortex-M3", "Measured", "Met"],
        targets.iter().map(|it| {
            vec![it.claim.into(), it.figure.clone(), if it.met { "yes" } else { "no" }.into()]
        }),
    );
    text += "\n";
    text += &cortex_m0()?;
    print!("{text}");
    if write {
        rewrite_page(&text)?;
    }
    match targets.iter().find(|target| !target.met) {
        Some(target) => Err(format!("missed: {}", target.claim).into()),
        None => Ok(()),
    }
}

fn columns(null_heap: &Image, null_pool: &Image, ram: &str) -> Result<Vec<Column>> {
    let names = COLUMNS.map(|(name, _)| name);
    let ram: HashMap<_, _> = ram.lines().filter_map(|line| line.split_once(' ')).collect();
    let fast = traces(&Build::SPEED.images(names)?)?;
    let images = Build::SIZE.images(names)?;
    let mut columns = Vec::new();
    for (index, (fast, small)) in fast.into_iter().zip(traces(&images)?).enumerate() {
        let ram = ram[names[index]].split(' ').map(|bytes| Ok(bytes.parse()?));
        let null = if names[index].ends_with("pool") { null_pool } else { null_heap };
        let flash = images[index].flash - null.flash;
        columns.push(Column { fast, small, flash, ram: ram.collect::<Result<_>>()? });
    }
    Ok(columns)
}

fn traces(images: &[Image]) -> Result<Vec<Trace>> {
    images.iter().map(Trace::of).collect()
}

fn targets(columns: &[Column], flash_4k: u64) -> [Target; 4] {
    let [heap, tlsf, _, _, pool, heapless] = columns else { unreachable!("as in `COLUMNS`") };
    let pairs = |it: &Column| [&it.fast.fresh, &it.fast.fragmented].map(|it| it.pair.median());
    let ([fresh, mixed], [tlsf_fresh, tlsf_mixed]) = (pairs(heap), pairs(tlsf));
    let ([pool, _], [heapless, _]) = (pairs(pool), pairs(heapless));
    [
        Target {
            claim: "A small `Heap` pair takes fewer instructions than TLSF's",
            figure: format!(
                "{fresh} against {tlsf_fresh}; among other calls, {mixed} against {tlsf_mixed}"
            ),
            met: fresh < tlsf_fresh && mixed < tlsf_mixed,
        },
        Target {
            claim: "A repeated `Pool` pair takes at most 1.25 times heapless's",
            figure: format!("{:.2} times", pool as f64 / heapless as f64),
            met: 4 * pool <= 5 * heapless,
        },
        Target {
            claim: "`Heap` adds under 6,144 B of flash",
            figure: format!("{flash_4k} B with 4 KiB, {} B with 64 KiB", heap.flash),
            met: flash_4k.max(heap.flash) < 6 * 1024,
        },
        Target {
            claim: "A 4 KiB `Heap` spends under 5% on bookkeeping",
            figure: format!("{:.1}%", heap.ram[0] as f64 / 4096.0 * 100.0),
            met: heap.ram[0] * 20 < 4096,
        },
    ]
}

fn cortex_m3(columns: &[Column]) -> String {
    fn spread(series: &Series) -> String {
        format!("{} / {}", series.median(), series.worst())
    }
    type Row = (&'static str, fn(&Column) -> String);
    let rows: [Row; 11] = [
        ("Pair, repeated, fresh", |it| spread(&it.fast.fresh.pair)),
        ("Pair among other calls, fragmented", |it| spread(&it.fast.fragmented.pair)),
        ("Allocate, fresh", |it| spread(&it.fast.fresh.allocate)),
        ("Allocate, fragmented", |it| spread(&it.fast.fragmented.allocate)),
        ("Free, fresh", |it| spread(&it.fast.fresh.free)),
        ("Free, fragmented", |it| spread(&it.fast.fragmented.free)),
        ("Pair, repeated, at `\"z\"`", |it| spread(&it.small.fresh.pair)),
        ("Longest with interrupts masked", |it| it.fast.masked.to_string()),
        ("Flash at `\"z\"`, B", |it| it.flash.to_string()),
        ("Fixed RAM, B", |it| it.ram.iter().map(u64::to_string).collect::<Vec<_>>().join(", ")),
        ("Stack at `3` and `\"z\"`, B", |it| format!("{}, {}", it.fast.stack, it.small.stack)),
    ];
    let headings = [&["Cortex-M3"][..], &COLUMNS.map(|(_, heading)| heading)].concat();
    let row =
        |(name, cell): Row| [name.into()].into_iter().chain(columns.iter().map(cell)).collect();
    table(&headings, rows.into_iter().map(row))
}

fn cortex_m0() -> Result<String> {
    let mut rows = Vec::new();
    for (mode, features) in
        [("`unsafe-assume-single-core`", "single-core"), ("`critical-section`", "critical-section")]
    {
        let build = Build { target: "thumbv6m-none-eabi", features, ..Build::SPEED };
        let traces = traces(&build.images(["heap", "pool"])?)?;
        let mut row = vec![mode.to_owned()];
        row.extend(traces.iter().map(|trace| trace.fresh.pair.median().to_string()));
        row.push(traces[0].fragmented.allocate.median().to_string());
        row.push(traces[0].masked.max(traces[1].masked).to_string());
        rows.push(row);
    }
    let headings = [
        "Cortex-M0",
        "`Heap` pair",
        "`Pool` pair",
        "`Heap` allocate, fragmented",
        "Longest with interrupts masked",
    ];
    Ok(table(&headings, rows.into_iter()))
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let head = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len()));
    rows.fold(head, |mut text, row| {
        let _ = writeln!(text, "| {} |", row.join(" | "));
        text
    })
}

fn rewrite_page(tables: &str) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/firmware.md");
    let page = fs::read_to_string(&path)?;
    let (before, rest) = page.split_once(BEGIN).ok_or("the page has no place for the tables")?;
    let (_, after) = rest.split_once(END).ok_or("the page does not mark where the tables end")?;
    Ok(fs::write(path, format!("{before}{BEGIN}\n{tables}\n{END}{after}"))?)
}
