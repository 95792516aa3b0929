//! Notices a regression. Each limit is about a tenth above the figure that it guards.

use measure::Result;

use crate::figures::Figures;

/// Limits on the geometric mean of the figures under a path.
const TYPICAL: &[(&str, u64)] = &[
    ("mean/heap", 0),
    ("mean/added_small", 0),
    ("mean/added", 0),
    ("ram/added", 0),
    ("mean/pool/32", 0),
    ("mean/pool/1024", 0),
];

/// Limits on the largest of them.
const LARGEST: &[(&str, u64)] = &[
    ("worst/heap/4", 0),
    ("worst/heap/16", 0),
    ("worst/heap/64", 0),
    ("refusal/heap/64", 0),
    ("flash/heap/z", 0),
    ("flash/heap/3", 0),
    ("flash/added_small/z", 0),
    ("flash/added/z", 0),
    ("flash/pool/z", 0),
    ("stack/heap", 0),
    ("masked/single-core", 0),
    ("masked/critical-section", 0),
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
