//! Notices a regression. The figures here were measured, and each may grow by [`SLACK_PERCENT`].

use measure::Result;

use crate::figures::Figures;

const SLACK_PERCENT: u64 = 3;

/// The geometric mean of the figures under a path.
const TYPICAL: &[(&str, u64)] = &[
    ("mean/heap/4", 55),
    ("mean/heap/16", 66),
    ("mean/heap/64", 79),
    ("mean/added_small", 72),
    ("mean/added", 72),
    ("ram/added", 11_592),
    ("option/tracked", 110),
    ("mean/pool/32", 21),
    ("mean/pool/1024", 32),
];

/// The largest of them.
const LARGEST: &[(&str, u64)] = &[
    ("worst/heap/4", 306),
    ("worst/heap/16", 638),
    ("worst/heap/64", 1218),
    ("worst/added", 1229),
    ("refusal/heap", 144),
    ("refusal/added_small", 170),
    ("refusal/added", 173),
    ("ram/added/4", 4147),
    ("flash/heap/z", 2488),
    ("flash/heap/3", 4276),
    ("flash/added_small/z", 3048),
    ("flash/added/z", 14_880),
    ("flash/pool/z", 712),
    ("stack/heap", 80),
    ("masked/single-core", 53),
    ("masked/critical-section", 53),
];

pub fn check(figures: &Figures) -> Result<()> {
    let typical = TYPICAL.iter().map(|&(path, known)| (path, figures.typical(path), known));
    let largest = LARGEST.iter().map(|&(path, known)| (path, figures.largest(path), known));
    let mut faults = Vec::new();
    for (path, figure, known) in typical.chain(largest) {
        let figure = figure.ok_or_else(|| format!("{path} was not measured"))?;
        let limit = known + (known * SLACK_PERCENT).div_ceil(100);
        if figure > limit {
            faults.push(format!("{path} is {figure}, and its limit is {limit}"));
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}
