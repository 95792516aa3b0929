//! Finds the header of a CSV file, and with it the delimiter and the columns.

use crate::error::{Error, Result};
use csv::{ReaderBuilder, StringRecord};
use std::io::Read;

/// The column that a plan for two memories has. It is named so that no other file has it by chance.
pub(crate) const MEMORY_COLUMN: &str = "tensorheap_memory";

/// The column that a plan has if some outputs may overlap their inputs.
pub(crate) const OVERLAPS_COLUMN: &str = "tensorheap_overlaps";

/// The column that a plan has if some buffers lie inside others.
pub(crate) const INSIDE_COLUMN: &str = "tensorheap_inside";

/// How many lines, blank ones aside, may stand above the header.
const MAX_TITLE_LINES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Id,
    Lower,
    Upper,
    Size,
    Alignment,
    Gaps,
    Offset,
    Memory,
    Inside,
    Overlaps,
}

const COLUMNS: usize = Column::Overlaps as usize + 1;

const REQUIRED: [(Column, &str); 4] = [
    (Column::Id, "id (or buffer, buffer_id)"),
    (Column::Lower, "lower (or start, begin)"),
    (Column::Upper, "upper (or end)"),
    (Column::Size, "size"),
];

/// The optional columns, by what their names look like. To ignore one changes the plan's meaning.
const OPTIONAL: [(Column, &str); 7] = [
    (Column::Alignment, "alignment"),
    (Column::Alignment, "align"),
    (Column::Offset, "offset"),
    (Column::Gaps, "gaps"),
    (Column::Memory, MEMORY_COLUMN),
    (Column::Inside, INSIDE_COLUMN),
    (Column::Overlaps, OVERLAPS_COLUMN),
];

/// What may follow the name of a column of bytes.
const UNITS: [&str; 5] = ["_in_bytes", "_bytes", "_byte", "_b", ""];

impl Column {
    fn named(name: &str) -> Option<Self> {
        let words: Vec<_> = words(name).collect();
        let name = words.join("_");
        let in_bytes = UNITS.iter().find_map(|unit| match name.strip_suffix(unit)? {
            "size" => Some(Self::Size),
            "alignment" | "align" => Some(Self::Alignment),
            "offset" => Some(Self::Offset),
            _ => None,
        });
        Some(match name.as_str() {
            "id" | "buffer" | "buffer_id" | "bufferid" => Self::Id,
            "lower" | "start" | "begin" => Self::Lower,
            "upper" | "end" => Self::Upper,
            "gaps" => Self::Gaps,
            MEMORY_COLUMN => Self::Memory,
            INSIDE_COLUMN => Self::Inside,
            OVERLAPS_COLUMN => Self::Overlaps,
            _ => return in_bytes,
        })
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether `name`, or a word of it, is `ours` with another ending or a slip in every four letters.
fn resembles(name: &str, ours: &str) -> bool {
    let most_slips = (ours.len() - 1) / 4;
    words(name).chain([name]).any(|word| {
        word.starts_with(ours.trim_end_matches('s'))
            || word.len() <= 2 * ours.len() && strsim::osa_distance(word, ours) <= most_slips
    })
}

#[derive(Debug)]
pub(super) struct Header {
    /// Where its line starts in the text.
    pub(super) start: usize,
    pub(super) delimiter: u8,
    /// The name of each field, in lower case and with `_` between words.
    pub(super) names: Vec<String>,
    /// The position of each [`Column`] that it has.
    positions: [Option<usize>; COLUMNS],
}

pub(super) fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The fields of `record`, without padding. Runs of spaces count as one delimiter.
pub(super) fn fields(record: &StringRecord, delimiter: u8) -> impl Iterator<Item = &str> {
    record.iter().filter(move |field| delimiter != b' ' || !field.is_empty()).map(|field| {
        let trimmed =
            field.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}');
        // The parser leaves quotes alone if a space comes before them.
        let unquoted = || trimmed.strip_prefix('"')?.strip_suffix('"');
        if field.starts_with(' ') { unquoted().map_or(trimmed, str::trim) } else { trimmed }
    })
}

/// The number of the line that the byte at `offset` is on.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    let bytes = text.as_bytes();
    let ends_line =
        |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
    1 + (0..offset.min(bytes.len())).filter(ends_line).count()
}

impl Header {
    /// The first line that names all the required columns.
    pub(super) fn find(text: &str) -> Result<Self> {
        let mut nearest: Option<Self> = None;
        let mut next = 0;
        let lines = text.split(['\n', '\r']).map(|line| {
            next += line.len() + 1;
            (next - line.len() - 1, line)
        });
        for (start, line) in
            lines.filter(|(_, line)| !line.trim().is_empty()).take(MAX_TITLE_LINES + 1)
        {
            // No header is this long, and a line that is would be slow to try five ways.
            for delimiter in (*b",;\t| ").into_iter().filter(|_| line.len() <= 1 << 20) {
                let header = Self::parse(start, line, delimiter);
                match header.missing().count() {
                    // Words in a title can look like columns with spaces between them.
                    0 if delimiter != b' ' || !line.contains([',', ';']) => {
                        return header.unambiguous(text);
                    }
                    missing
                        if missing
                            < nearest
                                .as_ref()
                                .map_or(REQUIRED.len(), |best| best.missing().count())
                            && missing > 0 =>
                    {
                        nearest = Some(header);
                    }
                    _ => {}
                }
            }
        }
        Err(Error::bad_input(match nearest {
            Some(header) => format!(
                "line {}: the header has no column {}",
                line_at(text, header.start),
                header.missing().collect::<Vec<_>>().join(" and no column ")
            ),
            None if text.trim().is_empty() => "the file is empty".into(),
            None => "no line is a header with the columns id, lower, upper and size".into(),
        }))
    }

    fn parse(start: usize, line: &str, delimiter: u8) -> Self {
        let record = reader(line.as_bytes(), delimiter)
            .into_records()
            .find_map(Result::ok)
            .unwrap_or_default();
        let normalise = |name: &str| {
            name.trim_start_matches(['#', ' ']).to_lowercase().replace([' ', '-', '\u{a0}'], "_")
        };
        let names: Vec<_> = fields(&record, delimiter).map(normalise).collect();
        let mut positions = [None; COLUMNS];
        for (position, name) in names.iter().enumerate() {
            if let Some(column) = Column::named(name) {
                positions[column as usize].get_or_insert(position);
            }
        }
        Self { start, delimiter, names, positions }
    }

    fn missing(&self) -> impl Iterator<Item = &'static str> {
        REQUIRED
            .into_iter()
            .filter(|&(column, _)| self.position(column).is_none())
            .map(|(_, name)| name)
    }

    fn unambiguous(self, text: &str) -> Result<Self> {
        for (position, name) in self.names.iter().enumerate() {
            let cause = match Column::named(name).and_then(|column| self.position(column)) {
                Some(first) if first == position => None,
                Some(first) => Some(format!(
                    "it means the same as column {} ({}); keep one",
                    first + 1,
                    self.names[first]
                )),
                None => self.near_miss(name).map(|ours| {
                    format!("it looks like the column {ours}; call it that, or something unlike it")
                }),
            };
            if let Some(cause) = cause {
                let (line, column) = (line_at(text, self.start), position + 1);
                return Err(Error::bad_input(format_args!(
                    "line {line}, column {column} ({name}): {cause}"
                )));
            }
        }
        Ok(self)
    }

    /// The optional column that is missing, and that `name` may be meant as.
    fn near_miss(&self, name: &str) -> Option<&'static str> {
        let mut missing =
            OPTIONAL.into_iter().filter(|&(column, _)| self.position(column).is_none());
        missing.find(|&(_, ours)| resembles(name, ours)).map(|(_, ours)| ours)
    }

    pub(super) fn position(&self, column: Column) -> Option<usize> {
        self.positions[column as usize]
    }

    /// Whether ends are the last live time, as under the name `end`, and not the first dead one.
    pub(super) fn is_inclusive(&self) -> bool {
        self.position(Column::Upper)
            .is_some_and(|position| words(&self.names[position]).eq(["end"]))
    }
}
