//! The synthetic heap workloads.

use std::alloc::Layout;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{ptr, thread};

use test_support::rng::Rng;

use crate::client::{Client, layout};
use crate::region::KIB;
use crate::timing::Worker;

const ITEM: Layout = Layout::new::<[u64; 8]>();
const LIVE: usize = 1000;

/// Allocates 64 B and frees it at once.
pub fn pair(client: Client) -> impl Worker {
    move || {
        for _ in 0..LIVE {
            // SAFETY: the block is freed once, with its layout.
            unsafe { client.free(client.alloc(ITEM), ITEM) };
        }
        2 * LIVE
    }
}

/// Allocates 1000 blocks of 64 B, then frees them, oldest first.
pub fn batch(client: Client) -> impl Worker {
    let mut blocks = vec![ptr::null_mut(); LIVE];
    move || {
        // SAFETY: each block is freed once, with its layout.
        unsafe {
            blocks.fill_with(|| client.alloc(ITEM));
            blocks.iter().for_each(|&block| client.free(block, ITEM));
        }
        2 * LIVE
    }
}

/// Which live block to replace next and with what: too long for a branch predictor to learn.
pub struct Script {
    choices: Vec<Choice>,
    live: usize,
}

#[derive(Clone, Copy)]
struct Choice {
    size: u32,
    slot: u32,
    align: u16,
}

impl Script {
    /// 8 to 256 B, uniform.
    pub fn small(thread: usize) -> Self {
        Self::new(thread, LIVE, |rng| (rng.uniform(8..=256), 8))
    }

    /// 16 B to 64 KiB, log-uniform, a quarter of them aligned to 64.
    pub fn mixed(thread: usize) -> Self {
        Self::new(thread, LIVE, |rng| (rng.log_uniform(16..=64 * KIB), rng.pick(&[8, 8, 8, 64])))
    }

    /// `request` gives the size and alignment of each block, of which `live` exist at a time.
    pub fn new(thread: usize, live: usize, request: impl Fn(&mut Rng) -> (usize, u16)) -> Self {
        let mut rng = Rng::new(thread as u64);
        let choice = |index| {
            let (size, align) = request(&mut rng);
            let slot = if index < live { index } else { rng.below(live) };
            Choice { size: size as u32, slot: slot as u32, align }
        };
        let len = (64 * LIVE).max((4 * live).next_multiple_of(LIVE));
        Self { choices: (0..len).map(choice).collect(), live }
    }
}

/// Replaces random members of a set of live blocks.
pub struct Churn<'a> {
    client: Client<'a>,
    script: &'a Script,
    position: usize,
    live: Vec<(*mut u8, Layout)>,
}

impl<'a> Churn<'a> {
    /// Fills the live set and turns it over a few times.
    pub fn new(client: Client<'a>, script: &'a Script) -> Self {
        let live = vec![(ptr::null_mut(), layout(1, 1)); script.live];
        let mut churn = Self { client, script, position: 0, live };
        for _ in 0..(4 * script.live).div_ceil(LIVE) {
            churn.step();
        }
        churn
    }

    /// A step in which `observer` wraps each call to the heap.
    #[inline]
    pub fn observed_step(&mut self, observer: &mut impl Observer) -> usize {
        let client = self.client;
        for choice in &self.script.choices[self.position..][..LIVE] {
            let (block, layout) = &mut self.live[choice.slot as usize];
            // SAFETY: a slot holds null or a live block with its layout; the script's layouts are valid.
            unsafe {
                observer.observe(|| client.free(*block, *layout));
                *layout =
                    Layout::from_size_align_unchecked(choice.size as usize, choice.align.into());
                observer.observe(|| *block = client.alloc(*layout));
            }
        }
        self.position = (self.position + LIVE) % self.script.choices.len();
        2 * LIVE
    }
}

impl Worker for Churn<'_> {
    fn step(&mut self) -> usize {
        self.observed_step(&mut ())
    }
}

impl Drop for Churn<'_> {
    fn drop(&mut self) {
        for &(block, layout) in &self.live {
            // SAFETY: a slot holds null or a live block with its layout.
            unsafe { self.client.free(block, layout) };
        }
    }
}

pub trait Observer {
    /// Makes `call` exactly once.
    fn observe(&mut self, call: impl FnOnce());
}

impl Observer for () {
    #[inline]
    fn observe(&mut self, call: impl FnOnce()) {
        call();
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Cursor(AtomicUsize);

/// A ring of 64 B blocks from one thread to another, moved in bulk so that it costs little itself.
pub struct HandOff<'a> {
    client: Client<'a>,
    ring: Vec<AtomicPtr<u8>>,
    sent: Cursor,
    received: Cursor,
}

impl<'a> HandOff<'a> {
    const CAPACITY: usize = 8192;
    const BULK: usize = 256;

    pub fn new(client: Client<'a>) -> Self {
        let ring = (0..Self::CAPACITY).map(|_| AtomicPtr::default()).collect();
        Self { client, ring, sent: Cursor::default(), received: Cursor::default() }
    }

    /// Allocates one bulk if there is room for it.
    ///
    /// # Safety
    /// Only one thread produces.
    pub unsafe fn produce(&self) -> usize {
        let sent = self.sent.0.load(Relaxed);
        if sent - self.received.0.load(Acquire) == Self::CAPACITY {
            thread::yield_now();
            return 0;
        }
        for slot in self.bulk(sent) {
            // SAFETY: the size is not zero.
            slot.store(unsafe { self.client.alloc(ITEM) }, Relaxed);
        }
        self.sent.0.store(sent + Self::BULK, Release);
        Self::BULK
    }

    /// Frees one bulk if there is one.
    ///
    /// # Safety
    /// Only one thread consumes.
    pub unsafe fn consume(&self) -> usize {
        let received = self.received.0.load(Relaxed);
        if received == self.sent.0.load(Acquire) {
            thread::yield_now();
            return 0;
        }
        for slot in self.bulk(received) {
            // SAFETY: the producer published this block, and it is read once.
            unsafe { self.client.free(slot.load(Relaxed), ITEM) };
        }
        self.received.0.store(received + Self::BULK, Release);
        Self::BULK
    }

    fn bulk(&self, position: usize) -> &[AtomicPtr<u8>] {
        &self.ring[position % Self::CAPACITY..][..Self::BULK]
    }
}

impl Drop for HandOff<'_> {
    fn drop(&mut self) {
        // SAFETY: no other thread is left.
        while unsafe { self.consume() } > 0 {}
    }
}
