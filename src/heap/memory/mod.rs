//! Which regions there are, and which one a call goes to. Lengths here are in granules.
//!
//! [`Memory`] takes, gives and resizes blocks, and tells the layer above where each lies. It knows
//! nothing of what that layer records, and a region knows nothing of where its memory came from.

mod adding;
mod built_in;
mod calls;
mod freeing;
mod giving_back;
mod grant;
mod growth;
mod header;
mod index;
mod kinds;
mod list;
mod lone;
mod newest;
mod resize;
mod site;
mod sizing;
mod taking;
mod trend;
mod usage;

pub(super) use built_in::Memory;
pub use grant::Grant;
pub use kinds::Kinds;
pub(super) use resize::Resize;
pub(super) use site::{AnyRegion, Site};
pub(super) use sizing::Sizing;
pub(super) use taking::Trail;
pub(super) use usage::Usage;

pub(super) use super::region::{Effort, Miss, Request, Run, Short, WIDTH};

/// Which regions a request may use, and how hard it tries.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub kinds: Kinds,
    pub effort: Effort,
}

impl Scope {
    pub const USUAL: Self = Self { kinds: Kinds::NONE, effort: Effort::Usual };
}
