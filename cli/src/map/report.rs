//! A map as text and as JSON.

use super::{Extent, HeapMap, Tally};
use crate::report::Bytes;
use serde_json::json;
use std::fmt::{self, Formatter};

const HOLES_SHOWN: usize = 5;

/// Such as "96 bytes in 2 blocks".
pub(super) struct Among(pub(super) Tally, pub(super) &'static str);

impl fmt::Display for Among {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(Tally { count, bytes }, noun) = *self;
        write!(f, "{} in {count} {noun}{}", Bytes(bytes), if count == 1 { "" } else { "s" })
    }
}

/// An owner's blocks now, and how many more bytes they have than in the earlier dump.
struct Share {
    owner: u64,
    tally: Tally,
    change: Option<i128>,
}

impl HeapMap {
    /// Every owner that has blocks in either dump.
    fn shares(&self) -> impl Iterator<Item = Share> {
        let (mut now, before) = (self.now.by_owner(), self.before.as_ref().map(|it| it.by_owner()));
        for &owner in before.iter().flat_map(|before| before.keys()) {
            now.entry(owner).or_default();
        }
        now.into_iter().map(move |(owner, tally)| {
            let then = before.as_ref().map(|before| before.get(&owner).map_or(0, |it| it.bytes));
            let change = then.map(|then| i128::from(tally.bytes) - i128::from(then));
            Share { owner, tally, change }
        })
    }

    /// The report as JSON, as `--json` prints it.
    pub fn report_json(&self) -> String {
        let (used, free) = (Tally::of(self.now.blocks()), Tally::of(self.now.holes()));
        let share = |Share { owner, tally, change }| json!({"owner": owner, "blocks": tally.count, "bytes": tally.bytes, "change": change.map(|it| it.clamp(i64::MIN.into(), i64::MAX.into()))});
        let report = json!({
            "format": "tensorheap-map",
            "version": 1,
            "capacity": used.bytes + free.bytes,
            "used": used.bytes,
            "blocks": used.count,
            "free": free.bytes,
            "holes": free.count,
            "owners": Vec::from_iter(self.shares().map(share)),
            "largest_holes": self.now.largest_holes(HOLES_SHOWN),
            "appeared": self.before.as_ref().map(|_| &self.appeared),
        });
        format!("{report:#}\n")
    }
}

impl fmt::Display for HeapMap {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let heap = Tally { count: self.now.regions.len() as u64, ..Tally::of(self.now.extents()) };
        write!(f, "dump  at line {}", self.now.line)?;
        if let Some(before) = &self.before {
            write!(f, ", compared with the one at line {}", before.line)?;
        }
        writeln!(f, "\nheap  {}", Among(heap, "region"))?;
        writeln!(f, "used  {}", Among(Tally::of(self.now.blocks()), "block"))?;
        writeln!(f, "free  {}", Among(Tally::of(self.now.holes()), "hole"))?;

        let change = if self.before.is_some() { "      change" } else { "" };
        writeln!(f, "\nUse by owner:\n  owner    blocks       bytes{change}")?;
        for Share { owner, tally, change } in self.shares() {
            let change = change.map_or(String::new(), |change| format!(" {change:>+11}"));
            writeln!(f, "  {owner:>5} {:>9} {:>11}{change}", tally.count, tally.bytes)?;
        }
        if self.now.holes().next().is_some() {
            writeln!(f, "\nLargest holes:")?;
        }
        for Extent { address, size, .. } in self.now.largest_holes(HOLES_SHOWN) {
            writeln!(f, "  {address:#010x} {size:>9} bytes")?;
        }
        if self.before.is_some() {
            writeln!(f, "\nAppeared: {}", Among(Tally::of(self.appeared.iter()), "block"))?;
        }
        for Extent { address, size, owner } in &self.appeared {
            writeln!(f, "  {address:#010x} {size:>9} bytes, owner {}", owner.unwrap_or(0))?;
        }
        Ok(())
    }
}
