//! A network stack with too few packets, in safe code.
//!
//! Five senders want more packets than the device transmits, and the device receives more than the
//! stack can take. Two reserves keep them apart: a sender leaves packets for the device, and the
//! device leaves one for the router's replies.
#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};

use embassy_executor::{SendSpawner, Spawner};
use embassy_futures::select::{Either, select};
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::{channel::Channel, signal::Signal};
use semihosting::println;
use tensorheap::pool::{AsyncBox, AsyncPool, AsyncPoolRef, PoolArc, WaitError};
use workload::Random;

const BLOCKS: usize = 7;
const SENDERS: usize = 5;
const SENDER_RESERVE: usize = 4;
const DEVICE_RESERVE: usize = 1;
/// For this many interrupts there is new work. Then the stack drains.
const BUSY_TICKS: u32 = 20_000;
const DRAINING_TICKS: u32 = 200;

/// The senders, the router and the impatient task. There is room for no more, though a task often
/// waits again before the free that woke it has returned.
const WAITERS: usize = SENDERS + 2;

static PACKETS: AsyncPool<Packet, BLOCKS, WAITERS> = AsyncPool::new();

type Queue<T> = Channel<CriticalSectionRawMutex, T, BLOCKS>;

static RECEIVED: Queue<AsyncBox<'static, Packet>> = Channel::new();
static TO_TRANSMIT: Queue<AsyncBox<'static, Packet>> = Channel::new();
static TO_READERS: [Queue<PoolArc<'static, Packet>>; 2] = [const { Channel::new() }; 2];
static TIMEOUT: Signal<CriticalSectionRawMutex, ()> = Signal::new();
static DRAINED: Signal<CriticalSectionRawMutex, ()> = Signal::new();

static TICKS: Count = Count::new();
static ACCEPTED: Count = Count::new();
static REFUSED: Count = Count::new();
static TRANSMITTED: Count = Count::new();
static CANCELLED: Count = Count::new();
static MOST_WAITERS: AtomicU32 = AtomicU32::new(0);
static SENT: [Count; SENDERS] = [const { Count::new() }; SENDERS];
static READ: [Count; 2] = [const { Count::new() }; 2];

struct Count(AtomicU32);

impl Count {
    const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Counts one more, and returns how many there were before.
    fn next(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }

    fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

/// Every word is the same, so a block with two writers shows.
#[derive(Debug)]
struct Packet([u32; 16]);

impl Packet {
    fn new(number: u32) -> Self {
        Self([number; 16])
    }

    fn number(&self) -> u32 {
        assert_eq!(self.0, [self.0[0]; 16], "a packet was overwritten");
        self.0[0]
    }
}

fn is_busy() -> bool {
    TICKS.get() < BUSY_TICKS
}

pub fn spawn(urgent: SendSpawner, ordinary: Spawner) {
    let pool = PACKETS.to_ref();
    urgent.spawn(router(pool).unwrap());
    urgent.spawn(reader(0).unwrap());
    (0..2).for_each(|number| urgent.spawn(sender(pool, number).unwrap()));
    ordinary.spawn(reader(1).unwrap());
    (2..SENDERS).for_each(|number| ordinary.spawn(sender(pool, number).unwrap()));
    ordinary.spawn(impatient(pool).unwrap());
}

/// Frees packets that have been transmitted, and takes blocks for those that have arrived.
pub fn on_device_interrupt(random: &mut Random) {
    let tick = TICKS.next();
    assert!(tick < 2 * BUSY_TICKS, "thread mode has stopped");
    MOST_WAITERS.fetch_max(PACKETS.waiter_count() as u32, Relaxed);
    for packet in (0..random.below(4)).map_while(|_| TO_TRANSMIT.try_receive().ok()) {
        packet.number();
        TRANSMITTED.next();
    }
    for _ in 0..if is_busy() { random.below(3) } else { 0 } {
        match PACKETS.try_alloc_leaving(DEVICE_RESERVE, Packet::new(ACCEPTED.get())) {
            Ok(packet) => {
                ACCEPTED.next();
                RECEIVED.try_send(packet).unwrap();
            }
            Err(_) => _ = REFUSED.next(),
        }
    }
    if tick.is_multiple_of(4) {
        TIMEOUT.signal(());
    }
    if tick == BUSY_TICKS + DRAINING_TICKS {
        DRAINED.signal(());
    }
}

/// Answers each packet that arrives, and passes it on to both readers.
#[embassy_executor::task]
async fn router(pool: AsyncPoolRef<'static, Packet>) {
    loop {
        let packet = AsyncBox::share(RECEIVED.receive().await);
        let reply = pool.alloc(Packet::new(packet.number())).await.unwrap();
        TO_TRANSMIT.send(reply).await;
        TO_READERS[0].send(packet.clone()).await;
        TO_READERS[1].send(packet).await;
    }
}

#[embassy_executor::task(pool_size = 2)]
async fn reader(number: usize) {
    loop {
        let packet = TO_READERS[number].receive().await;
        assert_eq!(packet.number(), READ[number].next(), "a packet was lost");
    }
}

#[embassy_executor::task(pool_size = SENDERS)]
async fn sender(pool: AsyncPoolRef<'static, Packet>, number: usize) {
    while is_busy() {
        let block = pool.alloc_uninit_leaving(SENDER_RESERVE).await.unwrap();
        TO_TRANSMIT.send(AsyncBox::write(block, Packet::new(SENT[number].next()))).await;
    }
}

/// Gives up waiting every few ticks.
#[embassy_executor::task]
async fn impatient(pool: AsyncPoolRef<'static, Packet>) {
    while is_busy() {
        match select(TIMEOUT.wait(), pool.alloc_leaving(SENDER_RESERVE, Packet::new(0))).await {
            Either::First(()) => _ = CANCELLED.next(),
            Either::Second(packet) => {
                let _unused = packet.unwrap();
                TIMEOUT.wait().await;
            }
        }
    }
}

pub async fn check_when_done() {
    DRAINED.wait().await;
    let (accepted, refused, cancelled) = (ACCEPTED.get(), REFUSED.get(), CANCELLED.get());
    let sent = SENT.each_ref().map(Count::get);
    println!("received {accepted}, refused {refused}, sent {sent:?}, cancelled {cancelled}");

    assert_eq!((PACKETS.free_count(), PACKETS.waiter_count()), (BLOCKS, 0), "{PACKETS:?}");
    assert_eq!(READ.each_ref().map(Count::get), [accepted; 2]);
    assert_eq!(TRANSMITTED.get(), accepted + sent.iter().sum::<u32>());

    let was_overloaded = PACKETS.min_free() == 0 && MOST_WAITERS.load(Relaxed) > SENDERS as u32;
    assert!(was_overloaded && accepted.min(refused).min(cancelled) > 100);
    // A block that no task is waiting for goes to whoever runs first, so urgent senders get more.
    let most = sent.into_iter().max().unwrap();
    assert!(sent.iter().all(|&count| 20 * count > most), "a sender was starved");
    check_the_limit();
}

/// This image has no allocator, so a task past `WAITERS` is refused.
fn check_the_limit() {
    let context = &mut Context::from_waker(Waker::noop());
    let _held = [(); BLOCKS].map(|()| PACKETS.try_alloc_uninit().unwrap());
    let mut waiters = [(); WAITERS].map(|()| PACKETS.alloc_uninit());
    assert!(waiters.iter_mut().all(|waiter| waiter.poll_alloc(context).is_pending()));
    let mut one_more = PACKETS.alloc_uninit();
    assert!(matches!(
        one_more.poll_alloc(context),
        Poll::Ready(Err(WaitError::TooManyWaiters(())))
    ));
    waiters[0].cancel();
    assert!(one_more.poll_alloc(context).is_pending());
}
