//! What the command prints, for people and for scripts.

mod changes;
mod check;
mod peak;
mod runtime;

use crate::planned::{Planned, Runtime, Verdict};
use serde_json::{Value, json};
use std::fmt;

/// The version of the reports on a model.
const MODEL_VERSION: u32 = 2;

/// A size, exactly and then in a round unit.
pub(crate) struct Bytes(pub(crate) u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0)?;
        let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.into_iter().find(|(shift, _)| self.0 >> shift > 0) {
            Some((shift, unit)) => {
                write!(f, " ({:.1} {unit})", self.0 as f64 / (1_u64 << shift) as f64)
            }
            None => Ok(()),
        }
    }
}

fn row(f: &mut fmt::Formatter<'_>, label: &str, value: impl fmt::Display) -> fmt::Result {
    writeln!(f, "{label:<15}{value}")
}

impl Planned<'_> {
    /// The report as JSON, as `--json` prints it.
    pub fn report_json(&self) -> String {
        let common = json!({
            "format": "tensorheap-report",
            "buffers": self.entries.len(),
            "capacity": self.capacity,
            "verdict": match self.verdict {
                Verdict::Fits => "fits",
                Verdict::Impossible => "impossible",
                Verdict::NotFound => "not_found",
            },
            "optimal": self.is_optimal(),
            "peak": self.peak_json(),
            "warnings": self.warnings,
        });
        // A model has one size at the top of its part, so that no other is taken for the arena's.
        pretty(
            common,
            match &self.runtime {
                Some(runtime) => json!({
                    "version": MODEL_VERSION,
                    "runtime": runtime.json(self.size),
                    "activations": {
                        "planned": self.size,
                        "lower_bound": self.lower_bound,
                        "embedded": runtime.embedded,
                    },
                }),
                None => json!({
                    "version": 1,
                    "size": self.size,
                    "fast_size": self.fast_size,
                    "lower_bound": self.lower_bound,
                    "greedy_size": self.greedy_size,
                    "saving": self.greedy_size.map(|greedy| greedy.saturating_sub(self.size)),
                }),
            },
        )
    }

    fn write_capacity(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(capacity), size) = (self.capacity, self.needed()) else { return Ok(()) };
        let verdict = match self.verdict {
            Verdict::Fits => format!("fits, with {} to spare", capacity - size),
            Verdict::Impossible => format!("cannot fit; the plan is {} over", size - capacity),
            Verdict::NotFound => {
                format!("no fit found in the time; the plan is {} over", size - capacity)
            }
        };
        row(f, "capacity", format_args!("{}: {verdict}", Bytes(capacity)))
    }
}

/// At most `most` characters of `name`. Its end is kept, since that is where names differ.
pub(crate) fn shortened(name: &str, most: usize) -> String {
    match name.chars().count() {
        count if count <= most => name.into(),
        count => ['\u{2026}'].into_iter().chain(name.chars().skip(count + 1 - most)).collect(),
    }
}

impl fmt::Display for Planned<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.runtime {
            Some(runtime) => self.write_model(f, runtime)?,
            None => self.write_arena(f)?,
        }
        self.write_peak(f)
    }
}

impl Planned<'_> {
    fn proof(&self) -> &'static str {
        if self.is_optimal() { "optimal" } else { "not proved optimal" }
    }

    fn write_model(&self, f: &mut fmt::Formatter<'_>, runtime: &Runtime) -> fmt::Result {
        runtime.write_sizes(f, self.size)?;
        self.write_capacity(f)?;
        runtime.write_changes(f)?;
        runtime.write_hints(f)?;
        runtime.write_notes(f)?;
        if let Some(embedded) = &runtime.embedded {
            let size = Bytes(embedded.size);
            if let Some(overlap) = &embedded.overlap {
                row(
                    f,
                    "embedded plan",
                    format_args!("{size}; the runtime obeys it, and it is left alone"),
                )?;
                row(f, "", format_args!("it overlaps on purpose: {overlap}"))?;
                writeln!(f, "\nIf no tensors overlapped:")?;
            } else {
                row(f, "embedded plan", size)?;
            }
        }
        row(f, "plan", format_args!("{}, {}; activations only", Bytes(self.size), self.proof()))?;
        row(f, "lower bound", Bytes(self.lower_bound))
    }

    fn write_arena(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(f, "arena", format_args!("{}, {}", Bytes(self.size), self.proof()))?;
        if self.fast_size > 0 {
            row(f, "fast memory", Bytes(self.fast_size))?;
        }
        row(f, "lower bound", Bytes(self.lower_bound))?;
        let saving = match self.greedy_size {
            Some(greedy) => format!(
                "{} on TFLite Micro's greedy rule, which needs {}",
                Saving { before: greedy, after: self.size },
                Bytes(greedy)
            ),
            None => "unknown: TFLite Micro's greedy rule gave no size for this input".into(),
        };
        row(f, "saving", saving)?;
        self.write_capacity(f)
    }
}

/// The difference between two sizes, in bytes and as a percentage.
struct Saving {
    before: u64,
    after: u64,
}

impl fmt::Display for Saving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.before.saturating_sub(self.after) {
            0 => f.write_str("none"),
            bytes => write!(f, "{bytes} bytes ({:.1}%)", 100.0 * bytes as f64 / self.before as f64),
        }
    }
}

/// One object with the fields of both.
fn pretty(mut common: Value, mut own: Value) -> String {
    if let Some((common, own)) = common.as_object_mut().zip(own.as_object_mut()) {
        common.append(own);
    }
    format!("{common:#}\n")
}
