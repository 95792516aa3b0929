//! Runs cargo for an image.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use crate::{Image, Result};

/// How to build an image: in release mode, with LTO.
#[derive(Clone, Copy)]
pub struct Build {
    pub package: &'static str,
    pub target: &'static str,
    pub opt_level: &'static str,
    pub features: &'static str,
    pub environment: &'static [(&'static str, &'static str)],
}

impl Build {
    pub const SPEED: Self = Self {
        package: "probes",
        target: "thumbv7m-none-eabi",
        opt_level: "3",
        features: "",
        environment: &[],
    };
    pub const SIZE: Self = Self { opt_level: "z", ..Self::SPEED };

    pub fn image(self, name: &str) -> Result<Image> {
        let [image] = self.images([name])?;
        Ok(image)
    }

    /// Builds several binaries at once. The error holds the compiler's output.
    pub fn images<const N: usize>(self, names: [&str; N]) -> Result<[Image; N]> {
        // Every build of a binary goes to the same path.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let output = Command::new(env!("CARGO"))
            .current_dir(workspace.join(self.package))
            .args(["build", "--release", "--locked", "--target-dir", "../target"])
            .args(["--target", self.target, "--features", self.features])
            .args(names.iter().flat_map(|name| ["--bin", name]))
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", self.opt_level)
            .envs(self.environment.iter().copied())
            .output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let directory = workspace.join("target").join(self.target).join("release");
        let images: Result<Vec<_>> =
            names.iter().map(|name| Image::read(&directory.join(name))).collect();
        Ok(images?.try_into().ok().expect("there is one for each name"))
    }
}
