//! The part of a model's report that says what has changed, and what the firmware has to do about it.

use super::row;
use super::runtime::write_overlaps;
use crate::error::Printable;
use crate::options::Overlaps;
use crate::planned::Runtime;
use serde_json::{Value, json};
use std::fmt;

impl Runtime {
    /// How many bytes longer the rewritten model is.
    fn extra_flash(&self) -> Option<usize> {
        Some(self.original.rewritten(&self.rewrite).ok()?.len() - self.original.file_size())
    }

    pub(super) fn split_json(&self) -> Option<Value> {
        let split = self.changes.split.as_ref()?;
        let stages = split.stages.iter().map(|stage| {
            let (first, last) = stage.operators.clone().into_inner();
            json!({"first_operator": first, "last_operator": last, "strips": stage.strips.len()})
        });
        Some(json!({
            "stages": stages.collect::<Vec<_>>(),
            "extra_multiply_adds_percent": split.extra_work,
            "extra_flash": self.extra_flash(),
            "resolver": split.resolver_calls,
        }))
    }

    pub(super) fn write_changes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_restored {
            row(
                f,
                "restored",
                "the input was rewritten before, and this plan starts again from its original",
            )?;
        }
        if let folded @ 1.. = self.changes.folded {
            row(f, "folded", format_args!("PAD into the convolution after it: {folded}"))?;
        }
        self.write_split(f)?;
        if self.rewrite.order.is_some() {
            row(f, "order", "operators are reordered")?;
        }
        match self.rewrite.overlapped_for {
            Some(libraries) => write_overlaps(f, libraries, self.rewrite.guard.is_some())?,
            None if self.options.overlaps == Overlaps::Off => {}
            None => row(f, "overlaps", "none is used, so the model is right on any kernels")?,
        }
        let calls = self.changes.split.iter().flat_map(|split| &split.resolver_calls);
        let mut lines: Vec<_> = calls.map(|call| format!("resolver.{call}();")).collect();
        let operators = lines.len() + usize::from(self.rewrite.guard.is_some());
        if let (Some(guard), Overlaps::Guarded(path)) =
            (&self.rewrite.guard, &self.options.overlaps)
        {
            let (path, trials) = (path.display().to_string(), guard.trial_count());
            lines.push(format!(
                "tensorheap::AddGuard(resolver, model_data, arena, arena_size);  // {}; trials: {trials}",
                Printable(&path)
            ));
        }
        if operators > 0 {
            row(f, "firmware", format_args!("make the resolver larger by {operators}, and add:"))?;
        }
        lines.into_iter().try_for_each(|line| row(f, "", format_args!("  {line}")))
    }

    fn write_split(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(split) = &self.changes.split else {
            let fits = self.options.capacity.is_some_and(|it| self.footprint().to_reserve() <= it);
            return match self.options.extra_work {
                Some(_) if self.refusal.is_some() => Ok(()),
                Some(_) if fits => row(f, "split", "none is needed, so no layer is split"),
                Some(_) => row(f, "split", "none was found that pays, so no layer is split"),
                None => Ok(()),
            };
        };
        for (index, stage) in split.stages.iter().enumerate() {
            let operators = match stage.operators.clone().into_inner() {
                (first, last) if first == last => format!("operator {first}"),
                (first, last) => format!("operators {first} to {last}"),
            };
            let label = if index == 0 { "split" } else { "" };
            row(f, label, format_args!("{operators} in {} strips", stage.strips.len()))?;
        }
        let flash = self
            .extra_flash()
            .map_or(String::new(), |bytes| format!(", and {bytes} more bytes of model"));
        row(f, "  costs", format_args!("{:.1}% more multiply-adds{flash}", split.extra_work))
    }
}
