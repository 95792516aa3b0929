//! The part of a model's report that says how large the runtime's arena must be.

use super::{Bytes, Saving, row};
use crate::planned::{Flag, Hint, Runtime};
use crate::target::Libraries;
use crate::tflite::{RUNTIME_VERSION, largest};
use serde_json::{Map, Value, json};
use std::fmt;

pub(super) fn overlaps_json(libraries: Libraries, is_guarded: bool) -> Value {
    let kernels: Vec<_> = libraries.iter().map(|kernels| kernels.to_string()).collect();
    json!({"kernels": kernels, "guarded": is_guarded})
}

pub(super) fn write_overlaps(
    f: &mut fmt::Formatter<'_>,
    libraries: Libraries,
    is_guarded: bool,
) -> fmt::Result {
    let elsewhere = match is_guarded {
        true => "it does not load until its guard has passed",
        false => "unguarded, so wrong results on any other",
    };
    row(f, "overlaps", format_args!("for {libraries} only: {elsewhere}"))
}

impl Hint {
    /// As they are typed.
    fn options(self) -> String {
        let kernels = self.kernels.map_or(String::new(), |kernels| format!("--kernels {kernels} "));
        kernels + if self.flag == Flag::Split { "--split" } else { "--overlap" }
    }
}

impl Runtime {
    /// The head is shown as the plan of the activations, which has `plan_size` bytes, and the rest.
    fn activations(&self, plan_size: u64) -> u64 {
        let (footprint, plan_size) =
            (self.footprint(), self.kept_plan().map_or(plan_size, |it| it.size));
        if footprint.has_scratch { plan_size.min(footprint.head) } else { footprint.head }
    }

    fn libraries(&self) -> Libraries {
        Libraries(self.options.kernels)
    }

    pub(super) fn json(&self, plan_size: u64) -> Value {
        let (footprint, activations) = (self.footprint(), self.activations(plan_size));
        let own = self
            .libraries()
            .iter()
            .map(|kernels| (kernels.to_string(), self.size_on(kernels).into()));
        let hints =
            self.hints.iter().map(|hint| (hint.options(), (hint.before - hint.after).into()));
        let is_guarded = self.rewrite.guard.is_some();
        json!({
            "version": RUNTIME_VERSION,
            "word_size": 8 * self.options.word_size.bytes(),
            "kernels": self.options.kernels.map(|kernels| kernels.to_string()),
            "tensor_arena_size": footprint.to_reserve(),
            "activations": activations,
            "scratch": footprint.head - activations,
            "persistent": footprint.persistent,
            "loading": footprint.to_reserve() - footprint.in_use(),
            "by_kernels": own.collect::<Map<_, _>>(),
            "original": largest(&self.before).to_reserve(),
            "restored": self.is_restored,
            "folded_pads": self.changes.folded,
            "split": self.split_json(),
            "overlaps": self.rewrite.overlapped_for.map(|libraries| overlaps_json(libraries, is_guarded)),
            "reordered": self.rewrite.order.is_some(),
            "refusal": self.refusal.as_ref().map(ToString::to_string),
            "could_save": hints.collect::<Map<_, _>>(),
        })
    }

    pub(super) fn write_sizes(&self, f: &mut fmt::Formatter<'_>, plan_size: u64) -> fmt::Result {
        let (footprint, activations) = (self.footprint(), self.activations(plan_size));
        let (arena, before) = (footprint.to_reserve(), largest(&self.before).to_reserve());
        let model = if self.refusal.is_some() { "the model as it is" } else { "the planned model" };
        let kernels = self
            .options
            .kernels
            .map_or("any of these kernels".into(), |it| format!("{it} kernels"));
        row(
            f,
            "tensor arena",
            format_args!("{}: kTensorArenaSize for {model}, with {kernels}", Bytes(arena)),
        )?;
        for kernels in self.libraries().iter().filter(|_| self.options.kernels.is_none()) {
            let size = self.size_on(kernels);
            let own = self.before.iter().filter(|footprint| footprint.build.kernels() == kernels);
            let before = Some(largest(own).to_reserve()).filter(|&before| before != size);
            let aside = before.map_or(String::new(), |before| format!(", in place of {before}"));
            row(f, &format!("  {kernels}"), format_args!("{}{aside}", Bytes(size)))?;
        }
        if self.options.kernels.is_none() {
            writeln!(f, "made of")?;
        }
        row(f, "  activations", Bytes(activations))?;
        row(f, "  scratch", Bytes(footprint.head - activations))?;
        row(f, "  persistent", Bytes(footprint.persistent))?;
        if arena > footprint.in_use() {
            let extra = Bytes(arena - footprint.in_use());
            row(f, "  loading", format_args!("{extra}, needed only at start-up"))?;
        }
        match &self.refusal {
            Some(_) if self.kept_plan().is_some() => Ok(()),
            Some(refusal) => row(f, "note", refusal),
            None if before == arena => row(f, "original", "needs the same"),
            None => {
                let model =
                    if self.is_restored { "that the input was made from" } else { "as it is" };
                row(f, "original", format_args!("{}, for the model {model}", Bytes(before)))?;
                row(f, "saving", Saving { before, after: arena })
            }
        }
    }

    pub(super) fn write_hints(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_over = |size| self.options.capacity.is_some_and(|capacity| size > capacity);
        for (index, hint) in self.hints.iter().enumerate() {
            let (options, Hint { before, after, .. }) = (hint.options(), *hint);
            let verdict = match (is_over(before), is_over(after)) {
                (false, _) => "",
                (true, false) => ", which would fit",
                (true, true) => ", which would not fit either",
            };
            let text = match before - after {
                0 => format!("nothing with {options}{verdict}"),
                saving => {
                    format!("{saving} bytes with {options}, for an arena of {after}{verdict}")
                }
            };
            row(f, if index == 0 { "could save" } else { "" }, text)?;
        }
        Ok(())
    }

    pub(super) fn write_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "An estimate for {RUNTIME_VERSION}, {}-bit.",
            8 * self.options.word_size.bytes()
        )?;
        if self.refusal.is_none() {
            writeln!(f, "A planned model does not load with kPreserveAllTensors.")?;
        }
        writeln!(f)
    }
}
