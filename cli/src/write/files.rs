//! Replaces a file in one step.

use crate::error::{Error, Result};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn check_place(path: &Path) -> Result<()> {
    if !directory_of(path).is_dir() {
        return Err(Error::io("its directory does not exist"));
    }
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::io("it exists and is not a regular file"));
    }
    Ok(())
}

/// The new content of a file, complete and beside it. It is removed if it is not committed.
pub(crate) struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    pub(crate) fn new(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        check_place(path).map_err(io::Error::other)?;
        // Write through a symbolic link, not over it.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        // Opening the file ourselves gives it the permissions that a new file usually has.
        let mut file = tempfile::Builder::new()
            .prefix(".tensorheap")
            .make_in(directory_of(&target), |path| fs::File::create_new(path))?;
        if let Ok(existing) = fs::metadata(&target) {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(Self { file, target })
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        self.file.persist(self.target).map(drop).map_err(|failure| failure.error)
    }
}
