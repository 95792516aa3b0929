//! New flatbuffer objects, to put in front of a file.
//!
//! A flatbuffer's offsets are relative and point forwards. So a new root table can stand in front
//! of the old file and point into it. Every old byte is kept, whether we understand it or not.

/// What the new front is a multiple of, so that the old data keeps its alignment.
const FRONT_ALIGNMENT: usize = 128;

/// Flatbuffer objects, written from front to back. Each is linked from an offset written earlier.
pub(super) struct Front {
    bytes: Vec<u8>,
    /// The offsets that point into the old file, each with its target there.
    old_links: Vec<(usize, usize)>,
}

impl Front {
    /// A front with only the file's header, whose first word is the link to the root.
    pub(super) fn new() -> Self {
        Self { bytes: b"\0\0\0\0TFL3".into(), old_links: Vec::new() }
    }

    /// Points `link` at `target` in the old file.
    pub(super) fn link_to_old(&mut self, link: usize, target: usize) {
        self.old_links.push((link, target));
    }

    pub(super) fn set(&mut self, at: usize, value: usize) {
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
    pub(super) fn table(&mut self, link: usize, present: &[bool]) -> impl Fn(u16) -> usize + use<> {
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

    /// A list of `count` tables. The result gives the position of the link to each.
    pub(super) fn list(&mut self, link: usize, count: usize) -> impl Fn(usize) -> usize + use<> {
        let start = self.object(link, count, 1 + count);
        move |index| start + 4 + 4 * index
    }

    /// A string or a list of bytes, aligned as buffers must be.
    pub(super) fn data(&mut self, link: usize, data: &[u8]) {
        self.bytes.resize((self.bytes.len() + 4).next_multiple_of(16) - 4, 0);
        self.object(link, data.len(), 1);
        self.bytes.extend(data.iter().chain(&[0]));
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        let old_start = self.bytes.len().next_multiple_of(FRONT_ALIGNMENT);
        self.bytes.resize(old_start, 0);
        for (link, target) in std::mem::take(&mut self.old_links) {
            self.set(link, old_start.wrapping_add(target) - link);
        }
        self.bytes
    }
}
