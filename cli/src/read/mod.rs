//! The readers of text: CSV, JSON graphs, JSON plans and C arrays.

mod array;
mod foreign;
mod graph;
mod header;
mod json;
mod lengths;
mod number;
mod plan;
mod rows;
mod sharing;
mod tokens;
mod totals;

pub(crate) use array::{Piece, Surroundings, array};
pub(crate) use foreign::refuse_foreign;
pub(crate) use graph::GraphFile;
pub(crate) use header::{INSIDE_COLUMN, MEMORY_COLUMN, OVERLAPS_COLUMN};
pub(crate) use plan::PLAN_FORMAT;
pub(crate) use rows::{csv, looks_like_formula};

use crate::entry::Entry;
use crate::error::{Error, Result, quoted};
use crate::sharing::Sharing;
use crate::tflite::Model;
use encoding_rs::UTF_8;
use number::Whole;
use serde::Deserialize;
use std::sync::Arc;
use tensorheap::arena::Memory;

/// What a file holds.
#[derive(Debug)]
pub(crate) enum Source {
    Table(Table),
    Graph(GraphFile),
    Model(Arc<Model>),
}

/// Buffers from a CSV file or a JSON plan.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) entries: Vec<Entry>,
    pub(crate) sharing: Sharing,
    pub(crate) has_alignment: bool,
    pub(crate) has_gaps: bool,
    /// What a JSON plan says beyond its buffers.
    pub(crate) stated: plan::Stated,
}

/// Refuses what decoded to `text` but is not text.
fn check_is_text(text: &str) -> Result<()> {
    let Some(zero) = text.trim_end_matches('\0').find('\0') else { return Ok(()) };
    Err(Error::bad_input(format_args!(
        "line {} has a zero byte, so the file is not text; expected a .tflite model, or text in \
         UTF-8, or in UTF-16 with a byte-order mark",
        header::line_at(text, zero)
    )))
}

/// `text` without the marks that some editors leave at either end.
fn trim_marks(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\u{1a}'])
}

/// Reads a graph or a plan, as its `format` field says.
pub(crate) fn json(bytes: &[u8]) -> Result<Source> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a format and a version")]
    struct Header {
        format: String,
        version: Whole<u64>,
    }

    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    check_is_text(&text)?;
    if let Some(at) = text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed) {
        let (line, encoding) = (header::line_at(&text, at), encoding.name());
        return Err(Error::bad_input(format_args!(
            "line {line} is not valid {encoding}; save the file as UTF-8"
        )));
    }
    let text = trim_marks(&text);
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
