//! The plan as CSV and as JSON.

use crate::entry::{Entry, Gap};
use crate::options::Overlaps;
use crate::planned::{GraphResult, Planned};
use crate::read::{
    INSIDE_COLUMN, MEMORY_COLUMN, OVERLAPS_COLUMN, PLAN_FORMAT, Source, looks_like_formula,
};
use crate::target::Libraries;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};
use tensorheap::arena::{Memory, Tensor, TensorId};

/// For each entry that may overlap others, by its index: the distance for each, by id.
fn distances<'p>(planned: &'p Planned<'_>) -> BTreeMap<usize, BTreeMap<&'p str, u64>> {
    let mut distances = BTreeMap::<_, BTreeMap<_, _>>::new();
    for overlap in &planned.sharing.overlaps {
        distances
            .entry(overlap.output)
            .or_default()
            .insert(&*planned.entries[overlap.input].id, overlap.distance);
    }
    distances
}

/// For each entry that lies inside another, by its index: that one.
fn wholes<'p>(planned: &'p Planned<'_>) -> BTreeMap<usize, &'p Entry> {
    planned.sharing.views.iter().map(|view| (view.part, &planned.entries[view.whole])).collect()
}

fn id_cell(entry: &Entry) -> String {
    format!("{}{}", if looks_like_formula(&entry.id) { "'" } else { "" }, entry.id)
}

pub(super) fn csv(planned: &Planned<'_>) -> io::Result<Vec<u8>> {
    let (has_alignment, has_gaps) = match &planned.input.source {
        Source::Table(table) => (table.has_alignment, table.has_gaps),
        Source::Graph(_) => (true, false),
        Source::Model(_) => (false, false),
    };
    let has_fast = planned.entries.iter().any(|entry| entry.memory == Memory::Fast);
    type Cell = fn(&Entry) -> String;
    let all: [(bool, &str, Cell); 8] = [
        (true, "id", id_cell),
        (true, "lower", |entry| entry.lifetime.start.to_string()),
        (true, "upper", |entry| entry.lifetime.end.to_string()),
        (true, "size", |entry| entry.size.to_string()),
        (has_alignment, "alignment", |entry| entry.alignment.to_string()),
        (has_gaps, "gaps", |entry| entry.gaps.iter().map(gap_text).collect::<Vec<_>>().join(" ")),
        (has_fast, MEMORY_COLUMN, |entry| entry.memory.to_string()),
        (true, "offset", |entry| entry.offset.unwrap_or(0).to_string()),
    ];
    let columns = || all.iter().filter(|(is_present, ..)| *is_present);

    let mut bytes = Vec::new();
    let distances = distances(planned);
    let has_overlaps = !distances.is_empty();
    let wholes = wholes(planned);
    let has_views = !wholes.is_empty();
    let names = columns().map(|(_, name, _)| *name).chain(has_overlaps.then_some(OVERLAPS_COLUMN));
    let names = names.chain(has_views.then_some(INSIDE_COLUMN));
    bytes.extend(names.collect::<Vec<_>>().join(",").bytes());
    for (index, entry) in planned.entries.iter().enumerate() {
        let overlaps = distances.get(&index).map(serde_json::to_string).transpose()?;
        let overlaps = has_overlaps.then(|| overlaps.unwrap_or_default());
        let whole =
            has_views.then(|| wholes.get(&index).map(|&whole| id_cell(whole)).unwrap_or_default());
        let cells = columns().map(|(.., cell)| cell(entry)).chain(overlaps).chain(whole);
        for (position, cell) in cells.enumerate() {
            let (separator, text) =
                (if position == 0 { '\n' } else { ',' }, cell.replace('\0', "\u{fffd}"));
            // A spreadsheet may split at a semicolon or a tab too, and find a formula after it.
            if text.contains([',', ';', '\t', '"', '\n', '\r']) {
                write!(bytes, "{separator}\"{}\"", text.replace('"', "\"\""))?;
            } else {
                write!(bytes, "{separator}{text}")?;
            }
        }
    }
    bytes.push(b'\n');
    Ok(bytes)
}

fn gap_text(Gap { time, window }: &Gap) -> String {
    let window =
        window.as_ref().map_or(String::new(), |bytes| format!("@{}:{}", bytes.start, bytes.end));
    format!("{}-{}{window}", time.start, time.end)
}

#[derive(Serialize)]
struct BufferItem<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    lower: i64,
    upper: i64,
    size: u64,
    alignment: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<GapItem>,
    memory: String,
    offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    may_overlap: Option<BTreeMap<&'a str, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inside: Option<&'a str>,
}

#[derive(Serialize)]
struct GapItem {
    lower: i64,
    upper: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<[u64; 2]>,
}

#[derive(Serialize)]
struct TensorItem<'a> {
    name: &'a str,
    buffer: usize,
    memory: String,
    offset: usize,
    size: usize,
}

#[derive(Serialize)]
struct StepItem<'a> {
    operator: usize,
    name: &'a str,
    copies: Vec<CopyItem<'a>>,
}

#[derive(Serialize)]
struct CopyItem<'a> {
    source: &'a str,
    result: &'a str,
}

pub(super) fn json(planned: &Planned<'_>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write!(bytes, "{{\n  \"format\": \"{PLAN_FORMAT}\",\n  \"version\": 1")?;
    for (name, size) in [
        ("size", planned.size),
        ("fast_size", planned.fast_size),
        ("lower_bound", planned.lower_bound),
    ] {
        write!(bytes, ",\n  \"{name}\": {size}")?;
    }
    write!(bytes, ",\n  \"optimal\": {}", planned.is_optimal())?;
    if let Some(runtime) =
        planned.runtime.as_ref().filter(|it| it.options.overlaps != Overlaps::Off)
    {
        write!(bytes, ",\n  \"kernels\": \"{}\"", Libraries(runtime.options.kernels))?;
        if let Some(order) = runtime.timeline.new_order() {
            write!(bytes, ",\n  \"order\": {order:?}")?;
        }
    }
    let (mut distances, wholes) = (distances(planned), wholes(planned));
    let item = |(index, entry)| BufferItem {
        may_overlap: distances.remove(&index),
        inside: wholes.get(&index).map(|whole| &*whole.id),
        ..buffer_item(entry, planned.unit)
    };
    write_list(&mut bytes, "buffers", planned.entries.iter().enumerate().map(item))?;
    if let Some(graph) = &planned.graph {
        write_graph(&mut bytes, graph)?;
    }
    bytes.extend(b"\n}\n");
    Ok(bytes)
}

fn buffer_item(entry: &Entry, unit: u64) -> BufferItem<'_> {
    let gap_item = |Gap { time, window }: &Gap| GapItem {
        lower: time.start,
        upper: time.end,
        window: window.as_ref().map(|bytes| [bytes.start, bytes.end]),
    };
    BufferItem {
        id: &entry.id,
        name: &entry.name,
        lower: entry.lifetime.start,
        upper: entry.lifetime.end,
        size: entry.size,
        alignment: entry.rounded(unit).map_or(entry.alignment, |buffer| buffer.alignment()),
        gaps: entry.gaps.iter().map(gap_item).collect(),
        memory: entry.memory.to_string(),
        offset: entry.offset,
        may_overlap: None,
        inside: None,
    }
}

fn write_graph(bytes: &mut Vec<u8>, graph: &GraphResult) -> io::Result<()> {
    let plan = graph.plan.arena_plan();
    let tensors = plan.tensors().iter().zip(&graph.entries).filter_map(|(tensor, &buffer)| {
        let (memory, offset) = tensor.place()?;
        Some(TensorItem {
            name: tensor.name(),
            buffer: buffer?,
            memory: memory.to_string(),
            offset,
            size: tensor.size(),
        })
    });
    write_list(bytes, "tensors", tensors)?;

    let tensor = |id: TensorId| -> &Tensor<'_> { &plan.tensors()[id.index()] };
    let steps = plan.steps().iter().map(|step| {
        let pairs =
            step.in_place_pairs().iter().map(|&(source, result)| (tensor(source), tensor(result)));
        let apart = pairs.filter(|(source, result)| source.place() != result.place());
        let copies = apart
            .map(|(source, result)| CopyItem { source: source.name(), result: result.name() })
            .collect();
        StepItem { operator: step.operator().index(), name: step.name(), copies }
    });
    write_list(bytes, "steps", steps)
}

/// A field whose items take one line each, which keeps diffs readable.
fn write_list(
    bytes: &mut Vec<u8>,
    name: &str,
    items: impl Iterator<Item = impl Serialize>,
) -> io::Result<()> {
    write!(bytes, ",\n  \"{name}\": [")?;
    for (position, item) in items.enumerate() {
        write!(bytes, "{}\n    ", if position == 0 { "" } else { "," })?;
        serde_json::to_writer(&mut *bytes, &item)?;
    }
    write!(bytes, "\n  ]")
}
