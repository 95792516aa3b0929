//! The report of `check`.

use super::{Bytes, pretty, row};
use crate::check::{Checked, Fault};
use serde_json::json;
use std::fmt;

const ACTIVATIONS_ONLY: &str =
    "This covers activations only. `tensorheap plan` gives the runtime's whole arena.";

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
