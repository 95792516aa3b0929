//! Finds the earliest region that may have room, without visiting those that are full.
//!
//! A region remembers the shortest request that it has refused since its last free. The regions
//! also form a tree, in which each remembers the same for the group that it leads:
//!
//! ```text
//! number    0   1   2   3   4   5   6   7   8          Region n leads as many regions
//! groups    [-------------------------------------     as the lowest set bit of n says.
//!               [] [------] [-------------] [-----     Its parent is n without that bit.
//!                       []      []  [-----]
//! ```
//!
//! All of this only steers. A request tries every region before it fails.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Link, Linked, Regions};
use crate::sync::{Word, write_then_read};

pub struct Links {
    number: Word,
    next: Link,
    /// The first region after this one's group.
    after_group: Link,
    parent: Link,
    own: Refusal,
    group: Refusal,
    /// While this region is the current one, no earlier region has room for this length or more.
    serves_from: Word,
}

impl Links {
    pub fn new() -> Self {
        Self {
            number: Word::new(0),
            next: Link::new(),
            after_group: Link::new(),
            parent: Link::new(),
            own: Refusal(Word::new(0)),
            group: Refusal(Word::new(0)),
            serves_from: Word::new(0),
        }
    }
}

/// A length from which requests are refused, if one is known.
struct Refusal(Word);

impl Refusal {
    #[inline]
    fn get(&self) -> Option<usize> {
        Some(self.0.load(SeqCst)).filter(|&len| len != 0)
    }

    /// The caller looks again at what it went by, as a free may have found no refusal to forget.
    fn set(&self, len: Option<usize>) {
        self.0.store(len.unwrap_or(0), SeqCst);
        write_then_read();
    }
}

impl<'a> Linked<'a> {
    #[inline]
    fn links(self) -> &'a Links {
        &self.header().by_age
    }

    /// This region, its parent, and so on up to the first.
    fn leaders(self) -> impl Iterator<Item = Self> {
        core::iter::successors(Some(self), |region| region.links().parent.get())
    }

    /// The first region from this one on that may have room for `len`, and the length from which
    /// all before it refuse.
    #[inline]
    fn first_with_room(mut self, len: usize) -> Option<(Self, usize)> {
        let mut refused_from = 0;
        loop {
            let links = self.links();
            let refusal = |refusal: &Refusal| refusal.get().filter(|&refused| refused <= len);
            let (refused, next) = match refusal(&links.group) {
                Some(refused) => (refused, &links.after_group),
                None => match refusal(&links.own) {
                    Some(refused) => (refused, &links.next),
                    None => return Some((self, refused_from)),
                },
            };
            // A region that is still being added may not be linked behind its group yet.
            (self, refused_from) =
                (next.get().or_else(|| links.next.get())?, refused_from.max(refused));
        }
    }

    /// The length from which every region of this one's group refuses, going by its children.
    fn summary(self) -> Option<usize> {
        let (mut len, mut child) = (self.links().own.get()?, self.links().next.get()?);
        while child.links().parent.get() == Some(self) {
            len = len.max(child.links().group.get()?);
            child = child.links().after_group.get()?;
        }
        Some(len)
    }

    /// Passes this region's refusal up the tree, as far as whole groups refuse.
    fn summarise(self) {
        for leader in self.leaders() {
            let Some(len) = leader.summary() else { return };
            leader.links().group.set(Some(len));
            if leader.summary() != Some(len) {
                return leader.leaders().for_each(|leader| leader.links().group.set(None));
            }
        }
    }
}

impl Regions {
    pub fn in_order(&self) -> impl Iterator<Item = Linked<'_>> {
        core::iter::successors(self.first(), |region| region.links().next.get())
    }

    /// The region that requests try first.
    #[inline]
    pub fn current(&self) -> Option<Linked<'_>> {
        self.current.get()
    }

    /// The same, if no earlier region is thought to have room for `len`.
    #[inline]
    pub fn current_for(&self, len: usize) -> Option<Linked<'_>> {
        self.current().filter(|region| len >= region.links().serves_from.load(Relaxed))
    }

    /// Notes that memory was freed in `region`.
    #[inline]
    pub fn note_free(&self, region: Linked<'_>) {
        if region.links().own.get().is_some() {
            self.forget_refusal(region);
        }
    }

    #[cold]
    fn forget_refusal(&self, region: Linked<'_>) {
        region.links().own.set(None);
        region.leaders().for_each(|leader| leader.links().group.set(None));
        if let Some(current) = self.current()
            && current.links().number.load(Relaxed) > region.links().number.load(Relaxed)
        {
            self.current.set(self.first());
        }
    }

    /// Calls `attempt` with each region that may have room for `len`, earliest first, until it
    /// succeeds. If `is_conclusive`, a failed attempt shows that the region has no such room.
    #[inline]
    pub fn find<'a, R>(
        &'a self,
        len: usize,
        is_conclusive: bool,
        mut attempt: impl FnMut(Linked<'a>) -> Option<R>,
    ) -> Option<R> {
        let current = self.current_for(len);
        let mut region = current.or_else(|| Some(self.first()?.first_with_room(len)?.0))?;
        let mut is_noted = false;
        loop {
            if let Some(found) = attempt(region) {
                if is_noted {
                    self.forget_refusal(region);
                } else if is_conclusive && Some(region) != current {
                    self.choose_current(len);
                }
                return Some(found);
            }
            // The last region needs no note, as there is nothing to skip to.
            let next = region.links().next.get()?;
            if is_conclusive && !is_noted {
                // A free before this found no refusal to forget, so the region gets another try.
                region.links().own.set(Some(len));
                is_noted = true;
                continue;
            }
            if is_noted {
                region.summarise();
            }
            (region, is_noted) = (next.first_with_room(len)?.0, false);
        }
    }

    /// Makes the first region that may have room for `len` the current one.
    fn choose_current(&self, len: usize) {
        let choose = || self.first()?.first_with_room(len);
        let Some((region, serves_from)) = choose() else { return };
        region.links().serves_from.store(serves_from, Relaxed);
        self.current.set(Some(region));
        // Either a free in an earlier region sees the new choice, or this sees its forgotten refusal.
        write_then_read();
        if choose() != Some((region, serves_from)) {
            self.current.set(self.first());
        }
    }
}

/// Links `region` behind the last one.
pub fn append<'a>(first: Linked<'a>, region: Linked<'a>) {
    let mut last = first;
    loop {
        while let Some(next) = last.links().next.get() {
            last = next;
        }
        let number = last.links().number.load(Relaxed) + 1;
        let is_parent = |it: &Linked<'_>| it.links().number.load(Relaxed) == number & (number - 1);
        region.links().number.store(number, Relaxed);
        region.links().parent.set(last.leaders().find(is_parent));
        if last.links().next.replace(None, region) {
            for ended in last.leaders().take_while(|leader| !is_parent(leader)) {
                ended.links().after_group.set(Some(region));
            }
            return;
        }
    }
}
