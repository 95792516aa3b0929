//! What a model will run on.

use crate::error::{Error, Result};
use std::fmt;
use std::str::FromStr;

/// The kernel library that TFLite Micro is built with.
///
/// A plan for a library lets an operator write over its input wherever that library's loops allow
/// it. Such a model computes wrong results on any other library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernels {
    /// TFLite Micro's own portable kernels: a build without `OPTIMIZED_KERNEL_DIR`.
    Reference,
    /// Arm's CMSIS-NN, on any Cortex-M: in plain C, with the DSP extension or with Helium.
    CmsisNn,
}

impl Kernels {
    pub(crate) const ALL: [Self; 2] = [Self::Reference, Self::CmsisNn];

    /// The ways in which the library can be compiled.
    pub(crate) fn builds(self) -> &'static [Build] {
        match self {
            Self::Reference => &Build::ALL[..1],
            Self::CmsisNn => &Build::ALL[1..],
        }
    }
}

/// Writes `reference` or `cmsis-nn`.
impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reference => "reference",
            Self::CmsisNn => "cmsis-nn",
        })
    }
}

/// Reads `reference` or `cmsis-nn`. The spelling of TFLite Micro's Makefile, `cmsis_nn`, works too.
impl FromStr for Kernels {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase().replace('_', "-");
        let found = Self::ALL.into_iter().find(|kernels| kernels.to_string() == name);
        found.ok_or_else(|| Error::bad_input("the kernels must be reference or cmsis-nn"))
    }
}

/// The size of a pointer on the target, which the runtime's own tables depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WordSize {
    /// A microcontroller.
    #[default]
    Bits32,
    /// A desktop or an application processor.
    Bits64,
}

impl WordSize {
    pub(crate) fn bytes(self) -> u64 {
        self.pick([4, 8])
    }

    /// The first of `sizes` on 32 bits, and the second on 64.
    pub(crate) fn pick(self, sizes: [u64; 2]) -> u64 {
        sizes[self as usize]
    }
}

/// One way to compile a kernel library. Each takes different scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Build {
    Reference,
    CmsisPlain,
    CmsisDsp,
    CmsisHelium,
}

impl Build {
    pub(crate) const ALL: &[Self] =
        &[Self::Reference, Self::CmsisPlain, Self::CmsisDsp, Self::CmsisHelium];
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) build: Build,
    pub(crate) word: WordSize,
}
