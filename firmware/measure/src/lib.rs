//! Builds the firmware's images, reads them, and traces them in QEMU.

mod build;
mod image;
mod trace;

pub use build::Build;
pub use image::{Image, Symbol};
pub use trace::{longest_masked, run};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
