//! The part of a report that says what is live at the busiest step.

use super::shortened;
use crate::entry::Entry;
use crate::error::Printable;
use crate::planned::Planned;
use crate::tflite::{Position, Tensor};
use serde_json::{Value, json};
use std::fmt;

/// How many of the tensors at the peak the text names.
const MOST_NAMED: usize = 12;

impl Planned<'_> {
    pub(super) fn peak_json(&self) -> Value {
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
        json!({
            "step": self.peak.step,
            "operator": operator,
            "subgraph": position.map(|position| position.subgraph),
            "operator_index": position.map(|position| position.index),
            "size": self.peak.bytes,
            "live": live,
        })
    }

    fn operator_at_peak(&self) -> Option<(Position, String)> {
        let (model, step) = (&self.model()?.contents, self.peak.step);
        let (_, position) = self.timeline()?.positions(model).find(|&(first, _)| first == step)?;
        Some((position, model.kinds[position.kind].to_string()))
    }

    /// Why it does not fit `capacity`, in one line.
    pub(crate) fn shortfall(&self, capacity: u64) -> String {
        let live = self.live_at_peak().into_iter().take(MOST_NAMED);
        let live: Vec<_> =
            live.map(|(entry, _)| format!("{} ({} bytes)", entry.mention(), entry.size)).collect();
        let needs = match self.tensor_arena_size() {
            Some(size) => format!("the whole arena needs {size} bytes"),
            None => format!(
                "the best plan needs {} bytes and none needs less than {}",
                self.size, self.lower_bound
            ),
        };
        format!("{needs}, but the capacity is {capacity}; live at the peak: {}", live.join(", "))
    }

    pub(super) fn write_peak(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let live = self.live_at_peak();
        let Some((largest, _)) = live.first() else { return Ok(()) };
        let operator = match self.operator_at_peak() {
            Some((Position { subgraph: 0, index, .. }, kind)) if index as i64 == self.peak.step => {
                format!(" ({kind})")
            }
            Some((Position { subgraph, index, .. }, kind)) => {
                format!(" ({kind}, operator {index} of subgraph {subgraph})")
            }
            None if self.model.is_some() && self.peak.step < 0 => {
                " (before the first operator)".into()
            }
            None => String::new(),
        };
        writeln!(f, "\nLive at the peak, step {}{}:", self.peak.step, Printable(&operator))?;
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
        if let more @ 1.. = live.len().saturating_sub(MOST_NAMED) {
            writeln!(f, "  and {more} more")?;
        }
        let total = live.iter().fold(0, |total: u64, (entry, _)| total.saturating_add(entry.size));
        let cause = match (self.sharing.views.is_empty(), self.sharing.overlaps.is_empty()) {
            (true, true) => None,
            (true, false) => Some("an output overlaps its input"),
            (false, _) => Some("some share their bytes"),
        };
        if let Some(cause) = cause.filter(|_| total > self.size) {
            writeln!(f, "These add up to more than the plan, because {cause}.")?;
        }
        Ok(())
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
