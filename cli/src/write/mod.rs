//! The files that a plan can be written as.

mod c;
mod data;
mod files;
mod program;
mod rust;
mod svg;

use crate::error::{Error, Result};
use crate::input::{Input, Source};
use crate::planned::Planned;
use std::path::Path;

/// The kinds of file that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// `.csv`: lifetimes and offsets.
    Csv,
    /// `.json`: a versioned plan.
    Json,
    /// `.rs`: a `const` plan for [`tensorheap::arena`].
    Rust,
    /// `.h`: the same for C.
    C,
    /// `.svg`: a picture of addresses over time.
    Svg,
    /// `.tflite`: the model with the plan embedded.
    Tflite,
}

impl OutputFormat {
    /// The format that the extension of `path` stands for.
    ///
    /// # Errors
    /// If it stands for none.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Self::Csv,
            Some("json") => Self::Json,
            Some("rs") => Self::Rust,
            Some("h") => Self::C,
            Some("svg") => Self::Svg,
            Some("tflite") => Self::Tflite,
            _ => {
                return Err(Error::bad_input(
                    "an output must end in .csv, .json, .rs, .h, .svg or .tflite",
                )
                .in_file(path));
            }
        })
    }
}

impl Input {
    /// Refuses an output that no plan of this input could be written to, to save the search.
    ///
    /// # Errors
    /// If the format is unknown or does not suit this input, or if the directory does not exist.
    pub fn check_output(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let format = OutputFormat::from_path(path)?;
        self.check_format(format)
            .and_then(|()| files::check_place(path))
            .map_err(|error| error.in_file(path))
    }

    fn check_format(&self, format: OutputFormat) -> Result<()> {
        match (format, &self.source) {
            (OutputFormat::Tflite, Source::Model(model)) => model.check_rewritable(),
            (OutputFormat::Tflite, _) => {
                Err(Error::refused("only a model can be written as .tflite"))
            }
            (OutputFormat::Rust | OutputFormat::C, Source::Model(model)) => {
                match model.planned_callee() {
                    Some(callee) => Err(Error::refused(format_args!(
                        "a const plan is one list of steps, but {callee} has activations too"
                    ))),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

impl Planned<'_> {
    /// The bytes of the plan in `format`. A C header starts its identifiers with `name`.
    ///
    /// # Errors
    /// If this plan cannot safely be given in that format.
    pub fn render(&self, format: OutputFormat, name: &str) -> Result<Vec<u8>> {
        self.input.check_format(format)?;
        match (format, &self.input.source) {
            (OutputFormat::Tflite, Source::Model(model)) => {
                model.with_plan(if self.defers_to_runtime { &[] } else { &self.entries })
            }
            (OutputFormat::Tflite, _) => unreachable!("`check_format` refuses this"),
            (OutputFormat::Csv, _) => data::csv(self).map_err(Error::io),
            (OutputFormat::Json, _) => data::json(self).map_err(Error::io),
            (OutputFormat::Rust, _) => {
                program::with_plan(self, |plan| rust::Source(plan).to_string().into())
            }
            (OutputFormat::C, _) => {
                program::with_plan(self, |plan| c::Header { plan, name }.to_string().into())
            }
            (OutputFormat::Svg, _) => Ok(svg::Picture(self).to_string().into()),
        }
    }

    /// Writes the plan to each of `paths`, in the format of its extension.
    ///
    /// Each file is replaced in one step, and none is replaced until all are ready.
    ///
    /// # Errors
    /// As for [`render`](Self::render), or if a file cannot be written.
    pub fn write(&self, paths: &[impl AsRef<Path>]) -> Result<()> {
        let mut ready = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let (format, name) = (
                OutputFormat::from_path(path)?,
                path.file_stem().unwrap_or_default().to_string_lossy(),
            );
            let staged = self
                .render(format, &name)
                .and_then(|bytes| files::Staged::new(path, &bytes).map_err(Error::io));
            ready.push((path, staged.map_err(|error| error.in_file(path))?));
        }
        ready.into_iter().try_for_each(|(path, staged)| {
            staged.commit().map_err(|error| Error::io(error).in_file(path))
        })
    }
}
