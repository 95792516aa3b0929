//! New flatbuffer objects, to put in front of a file.
//!
//! A flatbuffer's offsets are relative and point forwards. So a new root table can stand in front
//! of the old file and point into it. Every old byte is kept, whether we understand it or not.

use flatbuffers::{FlatBufferBuilder, WIPOffset, field_index_to_field_offset};

/// What the new front is a multiple of, so that the old data keeps its alignment.
pub(super) const FRONT_ALIGNMENT: usize = 128;
/// What the schema asks of a buffer's data.
const DATA_ALIGNMENT: usize = 16;
pub(super) const IDENTIFIER: &[u8; 4] = b"TFL3";

/// An object that has been written, in the front or in the old file.
pub(super) type Link = WIPOffset<()>;

/// A field of a table.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Byte(u8),
    Word(u32),
    Link(Link),
}

/// Flatbuffer objects, written from back to front. Each can link to those written earlier.
pub(super) struct Front {
    builder: FlatBufferBuilder<'static>,
    /// How far from the end the old file starts, and the padding that follows it.
    old_start: usize,
    old_padding: usize,
}

impl Front {
    pub(super) fn before(old: &[u8]) -> Self {
        let old_start = old.len().next_multiple_of(DATA_ALIGNMENT);
        let mut padded = old.to_vec();
        padded.resize(old_start, 0);
        let mut builder = FlatBufferBuilder::with_capacity(old_start + 4096);
        builder.create_vector(&padded);
        Self { builder, old_start, old_padding: old_start - old.len() }
    }

    /// The object at `position` in the old file.
    pub(super) fn old(&self, position: usize) -> Link {
        Link::new((self.old_start - position) as u32)
    }

    pub(super) fn table(&mut self, fields: &[(u16, Value)]) -> Link {
        let start = self.builder.start_table();
        for &(number, value) in fields {
            let slot = field_index_to_field_offset(number);
            match value {
                Value::Byte(byte) => self.builder.push_slot_always(slot, byte),
                Value::Word(word) => self.builder.push_slot_always(slot, word),
                Value::Link(link) => self.builder.push_slot_always(slot, link),
            }
        }
        Link::new(self.builder.end_table(start).value())
    }

    pub(super) fn list(&mut self, tables: &[Link]) -> Value {
        Value::Link(Link::new(self.builder.create_vector(tables).value()))
    }

    pub(super) fn integers(&mut self, values: &[i32]) -> Value {
        Value::Link(Link::new(self.builder.create_vector(values).value()))
    }

    pub(super) fn string(&mut self, text: &str) -> Value {
        Value::Link(Link::new(self.builder.create_shared_string(text).value()))
    }

    /// A list of bytes, aligned as buffers must be.
    pub(super) fn data(&mut self, data: &[u8]) -> Value {
        while !(self.builder.unfinished_data().len() + data.len()).is_multiple_of(DATA_ALIGNMENT) {
            self.builder.push(0_u8);
        }
        Value::Link(Link::new(self.builder.create_vector(data).value()))
    }

    /// A list of bytes that is made of words and links.
    pub(super) fn words(&mut self, values: &[Value]) -> Value {
        self.builder.start_vector::<u32>(values.len());
        for &value in values.iter().rev() {
            match value {
                Value::Byte(byte) => _ = self.builder.push(u32::from(byte)),
                Value::Word(word) => _ = self.builder.push(word),
                Value::Link(link) => _ = self.builder.push(link),
            }
        }
        Value::Link(Link::new(self.builder.end_vector::<u8>(4 * values.len()).value()))
    }

    /// The whole file.
    pub(super) fn finish(self, root: Link) -> Vec<u8> {
        let objects = self.builder.unfinished_data();
        let front = objects.len() - self.old_start;
        let header = (8 + front).next_multiple_of(FRONT_ALIGNMENT) - front;
        let root = header + objects.len() - root.value() as usize;
        let mut bytes = [&(root as u32).to_le_bytes()[..], IDENTIFIER].concat();
        bytes.resize(header, 0);
        bytes.extend_from_slice(&objects[..objects.len() - self.old_padding]);
        bytes
    }
}
