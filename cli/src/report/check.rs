//! The report of `check`.

use super::runtime::{overlaps_json, write_overlaps};
use super::{Bytes, MODEL_VERSION, pretty, row};
use crate::check::{Checked, Fault};
use serde_json::json;
use std::fmt;

impl Checked {
    /// The report as JSON, as `--json` prints it.
    pub fn report_json(&self) -> String {
        let common = json!({
            "format": "tensorheap-check",
            "valid": self.is_valid(),
            "capacity": self.capacity,
            "fault": self.fault.as_ref().map(Fault::to_string),
            "overlap": if let Some(Fault::Overlap(overlap)) = &self.fault { Some(overlap) } else { None },
            "warnings": self.warnings,
        });
        let runtime = self.tensor_arena.map(|(size, libraries)| {
            json!({
                "tensor_arena_size": size,
                "activations": self.size,
                "kernels": libraries.0.map(|kernels| kernels.to_string()),
                "overlaps": self.overlapped_for.map(|libraries| overlaps_json(libraries, self.is_guarded)),
            })
        });
        pretty(
            common,
            match self.is_model {
                true => json!({"version": MODEL_VERSION, "runtime": runtime}),
                false => json!({"version": 1, "size": self.size, "fast_size": self.fast_size}),
            },
        )
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault {
            Some(fault) => writeln!(f, "invalid: {fault}")?,
            None => writeln!(f, "valid")?,
        }
        if let Some((size, libraries)) = self.tensor_arena {
            row(
                f,
                "tensor arena",
                format_args!("{}: kTensorArenaSize with {libraries} kernels", Bytes(size)),
            )?;
            row(f, "  activations", Bytes(self.size))?;
        } else if !self.is_model {
            row(f, "arena", Bytes(self.size))?;
        }
        if let Some(libraries) = self.overlapped_for {
            write_overlaps(f, libraries, self.is_guarded)?;
        }
        if self.fast_size > 0 {
            row(f, "fast memory", Bytes(self.fast_size))?;
        }
        let needed = self.tensor_arena_size().unwrap_or(self.size);
        if let Some(capacity) = self.capacity.filter(|&capacity| needed <= capacity) {
            row(
                f,
                "capacity",
                format_args!("{}: {} to spare", Bytes(capacity), capacity - needed),
            )?;
        }
        Ok(())
    }
}
