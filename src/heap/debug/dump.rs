//! A heap's blocks and holes as text, for `tensorheap map`.

use core::fmt::{self, Write};

use super::HeapExtent;
use super::tracking::{extents, lone_extent};
use crate::heap::{Heap, HeapOptions};

/// So that a line fits the buffer of a small logger.
const ENTRIES_PER_LINE: usize = 8;

/// # Dumping
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Writes what [`Self::walk`] finds as a few lines of text, which `tensorheap map` picks out of
    /// a log. It needs [`HeapOptions::TRACK_BLOCKS`], or the program does not build.
    ///
    /// It only reads the tables and never allocates, so it can run in a panic handler. Wait-free, if
    /// `out` is.
    ///
    /// ```text
    /// tensorheap:0 dump v1;
    /// tensorheap:1 region 0x20000120 3808;
    /// tensorheap:2 112@0 48@1*3 -64 512@2 -2976;
    /// tensorheap:3 end;
    /// ```
    ///
    /// Lines are numbered and closed, so that a reader notices a loss. A region has its address and
    /// its bytes, and the entries behind it add up to those. `48@1*3` is three blocks of 48 bytes
    /// that owner 1 asked for, and `-64` is a hole.
    ///
    /// # Errors
    /// Only those of `out`.
    pub fn dump<W: Write + ?Sized>(&self, mut out: &mut W) -> fmt::Result {
        let () = Self::NEEDS_TRACKING;
        let mut lines = Lines { out: &mut out, number: 0 };
        lines.line(format_args!("dump v1"))?;
        for region in self.memory.regions() {
            let (site, present) = (region.site(), region.present());
            if present > 0 {
                let extents = &mut extents::<O>(site, present, region.peak());
                lines.region(site.blocks.addr(), present * O::GRANULE, extents)?;
            }
        }
        for block in self.memory.lone_sites().filter_map(lone_extent::<O>) {
            lines.region(block.address, block.size, &mut core::iter::once(block))?;
        }
        lines.line(format_args!("end"))
    }
}

struct Lines<'a> {
    out: &'a mut dyn Write,
    number: usize,
}

impl Lines<'_> {
    fn open(&mut self) -> fmt::Result {
        self.number += 1;
        write!(self.out, "tensorheap:{}", self.number - 1)
    }

    fn line(&mut self, text: fmt::Arguments<'_>) -> fmt::Result {
        self.open()?;
        writeln!(self.out, " {text};")
    }

    fn region(
        &mut self,
        address: usize,
        size: usize,
        extents: &mut dyn Iterator<Item = HeapExtent>,
    ) -> fmt::Result {
        self.line(format_args!("region {address:#x} {size}"))?;
        let mut extents = extents.map(|it| (it.size, it.is_live.then_some(it.owner))).peekable();
        while extents.peek().is_some() {
            self.open()?;
            for _ in 0..ENTRIES_PER_LINE {
                let Some(entry @ (size, owner)) = extents.next() else { break };
                match owner {
                    Some(owner) => write!(self.out, " {size}@{owner}")?,
                    None => write!(self.out, " -{size}")?,
                }
                let more = core::iter::from_fn(|| extents.next_if_eq(&entry)).count();
                if more > 0 {
                    write!(self.out, "*{}", more + 1)?;
                }
            }
            self.out.write_str(";\n")?;
        }
        Ok(())
    }
}
