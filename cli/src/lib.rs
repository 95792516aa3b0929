//! From a model file to the smallest arena: the library behind the `tensorheap` command.
//!
//! It reads a model (as `.tflite` or as a C array), a JSON graph or a CSV of lifetimes, plans it,
//! and writes the plan as CSV, JSON, Rust, C, SVG or into the model. In a build script that is one call:
//!
//! ```no_run
//! // build.rs, with `tensorheap-cli` as a build dependency and its default features off.
//! fn main() -> Result<(), tensorheap_cli::Error> {
//!     tensorheap_cli::Options::new().with_capacity(96 * 1024).build("model.json", "plan.rs")
//! }
//! ```
//!
//! The firmware then has a `const PLAN` for [`tensorheap::arena`], and needs no `alloc`:
//!
//! ```ignore
//! mod plan {
//!     include!(concat!(env!("OUT_DIR"), "/plan.rs"));
//! }
//! ```
//!
//! The steps can also be taken one by one:
//!
//! ```
//! use tensorheap_cli::{Input, InputFormat, Options, OutputFormat};
//!
//! let csv = "id,lower,upper,size\na,0,2,64\nb,1,3,32\n";
//! let input = Input::from_bytes(csv.into(), InputFormat::Csv)?;
//! let planned = Options::new().plan(&input)?;
//! assert_eq!(planned.size(), 96);
//!
//! let written = planned.render(OutputFormat::Json, "plan")?;
//! assert!(Input::from_bytes(written, InputFormat::Json)?.check(Some(96))?.is_valid());
//! # Ok::<(), tensorheap_cli::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

mod check;
mod collision;
mod effort;
mod entry;
mod error;
mod input;
mod map;
mod options;
mod planned;
mod planning;
mod read;
mod replay;
mod report;
mod sharing;
mod target;
mod tflite;
mod write;

pub use check::Checked;
pub use error::{Error, ErrorKind};
pub use input::{Input, InputFormat};
pub use map::{HeapMap, Log};
pub use options::{Options, Overlaps};
pub use planned::{Planned, Verdict};
pub use target::{Kernels, WordSize};
pub use write::OutputFormat;
