//! Writes a plan into a model.
//!
//! A flatbuffer's offsets are relative and point forwards. So a new root table, with longer lists of
//! buffers and metadata, can be put in front of the old file and point into it. Every old byte is
//! kept, whether we understand it or not.

use super::parse::field::{metadata, model};
use super::parse::is_plan;
use super::table::{Flatbuffer, Table};
use super::{Model, PLAN_METADATA, RUNTIME_ALIGNMENT};
use crate::entry::Entry;
use crate::error::{Error, Result};

/// What the new front is a multiple of, so that the old data keeps its alignment.
const FRONT_ALIGNMENT: usize = 128;

fn refuse(cause: impl std::fmt::Display) -> Error {
    Error::refused(format_args!("the model is not rewritten: {cause}"))
}

impl Model {
    /// Refuses a model that no plan can be written into.
    pub(crate) fn check_rewritable(&self) -> Result<()> {
        if let Some(overlap) = crate::check::embedded(self)?.and_then(|plan| plan.overlap) {
            return Err(refuse(format_args!("its embedded plan overlaps on purpose ({overlap})")));
        }
        if let Some(data) = &self.contents.outside {
            return Err(refuse(format_args!("it has data outside the flatbuffer: {data}")));
        }
        if let Some(callee) = self.planned_callee() {
            return Err(refuse(format_args!(
                "{callee} has activations, and some releases of TFLite Micro give those the offsets of subgraph 0"
            )));
        }
        let file = Flatbuffer::new(&self.bytes);
        let root = file.root()?;
        for number in model::COUNT..256 {
            if root.field(number)?.is_some() {
                return Err(refuse(format_args!(
                    "its root has field {number}, which this release does not know"
                )));
            }
        }
        Ok(())
    }

    /// The model with the offsets of `entries`: its own entries planned, or none, which leaves
    /// every tensor to the runtime.
    pub(crate) fn with_plan(&self, entries: &[Entry]) -> Result<Vec<u8>> {
        let mut offsets = vec![None; self.contents.tensors.len()];
        for (entry, &index) in entries.iter().zip(&self.planned) {
            let offset = entry.offset.unwrap_or(0);
            if offset.saturating_add(entry.size) > i32::MAX as u64 {
                return Err(refuse(format_args!(
                    "{} would need an offset past i32",
                    entry.mention()
                )));
            }
            if offset % RUNTIME_ALIGNMENT != 0 {
                return Err(refuse("TFLite Micro needs an alignment that is a multiple of 16"));
            }
            offsets[index] = Some(offset);
        }
        if self.contents.embedded.as_ref() == Some(&offsets) {
            return Ok(self.bytes.clone());
        }
        let header = [1, self.contents.subgraphs.len() as i32, offsets.len() as i32];
        let offsets = offsets.iter().map(|offset| offset.map_or(-1, |offset| offset as i32));
        let plan: Vec<_> = header.into_iter().chain(offsets).flat_map(i32::to_le_bytes).collect();

        let file = Flatbuffer::new(&self.bytes);
        let mut bytes = new_front(file.root()?, &plan)?;
        if bytes.len() + self.bytes.len() > i32::MAX as usize {
            return Err(refuse("it would pass 2 GiB, the limit of FlatBuffers"));
        }
        bytes.extend_from_slice(&self.bytes);
        Ok(bytes)
    }
}

/// What goes before the old file, whose root is `old`.
fn new_front(old: Table<'_>, plan: &[u8]) -> Result<Vec<u8>> {
    let mut buffers = Vec::new();
    for buffer in old.tables(model::BUFFERS)? {
        buffers.push(buffer?.position);
    }
    let mut entries = Vec::new();
    for entry in old.tables(model::METADATA)? {
        let entry = entry?;
        entries.extend((!is_plan(entry)?).then_some(entry.position));
    }
    let mut kept = Vec::new();
    for number in
        (1..model::COUNT).filter(|number| ![model::BUFFERS, model::METADATA].contains(number))
    {
        kept.extend(old.target(number)?.map(|target| (number, target)));
    }

    let mut front = Front { bytes: b"\0\0\0\0TFL3".into(), old_links: Vec::new() };
    let is_present = |number| {
        [model::VERSION, model::BUFFERS, model::METADATA].contains(&number)
            || kept.iter().any(|&(kept, _)| kept == number)
    };
    let root = front.table(0, &(0..model::COUNT).map(is_present).collect::<Vec<_>>());
    front.set(root(model::VERSION), old.index(model::VERSION)?);
    front.old_links.extend(kept.iter().map(|&(number, target)| (root(number), target)));

    // Buffer 0 stands for "no data", so the plan must not be the first.
    let added = if buffers.is_empty() { 2 } else { 1 };
    let new_buffer = front.list(root(model::BUFFERS), &buffers, added);
    let new_entry = front.list(root(model::METADATA), &entries, 1);
    if added == 2 {
        _ = front.table(new_buffer - 4, &[]);
    }
    let entry = front.table(new_entry, &[true, true]);
    front.set(entry(metadata::BUFFER), buffers.len() + added - 1);
    front.data(entry(metadata::NAME), PLAN_METADATA.as_bytes());
    let buffer = front.table(new_buffer, &[true]);
    front.data(buffer(0), plan);
    Ok(front.finish())
}

/// Flatbuffer objects, written from front to back. Each is linked from an offset written earlier.
struct Front {
    bytes: Vec<u8>,
    /// The offsets that point into the old file, each with its target there.
    old_links: Vec<(usize, usize)>,
}

impl Front {
    fn set(&mut self, at: usize, value: usize) {
        self.bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
    }

    /// Starts an object of `words` words, the first of which is `first`, and points `link` at it.
    fn object(&mut self, link: usize, first: usize, words: usize) -> usize {
        let start = self.bytes.len().next_multiple_of(4);
        self.bytes.resize(start + 4 * words, 0);
        self.set(link, start - link);
        self.set(start, first);
        start
    }

    /// A table of one-word fields. The result gives the position of each.
    fn table(&mut self, link: usize, present: &[bool]) -> impl Fn(u16) -> usize + use<> {
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        let (vtable, count) = (self.bytes.len(), present.len() as u16);
        let fields = (1..).zip(present).map(|(word, &present)| if present { 4 * word } else { 0 });
        self.bytes.extend(
            [4 + 2 * count, 4 + 4 * count].into_iter().chain(fields).flat_map(u16::to_le_bytes),
        );
        let start =
            self.object(link, self.bytes.len().next_multiple_of(4) - vtable, 1 + present.len());
        move |number| start + 4 + 4 * usize::from(number)
    }

    /// A list of the `old` tables and `added` more. The result is the position of the last link.
    fn list(&mut self, link: usize, old: &[usize], added: usize) -> usize {
        let count = old.len() + added;
        let start = self.object(link, count, 1 + count);
        self.old_links.extend((start + 4..).step_by(4).zip(old.iter().copied()));
        start + 4 * count
    }

    /// A string or a list of bytes, aligned as buffers must be.
    fn data(&mut self, link: usize, data: &[u8]) {
        self.bytes.resize((self.bytes.len() + 4).next_multiple_of(16) - 4, 0);
        self.object(link, data.len(), 1);
        self.bytes.extend(data.iter().chain(&[0]));
    }

    fn finish(mut self) -> Vec<u8> {
        let old_start = self.bytes.len().next_multiple_of(FRONT_ALIGNMENT);
        self.bytes.resize(old_start, 0);
        for (link, target) in std::mem::take(&mut self.old_links) {
            self.set(link, old_start.wrapping_add(target) - link);
        }
        self.bytes
    }
}
