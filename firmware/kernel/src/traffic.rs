//! Blocks and frames with patterns in them, which harts and their traps pass around.

use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use workload::{Mailbox, Pattern, Random};

use crate::board;
use crate::memory::{Frames, PAGE};

static MAILBOXES: [Mailbox<Parcel>; 128] = [const { Mailbox::empty() }; 128];

/// What was freed by another hart than the one that allocated it.
pub static BLOCKS_CROSSED: AtomicUsize = AtomicUsize::new(0);
pub static FRAMES_CROSSED: AtomicUsize = AtomicUsize::new(0);

/// How much of each frame holds the pattern. Frames that overlap do so in whole.
const MARKED: usize = 32;

enum Contents {
    Bytes(Vec<u8>),
    Frames(Frames),
}

struct Parcel {
    sender: usize,
    pattern: Pattern,
    contents: Contents,
}

impl Parcel {
    fn pack(random: &mut Random) -> Option<Self> {
        let pattern = Pattern(random.bits());
        let contents = if random.below(8) == 0 {
            // Now and then, a huge page of 2 MiB.
            let count = if random.below(256) == 0 { 512 } else { 1 + random.below(8) };
            let mut frames = Frames::allocate(count).ok()?;
            frames.bytes().chunks_mut(PAGE).for_each(|frame| pattern.fill(&mut frame[..MARKED]));
            Contents::Frames(frames)
        } else {
            let most = if random.below(8) == 0 { 4096 } else { 128 };
            let (mut bytes, mut source) = (Vec::new(), pattern.bytes());
            // The second part makes it grow.
            for len in [1 + random.below(most), random.below(32)] {
                bytes.try_reserve_exact(len).ok()?;
                bytes.extend(source.by_ref().take(len));
            }
            Contents::Bytes(bytes)
        };
        Some(Self { sender: board::hart(), pattern, contents })
    }

    fn unpack(self) {
        let crossed = match self.contents {
            Contents::Bytes(bytes) => {
                self.pattern.check(&bytes);
                &BLOCKS_CROSSED
            }
            Contents::Frames(mut frames) => {
                frames.bytes().chunks(PAGE).for_each(|frame| self.pattern.check(&frame[..MARKED]));
                &FRAMES_CROSSED
            }
        };
        crossed.fetch_add(usize::from(self.sender != board::hart()), Relaxed);
    }
}

/// Leaves something new in a mailbox, and frees what was there. Says whether it got the memory.
pub fn trade(random: &mut Random) -> bool {
    let parcel = Parcel::pack(random);
    let allocated = parcel.is_some();
    if let Some(parcel) = MAILBOXES[random.below(MAILBOXES.len())].exchange(parcel) {
        parcel.unpack();
    }
    allocated
}

/// Frees everything in the mailboxes.
pub fn drain() {
    MAILBOXES.iter().filter_map(|mailbox| mailbox.exchange(None)).for_each(Parcel::unpack);
}
