//! Lays the figures out as the tables of `docs/firmware.md`.

use crate::figures::{Figures, MODES};

const HEAPS: [&str; 5] = ["heap", "added_small", "added", "talc", "tlsf"];
const HEAP_HEADINGS: &str = "`Heap<N>` | Added, `SMALL_REGIONS_ONLY` | Added | talc | TLSF";
const POOLS: [&str; 2] = ["pool", "heapless_pool"];

const HEAP_KIB: [usize; 3] = [4, 16, 64];
const POOL_BLOCKS: [usize; 3] = [32, 256, 1024];
const PROGRAMS: [&str; 6] = ["json", "table", "packets", "churn", "phases", "tensors"];

pub fn all(figures: &Figures) -> String {
    [heaps, programs, pools, cortex_m0].map(|table| table(figures)).join("\n")
}

fn heaps(figures: &Figures) -> String {
    let mut text = head(&format!("Heaps | {HEAP_HEADINGS}"));
    for kib in HEAP_KIB {
        let cells = HEAPS.map(|heap| cell(figures.typical(&format!("mean/{heap}/{kib}"))));
        text += &row(&format!("Mean call, {kib} KiB"), &cells);
    }
    for (label, kind) in [("Worst call", "worst"), ("Refusal", "refusal")] {
        for kib in HEAP_KIB {
            let cells = HEAPS.map(|heap| cell(figures.largest(&format!("{kind}/{heap}/{kib}"))));
            text += &row(&format!("{label}, {kib} KiB"), &cells);
        }
    }
    text + &footprint(figures, HEAPS)
}

fn programs(figures: &Figures) -> String {
    let mut text = head(&format!("`Heap` / talc | {}", PROGRAMS.join(" | ")));
    for (label, kind, ours) in
        [("Mean call", "mean", "heap"), ("Worst call", "worst", "heap"), ("RAM", "ram", "added")]
    {
        for kib in HEAP_KIB {
            let cells = PROGRAMS.map(|it| {
                pair(
                    [ours, "talc"]
                        .map(|heap| figures.largest(&format!("{kind}/{heap}/{kib}/{it}"))),
                )
            });
            text += &row(&format!("{label}, {kib} KiB"), &cells);
        }
    }
    text
}

fn pools(figures: &Figures) -> String {
    let mut text = head("Pools | `Pool` | heapless");
    for blocks in POOL_BLOCKS {
        let cells = POOLS.map(|pool| {
            let mean = figures.typical(&format!("mean/{pool}/{blocks}"));
            pair([mean, figures.largest(&format!("worst/{pool}/{blocks}"))])
        });
        text += &row(&format!("Mean / worst call, {blocks} blocks"), &cells);
    }
    text + &footprint(figures, POOLS)
}

fn footprint<const N: usize>(figures: &Figures, names: [&str; N]) -> String {
    let masked = names.map(|name| cell(figures.largest(&format!("masked/{name}"))));
    let mut text = row("Longest with interrupts masked", &masked);
    for (label, kind) in [("Flash", "flash"), ("Stack", "stack")] {
        let cells = names
            .map(|name| pair(["z", "3"].map(|it| figures.largest(&format!("{kind}/{name}/{it}")))));
        text += &row(&format!("{label} at `\"z\"` / `3`"), &cells);
    }
    text
}

fn cortex_m0(figures: &Figures) -> String {
    let cells = MODES.map(|mode| cell(figures.largest(&format!("masked/{mode}"))));
    head("Cortex-M0, `Heap` and `Pool` | `unsafe-assume-single-core` | `critical-section`")
        + &row("Longest with interrupts masked", &cells)
}

fn head(headings: &str) -> String {
    format!("| {headings} |\n|---|{}\n", "--:|".repeat(headings.matches('|').count()))
}

fn row(label: &str, cells: &[String]) -> String {
    format!("| {label} | {} |\n", cells.join(" | "))
}

fn cell(figure: Option<u64>) -> String {
    figure.map_or("missing".into(), |figure| figure.to_string())
}

fn pair(figures: [Option<u64>; 2]) -> String {
    figures.map(cell).join(" / ")
}
