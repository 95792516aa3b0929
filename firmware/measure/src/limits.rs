//! Notices a regression. Each limit is about a tenth above its figure, or a twentieth for RAM.

use measure::Result;

use crate::figures::Figures;

/// Limits on the geometric mean of the figures under a path.
const TYPICAL: &[(&str, u64)] = &[
    ("mean/heap", 140),
    ("mean/added_small", 175),
    ("mean/added", 180),
    ("ram/added", 11_900),
    ("mean/pool/32", 25),
    ("mean/pool/1024", 37),
];

/// Limits on the largest of them.
const LARGEST: &[(&str, u64)] = &[
    ("worst/heap/4", 650),
    ("worst/heap/16", 1060),
    ("worst/heap/64", 2300),
    ("refusal/heap/64", 18_700),
    ("flash/heap/z", 4300),
    ("flash/heap/3", 6400),
    ("flash/added_small/z", 7900),
    ("flash/added/z", 19_300),
    ("flash/pool/z", 785),
    ("stack/heap", 250),
    ("masked/single-core", 58),
    ("masked/critical-section", 57),
];

pub fn check(figures: &Figures) -> Result<()> {
    let typical = TYPICAL.iter().map(|&(path, limit)| (path, figures.typical(path), limit));
    let largest = LARGEST.iter().map(|&(path, limit)| (path, figures.largest(path), limit));
    let mut faults = Vec::new();
    for (path, figure, limit) in typical.chain(largest) {
        let figure = figure.ok_or_else(|| format!("{path} was not measured"))?;
        if figure > limit {
            faults.push(format!("{path} is {figure}, and its limit is {limit}"));
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}
