//! Hands packets from a signal handler to worker threads.
//!
//! A signal stands in for a receive interrupt. It can stop any thread at any instruction, even
//! inside the pool, so the handler may take no lock and must not call `malloc`. It takes a block,
//! and passes it on as a raw pointer through a ring of descriptors, as a network driver would.

#[cfg(unix)]
fn main() {
    unix::run();
}

#[cfg(not(unix))]
fn main() {
    println!("This example needs Unix signals.");
}

#[cfg(unix)]
mod unix {
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use std::sync::atomic::{AtomicPtr, AtomicUsize};
    use std::{ptr, thread};

    use tensorheap::{Pool, PoolBox};

    const WORKERS: usize = 3;
    const BLOCKS: usize = 16;
    const WANTED: usize = 2000;

    struct Packet {
        sequence: usize,
        payload: [u8; 64],
    }

    impl Packet {
        fn new(sequence: usize) -> Self {
            Self { sequence, payload: [sequence as u8; 64] }
        }
    }

    static PACKETS: Pool<Packet, BLOCKS> = Pool::new();
    static RING: [AtomicPtr<Packet>; BLOCKS] = [const { AtomicPtr::new(ptr::null_mut()) }; BLOCKS];
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    static ANSWERED: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn on_receive(_signal: libc::c_int) {
        let sequence = ARRIVED.fetch_add(1, Relaxed);
        // Leave a block for each worker's reply, so that a flood cannot starve them.
        let Ok(packet) = PACKETS.alloc_leaving(WORKERS, Packet::new(sequence)) else {
            DROPPED.fetch_add(1, Relaxed);
            return;
        };
        let raw = PoolBox::into_raw(packet);
        // Release: pairs with the acquire in `receive`.
        let post =
            |slot: &AtomicPtr<_>| slot.compare_exchange(ptr::null_mut(), raw, Release, Relaxed);
        if !RING.iter().any(|slot| post(slot).is_ok()) {
            // SAFETY: it came from `into_raw`, and nobody else has seen it.
            drop(unsafe { PACKETS.from_raw(raw) });
            DROPPED.fetch_add(1, Relaxed);
        }
    }

    fn receive() -> Option<PoolBox<'static, Packet>> {
        let raw = RING
            .iter()
            .map(|slot| slot.swap(ptr::null_mut(), Acquire))
            .find(|raw| !raw.is_null())?;
        // SAFETY: the handler filled it, and the swap gave it to this thread alone.
        Some(unsafe { PACKETS.from_raw(raw) }.expect("the ring holds only raw packets"))
    }

    fn answer(packet: &Packet) {
        assert_eq!(packet.payload, [packet.sequence as u8; 64]);
        // This can fail only while other workers are passing the reserve around.
        while PACKETS.alloc(Packet::new(packet.sequence)).is_err() {
            thread::yield_now();
        }
        ANSWERED.fetch_add(1, Relaxed);
    }

    fn work() {
        while ANSWERED.load(Relaxed) < WANTED {
            receive().map_or_else(thread::yield_now, |packet| answer(&packet));
        }
    }

    /// Raises `SIGALRM` at this interval, or never if it is 0.
    fn set_timer(microseconds: libc::suseconds_t) {
        let period = libc::timeval { tv_sec: 0, tv_usec: microseconds };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: the timer is valid, and the old one is not asked for.
        assert_eq!(unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut()) }, 0);
    }

    pub fn run() {
        // SAFETY: the handler uses only lock-free atomics.
        unsafe { libc::signal(libc::SIGALRM, on_receive as *const () as libc::sighandler_t) };
        set_timer(100);
        thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));
        set_timer(0);
        std::iter::from_fn(receive).for_each(|packet| answer(&packet));

        let [arrived, answered, dropped] =
            [&ARRIVED, &ANSWERED, &DROPPED].map(|count| count.load(Relaxed));
        println!("{arrived} packets arrived: {answered} were answered and {dropped} dropped.");
        println!("{} of {BLOCKS} blocks are free.", PACKETS.free_count());
        println!("At the busiest moment, {} were.", PACKETS.min_free());
    }
}
