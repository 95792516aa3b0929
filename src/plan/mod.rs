//! Lifetimes in, offsets out: packs buffers into the smallest arena.
//!
//! Each [`Buffer`] has a half-open lifetime, a size, an alignment and perhaps a pinned offset. A
//! [`Planner`] gives each an offset so that buffers that are live together share no byte, and
//! [`check()`] verifies such a plan, whoever made it. An [`Overlap`] makes an exception for a kernel
//! that can write its output over its input.
//!
//! ```
//! use tensorheap::plan::{self, Buffer, Outcome, Planner};
//!
//! let buffers = [
//!     Buffer::new(0..2, 96),
//!     Buffer::new(1..3, 208).with_alignment(16),
//!     Buffer::new(2..4, 50),
//! ];
//! let plan = Planner::new().plan(&buffers)?;
//! assert_eq!((plan.size(), plan.outcome()), (304, Outcome::Optimal));
//! assert_eq!(plan::check(&buffers, plan.offsets()), Ok(304));
//! # Ok::<(), plan::Error>(())
//! ```
//!
//! The problem is NP-hard, so the planner works within a [`Budget`] and always returns the best
//! plan that it has. It uses no clock, no threads and no recursion, and the same input gives the
//! same plan on every machine. It allocates from the global allocator.

mod baseline;
mod bound;
mod budget;
mod buffer;
mod check;
mod error;
mod first_fit;
mod grouping;
mod load;
mod meter;
mod overlap;
mod planner;
mod portfolio;
mod problem;
mod random;
mod reorder;
mod search;
mod skyline;
mod slots;
mod solver;

pub use baseline::{tflite_micro_offsets, tflite_micro_size};
pub use budget::{Budget, Progress};
pub use buffer::{Buffer, Overlap};
pub use check::{check, check_overlapping};
pub use error::{Error, Violation};
pub use load::{Load, max_load};
pub use planner::{Outcome, Placement, Planner};
pub(crate) use random::split_mix;
