//! A main loop and two nested handlers that allocate from one heap and all four pools, and trade
//! their blocks. The Cortex-M images supply the allocators and the timers.

mod parcel;
mod tally;

use alloc::boxed::Box;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::alloc::GlobalAlloc;
use core::hint::black_box;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use portable_atomic::{AtomicBool, AtomicPtr};
use tensorheap::{
    Pool, PoolConfig, PoolError, SizeClasses, TensorBlockPool, TensorMemoryPool, TensorPool,
    TensorPoolConfig,
};

use self::parcel::Parcel;
pub use self::tally::Tally;
use crate::{Mailbox, Pattern, Random};

pub type Packet = [u8; 24];
pub type Packets = Pool<Packet, 4>;

pub const CACHE_CONFIG: TensorPoolConfig =
    TensorPoolConfig { max_per_bucket: 2, max_size_bytes: 256, max_idle_bytes: 512, alignment: 8 };
pub type Cache<A> =
    TensorPool<'static, A, { CACHE_CONFIG.classes() }, { CACHE_CONFIG.max_per_bucket }>;

/// The four pools. Each is small enough to run out now and then.
pub struct Pools<A: GlobalAlloc + 'static> {
    packets: &'static Packets,
    blocks: TensorBlockPool<'static, A>,
    slots: TensorMemoryPool<'static, A>,
    cache: &'static Cache<A>,
}

impl<A: GlobalAlloc> Pools<A> {
    pub fn new(
        heap: &'static A,
        packets: &'static Packets,
        cache: &'static Cache<A>,
    ) -> Result<Self, PoolError> {
        let config =
            PoolConfig { initial_blocks: 0, block_size: 32, max_blocks: 4, allow_growth: true };
        let blocks = TensorBlockPool::with_alignment_in(config, 8, heap)?;
        let classes = SizeClasses::new([16, 32, 64, 256], 8)?;
        let slots = TensorMemoryPool::with_classes_in(4, classes, heap)?;
        Ok(Self { packets, blocks, slots, cache })
    }
}

/// Who is running, from the lowest priority to the highest.
#[derive(Clone, Copy, Debug)]
enum Level {
    Main,
    Outer,
    Inner,
}

/// What the main loop shares with the handlers, on its stack.
struct Shared<A: GlobalAlloc + 'static> {
    pools: Pools<A>,
    mailboxes: [Mailbox<Parcel>; 12],
    in_outer: AtomicBool,
    tally: Tally,
}

/// The test, as a `static` that the handlers can reach. It is for a single core.
pub struct Soak<A: GlobalAlloc + 'static>(AtomicPtr<Shared<A>>);

impl<A: GlobalAlloc + Sync> Soak<A> {
    pub const fn idle() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Runs the main loop until the handlers have run `interrupts` times, and frees everything.
    ///
    /// It calls `alive` every few hundred rounds.
    pub fn run(&self, pools: Pools<A>, interrupts: u32, mut alive: impl FnMut()) -> Tally {
        let shared = Shared {
            pools,
            mailboxes: core::array::from_fn(|_| Mailbox::empty()),
            in_outer: AtomicBool::new(false),
            tally: Tally::default(),
        };
        // Releases to `Self::handle`.
        self.0.store(ptr::from_ref(&shared).cast_mut(), Release);
        let mut random = Random::new(u32::MAX);
        while shared.tally.interrupts() < interrupts {
            for _ in 0..256 {
                shared.main_round(&mut random);
            }
            alive();
        }
        // The swap keeps what follows behind it.
        self.0.swap(ptr::null_mut(), Acquire);
        shared.finish()
    }

    /// The work of the handler with the lower priority.
    pub fn outer(&self, random: &mut Random) {
        self.handle(|shared| {
            shared.in_outer.store(true, Relaxed);
            shared.tally.outer.fetch_add(1, Relaxed);
            shared.tally.main_ruler.read();
            shared.tally.outer_ruler.run();
            shared.trade(Level::Outer, random);
            shared.in_outer.store(false, Relaxed);
        });
    }

    /// The work of the handler that can interrupt the other.
    pub fn inner(&self) {
        self.handle(|shared| {
            let random = &mut Random::new(shared.tally.inner.fetch_add(1, Relaxed));
            shared.tally.nested.fetch_add(shared.in_outer.load(Relaxed).into(), Relaxed);
            shared.tally.outer_ruler.read();
            shared.trade(Level::Inner, random);
        });
    }

    fn handle(&self, work: impl FnOnce(&Shared<A>)) {
        // SAFETY: the pointer is set only while `run` holds the value, and `run` cannot go on
        // until the handler that interrupted it has returned.
        if let Some(shared) = unsafe { self.0.load(Acquire).as_ref() } {
            work(shared);
        }
    }
}

impl<A: GlobalAlloc + Sync> Shared<A> {
    /// Leaves a new block in a mailbox, and frees the one that was there.
    fn trade(&self, level: Level, random: &mut Random) {
        let parcel = Parcel::pack(&self.pools, level, random);
        if parcel.is_none() {
            self.tally.refused.fetch_add(1, Relaxed);
        }
        if let Some(parcel) = self.mailboxes[random.below(self.mailboxes.len())].exchange(parcel) {
            if let Level::Main = level {
                self.tally.received[parcel.sender as usize][parcel.source].fetch_add(1, Relaxed);
            }
            parcel.unpack(&self.pools);
        }
    }

    fn main_round(&self, random: &mut Random) {
        self.tally.main_ruler.run();
        let pattern = Pattern(random.bits());
        match random.below(32) {
            0..4 => {
                // It grows by reallocation, and shrinks again.
                let (mut bytes, mut source) = (Vec::new(), pattern.bytes());
                for most in [16, 32, 128] {
                    bytes.extend(source.by_ref().take(random.below(most)));
                }
                bytes.shrink_to_fit();
                pattern.check(&bytes);
            }
            4..8 => {
                #[repr(align(64))]
                struct Line([u8; 32]);

                let mut line = black_box(Box::new(Line([0; 32])));
                assert!(black_box(line.0.as_ptr()).addr().is_multiple_of(64));
                pattern.fill(&mut line.0);
                self.trade(Level::Main, random);
                pattern.check(&black_box(line).0);
            }
            8 => {
                let text = format!("pattern {:x}", pattern.0);
                self.trade(Level::Main, random);
                let digits = text.strip_prefix("pattern ").unwrap();
                assert_eq!(u32::from_str_radix(digits, 16), Ok(pattern.0));
            }
            9 => assert!(black_box(vec![0_u8; random.below(100)]).iter().all(|&byte| byte == 0)),
            // Often too large, so that interrupts also land in the heap's last-resort search.
            10 => {
                let mut large = Vec::<u8>::new();
                let _ = large.try_reserve_exact(random.below(8192));
                black_box(large);
            }
            11 => self.pools.slots.evict_idle(0, 0),
            12 => self.pools.cache.prune(0),
            _ => self.trade(Level::Main, random),
        }
    }

    /// Empties the mailboxes, checks that each pool has all its blocks, and empties the pools.
    fn finish(self) -> Tally {
        let Self { pools, mailboxes, tally, .. } = self;
        for parcel in mailboxes.iter().filter_map(|mailbox| mailbox.exchange(None)) {
            parcel.unpack(&pools);
        }
        assert_eq!(pools.packets.free_count(), pools.packets.capacity());
        assert_eq!(pools.blocks.allocated_count(), 0);
        assert_eq!(pools.slots.stats().in_use_slots, 0);
        // A block that a free list had lost would pass those counts, but not this.
        assert!((0..pools.blocks.config().max_blocks).all(|_| pools.blocks.allocate("").is_ok()));
        assert!((0..pools.slots.max_slots()).all(|_| pools.slots.allocate(1, 0).is_some()));
        pools.cache.prune(0);
        tally
    }
}
