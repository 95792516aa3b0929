//! What the command prints, for people and for scripts.

mod check;
mod peak;
mod runtime;

use crate::planned::{Planned, Verdict};
use serde_json::{Value, json};
use std::fmt;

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
        let runtime = self.runtime.as_ref();
        pretty(&json!({
            "format": "tensorheap-report",
            "version": 1,
            "buffers": self.entries.len(),
            "size": self.size,
            "fast_size": self.fast_size,
            "lower_bound": self.lower_bound,
            "optimal": self.is_optimal(),
            "capacity": self.capacity,
            "verdict": match self.verdict {
                Verdict::Fits => "fits",
                Verdict::Impossible => "impossible",
                Verdict::NotFound => "not_found",
            },
            "greedy_size": self.greedy_size,
            "saving": self.saving(),
            "peak": self.peak_json(),
            "activations_only": self.model().is_some(),
            "embedded_plan": runtime.and_then(|runtime| runtime.embedded.as_ref()),
            "runtime_arena": self.runtime_arena(),
            "runtime": runtime.map(|runtime| runtime.json(self.size)),
            "warnings": self.warnings,
        }))
    }

    /// The bytes saved on TFLite Micro's rule. For a model, both sides include kernel scratch.
    fn saving(&self) -> Option<u64> {
        let with_scratch = self
            .runtime
            .as_ref()
            .filter(|runtime| runtime.refusal.is_none() && runtime.footprint.has_scratch);
        Some(
            self.greedy_size?
                .saturating_sub(with_scratch.map_or(self.size, |runtime| runtime.footprint.head)),
        )
    }

    fn write_capacity(&self, f: &mut fmt::Formatter<'_>, size: u64) -> fmt::Result {
        let Some(capacity) = self.capacity else { return Ok(()) };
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
        let embedded = self.runtime.as_ref().and_then(|runtime| runtime.embedded.as_ref());
        let kept =
            embedded.filter(|_| self.runtime.as_ref().is_some_and(|runtime| runtime.is_kept));
        let binding = kept.and_then(|plan| Some((plan.size, plan.overlap.as_ref()?)));
        if let Some(runtime) = &self.runtime {
            runtime.write(f, kept.map_or(self.size, |plan| plan.size))?;
        }
        if let Some((size, overlap)) = binding {
            row(
                f,
                "embedded plan",
                format_args!("{}; the runtime obeys it, and it is left alone", Bytes(size)),
            )?;
            row(f, "", format_args!("it overlaps on purpose: {overlap}"))?;
            self.write_capacity(f, size)?;
            writeln!(f, "\nIf no tensors overlapped:")?;
        }
        let proof = if self.is_optimal() { "optimal" } else { "not proved optimal" };
        if self.runtime.is_some() {
            row(f, "plan", format_args!("{}, {proof}; activations only", Bytes(self.size)))?;
        } else {
            row(f, "arena", format_args!("{}, {proof}", Bytes(self.size)))?;
        }
        if self.fast_size > 0 {
            row(f, "fast memory", Bytes(self.fast_size))?;
        }
        row(f, "lower bound", Bytes(self.lower_bound))?;
        let has_scratch = self.runtime.as_ref().is_some_and(|runtime| runtime.before.has_scratch);
        let aside = if has_scratch { " with scratch" } else { "" };
        match self.greedy_size.zip(self.saving()) {
            Some((greedy, saving @ 1..)) => {
                let greedy = Bytes(greedy);
                let percent = 100.0 * saving as f64 / greedy.0 as f64;
                row(
                    f,
                    "saving",
                    format_args!(
                        "{saving} bytes ({percent:.1}%) on TFLite Micro's greedy rule, which needs {greedy}{aside}"
                    ),
                )?;
            }
            Some((greedy, _)) => row(
                f,
                "saving",
                format_args!(
                    "none on TFLite Micro's greedy rule, which needs {}{aside}",
                    Bytes(greedy)
                ),
            )?,
            None => row(
                f,
                "saving",
                "unknown: TFLite Micro's greedy rule did not finish on this input",
            )?,
        }
        if binding.is_none() {
            if let Some(embedded) = embedded {
                row(f, "embedded plan", Bytes(embedded.size))?;
            }
            self.write_capacity(f, self.size)?;
        }
        self.write_peak(f)
    }
}

fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}
