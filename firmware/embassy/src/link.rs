//! An embassy-net driver whose packets come from an `AsyncPool`, and two stacks that it joins.
//!
//! `Driver::transmit` gets a `Context` and cannot await, so the driver stores a `Waiter` and polls it.
#![forbid(unsafe_code)]

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::{Context, Poll};

use embassy_futures::select::{select, select4};
use embassy_net::driver::{Capabilities, Driver, HardwareAddress, LinkState, RxToken, TxToken};
use embassy_net::tcp::TcpSocket;
use embassy_net::{Config, Ipv4Address, Ipv4Cidr, Stack, StackResources, StaticConfigV4};
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::channel::Channel;
use embassy_time::{Duration, Timer, with_timeout};
use semihosting::println;
use tensorheap::pool::{AsyncBox, AsyncPool, Waiter};

const MTU: usize = 576;
const BLOCKS: usize = 4;
const BYTES: usize = 200_000;
const PORT: u16 = 80;
const ADDRESSES: [Ipv4Address; 2] =
    [Ipv4Address::new(192, 0, 2, 1), Ipv4Address::new(192, 0, 2, 2)];

struct Packet {
    len: usize,
    bytes: [u8; MTU],
}

type Block = AsyncBox<'static, MaybeUninit<Packet>>;
type Queue = Channel<CriticalSectionRawMutex, AsyncBox<'static, Packet>, BLOCKS>;

static PACKETS: AsyncPool<Packet, BLOCKS> = AsyncPool::new();
/// The packets that are on their way to each stack, and those that have arrived.
static SENT: [Queue; 2] = [const { Channel::new() }; 2];
static ARRIVED: [Queue; 2] = [const { Channel::new() }; 2];
/// How often `transmit` found no block.
static WAITS: AtomicU32 = AtomicU32::new(0);

/// Plays the wire, which carries one packet each way for each interrupt.
pub fn on_device_interrupt() {
    for (sent, arrived) in SENT.iter().zip(&ARRIVED) {
        if let Ok(packet) = sent.try_receive() {
            assert!(arrived.try_send(packet).is_ok());
        }
    }
}

struct Link {
    /// Which end of the wire this is.
    side: usize,
    waiter: Waiter<'static, Packet>,
}

struct Received(AsyncBox<'static, Packet>);

/// A reply to a received packet has no block yet: waiting for one there could leave every block
/// holding a packet that is never read.
struct ToSend(Option<Block>, &'static Queue);

impl Driver for Link {
    type RxToken<'a> = Received;
    type TxToken<'a> = ToSend;

    fn transmit(&mut self, context: &mut Context) -> Option<ToSend> {
        let Poll::Ready(block) = self.waiter.poll_alloc(context) else {
            WAITS.fetch_add(1, Relaxed);
            return None;
        };
        Some(ToSend(Some(block.unwrap()), &SENT[1 - self.side]))
    }

    fn receive(&mut self, context: &mut Context) -> Option<(Received, ToSend)> {
        let Poll::Ready(packet) = ARRIVED[self.side].poll_receive(context) else { return None };
        Some((Received(packet), ToSend(None, &SENT[1 - self.side])))
    }

    fn link_state(&mut self, _: &mut Context) -> LinkState {
        LinkState::Up
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = MTU;
        capabilities
    }

    fn hardware_address(&self) -> HardwareAddress {
        HardwareAddress::Ip
    }
}

impl RxToken for Received {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(mut self, read: F) -> R {
        let Packet { len, bytes } = &mut *self.0;
        read(&mut bytes[..*len])
    }
}

impl TxToken for ToSend {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        let Some(block) = self.0.or_else(|| PACKETS.try_alloc_uninit().ok()) else {
            // The reply is lost, as it may be on any network.
            return fill(&mut [0; MTU][..len]);
        };
        let mut packet = AsyncBox::write(block, Packet { len, bytes: [0; MTU] });
        let result = fill(&mut packet.bytes[..len]);
        assert!(self.1.try_send(packet).is_ok());
        result
    }
}

fn byte_at(position: usize) -> u8 {
    (position % 251) as u8
}

async fn receive_all(stack: Stack<'_>) {
    let (mut incoming, mut outgoing, mut chunk) = ([0; 4096], [0; 64], [0; 256]);
    let mut socket = TcpSocket::new(stack, &mut incoming, &mut outgoing);
    socket.accept(PORT).await.unwrap();
    let mut position = 0;
    while position < BYTES {
        let len = socket.read(&mut chunk).await.unwrap();
        assert!(
            len > 0 && chunk[..len].iter().zip(position..).all(|(&byte, at)| byte == byte_at(at))
        );
        position += len;
    }
}

async fn keep_sending(stack: Stack<'_>) -> ! {
    let (mut incoming, mut outgoing) = ([0; 64], [0; 4096]);
    let mut socket = TcpSocket::new(stack, &mut incoming, &mut outgoing);
    socket.connect((ADDRESSES[0], PORT)).await.unwrap();
    let mut position = 0;
    loop {
        let chunk: [u8; 256] = core::array::from_fn(|at| byte_at(position + at));
        position += socket.write(&chunk).await.unwrap();
    }
}

/// Another user of the pool, which holds half of it for a while.
async fn log() -> ! {
    loop {
        Timer::after_millis(3).await;
        let _held = [PACKETS.alloc_uninit().await.unwrap(), PACKETS.alloc_uninit().await.unwrap()];
        Timer::after_millis(2).await;
    }
}

pub async fn transfer() {
    {
        let mut resources = [const { StackResources::<1>::new() }; 2];
        let mut sides = 0..;
        let [(server, mut a), (client, mut b)] = resources.each_mut().map(|resources| {
            let side = sides.next().unwrap();
            let address = Ipv4Cidr::new(ADDRESSES[side], 24);
            let config = StaticConfigV4 { address, gateway: None, dns_servers: Default::default() };
            let link = Link { side, waiter: PACKETS.alloc_uninit() };
            embassy_net::new(link, Config::ipv4_static(config), resources, side as u64)
        });
        let others = select4(a.run(), b.run(), keep_sending(client), log());
        let both = select(receive_all(server), others);
        assert!(with_timeout(Duration::from_secs(10), both).await.is_ok(), "TCP has stalled");
    }
    SENT.iter().chain(&ARRIVED).for_each(Queue::clear);
    let waits = WAITS.load(Relaxed);
    println!("TCP carried {BYTES} bytes, and the driver found no block {waits} times");
    assert_eq!((PACKETS.free_count(), PACKETS.waiter_count()), (BLOCKS, 0));
    assert!(waits > 10);
}
