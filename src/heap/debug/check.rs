//! A check that can run beside other calls.
//!
//! The tables of a call that is half done can look wrong, and no call announces itself: that would
//! cost every call time. So what the [audit](super::audit) finds is only a doubt. It becomes an error
//! if the check can prove it, by taking the memory in question as any caller would. No correct call
//! can then have a token for that memory, or a mark on it. For the same reason the check takes freed
//! memory before it reads the pattern there, and [pins](super::pin) a live block.

use core::ptr;

use super::audit::{audit, runs};
use super::guards::{Damage, DamageKind, Guards};
use super::marks::Marks;
use super::pin::Pin;
use super::watched::Held;
use crate::heap::memory::{AnyRegion, Run, Site, WIDTH};
use crate::heap::{CheckError, Heap, HeapFault, HeapOptions};

/// How much of a heap [`Heap::check`] could vouch for. It found nothing wrong in either case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Checked {
    /// The tables agree with each other, and every guard is whole.
    All,
    /// Some memory is not accounted for, as when a call is in progress or its task was deleted. If
    /// neither can be so, [`Heap::check_at_rest`] names the fault.
    Part,
}

/// What a check has found so far.
#[derive(Default)]
struct Findings {
    /// The first thing that is wrong unless a call is in progress.
    doubt: Option<CheckError>,
    damage: Option<CheckError>,
}

impl Findings {
    fn doubt(&mut self, fault: HeapFault, address: usize) {
        self.doubt.get_or_insert(CheckError { fault, address });
    }
}

/// # Checking
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Checks the heap's tables, and with [`HeapOptions::GUARD_BLOCKS`] every guard and all freed
    /// memory. It can run at any time: in a handler, beside other cores, or after a task was deleted
    /// inside a call.
    ///
    /// A correct program never gets an error. One that frees a block twice or with the wrong size,
    /// or that writes over the tables, often does. [`HeapOptions::on_damage`] hears of all damage to
    /// guards, at each check until that memory is used again.
    ///
    /// Lock-free. Its time is linear in the bookkeeping and in the memory that guards have filled,
    /// and quadratic in the cached blocks. With guards, or where the tables look wrong, it merges
    /// the cached blocks and has one thing in its hands at a time: a live block, or up to 64 free
    /// granules. A request that needs exactly those meanwhile is refused.
    ///
    /// ```
    /// use tensorheap::{Checked, Heap};
    ///
    /// static HEAP: Heap<4096> = Heap::new();
    /// assert_eq!(HEAP.check()?, Checked::All);
    /// # Ok::<(), tensorheap::CheckError>(())
    /// ```
    ///
    /// # Errors
    /// The first fault that no call in progress can explain.
    pub fn check(&self) -> Result<Checked, CheckError> {
        let findings = self.examine(|region| self.prove(region))?;
        findings.damage.map_or(Ok(findings.doubt.map_or(Checked::All, |_| Checked::Part)), Err)
    }

    /// Like [`Self::check`], for a caller that knows that no other call is in progress and that none
    /// was cut short. Whatever is not accounted for is then an error, so this finds more.
    ///
    /// # Errors
    /// The first inconsistency that it finds.
    pub fn check_at_rest(&self) -> Result<(), CheckError> {
        let findings = self.examine(audit)?;
        findings.damage.or(findings.doubt).map_or(Ok(()), Err)
    }

    /// `settle` says whether a region is at fault, if its audit has raised a doubt.
    fn examine<'a>(
        &'a self,
        settle: impl Fn(AnyRegion<'a, N, O>) -> Result<(), (HeapFault, usize)>,
    ) -> Result<Findings, CheckError> {
        let mut findings = Findings::default();
        for region in self.memory.regions() {
            let address = |position: usize| region.addresses().start + position * O::GRANULE;
            let error = |(fault, position)| CheckError { fault, address: address(position) };
            region.check().map_err(error)?;
            if let Err((fault, position)) = audit(region) {
                settle(region).map_err(error)?;
                findings.doubt(fault, address(position));
            }
            if O::GUARD_BLOCKS {
                self.examine_live(region, &mut findings);
                self.examine_freed(region, &mut findings);
            }
        }
        for site in self.memory.lone_sites().take_while(|_| O::GUARD_BLOCKS) {
            let now = || self.memory.lone_sites().find(|it| ptr::eq(it.annex, site.annex));
            self.examine_guard(site, 0, now, &mut findings);
        }
        if !self.totals_agree() {
            let address = self.regions().next().map_or(0, |region| region.addresses().start);
            findings.doubt(HeapFault::Miscounted, address);
        }
        Ok(findings)
    }

    fn totals_agree(&self) -> bool {
        let counted = self.totals().and_then(|totals| totals.used());
        let owned = (0..O::OWNERS).map(|owner| self.granules_of(owner)).reduce(usize::wrapping_add);
        let owned = owned.map(|granules| granules.wrapping_mul(O::GRANULE));
        counted.into_iter().chain(owned).all(|used| used == self.stats().used)
    }

    /// Looks for a fault that no call in progress can explain.
    #[cold]
    fn prove(&self, region: AnyRegion<'_, N, O>) -> Result<(), (HeapFault, usize)> {
        // A block that is cached twice, or is cached and free, is now freed twice.
        region.drain();
        region.check()?;
        let holding = |position, is_wrong: &dyn Fn() -> bool| {
            position < region.present()
                && self.memory.hold(region, Run::at(position, 1), is_wrong) == Some(true)
        };
        if let Err((HeapFault::FreeTwice, position)) = region.check_at_rest() {
            if holding(position, &|| region.is_free(position)) {
                return Err((HeapFault::FreeTwice, position));
            }
            // Or splitting the coarser token has met the finer ones.
            region.check()?;
        }
        let marks = Marks::of::<O>(region.site());
        for free in runs(region).take_while(|_| O::TRACK_BLOCKS) {
            let suspects = [Some(free.start), marks.next_first(free)].into_iter().flatten();
            for position in suspects.filter(|&position| marks.covers(position)) {
                if holding(position, &|| marks.covers(position)) {
                    return Err((HeapFault::FreeAndLive, position));
                }
            }
        }
        Ok(())
    }

    fn examine_live(&self, region: AnyRegion<'_, N, O>, findings: &mut Findings) {
        let (site, mut rest) = (region.site(), Run::at(0, region.present()));
        while let Some(position) = Marks::of::<O>(site).next_first(rest) {
            self.examine_guard(site, position, || Some(region.site()), findings);
            rest.start = position + 1;
        }
    }

    /// Looks at the guard of the block at `position`, if there still is one. The site's memory may
    /// move until a block there is pinned, so `now` gives the site again.
    fn examine_guard<'a>(
        &'a self,
        site: Site<'a>,
        position: usize,
        now: impl Fn() -> Option<Site<'a>>,
        findings: &mut Findings,
    ) {
        let address = Guards::<O>::of(site).address(position).addr();
        let Some(pin) = Pin::of::<O>(site).filter(|pin| pin.set(position)) else {
            return findings.doubt(HeapFault::Lost, address);
        };
        let look = || {
            let (len, site) = (Marks::of::<O>(site).len_at(position)?, now()?);
            let (guards, len) = (Guards::<O>::of(site), site.lone_len.unwrap_or(len));
            let size = guards.size(Run::at(position, len))?;
            // SAFETY: the block was live after it was pinned, so it stays as it is.
            Some(unsafe { guards.overflow(position, size) })
        };
        let seen = look();
        if let Some((len, Some(site))) = pin.clear().map(|len| (len, now())) {
            // SAFETY: its free has left the block to this call.
            unsafe { self.discard(Held { site, run: Run::at(position, len) }) };
        }
        match seen {
            Some(Some(damage)) => self.note(damage, findings),
            Some(None) => {}
            None => findings.doubt(HeapFault::Lost, address),
        }
    }

    fn examine_freed(&self, region: AnyRegion<'_, N, O>, findings: &mut Findings) {
        region.drain();
        let (guards, mut rest) = (Guards::<O>::of(region.site()), Run::at(0, region.present()));
        while let Some(start) = guards.next_freed(rest) {
            let piece =
                guards.freed_front(Run { start, end: rest.end.min((start | (WIDTH - 1)) + 1) });
            let piece = Run { start, end: piece.end.max(start + 1) };
            // SAFETY: `hold` calls this while it owns the piece, whose memory is then in place.
            let look = || unsafe { Guards::<O>::of(region.site()).late_write(piece) };
            rest.start = piece.end;
            match self.memory.hold(region, piece, look) {
                Some(Some((damage, end))) => {
                    self.note(damage, findings);
                    rest.start = end;
                }
                Some(None) => {}
                None => findings.doubt(HeapFault::Lost, guards.address(start).addr()),
            }
        }
    }

    #[cold]
    fn note(&self, damage: Damage, findings: &mut Findings) {
        let fault = match damage.kind {
            DamageKind::Overflow => HeapFault::Overflow,
            DamageKind::WriteAfterFree => HeapFault::WriteAfterFree,
        };
        findings.damage.get_or_insert(CheckError { fault, address: damage.block + damage.offset });
        self.report_damage(damage);
    }
}
