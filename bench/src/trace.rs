//! A program's allocation calls, and their replay.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::{mem, ptr};

use crate::client::{Client, layout};
use crate::timing::Worker;

#[derive(Clone, Copy)]
enum Action {
    Alloc,
    Realloc,
    Free,
}

#[derive(Clone, Copy)]
struct Event {
    slot: u32,
    /// The new size, or for a free the last one.
    size: u32,
    align_log2: u8,
    action: Action,
}

/// Calls that free everything they allocate.
pub struct Trace {
    pub name: &'static str,
    /// The most bytes that are live at once.
    pub peak: usize,
    events: Vec<Event>,
    slots: usize,
}

impl Trace {
    pub fn operations(&self) -> usize {
        self.events.len()
    }
}

/// Turns calls on blocks named by any key, such as their address, into a trace on few slots.
#[derive(Default)]
pub struct Builder {
    events: Vec<Event>,
    live: BTreeMap<usize, (u32, Layout)>,
    vacant: Vec<u32>,
    bytes: usize,
    peak: usize,
}

impl Builder {
    pub fn alloc(&mut self, key: usize, layout: Layout) {
        let slot = self.vacant.pop().unwrap_or(self.live.len() as u32);
        self.occupy(Action::Alloc, key, slot, layout);
    }

    /// A block from before the trace began counts as a new one.
    pub fn realloc(&mut self, old_key: usize, key: usize, layout: Layout) {
        let Some((slot, old)) = self.live.remove(&old_key) else {
            return self.alloc(key, layout);
        };
        assert_eq!(old.align(), layout.align());
        self.bytes -= old.size();
        self.occupy(Action::Realloc, key, slot, layout);
    }

    /// A block from before the trace began is ignored.
    pub fn free(&mut self, key: usize) {
        if let Some((slot, layout)) = self.live.remove(&key) {
            self.bytes -= layout.size();
            self.vacant.push(slot);
            self.push(Action::Free, slot, layout);
        }
    }

    pub fn finish(mut self, name: &'static str) -> Trace {
        let mut leftovers: Vec<_> =
            self.live.iter().map(|(&key, &(slot, _))| (slot, key)).collect();
        leftovers.sort_unstable();
        for (_, key) in leftovers {
            self.free(key);
        }
        Trace { name, peak: self.peak, events: self.events, slots: self.vacant.len() }
    }

    fn occupy(&mut self, action: Action, key: usize, slot: u32, layout: Layout) {
        assert!(layout.size() > 0);
        assert!(self.live.insert(key, (slot, layout)).is_none(), "two live blocks share a key");
        self.bytes += layout.size();
        self.peak = self.peak.max(self.bytes);
        self.push(action, slot, layout);
    }

    fn push(&mut self, action: Action, slot: u32, layout: Layout) {
        let size = layout.size().try_into().expect("a block under 4 GiB");
        self.events.push(Event { slot, size, align_log2: layout.align().ilog2() as u8, action });
    }
}

pub struct Replay<'a> {
    client: Client<'a>,
    trace: &'a Trace,
    /// Null, or a live block with its layout.
    slots: Vec<(*mut u8, Layout)>,
}

impl<'a> Replay<'a> {
    pub fn new(client: Client<'a>, trace: &'a Trace) -> Self {
        Self { client, trace, slots: vec![(ptr::null_mut(), layout(1, 1)); trace.slots] }
    }

    /// Plays the trace once. At the first failed call it frees what is live and returns false.
    pub fn play(&mut self) -> bool {
        let (client, slots) = (self.client, &mut self.slots[..]);
        for event in &self.trace.events {
            let slot = &mut slots[event.slot as usize];
            // SAFETY: the builder admits only valid layouts, and reallocs and frees of live slots.
            let (block, layout) = unsafe {
                let layout =
                    Layout::from_size_align_unchecked(event.size as usize, 1 << event.align_log2);
                match event.action {
                    Action::Alloc => (client.alloc(layout), layout),
                    Action::Realloc => (client.realloc(slot.0, slot.1, layout.size()), layout),
                    Action::Free => {
                        client.free(mem::take(&mut slot.0), layout);
                        continue;
                    }
                }
            };
            if block.is_null() {
                self.abandon();
                return false;
            }
            *slot = (block, layout);
        }
        true
    }

    #[cold]
    fn abandon(&mut self) {
        for (block, layout) in &mut self.slots {
            // SAFETY: a slot holds null or a live block with its layout.
            unsafe { self.client.free(mem::take(block), *layout) };
        }
    }
}

impl Worker for Replay<'_> {
    fn step(&mut self) -> usize {
        self.play();
        self.trace.operations()
    }
}
