//! Version 1 of the JSON plan. Unknown fields are ignored, so that a release can add some.

use super::sharing::{self, Distances};
use super::{MemoryName, Table, Whole, json};
use crate::entry::{Entry, Gap, MAX_ENTRIES, too_many};
use crate::error::{Error, Result, quoted};

use serde::Deserialize;
use tensorheap::arena::Memory;

pub(crate) const PLAN_FORMAT: &str = "tensorheap-plan";

/// What a plan says beside its buffers, which has to agree with them.
#[derive(Debug, Default)]
pub(crate) struct Stated {
    size: Option<u64>,
    fast_size: Option<u64>,
    tensors: Vec<TensorItem>,
}

#[derive(Deserialize)]
struct File {
    size: Option<Whole<u64>>,
    fast_size: Option<Whole<u64>>,
    buffers: Vec<BufferItem>,
    tensors: Option<Vec<TensorItem>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a buffer")]
struct BufferItem {
    id: String,
    name: Option<String>,
    lower: Whole<i64>,
    upper: Whole<i64>,
    size: Whole<u64>,
    alignment: Option<Whole<u64>>,
    gaps: Option<Vec<GapItem>>,
    #[serde(rename = "may_overlap")]
    overlaps: Option<Distances>,
    inside: Option<String>,
    memory: Option<MemoryName>,
    offset: Whole<u64>,
}

#[derive(Deserialize)]
#[serde(expecting = "a gap")]
struct GapItem {
    lower: Whole<i64>,
    upper: Whole<i64>,
    window: Option<[Whole<u64>; 2]>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "a tensor")]
struct TensorItem {
    name: String,
    buffer: Whole<usize>,
    memory: Option<MemoryName>,
    offset: Whole<u64>,
    size: Whole<u64>,
}

pub(super) fn read(text: &str) -> Result<Table> {
    let mut file: File = json::parse(text)?;
    if file.buffers.len() > MAX_ENTRIES {
        return Err(too_many("buffers"));
    }
    let mut stated = sharing::Stated::default();
    for (index, item) in file.buffers.iter_mut().enumerate() {
        stated.distances.extend(item.overlaps.take().map(|distances| (index, distances)));
        stated.wholes.extend(item.inside.take().map(|id| (index, id)));
    }
    let entries: Vec<_> = file.buffers.into_iter().map(BufferItem::entry).collect::<Result<_>>()?;
    Ok(Table {
        sharing: stated.resolve(&entries)?,
        has_alignment: entries.iter().any(|entry| entry.alignment > 1),
        has_gaps: entries.iter().any(|entry| !entry.gaps.is_empty()),
        entries,
        stated: Stated {
            size: file.size.map(|size| size.0),
            fast_size: file.fast_size.map(|size| size.0),
            tensors: file.tensors.unwrap_or_default(),
        },
    })
}

impl BufferItem {
    fn entry(self) -> Result<Entry> {
        let mut entry = Entry::new(self.id, self.lower.0..self.upper.0, self.size.0);
        entry.name = self.name.unwrap_or_default().into();
        entry.alignment = self.alignment.map_or(1, |alignment| alignment.0);
        entry.memory = self.memory.unwrap_or_default().into();
        entry.offset = Some(self.offset.0);
        let gaps = self.gaps.into_iter().flatten().map(|gap| Gap {
            time: gap.lower.0..gap.upper.0,
            window: gap.window.map(|[start, end]| start.0..end.0),
        });
        let checked = match entry.alignment {
            0 => Err("has an alignment of 0"),
            _ if entry.lifetime.end < entry.lifetime.start => Err("ends before it starts"),
            _ => entry.set_gaps(gaps.collect()),
        };
        checked.map_err(|cause| {
            Error::bad_input(format_args!("buffer {} {cause}", quoted(&entry.id)))
        })?;
        Ok(entry)
    }
}

impl Stated {
    pub(crate) fn size(&self, memory: Memory) -> Option<u64> {
        if memory == Memory::Fast { self.fast_size } else { self.size }
    }

    /// The name of a tensor that does not lie within the buffer that it names.
    pub(crate) fn stray_tensor(&self, entries: &[Entry]) -> Option<&str> {
        let is_within = |tensor: &TensorItem| {
            let entry = entries.get(tensor.buffer.0)?;
            let end = tensor.offset.0.checked_sub(entry.offset?)?.checked_add(tensor.size.0)?;
            Some(end <= entry.size && entry.memory == tensor.memory.unwrap_or_default().into())
        };
        self.tensors
            .iter()
            .find(|tensor| is_within(tensor) != Some(true))
            .map(|tensor| tensor.name.as_str())
    }
}
