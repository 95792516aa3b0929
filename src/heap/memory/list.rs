//! Which regions were added: a list in the order of their arrival, and finding one by address.

use core::mem::offset_of;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::header::{Added, Header, Link};
use super::index::{Editor, Index, Node};
use super::newest::Newest;
use super::{Kinds, Memory};
use crate::heap::HeapOptions;
use crate::heap::region::{Large, Place, Region, Small, WIDTH};
use crate::sync::{Pointer, Word};

/// What lies in the heap itself. Zeroes are a heap to which nothing was added.
#[repr(C)]
pub struct Root {
    /// The region that calls try first: see [`Current`].
    current: Pointer<Header>,
    first: Link,
    /// The heap's [`Calls`](super::calls::Calls), or null.
    pub calls: Pointer<()>,
    pub failures: Word,
    pub newest: Newest,
}

impl Root {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self {
            current: Pointer::null(),
            first: Link::new(),
            calls: Pointer::null(),
            failures: Word::new(0),
            newest: Newest::new(),
        }
    }
}

/// What the heap keeps for all its added regions. It lies in the first, so that a heap without any
/// has no room for it either. With `SMALL_REGIONS_ONLY` the hints stay unset, which saves flash.
pub struct Shared {
    /// The newest region, or one near it.
    pub last: Link,
    /// The first region that ordinary requests may use.
    pub preferred: Link,
    /// Where a search resumes: no earlier region has room for `resume_from` granules. Both are hints.
    pub resume: Link,
    pub resume_from: Word,
    /// No region that is preferred to the current one has room for so many granules.
    pub current_from: Word,
    /// The count behind [`Self::granules`].
    pub capacity: Word,
    /// The calls that are growing the heap now.
    pub growers: Word,
    index: Index,
}

impl Shared {
    /// The granules of all added regions. Some can go back before the call that brought them has
    /// counted them, so the count may be below zero for a moment.
    #[inline(always)]
    pub fn granules(&self) -> usize {
        self.capacity.load(Relaxed).cast_signed().max(0).cast_unsigned()
    }

    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        let [last, preferred, resume] = [(); 3].map(|()| Link::new());
        let [resume_from, current_from, capacity, growers] = [0; 4].map(Word::new);
        let index = Index::new();
        Self { last, preferred, resume, resume_from, current_from, capacity, growers, index }
    }
}

/// The region that calls try first. If every ordinary request may go to it, the low bits of its
/// pointer name its kind, so that one test leads to the right code.
pub struct Current<'a, O>(*mut Header, core::marker::PhantomData<Added<'a, O>>);

const SMALL: usize = 1;
const LARGE: usize = 2;

const _: () = assert!(align_of::<Header>() > SMALL | LARGE);

impl<O> Clone for Current<'_, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O> Copy for Current<'_, O> {}

impl<'a, O: HeapOptions> Current<'a, O> {
    pub const NONE: Self = Self(core::ptr::null_mut(), core::marker::PhantomData);

    #[inline(always)]
    fn tagged(&self, tag: usize) -> Option<Added<'a, O>> {
        if self.0.addr() & tag == 0 {
            return None;
        }
        // SAFETY: `store_current` gets a region's pointer with one tag at most, within its header.
        Some(unsafe { Added::from_ptr(self.0.byte_sub(tag)) })
    }

    #[inline(always)]
    pub fn small(&self) -> Option<Small<Added<'a, O>>> {
        // SAFETY: only a small region gets this tag.
        self.tagged(SMALL).map(|place| unsafe { Region::small(place) })
    }

    #[inline(always)]
    pub fn large(&self) -> Option<Large<Added<'a, O>>> {
        let place = self.tagged(LARGE).filter(|_| !O::SMALL_REGIONS_ONLY)?;
        // SAFETY: only a large region gets this tag.
        Some(unsafe { Large::known(place) })
    }

    #[inline(always)]
    pub fn any(&self) -> Option<Added<'a, O>> {
        let header = self.0.map_addr(|address| address & !(SMALL | LARGE));
        // SAFETY: without its tag it is a region's pointer, or null.
        (!header.is_null()).then(|| unsafe { Added::from_ptr(header) })
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Without large regions there is little RAM, and so little need to find a region quickly.
    /// A user's loom model must take the same steps wherever its regions lie.
    const HAS_INDEX: bool =
        !O::SMALL_REGIONS_ONLY && !cfg!(all(tensorheap_loom, not(tensorheap_fences)));

    #[inline(always)]
    pub(super) fn first(&self) -> Option<Added<'_, O>> {
        // SAFETY: the link is this heap's.
        unsafe { self.root().first.get() }
    }

    #[inline(always)]
    pub(super) fn shared(&self) -> Option<&Shared> {
        Some(&self.first()?.header().shared)
    }

    /// The added regions, earliest first.
    #[inline(always)]
    pub(super) fn added(&self) -> impl Iterator<Item = Added<'_, O>> + Clone {
        let mut link = &self.root().first;
        core::iter::from_fn(move || {
            // SAFETY: the link is this heap's.
            let region: Added<'_, O> = unsafe { link.get()? };
            link = &region.header().next;
            Some(region)
        })
    }

    /// The link to the region after `before`, or to the first.
    #[inline(always)]
    fn link_after<'a>(&'a self, before: Option<Added<'a, O>>) -> &'a Link {
        before.map_or(&self.root().first, |it| &it.header().next)
    }

    /// The first added region that serves `kinds` or has its tables at the address `own`, of all or
    /// of those after `before`.
    #[inline]
    pub(super) fn next_serving<'a>(
        &'a self,
        mut before: Option<Added<'a, O>>,
        kinds: Kinds,
        own: usize,
    ) -> Option<Added<'a, O>> {
        loop {
            // SAFETY: the link is this heap's.
            before = unsafe { self.link_after(before).get() };
            if before?.traits().serves(kinds) || before?.tables().addr().get() == own {
                return before;
            }
        }
    }

    #[inline(always)]
    fn near_last(&self) -> Option<Added<'_, O>> {
        (!O::SMALL_REGIONS_ONLY).then(|| self.first())??.follow(|it| &it.shared.last)
    }

    #[inline(never)]
    pub(super) fn last(&self) -> Option<Added<'_, O>> {
        Added::onwards(self.near_last().or_else(|| self.first())).last()
    }

    #[inline(always)]
    pub(super) fn current(&self) -> Current<'_, O> {
        // Acquires from `store_current`.
        Current(self.root().current.load(Acquire), core::marker::PhantomData)
    }

    /// Makes `region` the one to try first, for requests of `from` granules or more.
    #[inline(never)]
    pub(super) fn set_current(&self, shared: &Shared, region: Added<'_, O>, from: usize) {
        let tag = match from {
            2.. => 0,
            _ if region.shape().is_some() => LARGE,
            _ if region.region().peak() >= WIDTH => SMALL,
            _ => 0,
        };
        let current = region.as_ptr().wrapping_byte_add(tag);
        // Every call reads these words, so they are written only if they change.
        if shared.current_from.load(Relaxed) != from || self.current().0 != current {
            shared.current_from.store(from, Relaxed);
            self.store_current(current);
        }
    }

    #[inline(always)]
    fn store_current(&self, tagged: *mut Header) {
        // Releases the header to `current`. Loom cannot check this: a first search has a fence too.
        self.root().current.store(tagged, Release);
    }

    /// Makes `region` the one to try first in a heap of small regions. It has handed out a block, so
    /// its peak covers its first word.
    #[inline(always)]
    pub(super) fn set_small_current(&self, region: Added<'_, O>) {
        if O::SMALL_REGIONS_ONLY && region.granules() >= WIDTH {
            self.store_current(region.as_ptr().wrapping_byte_add(SMALL));
        }
    }

    /// Sends the next request through the regions in order.
    #[inline(always)]
    pub(super) fn forget_current(&self) {
        self.root().current.store(core::ptr::null_mut(), Relaxed);
    }

    /// The added region that `pointer` is in, and its granule there. Wait-free.
    #[inline]
    pub(super) fn added_at(&self, pointer: *const u8) -> Option<(Added<'_, O>, usize)> {
        // Without large regions the list is short, and the current one is usually its first.
        if !O::SMALL_REGIONS_ONLY
            && let Some(current) = self.current().any()
            && let Some(position) = current.position(pointer)
        {
            return Some((current, position));
        }
        self.look_up(pointer)
    }

    #[inline(never)]
    fn look_up(&self, pointer: *const u8) -> Option<(Added<'_, O>, usize)> {
        let newest = self.in_newest(pointer).map(|(large, position)| (large.place(), position));
        newest.or_else(|| self.find_in_index(pointer)).or_else(|| self.find_in_list(pointer))
    }

    #[inline(always)]
    fn find_in_index(&self, pointer: *const u8) -> Option<(Added<'_, O>, usize)> {
        let (index, address) = (self.index()?, pointer.addr());
        let region = match self.near_last() {
            Some(last) if last.position(pointer).is_some() => last,
            _ => region_of(index.find(address..address.wrapping_add(1))?)?,
        };
        Some((region, region.position(pointer)?))
    }

    #[inline(always)]
    fn find_in_list(&self, pointer: *const u8) -> Option<(Added<'_, O>, usize)> {
        self.added().find_map(|it| Some((it, it.position(pointer)?)))
    }

    /// [`Self::added_at`], but it may miss a region while another call is adding one.
    #[inline(always)]
    pub(super) fn find_quickly(&self, pointer: *const u8) -> Option<(Added<'_, O>, usize)> {
        if Self::HAS_INDEX { self.find_in_index(pointer) } else { self.find_in_list(pointer) }
    }

    #[inline(always)]
    fn index(&self) -> Option<&Index> {
        Some(&Self::HAS_INDEX.then(|| self.shared())??.index)
    }

    /// Calls `change`, which adds regions or moves their blocks, with the index if it can have it.
    #[inline(always)]
    pub(super) fn edit<R>(&self, change: impl FnOnce(Option<Editor<'_>>) -> R) -> R {
        let (index, all) = (self.index(), || self.added().map(nodes));
        let editor = index.and_then(|index| index.enter(&all));
        let result = change(editor);
        match index {
            Some(index) => {
                if index.leave(editor) {
                    // The tree is stale, and entering builds it again.
                    index.leave(index.enter(&all));
                }
            }
            // A rival may have added the first region meanwhile, and another built the index.
            None => _ = self.index().inspect(|index| index.mark_stale()),
        }
        result
    }

    /// Whether the heap has any of these addresses. It is quick if the caller has the index.
    #[inline]
    pub(super) fn has_any_of(&self, range: Range<usize>, editor: Option<Editor<'_>>) -> bool {
        let own = self.addresses();
        if range.start < own.end && own.start < range.end {
            return true;
        }
        match self.index().filter(|_| editor.is_some()) {
            Some(index) => index.find(range).is_some(),
            None => self.added().any(|it| {
                it.header().blocks.overlaps(&range) || it.header().tables.overlaps(&range)
            }),
        }
    }

    /// Appends a new region that has memory for `present` granules, from inside [`Self::edit`]. Lock-free.
    #[inline(always)]
    pub(super) fn link(&self, region: Added<'_, O>, present: usize, editor: Option<Editor<'_>>) {
        self.name_calls();
        // A free finds the region in the list, so it goes there before any request can use it.
        let mut newest = self.near_last();
        let mut link = self.link_after(newest);
        loop {
            if let Some(newest) = newest {
                if O::GIVES_BACK {
                    region.header().previous.set(newest);
                }
                if !O::SMALL_REGIONS_ONLY {
                    region.header().number.store(newest.number() + 1, Relaxed);
                }
            }
            let Err(later) = link.set_once(region) else { break };
            // SAFETY: the link is this heap's.
            let later: Added<'_, O> = unsafe { Added::from_ptr(later) };
            (newest, link) = (Some(later), &later.header().next);
        }
        let Some(shared) = self.shared() else { return };
        if !O::SMALL_REGIONS_ONLY {
            shared.last.set(region);
            if !region.traits().is_reserved {
                let _ = shared.preferred.set_once(region);
            }
        }
        self.list_newest(region);
        editor.inspect(|editor| editor.insert_both(nodes(region)));
        // Releases the region to `grow_further`, which searches again if the capacity has changed.
        // Loom cannot check this: without it, a heap would only grow once more than it must.
        shared.capacity.fetch_add(present, Release);
    }
}

/// The spans of a region's blocks and of its bookkeeping.
#[inline(always)]
pub fn nodes<O: HeapOptions>(region: Added<'_, O>) -> [Node; 2] {
    let header = region.as_ptr();
    // SAFETY: both lie in the header, which is not at null.
    let node = |offset| Node(unsafe { NonNull::new_unchecked(header.byte_add(offset).cast()) });
    [node(offset_of!(Header, blocks)), node(offset_of!(Header, tables))]
}

/// The region whose blocks `node` spans. The span of a region's bookkeeping includes itself.
#[inline(always)]
fn region_of<'a, O: HeapOptions>(Node(span): Node) -> Option<Added<'a, O>> {
    // SAFETY: every node is one of the two that `nodes` makes.
    unsafe {
        let header = span.as_ptr().wrapping_byte_sub(offset_of!(Header, blocks)).cast();
        (!span.as_ref().may_hold(span.as_ptr().cast())).then(|| Added::from_ptr(header))
    }
}
