//! Finds the span that an address is in, in logarithmic time: a treap of spans, by address.
//!
//! The tree is only a hint. Whoever finds a span in it checks that span, and whoever finds none goes
//! through the list of regions. So it needs no protocol of its own: one call at a time edits it with
//! plain stores, and a call that finds another at work does not wait. It makes its change without
//! the tree, which is then *stale*, and is built again by the last of them to leave.

use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{Pointer, Word};

/// A reader that an edit has misled gives up at this depth. A treap is seldom half as deep.
const MOST_DEPTH: usize = 96;

const STALE: usize = 1;
const CALLER: usize = 2;

/// A range of addresses. One that starts at null is nowhere.
#[repr(C)]
pub struct Span {
    children: [Child; 2],
    len: Word,
    start: Pointer<u8>,
}

impl Span {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self { children: [Child::new(), Child::new()], len: Word::new(0), start: Pointer::null() }
    }

    /// Gives a new span its addresses.
    #[inline(always)]
    pub fn fill(&self, (start, len): (*mut u8, usize)) {
        self.start.store(start, Relaxed);
        self.len.store(len, Relaxed);
    }

    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start.load(Relaxed)
    }

    /// # Safety
    /// The span has been filled, and never moves.
    #[inline(always)]
    pub unsafe fn fixed_start(&self) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        unsafe { self.start.read_fixed() }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// Moves a span that is not in the tree.
    pub fn move_to(&self, start: *mut u8) {
        self.start.store(start, Relaxed);
    }

    /// Changes the length, unless another call has. The span keeps its place in the tree.
    pub fn resize(&self, old: usize, new: usize) -> bool {
        self.len.compare_exchange(old, new, AcqRel, Relaxed).is_ok()
    }

    /// Whether `pointer` is in it, unless it is nowhere.
    #[inline(always)]
    pub fn may_hold(&self, pointer: *const u8) -> bool {
        pointer.addr().wrapping_sub(self.start().addr()) < self.len()
    }

    #[inline(always)]
    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        let (start, len) = (self.start().addr(), self.len());
        start != 0 && start < range.end && range.start < start + len
    }
}

/// A span, by a pointer that reaches all the bookkeeping around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Node(pub NonNull<Span>);

impl Node {
    #[inline(always)]
    fn span<'a>(self) -> &'a Span {
        // SAFETY: every node is in a header, which lasts as long as the index.
        unsafe { self.0.as_ref() }
    }

    /// A higher node is nearer the root. Under loom, addresses differ from one run to the next.
    #[inline(always)]
    fn priority(self) -> u32 {
        const GOLDEN_RATIO: u32 = 0x9E37_79B1;
        let address = if cfg!(tensorheap_loom) { 0 } else { self.0.addr().get() as u64 };
        let mixed = ((address >> 32) as u32 ^ address as u32).wrapping_mul(GOLDEN_RATIO);
        (mixed ^ mixed >> 15).wrapping_mul(GOLDEN_RATIO)
    }

    /// The child on whose side `address` lies.
    #[inline(always)]
    fn towards<'a>(self, address: usize) -> &'a Child {
        &self.span().children[usize::from(address > self.span().start().addr())]
    }
}

#[repr(transparent)]
struct Child(Pointer<Span>);

impl Child {
    #[cfg(tensorheap_loom)]
    fn new() -> Self {
        Self(Pointer::null())
    }

    #[inline(always)]
    fn get(&self) -> Option<Node> {
        // Acquires from `set`.
        NonNull::new(self.0.load(Acquire)).map(Node)
    }

    #[inline(always)]
    fn set(&self, node: Option<Node>) {
        // Releases the node's header to `get`.
        self.0.store(node.map_or(ptr::null_mut(), |node| node.0.as_ptr()), Release);
    }
}

pub struct Index {
    root: Child,
    /// `callers * CALLER + STALE`.
    state: Word,
}

impl Index {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self { root: Child::new(), state: Word::new(0) }
    }

    /// A span that overlaps `range`. It may miss one, unless the caller has an editor. Wait-free.
    #[inline]
    pub fn find(&self, range: Range<usize>) -> Option<Node> {
        let mut link = &self.root;
        for _ in 0..MOST_DEPTH {
            let node = link.get()?;
            if node.span().overlaps(&range) {
                return Some(node);
            }
            link = node.towards(range.start);
        }
        None
    }

    /// Lets the caller alter the spans that `all` lists, until it calls [`Self::leave`]. It gets an
    /// editor, and must keep the tree true, unless another call is editing.
    #[inline(never)]
    pub fn enter<I: Iterator<Item = [Node; 2]>>(&self, all: &impl Fn() -> I) -> Option<Editor<'_>> {
        // Acquires the tree and the spans from `leave`.
        let state = self.state.fetch_add(CALLER, AcqRel);
        let editor = (state < CALLER).then_some(Editor(&self.root))?;
        // The first region came before there was an index.
        if state == STALE || self.root.get().is_none() {
            self.state.fetch_and(!STALE, AcqRel);
            self.root.set(None);
            all().for_each(|nodes| editor.insert_both(nodes));
        }
        Some(editor)
    }

    /// Follows a change that was made without an editor.
    #[inline(always)]
    pub fn mark_stale(&self) {
        // Releases the change to `enter`.
        self.state.fetch_or(STALE, AcqRel);
    }

    /// Returns whether this call was the last, and has left the tree stale.
    #[inline(never)]
    pub fn leave(&self, editor: Option<Editor<'_>>) -> bool {
        if editor.is_none() {
            self.mark_stale();
        }
        // Releases to `enter`.
        self.state.fetch_sub(CALLER, AcqRel) == CALLER + STALE
    }
}

/// The right to change the tree.
#[derive(Clone, Copy)]
pub struct Editor<'a>(&'a Child);

impl Editor<'_> {
    /// Adds those of a region's nodes that are somewhere.
    #[inline(always)]
    pub fn insert_both(self, [blocks, tables]: [Node; 2]) {
        if !blocks.span().start().is_null() {
            self.insert(blocks);
        }
        self.insert(tables);
    }

    /// Adds a node that is not in the tree.
    #[inline(never)]
    pub fn insert(self, new: Node) {
        let (key, mut link) = (new.span().start().addr(), self.0);
        while let Some(node) = link.get().filter(|node| node.priority() > new.priority()) {
            link = node.towards(key);
        }
        // What hung there is split into the new node's two sides.
        let [low, high] = &new.span().children;
        let (mut rest, mut low, mut high) = (link.get(), low, high);
        while let Some(node) = rest {
            let [lower, higher] = &node.span().children;
            let (side, onward) = if key > node.span().start().addr() {
                (&mut low, higher)
            } else {
                (&mut high, lower)
            };
            side.set(Some(node));
            (*side, rest) = (onward, onward.get());
        }
        low.set(None);
        high.set(None);
        link.set(Some(new));
    }

    pub fn remove(self, old: Node) {
        let (key, mut link) = (old.span().start().addr(), self.0);
        while link.get() != Some(old) {
            // It is out of sight only if another call has moved a span, and the tree is then stale.
            let Some(node) = link.get() else { return };
            link = node.towards(key);
        }
        // Its two sides are merged in its place.
        let mut sides = old.span().children.each_ref().map(Child::get);
        while let [Some(low), Some(high)] = sides {
            let (side, node) = if low.priority() > high.priority() { (0, low) } else { (1, high) };
            link.set(Some(node));
            link = &node.span().children[1 - side];
            sides[side] = link.get();
        }
        link.set(sides[0].or(sides[1]));
    }
}
