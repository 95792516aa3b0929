//! Coarser tokens, so that a long block takes a few steps and not one for each word of bits.
//!
//! A bit of tier 0 is a granule, and a bit of each higher tier is a whole word of the tier below.
//! A free granule has its token in the highest tier that it can. With words of four bits:
//!
//! ```text
//! granules  |#...|....|....|....|....|....|....|....|....|..##|     # used   . free
//! tier 0     -111                                         11--
//! tier 1    |----  1    1    1  |                   |  1  ----      1 a token
//! tier 2                        |         1         |
//! ```
//!
//! A free that fills a word takes its tokens back, and puts one in the next tier instead. A claim
//! takes whole tokens, and frees what it does not need. So neighbours merge with no links between
//! them, and what a call has in its hands, beyond its block, is at most two tokens at each end.

mod grades;
mod measure;
mod search;
mod spare_runs;
mod tiers;

pub use grades::{Grades, MAX_LEVELS, NOTE_STEPS, group_shift};
pub use search::{FIND_STEPS, Search, ZONE};
pub use spare_runs::{Kept, SpareRuns};
pub use tiers::{MEASURE_STEPS, Near, PUT_STEPS, Put, TAKE_STEPS, Tiers};

use super::bits::WIDTH;

/// A token of tier `n` names `1 << SHIFT * n` granules.
pub const SHIFT: usize = WIDTH.ilog2() as usize;

pub const MAX_TIERS: usize = 5;
