//! The table of `docs/debugging.md`: what each option costs.

use crate::figures::Figures;

/// Flash counts from the first.
pub const PROBES: [&str; 6] = ["null_heap", "heap", "tracked", "counted", "owned", "guarded"];

const LABELS: [&str; 5] =
    ["None", "`TRACK_BLOCKS`", "`COUNTERS`", "8 `OWNERS` with limits", "`GUARD_BLOCKS`"];

pub fn table(figures: &Figures) -> String {
    let mut text = "| Option | Tables | Flash | Instructions |\n|---|--:|--:|--:|\n".to_owned();
    for (label, name) in LABELS.iter().zip(&PROBES[1..]) {
        let paths = [format!("tables/{name}"), format!("flash/{name}/z"), format!("option/{name}")];
        let cells =
            paths.map(|path| figures.typical(&path).map_or("missing".into(), |it| it.to_string()));
        text += &format!("| {label} | {} |\n", cells.join(" | "));
    }
    text
}
