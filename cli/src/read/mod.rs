//! The readers of text: CSV, JSON graphs, JSON plans and C arrays.

mod array;
mod foreign;
mod graph;
mod header;
mod json;
mod number;
mod overlaps;
mod plan;
mod rows;

pub(crate) use array::{Piece, Surroundings, array};
pub(crate) use foreign::refuse_foreign;
pub(crate) use graph::GraphFile;
pub(crate) use header::{MEMORY_COLUMN, OVERLAPS_COLUMN};
pub(crate) use plan::PLAN_FORMAT;
pub(crate) use rows::{csv, looks_like_formula};

use crate::entry::Entry;
use crate::error::{Error, Result, quoted};
use crate::tflite::Model;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use number::Whole;
use serde::Deserialize;
use std::borrow::Cow;
use tensorheap::arena::Memory;
use tensorheap::plan::Overlap;

/// What a file holds.
#[derive(Debug)]
pub(crate) enum Source {
    Table(Table),
    Graph(GraphFile),
    Model(Model),
}

/// Buffers from a CSV file or a JSON plan.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) entries: Vec<Entry>,
    pub(crate) overlaps: Vec<Overlap>,
    pub(crate) has_alignment: bool,
    pub(crate) has_gaps: bool,
    /// What a JSON plan says beyond its buffers.
    pub(crate) stated: plan::Stated,
}

/// Decodes a text file, however it was saved.
pub(crate) fn text<'b>(bytes: &'b [u8], warnings: &mut Vec<String>) -> Result<Cow<'b, str>> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let text = match encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]) {
        Some(text) => text,
        None if encoding == UTF_8 && mark == 0 => {
            warnings.push("the file is not UTF-8, so its names were read as Windows-1252".into());
            WINDOWS_1252.decode_without_bom_handling(bytes).0
        }
        None => {
            return Err(Error::bad_input(format_args!(
                "the file is not valid {}",
                encoding.name()
            )));
        }
    };
    if let Some(zero) = text.trim_end_matches('\0').find('\0') {
        let line = header::line_at(&text, zero);
        let expected = "expected a .tflite model, or CSV or JSON in UTF-8 or UTF-16";
        return Err(Error::bad_input(format_args!(
            "line {line} has a zero byte, so the file is not text; {expected}"
        )));
    }
    Ok(text)
}

/// `text` without the marks that some editors leave at either end.
fn trim_marks(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\u{1a}'])
}

/// Reads a graph or a plan, as its `format` field says.
pub(crate) fn json(text: &str) -> Result<Source> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a format and a version")]
    struct Header {
        format: String,
        version: Whole<u64>,
    }

    let text = trim_marks(text);
    let Header { format, version: Whole(version) } = json::parse(text)?;
    match (format.as_str(), version) {
        (graph::GRAPH_FORMAT, 1) => graph::read(text).map(Source::Graph),
        (PLAN_FORMAT, 1) => plan::read(text).map(Source::Table),
        (graph::GRAPH_FORMAT | PLAN_FORMAT, _) => Err(Error::bad_input(format_args!(
            "this is version {version} of {format}, and this release reads only version 1"
        ))),
        _ => Err(Error::bad_input(format_args!(
            "the format is {}, not {:?} or {PLAN_FORMAT:?}",
            quoted(&format),
            graph::GRAPH_FORMAT
        ))),
    }
}

/// A [`Memory`] as files spell it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MemoryName {
    #[default]
    Main,
    Fast,
}

impl From<MemoryName> for Memory {
    fn from(name: MemoryName) -> Self {
        match name {
            MemoryName::Main => Self::Main,
            MemoryName::Fast => Self::Fast,
        }
    }
}
