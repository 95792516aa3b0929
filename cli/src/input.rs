//! A file that has been read.

use crate::error::{Error, Result};
use crate::read::{self, Source, Surroundings};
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
    /// A TensorFlow Lite model as an array in C or C++ source, as `xxd -i` writes it.
    CArray,
}

impl InputFormat {
    /// The format of a file that starts with `head`, and whose name may say more.
    fn detect(head: &[u8], extension: &str) -> Self {
        // Skipping all but ASCII finds the same text in every encoding that we read.
        let text: String = head
            .iter()
            .filter(|byte| byte.is_ascii_graphic())
            .map(|byte| char::from(byte.to_ascii_lowercase()))
            .collect();
        match extension {
            _ if head.get(4..8) == Some(b"TFL3") => Self::Tflite,
            "tflite" | "lite" => Self::Tflite,
            "json" => Self::Json,
            "csv" | "tsv" => Self::Csv,
            "c" | "cc" | "cpp" | "cxx" | "h" | "hpp" | "inc" | "ino" => Self::CArray,
            // These bytes spell TFL3.
            _ if text.contains("0x54,0x46,0x4c,0x33") => Self::CArray,
            _ if text.starts_with('{') => Self::Json,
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
            _ => "the file is larger than 1 GiB, the limit for text",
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
    /// The C source that a model stood in.
    pub(crate) surroundings: Option<Surroundings>,
    pub(crate) warnings: Vec<String>,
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
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        read::refuse_foreign(&bytes, &extension)?;
        let format = InputFormat::detect(&bytes, &extension);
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
        read::refuse_foreign(&bytes, "")?;
        let (mut warnings, mut surroundings) = (Vec::new(), None);
        let source = match format {
            InputFormat::Tflite => Source::Model(Model::read(bytes, &mut warnings)?.into()),
            InputFormat::CArray => {
                let (model, around) = read::array(&bytes, &mut warnings)?;
                surroundings = Some(around);
                Source::Model(Model::read(model, &mut warnings)?.into())
            }
            InputFormat::Csv => Source::Table(read::csv(&bytes, &mut warnings)?),
            InputFormat::Json => read::json(&bytes)?,
        };
        if matches!(&source, Source::Table(table) if table.entries.is_empty()) {
            warnings.push("the table has no rows, so there is nothing to place".into());
        }
        Ok(Self { source, surroundings, warnings })
    }
}
