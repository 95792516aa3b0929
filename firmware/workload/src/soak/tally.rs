//! What happened in a run, and whether that was enough to prove anything.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicU32;

use super::Level;
use super::parcel::SOURCES;
use crate::ruler::Ruler;

#[derive(Default)]
pub struct Tally {
    pub(super) outer: AtomicU32,
    pub(super) inner: AtomicU32,
    /// Inner interrupts that landed in the outer handler's work.
    pub(super) nested: AtomicU32,
    pub(super) refused: AtomicU32,
    /// Blocks that the main loop freed, by their sender and their source.
    pub(super) received: [[AtomicU32; SOURCES.len()]; 3],
    pub(super) main_ruler: Ruler,
    pub(super) outer_ruler: Ruler,
}

impl Tally {
    pub(super) fn interrupts(&self) -> u32 {
        self.outer.load(Relaxed) + self.inner.load(Relaxed)
    }

    /// # Panics
    /// If the run missed something that it is meant to cover.
    pub fn check(&self) {
        assert_eq!(self.main_ruler.landings(), 32, "some instructions were never interrupted");
        assert_eq!(self.outer_ruler.landings(), 32, "some instructions were never nested in");
        assert!(self.nested.load(Relaxed) > self.inner.load(Relaxed) / 10, "too little nesting");
        assert!(self.refused.load(Relaxed) < self.interrupts() / 4, "too many refusals");
        for count in self.received.as_flattened() {
            assert!(count.load(Relaxed) > 0, "some kind of block never reached the main loop");
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [nested, refused] = [&self.nested, &self.refused].map(|count| count.load(Relaxed));
        writeln!(f, "{} interrupts, {nested} nested; {refused} refusals", self.interrupts())?;
        for (source, name) in SOURCES.iter().enumerate() {
            let [outer, inner] = [Level::Outer, Level::Inner]
                .map(|sender| self.received[sender as usize][source].load(Relaxed));
            writeln!(f, "{name}: the handlers passed {outer} and {inner} blocks to the main loop")?;
        }
        let (main, outer) = (self.main_ruler.landings(), self.outer_ruler.landings());
        write!(f, "of 32 instructions in a row, {main} were interrupted and {outer} nested in")
    }
}
