//! The part of a model's report that says how large the runtime's arena must be.

use super::{Bytes, row};
use crate::planned::Runtime;
use crate::tflite::RUNTIME_VERSION;
use serde_json::{Map, Value, json};
use std::fmt;

impl Runtime {
    /// The head is shown as the plan of the activations, which has `plan_size` bytes, and the rest.
    fn activations(&self, plan_size: u64) -> u64 {
        let (head, is_as_it_was) = (self.footprint.head, self.footprint.head == self.before.head);
        if is_as_it_was && !self.footprint.has_scratch { head } else { plan_size.min(head) }
    }

    pub(super) fn json(&self, plan_size: u64) -> Value {
        let (footprint, activations) = (self.footprint, self.activations(plan_size));
        let savings = self.savings.iter().map(|(kernels, arena, saving)| {
            (kernels.to_string(), json!({"tensor_arena_size": arena, "saving": saving}))
        });
        json!({
            "version": RUNTIME_VERSION,
            "word_size": 8 * self.word.bytes(),
            "kernels": self.kernels.map(|kernels| kernels.to_string()),
            "tensor_arena_size": footprint.to_reserve(),
            "activations": activations,
            "scratch": footprint.head - activations,
            "persistent": footprint.persistent,
            "loading": footprint.to_reserve() - footprint.in_use(),
            "original": self.before.to_reserve(),
            "reordered": self.rewrite.order.is_some(),
            "refusal": self.refusal.as_ref().map(ToString::to_string),
            "with_kernels": savings.collect::<Map<_, _>>(),
        })
    }

    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, plan_size: u64) -> fmt::Result {
        let (footprint, activations) = (self.footprint, self.activations(plan_size));
        let (arena, before) = (footprint.to_reserve(), self.before.to_reserve());
        let model = if self.refusal.is_some() { "the model as it is" } else { "the planned model" };
        row(f, "tensor arena", format_args!("{}: kTensorArenaSize for {model}", Bytes(arena)))?;
        row(f, "  activations", Bytes(activations))?;
        row(f, "  scratch", Bytes(footprint.head - activations))?;
        row(f, "  persistent", Bytes(footprint.persistent))?;
        if arena > footprint.in_use() {
            let extra = Bytes(arena - footprint.in_use());
            row(f, "  loading", format_args!("{extra}, needed only during AllocateTensors"))?;
        }
        match &self.refusal {
            Some(refusal) if !self.is_kept => row(f, "note", refusal)?,
            Some(_) => {}
            None if before == arena => row(f, "original", "needs the same")?,
            None => row(f, "original", format_args!("{}, for the model as it is", Bytes(before)))?,
        }
        if let Some(kernels) = self.kernels {
            let order = if self.rewrite.order.is_some() { "; operators are reordered" } else { "" };
            row(f, "kernels", format_args!("{kernels} only: wrong results on any other{order}"))?;
        }
        for (index, (kernels, arena, saving)) in self.savings.iter().enumerate() {
            let label = if index == 0 { "could save" } else { "" };
            // A library's own scratch and data count too, so its arena can be the larger one.
            let text = match saving {
                0 => format!("nothing with --kernels {kernels}: that library needs {arena} anyway"),
                _ => format!("{saving} bytes with --kernels {kernels}, for an arena of {arena}"),
            };
            row(f, label, text)?;
        }
        let (bits, kernels) =
            (8 * self.word.bytes(), self.kernels.map_or("reference".into(), |it| it.to_string()));
        writeln!(f, "An estimate for {RUNTIME_VERSION}, {bits}-bit, with {kernels} kernels.")?;
        if self.refusal.is_none() {
            writeln!(f, "A planned model does not load with kPreserveAllTensors.")?;
        }
        writeln!(f)
    }
}
