//! What the command prints, for people and for scripts.

mod runtime;

use crate::check::{Checked, Fault};
use crate::entry::Entry;
use crate::error::Printable;
use crate::planned::{Planned, Verdict};
use crate::tflite::{Position, Tensor};
use serde_json::{Value, json};
use std::fmt;

const ACTIVATIONS_ONLY: &str =
    "This covers activations only. `tensorheap plan` gives the runtime's whole arena.";
/// How many of the tensors at the peak the text names.
const MOST_NAMED: usize = 12;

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
        let item = |(entry, tensor): (&Entry, Option<&Tensor>)| {
            json!({
                "id": entry.id,
                "name": entry.label(),
                "size": entry.size,
                "type": tensor.and_then(type_name),
                "shape": tensor.map(|tensor| &tensor.shape),
            })
        };
        let live: Vec<_> = self.live_at_peak().into_iter().map(item).collect();
        let (position, operator) = self.operator_at_peak().unzip();
        let runtime = self.runtime.as_ref();
        let peak = json!({
            "step": self.peak_step(),
            "operator": operator,
            "subgraph": position.map(|position| position.subgraph),
            "operator_index": position.map(|position| position.index),
            "size": self.peak.bytes,
            "live": live,
        });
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
            "peak": peak,
            "activations_only": self.model().is_some(),
            "embedded_plan": runtime.and_then(|runtime| runtime.embedded.as_ref()),
            "runtime_arena": self.runtime_arena(),
            "runtime": runtime.map(|runtime| runtime.json(self.size)),
            "warnings": self.warnings,
        }))
    }

    fn operator_at_peak(&self) -> Option<(Position, String)> {
        let (model, step) = (&self.model()?.contents, self.peak_step());
        let (_, position) =
            self.runtime.as_ref()?.timeline.positions(model).find(|&(first, _)| first == step)?;
        Some((position, model.kinds[position.kind].to_string()))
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

    /// Why it does not fit `capacity`, in one line.
    pub(crate) fn shortfall(&self, capacity: u64) -> String {
        let live = self.live_at_peak().into_iter().take(MOST_NAMED);
        let live: Vec<_> =
            live.map(|(entry, _)| format!("{} ({} bytes)", entry.mention(), entry.size)).collect();
        format!(
            "the best plan needs {} bytes and none needs less than {}, but the capacity is {capacity}; live at the peak: {}",
            self.size,
            self.lower_bound,
            live.join(", ")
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

    fn write_peak(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let live = self.live_at_peak();
        let Some((largest, _)) = live.first() else { return Ok(()) };
        let operator = match self.operator_at_peak() {
            Some((Position { subgraph: 0, index, .. }, kind))
                if index as i64 == self.peak_step() =>
            {
                format!(" ({kind})")
            }
            Some((Position { subgraph, index, .. }, kind)) => {
                format!(" ({kind}, operator {index} of subgraph {subgraph})")
            }
            None if self.runtime.is_some() && self.peak_step() < 0 => {
                " (before the first operator)".into()
            }
            None => String::new(),
        };
        writeln!(f, "\nLive at the peak, step {}{}:", self.peak_step(), Printable(&operator))?;
        let width = largest.size.to_string().len() + 2;
        for (entry, tensor) in live.iter().take(MOST_NAMED) {
            let text = match tensor {
                Some(tensor) => {
                    format!(
                        "#{} {} {}",
                        entry.id,
                        type_and_shape(tensor),
                        shortened(&entry.name, 48)
                    )
                }
                None => shortened(entry.label(), 64),
            };
            writeln!(f, "{:>width$}  {}", entry.size, Printable(&text))?;
        }
        match live.len().saturating_sub(MOST_NAMED) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more"),
        }
    }
}

fn type_name(tensor: &Tensor) -> Option<String> {
    Some(tensor.element()?.1?.to_string())
}

/// As in `i8[1,48,48,16]`. A type that an arena does not have is left out.
fn type_and_shape(tensor: &Tensor) -> String {
    let dimensions: Vec<_> = tensor.shape.iter().map(i32::to_string).collect();
    format!("{}[{}]", type_name(tensor).unwrap_or_default(), shortened(&dimensions.join(","), 32))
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

impl Checked {
    /// The report as JSON, as `--json` prints it.
    pub fn report_json(&self) -> String {
        pretty(&json!({
            "format": "tensorheap-check",
            "version": 1,
            "valid": self.is_valid(),
            "size": self.size,
            "fast_size": self.fast_size,
            "capacity": self.capacity,
            "fault": self.fault.as_ref().map(Fault::to_string),
            "overlap": if let Some(Fault::Overlap(overlap)) = &self.fault { Some(overlap) } else { None },
            "activations_only": self.is_model,
            "kernels": self.kernels.map(|kernels| kernels.to_string()),
            "warnings": self.warnings,
        }))
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault {
            Some(fault) => writeln!(f, "invalid: {fault}")?,
            None => writeln!(f, "valid")?,
        }
        row(f, "arena", Bytes(self.size))?;
        if let Some(kernels) = self.kernels {
            row(f, "kernels", format_args!("{kernels} only: wrong results on any other"))?;
        }
        if self.fast_size > 0 {
            row(f, "fast memory", Bytes(self.fast_size))?;
        }
        if let Some(capacity) = self.capacity.filter(|&capacity| self.size <= capacity) {
            let spare = capacity - self.size;
            row(f, "capacity", format_args!("{}: {spare} to spare", Bytes(capacity)))?;
        }
        if self.is_model { writeln!(f, "\n{ACTIVATIONS_ONLY}") } else { Ok(()) }
    }
}

fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}
