//! What a model will run on.

use crate::error::{Error, Result};
use std::fmt;
use std::str::FromStr;

/// The kernel library that TFLite Micro is built with. Each takes different scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernels {
    /// TFLite Micro's own portable kernels. Most distributions for a chip replace them.
    Reference,
    /// Arm's CMSIS-NN, on any Cortex-M: in plain C, with the DSP extension or with Helium. The
    /// Arduino, Pico and Edge Impulse libraries use it.
    CmsisNn,
    /// Espressif's ESP-NN, on any ESP32.
    EspNn,
}

impl Kernels {
    pub(crate) const ALL: [Self; 3] = [Self::Reference, Self::CmsisNn, Self::EspNn];
}

/// Writes `reference`, `cmsis-nn` or `esp-nn`.
impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reference => "reference",
            Self::CmsisNn => "cmsis-nn",
            Self::EspNn => "esp-nn",
        })
    }
}

/// The libraries that a plan is for: the one that is named, or else all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Libraries(pub(crate) Option<Kernels>);

impl Libraries {
    pub(crate) fn iter(self) -> impl Iterator<Item = Kernels> {
        Kernels::ALL.into_iter().filter(move |&kernels| self.0.is_none_or(|named| named == kernels))
    }

    /// The ways in which they can be compiled.
    pub(crate) fn builds(self) -> &'static [Build] {
        match self.0 {
            None => Build::ALL,
            Some(Kernels::Reference) => &Build::ALL[..1],
            Some(Kernels::CmsisNn) => &Build::ALL[1..4],
            Some(Kernels::EspNn) => &Build::ALL[4..],
        }
    }

    /// Reads what `Display` writes.
    pub(crate) fn named(name: &str) -> Option<Self> {
        name.parse().ok().map(Some).or((name == Self(None).to_string()).then_some(None)).map(Self)
    }
}

impl fmt::Display for Libraries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(kernels) => kernels.fmt(f),
            None => f.pad("reference, cmsis-nn or esp-nn"),
        }
    }
}

/// Reads what `Display` writes. The spelling of TFLite Micro's Makefile, `cmsis_nn`, works too.
impl FromStr for Kernels {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase().replace('_', "-");
        let found = Self::ALL.into_iter().find(|kernels| kernels.to_string() == name);
        found.ok_or_else(|| {
            Error::bad_input(format_args!("the kernels must be {}", Libraries(None)))
        })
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
    EspPlain,
    EspS3,
    EspP4,
}

impl Build {
    pub(crate) const ALL: &[Self] = &[
        Self::Reference,
        Self::CmsisPlain,
        Self::CmsisDsp,
        Self::CmsisHelium,
        Self::EspPlain,
        Self::EspS3,
        Self::EspP4,
    ];

    pub(crate) fn kernels(self) -> Kernels {
        match self {
            Self::Reference => Kernels::Reference,
            Self::CmsisPlain | Self::CmsisDsp | Self::CmsisHelium => Kernels::CmsisNn,
            Self::EspPlain | Self::EspS3 | Self::EspP4 => Kernels::EspNn,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) build: Build,
    pub(crate) word: WordSize,
}

/// All the targets that a size has to hold for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Targets {
    pub(crate) builds: &'static [Build],
    pub(crate) word: WordSize,
}

impl Targets {
    pub(crate) fn iter(self) -> impl Iterator<Item = Target> {
        self.builds.iter().map(move |&build| Target { build, word: self.word })
    }

    /// Those with little scratch, and then the ESP32-S3 and P4, whose scratch can be most of the arena.
    pub(crate) fn light_and_heavy(self) -> [Self; 2] {
        let is_light = |build: &Build| !matches!(build, Build::EspS3 | Build::EspP4);
        let (light, heavy) = self.builds.split_at(self.builds.partition_point(is_light));
        [light, heavy].map(|builds| Self { builds, ..self })
    }

    /// The most that `bytes` is for any of them.
    pub(crate) fn most(self, bytes: impl Fn(Target) -> u64) -> u64 {
        self.iter().map(bytes).max().unwrap_or(0)
    }
}
