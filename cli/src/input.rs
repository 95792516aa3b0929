//! A file that has been read.

use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::read::{self, GraphFile};
use crate::tflite::Model;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// FlatBuffers' own limit.
const MAX_MODEL_BYTES: u64 = i32::MAX as u64;
const MAX_TEXT_BYTES: u64 = 1 << 30;

/// The kinds of file that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// Buffer lifetimes, as MiniMalloc reads them.
    Csv,
    /// A graph, or a plan that this crate wrote.
    Json,
    /// A TensorFlow Lite model.
    Tflite,
}

impl InputFormat {
    /// The format of a file that starts with `head`, and whose name may say more.
    fn detect(head: &[u8], path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // Skipping all but ASCII finds the first character in any encoding that we read.
        let first = head.iter().find(|byte| byte.is_ascii_graphic());
        match extension.to_str() {
            _ if head.get(4..8) == Some(b"TFL3") => Self::Tflite,
            Some("tflite" | "lite") => Self::Tflite,
            Some("json") => Self::Json,
            Some("csv" | "tsv") => Self::Csv,
            _ if first == Some(&b'{') => Self::Json,
            _ => Self::Csv,
        }
    }

    fn max_bytes(self) -> u64 {
        if self == Self::Tflite { MAX_MODEL_BYTES } else { MAX_TEXT_BYTES }
    }

    fn check_size(self, bytes: u64) -> Result<()> {
        if bytes <= self.max_bytes() {
            return Ok(());
        }
        Err(Error::bad_input(match self {
            Self::Tflite => "the model is larger than 2 GiB, the limit of FlatBuffers",
            _ => "the file is larger than 1 GiB, the limit for CSV and JSON",
        }))
    }
}

/// A model, a graph, a table of lifetimes or a plan, read and checked for form.
///
/// Reading never panics. It takes at most 5,000,000 buffers or tensors, 1 GiB of text or a model of
/// 2 GiB, and time and memory in proportion to the file.
#[derive(Debug)]
pub struct Input {
    pub(crate) source: Source,
    pub(crate) warnings: Vec<String>,
}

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
    pub(crate) has_alignment: bool,
    pub(crate) has_gaps: bool,
    /// What a JSON plan says beyond its buffers.
    pub(crate) claims: read::Claims,
}

impl Input {
    /// Reads a file. Its format comes from its content and its extension.
    ///
    /// # Errors
    /// If it cannot be read, or is malformed, ambiguous or past a limit.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read =
            |file: File| Self::read(&file, file.metadata().map_or(0, |data| data.len()), path);
        File::open(path).map_err(Error::io).and_then(read).map_err(|error| error.in_file(path))
    }

    /// Reads a stream to its end. Its format comes from its content.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_reader(reader: impl Read) -> Result<Self> {
        Self::read(reader, 0, Path::new(""))
    }

    fn read(mut reader: impl Read, known_size: u64, path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        reader.by_ref().take(4096).read_to_end(&mut bytes).map_err(Error::io)?;
        let format = InputFormat::detect(&bytes, path);
        format.check_size(known_size)?;
        bytes.try_reserve_exact(known_size as usize).map_err(Error::io)?;
        reader.take(format.max_bytes()).read_to_end(&mut bytes).map_err(Error::io)?;
        Self::from_bytes(bytes, format)
    }

    /// Reads bytes of a known format.
    ///
    /// # Errors
    /// If they are malformed, ambiguous or past a limit.
    pub fn from_bytes(bytes: Vec<u8>, format: InputFormat) -> Result<Self> {
        format.check_size(bytes.len() as u64)?;
        let mut warnings = Vec::new();
        let source = match format {
            InputFormat::Tflite => Source::Model(Model::read(bytes, &mut warnings)?),
            InputFormat::Csv => {
                Source::Table(read::csv(&read::text(&bytes, &mut warnings)?, &mut warnings)?)
            }
            InputFormat::Json => read::json(&read::text(&bytes, &mut warnings)?)?,
        };
        Ok(Self { source, warnings })
    }
}
