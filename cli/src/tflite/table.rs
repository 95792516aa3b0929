//! Checked access to the tables of a flatbuffer, by field number.

use crate::error::{Error, Result};
use flatbuffers::{InvalidFlatbuffer, Verifier, VerifierOptions, field_index_to_field_offset};
use std::cell::Cell;

pub(super) fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::bad_input(format_args!("the model is truncated or corrupt: {cause}"))
}

pub(super) struct Flatbuffer<'b> {
    bytes: &'b [u8],
    options: VerifierOptions,
    /// How many more list items may be read. Tables can share a list, so without this a small file
    /// could stand for an enormous model.
    allowance: Cell<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Table<'f> {
    file: &'f Flatbuffer<'f>,
    pub(super) position: usize,
}

impl<'b> Flatbuffer<'b> {
    pub(super) fn new(bytes: &'b [u8]) -> Self {
        let options = VerifierOptions { max_apparent_size: usize::MAX, ..Default::default() };
        Self { bytes, options, allowance: Cell::new(bytes.len() + 4096) }
    }

    pub(super) fn root(&self) -> Result<Table<'_>> {
        self.table(self.follow(0)?)
    }

    fn verify<T>(
        &self,
        at: usize,
        check: impl FnOnce(&mut Verifier<'_, '_>) -> Result<T, InvalidFlatbuffer>,
    ) -> Result<T> {
        check(&mut Verifier::new(&self.options, self.bytes)).map_err(|error| match error {
            InvalidFlatbuffer::Unaligned { .. } => {
                corrupt(format_args!("the data at byte {at} is misaligned"))
            }
            _ => corrupt(format_args!(
                "the data at byte {at} reaches outside its {} bytes",
                self.bytes.len()
            )),
        })
    }

    fn range(&self, at: usize, len: usize) -> Result<&'b [u8]> {
        self.verify(at, |verifier| verifier.range_in_buffer(at, len))?;
        Ok(&self.bytes[at..at + len])
    }

    fn word(&self, at: usize) -> Result<usize> {
        self.verify(at, |verifier| verifier.get_uoffset(at)).map(|word| word as usize)
    }

    /// Where the offset at `at` points.
    fn follow(&self, at: usize) -> Result<usize> {
        match self.word(at)? {
            0 => Err(corrupt(format_args!("the offset at byte {at} is zero"))),
            offset => Ok(at.saturating_add(offset)),
        }
    }

    fn table(&self, position: usize) -> Result<Table<'_>> {
        self.verify(position, |verifier| verifier.visit_table(position).map(drop))?;
        // The second number of a vtable is the size of its table.
        let back = self.word(position)? as u32 as i32;
        let vtable = self.range((position as i64 - i64::from(back)) as usize, 4)?;
        self.range(position, u16::from_le_bytes([vtable[2], vtable[3]]).into())?;
        Ok(Table { file: self, position })
    }

    fn spend(&self, items: usize) -> Result<()> {
        let left = self.allowance.get().checked_sub(items);
        self.allowance
            .set(left.ok_or_else(|| corrupt("its lists hold more items than it has bytes"))?);
        Ok(())
    }
}

impl<'f> Table<'f> {
    /// Where a field is stored, if it is present.
    pub(super) fn field(self, number: u16) -> Result<Option<usize>> {
        let slot = field_index_to_field_offset(number);
        self.file.verify(self.position, |verifier| verifier.visit_table(self.position)?.deref(slot))
    }

    /// The bytes of a number, which are zeroes if it is absent.
    pub(super) fn scalar<const N: usize>(self, number: u16) -> Result<[u8; N]> {
        let mut value = [0; N];
        if let Some(at) = self.field(number)? {
            value.copy_from_slice(self.file.range(at, N)?);
        }
        Ok(value)
    }

    pub(super) fn index(self, number: u16) -> Result<usize> {
        self.scalar(number).map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    pub(super) fn integer(self, number: u16, default: i32) -> Result<i32> {
        if self.field(number)?.is_some() {
            self.scalar(number).map(i32::from_le_bytes)
        } else {
            Ok(default)
        }
    }

    /// The first field from `number` on that is present.
    pub(super) fn field_from(self, number: u16) -> Result<Option<u16>> {
        // No schema that we know of comes near this many fields.
        for number in number..256 {
            if self.field(number)?.is_some() {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// Where a field that is an offset points.
    pub(super) fn target(self, number: u16) -> Result<Option<usize>> {
        self.field(number)?.map(|at| self.file.follow(at)).transpose()
    }

    /// The same, for an object that we do not read: it only has to start within the file.
    pub(super) fn link(self, number: u16) -> Result<Option<usize>> {
        self.target(number)?.map(|at| self.file.word(at).map(|_| at)).transpose()
    }

    pub(super) fn table(self, number: u16) -> Result<Option<Self>> {
        self.target(number)?.map(|at| self.file.table(at)).transpose()
    }

    /// The bytes of a list whose items have `width` bytes. It is empty if absent.
    pub(super) fn list(self, number: u16, width: usize) -> Result<&'f [u8]> {
        let Some(at) = self.target(number)? else { return Ok(&[]) };
        let len = self.file.word(at)?;
        self.file.range(at + 4, len.saturating_mul(width))
    }

    pub(super) fn integers(self, number: u16) -> Result<Vec<i32>> {
        let (words, _) = self.list(number, 4)?.as_chunks();
        self.file.spend(words.len())?;
        Ok(words.iter().copied().map(i32::from_le_bytes).collect())
    }

    pub(super) fn string(self, number: u16) -> Result<String> {
        let bytes = self.list(number, 1)?;
        self.file.spend(bytes.len() / 4)?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// Where the tables of a list stand in the file.
    pub(super) fn positions(self, number: u16) -> Result<Vec<usize>> {
        self.tables(number)?.map(|table| Ok(table?.position)).collect()
    }

    pub(super) fn tables(self, number: u16) -> Result<impl ExactSizeIterator<Item = Result<Self>>> {
        let count = self.list(number, 4)?.len() / 4;
        self.file.spend(count)?;
        let first = self.target(number)?.map_or(0, |at| at + 4);
        Ok((0..count).map(move |index| self.file.table(self.file.follow(first + 4 * index)?)))
    }
}
