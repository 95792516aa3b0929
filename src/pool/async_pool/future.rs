//! [`Waiter`] and [`Alloc`]: the futures of an [`AsyncPool`](super::AsyncPool).

use core::fmt;
use core::mem::MaybeUninit;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::wait::Wait;
use super::{AsyncPoolRef, WaitError};
use crate::pool::AsyncBox;

/// The future of [`alloc_uninit`](super::AsyncPool::alloc_uninit). Await it, or store it in a driver
/// that gets a `Context` and has nowhere to `.await`.
///
/// It needs no pinning and can be used again and again: each block ends one wait, and the next poll
/// starts another. Between waits it holds nothing of the pool's.
///
/// ```
/// use core::task::{Context, Poll, Waker, ready};
/// use tensorheap::pool::{AsyncBox, AsyncPool, WaitError, Waiter};
///
/// static FRAMES: AsyncPool<[u8; 64], 2> = AsyncPool::new();
///
/// struct Driver(Waiter<'static, [u8; 64]>);
///
/// impl Driver {
///     fn transmit(&mut self, cx: &mut Context) -> Poll<Result<AsyncBox<'static, [u8; 64]>, WaitError>> {
///         let block = ready!(self.0.poll_alloc(cx))?;
///         Poll::Ready(Ok(AsyncBox::write(block, [0; 64])))
///     }
/// }
///
/// let (mut driver, cx) = (Driver(FRAMES.alloc_uninit()), &mut Context::from_waker(Waker::noop()));
/// let sent = [driver.transmit(cx), driver.transmit(cx)];
/// assert!(driver.transmit(cx).is_pending());
/// drop(sent);
/// assert!(driver.transmit(cx).is_ready());
/// ```
#[must_use = "a future does nothing until it is polled"]
pub struct Waiter<'a, T> {
    pub(super) pool: AsyncPoolRef<'a, T>,
    /// A wait in that pool.
    pub(super) wait: Wait<'a>,
}

impl<'a, T> Waiter<'a, T> {
    /// Takes a block, or else arranges for the task to be woken when it has one. Lock-free.
    ///
    /// # Errors
    /// See [`WaitError`]. The waiter can be polled again afterwards.
    pub fn poll_alloc(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<AsyncBox<'a, MaybeUninit<T>>, WaitError>> {
        self.wait.poll(context.waker()).map_ok(|block| self.pool.boxed(block))
    }

    /// Ends the wait, as dropping the waiter would. If a block has been handed to it, that block goes
    /// on to the next task. Call it when the driver no longer wants the block that it asked for.
    pub fn cancel(&mut self) {
        self.wait.finish();
    }
}

impl<'a, T> Future for Waiter<'a, T> {
    type Output = Result<AsyncBox<'a, MaybeUninit<T>>, WaitError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_alloc(context)
    }
}

impl<T> fmt::Debug for Waiter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Waiter").field(&self.pool).finish()
    }
}

/// The future of [`alloc`](super::AsyncPool::alloc): a [`Waiter`], and the value for its block.
#[derive(Debug)]
#[must_use = "a future does nothing until it is polled"]
pub struct Alloc<'a, T> {
    pub(super) waiter: Waiter<'a, T>,
    /// It is gone once the future has finished.
    pub(super) value: Option<T>,
}

// The value waits here to be moved, and so is never pinned.
impl<T> Unpin for Alloc<'_, T> {}

impl<'a, T> Future for Alloc<'a, T> {
    type Output = Result<AsyncBox<'a, T>, WaitError<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.waiter.poll_alloc(context));
        let Some(value) = self.value.take() else { return Poll::Pending };
        Poll::Ready(match outcome {
            Ok(block) => Ok(AsyncBox::write(block, value)),
            Err(error) => Err(error.with(value)),
        })
    }
}
