//! A heap's map, from the dumps in a log.

mod log;
mod report;
mod svg;

use crate::error::{Error, Result};
use crate::write::files::Staged;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

pub use log::Log;

/// A live block, or a hole if it has no owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
struct Extent {
    address: u64,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<u64>,
}

/// Some extents, counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Tally {
    count: u64,
    bytes: u64,
}

impl Tally {
    fn with(self, extent: &Extent) -> Self {
        Self { count: self.count + 1, bytes: self.bytes + extent.size }
    }

    fn of<'a>(extents: impl Iterator<Item = &'a Extent>) -> Self {
        extents.fold(Self::default(), Self::with)
    }
}

/// A heap at one moment.
#[derive(Debug)]
struct Snapshot {
    /// Where its dump begins in the log.
    line: usize,
    /// The extents of each region, by address. None is empty.
    regions: Vec<Vec<Extent>>,
}

impl Snapshot {
    fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.regions.iter().flatten()
    }

    fn blocks(&self) -> impl Iterator<Item = &Extent> {
        self.extents().filter(|extent| extent.owner.is_some())
    }

    fn holes(&self) -> impl Iterator<Item = &Extent> {
        self.extents().filter(|extent| extent.owner.is_none())
    }

    fn largest_holes(&self, count: usize) -> Vec<&Extent> {
        let mut holes = Vec::from_iter(self.holes());
        holes.sort_by_key(|hole| Reverse(hole.size));
        holes.truncate(count);
        holes
    }

    fn by_owner(&self) -> BTreeMap<u64, Tally> {
        let mut owners = BTreeMap::<_, Tally>::new();
        for (owner, block) in self.extents().filter_map(|it| Some((it.owner?, it))) {
            let tally = owners.entry(owner).or_default();
            *tally = tally.with(block);
        }
        owners
    }
}

/// Who has a heap's memory, where its holes are, and which blocks are new since an earlier dump.
/// `Display` gives the report that `tensorheap map` prints.
///
/// ```
/// use tensorheap_cli::{HeapMap, Log};
///
/// let text = "boot\ntensorheap:0 dump v1;\ntensorheap:1 region 0x1000 256;\n\
///             tensorheap:2 48@1*2 -160;\ntensorheap:3 end;\n";
/// let map = HeapMap::new(&Log::from_reader(text.as_bytes())?, None)?;
/// assert!(map.to_string().contains("96 bytes in 2 blocks"));
/// # Ok::<(), tensorheap_cli::Error>(())
/// ```
#[derive(Debug)]
pub struct HeapMap {
    now: Snapshot,
    before: Option<Snapshot>,
    /// The blocks that `before` does not have with this address, size and owner.
    appeared: Vec<Extent>,
}

impl HeapMap {
    /// Maps the last dump in `log`. It is compared with the last dump in `earlier`, or else with the
    /// first in `log` if that has several.
    ///
    /// # Errors
    /// If one of the two has more than 5,000,000 blocks and holes.
    pub fn new(log: &Log, earlier: Option<&Log>) -> Result<Self> {
        let before = earlier.map(|earlier| &earlier.last).or(log.first.as_ref());
        let (now, before) = (log.last.expand()?, before.map(log::Dump::expand).transpose()?);
        let appeared = before.as_ref().map_or_else(Vec::new, |before| {
            let old = HashSet::<_>::from_iter(before.blocks());
            now.blocks().filter(|block| !old.contains(block)).copied().collect()
        });
        Ok(Self { now, before, appeared })
    }

    /// Draws the heap in an SVG file, which is replaced in one step.
    ///
    /// # Errors
    /// If the name does not end in `.svg`, or the file cannot be written.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) {
            return Err(Error::bad_input("a map can only be written as .svg").in_file(path));
        }
        let staged = Staged::new(path, svg::Picture(self).to_string().as_bytes());
        staged.and_then(Staged::commit).map_err(|error| Error::io(error).in_file(path))
    }
}
