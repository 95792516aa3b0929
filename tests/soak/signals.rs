//! Timer signals for one thread, which interrupt each other as prioritised interrupts do.

use std::cell::Cell;
use std::ffi::{c_int, c_long};
use std::{mem, ptr};

/// Each signal and its period in nanoseconds. The periods share no factor, so the phases drift.
const TIMERS: [(c_int, c_long); 3] =
    [(libc::SIGUSR1, 211_003), (libc::SIGUSR2, 307_009), (libc::SIGALRM, 401_017)];

/// How deep handlers can nest: none interrupts itself.
pub const DEPTH: usize = TIMERS.len();

type Handler<'a> = &'a dyn Fn(usize);

thread_local! {
    static HANDLER: Cell<Option<Handler<'static>>> = const { Cell::new(None) };
    static RUNNING: Cell<usize> = const { Cell::new(0) };
}

extern "C" fn on_signal(_: c_int) {
    let depth = RUNNING.replace(RUNNING.get() + 1);
    HANDLER.get().inspect(|handler| handler(depth));
    RUNNING.set(depth);
}

/// A timer that signals the thread that made it.
struct Timer(libc::timer_t);

impl Timer {
    fn start((signal, tv_nsec): (c_int, c_long)) -> Self {
        // SAFETY: all zeroes is valid for these C structures, and each pointer is to a live one.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_signal as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_RESTART;
            assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);

            let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = libc::gettid();
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);

            let mut times: libc::itimerspec = mem::zeroed();
            (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (tv_nsec, tv_nsec);
            assert_eq!(libc::timer_settime(timer, 0, &times, ptr::null_mut()), 0);
            Self(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        HANDLER.set(None);
        // SAFETY: the timer is live.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// Runs `work`, and `handler` at each signal with the number of handlers that it interrupted.
pub fn while_interrupted(handler: Handler<'_>, work: impl FnOnce()) {
    let _timers = TIMERS.map(Timer::start);
    // SAFETY: only the lifetime changes, and dropping a timer removes the handler before that ends.
    HANDLER.set(Some(unsafe { mem::transmute::<Handler<'_>, Handler<'static>>(handler) }));
    work();
}
