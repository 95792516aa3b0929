//! The files that a plan can be written as.

mod array;
mod c;
mod data;
pub(crate) mod files;
mod program;
mod rust;
mod svg;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::{Options, Overlaps};
use crate::planned::Planned;
use crate::read::Source;
use std::path::Path;

/// The start-up test for a model with overlaps. The trials that it runs are in the model.
const GUARD_SOURCE: &str = include_str!("guard.h");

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
    /// `.cc`, `.cpp`, `.cxx`, `.hpp` or `.c`: that model as an array. If the input was one too, the
    /// source around the array is kept.
    CArray,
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
            Some("cc" | "cpp" | "cxx" | "hpp" | "c") => Self::CArray,
            _ => {
                return Err(Error::bad_input(
                    "an output must end in .csv, .json, .rs, .h, .svg, .tflite or .cc",
                )
                .in_file(path));
            }
        })
    }
}

impl Input {
    /// Refuses a format that does not suit this input. `is_changed` says that its plan may need other
    /// operators than it has, or shares bytes in a way that an arena does not know.
    fn check_format(&self, format: OutputFormat, is_changed: bool) -> Result<()> {
        match (format, &self.source) {
            (OutputFormat::Tflite | OutputFormat::CArray, Source::Table(_) | Source::Graph(_)) => {
                Err(Error::refused("only a model can be written as .tflite or as a C array"))
            }
            (OutputFormat::Rust | OutputFormat::C, _) if is_changed => Err(Error::refused(
                "a const plan runs with your own kernels, so it cannot be folded, split or overlapped",
            )),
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

impl Options {
    /// Refuses an output that no plan of `input` could be written to, to save the search.
    ///
    /// # Errors
    /// If the format is unknown or does not suit the input, or if the directory does not exist.
    pub fn check_output(&self, input: &Input, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let format = OutputFormat::from_path(path)?;
        let check = || {
            input.check_format(
                format,
                self.extra_work.is_some() || self.overlaps != Overlaps::Off,
            )?;
            if let (OutputFormat::Tflite | OutputFormat::CArray, Source::Model(model)) =
                (format, &input.source)
            {
                let model = model.portable()?;
                model.check_loadable()?;
                model.check_rewritable(model.embedded()?.as_ref(), self.rewrites_subgraphs)?;
            }
            files::check_place(path)
        };
        check().map_err(|error| error.in_file(path))
    }
}

impl Planned<'_> {
    /// The bytes of the plan in `format`. A C header starts its identifiers with `name`, and a new
    /// array is called `g_` and `name`.
    ///
    /// # Errors
    /// If this plan cannot safely be given in that format.
    pub fn render(&self, format: OutputFormat, name: &str) -> Result<Vec<u8>> {
        let is_changed = self.runtime.as_ref().is_some_and(|runtime| {
            runtime.rewrite.draft.is_some() || runtime.options.overlaps != Overlaps::Off
        });
        self.input.check_format(format, is_changed || !self.sharing.views.is_empty())?;
        match format {
            OutputFormat::Tflite => self.rewritten_model(),
            OutputFormat::CArray => {
                let (model, surroundings) =
                    (&self.rewritten_model()?, self.input.surroundings.as_ref());
                Ok(array::Source { model, surroundings, name }.encoded())
            }
            OutputFormat::Csv => data::csv(self).map_err(Error::io),
            OutputFormat::Json => data::json(self).map_err(Error::io),
            OutputFormat::Rust => {
                program::with_plan(self, |plan| rust::Source(plan).to_string().into())
            }
            OutputFormat::C => {
                program::with_plan(self, |plan| c::Header { plan, name }.to_string().into())
            }
            OutputFormat::Svg => Ok(svg::Picture(self).to_string().into()),
        }
    }

    /// What the user should know once the plan is written to `paths`.
    pub fn output_warnings(&self, paths: &[impl AsRef<Path>]) -> Vec<String> {
        let is_array =
            |path| OutputFormat::from_path(path).is_ok_and(|it| it == OutputFormat::CArray);
        let around = self.input.surroundings.as_ref().filter(|_| paths.iter().any(is_array));
        let stale = around.filter(|around| !around.doubts.is_empty()).and_then(|around| {
            let (old, new) = (around.length, self.rewritten_model().ok()?.len());
            let places = around.doubts.join(", or ");
            (old != new).then(|| format!(
                "the array had {old} bytes and now has {new}; if {places} states its length, change that too"
            ))
        });
        stale.into_iter().collect()
    }

    fn rewritten_model(&self) -> Result<Vec<u8>> {
        let Some((model, runtime)) = self.model().zip(self.runtime.as_ref()) else {
            return Err(Error::refused(
                "this plan was made for generated code, and not for a model",
            ));
        };
        runtime.refusal.clone().map_or(Ok(()), Err)?;
        runtime.rewrite.offsets.iter().try_for_each(|offsets| model.check_offsets(offsets))?;
        runtime.original.rewritten(&runtime.rewrite)
    }

    /// Writes the plan to each of `paths`, in the format of its extension, and the guard if
    /// [one was asked for](Overlaps::Guarded).
    ///
    /// Each file is replaced in one step, and none is replaced until all are ready.
    ///
    /// # Errors
    /// As for [`render`](Self::render), or if a file cannot be written.
    pub fn write(&self, paths: &[impl AsRef<Path>]) -> Result<()> {
        // Rendering is the slow part. It comes first, so that Ctrl-C then leaves no files behind.
        let mut rendered = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let bytes = self.render(OutputFormat::from_path(path)?, &name);
            rendered.push((path, bytes.map_err(|error| error.in_file(path))?));
        }
        if let Some(Overlaps::Guarded(path)) = self.runtime.as_ref().map(|it| &it.options.overlaps)
        {
            rendered.push((path, GUARD_SOURCE.into()));
        }
        let mut ready = Vec::new();
        for (path, bytes) in rendered {
            let staged = files::Staged::new(path, &bytes);
            ready.push((path, staged.map_err(|error| Error::io(error).in_file(path))?));
        }
        ready.into_iter().try_for_each(|(path, staged)| {
            staged.commit().map_err(|error| Error::io(error).in_file(path))
        })
    }
}
