//! A future with a waker of its own, so that a test can act as the executor.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

/// Relaxed, so that it orders nothing that the pool should order itself.
#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Wakes the same task as any other of its kind, though `will_wake` cannot tell.
struct Fresh(Arc<Woken>);

impl Wake for Fresh {
    fn wake(self: Arc<Self>) {
        self.0.clone().wake();
    }
}

pub struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + Send + 'a>>,
    woken: Arc<Woken>,
    waker: Waker,
    never_matches: bool,
}

impl<'a, T> Task<'a, T> {
    /// A task that has not been polled. Its future must not fail.
    pub fn new<E: Debug>(future: impl Future<Output = Result<T, E>> + Send + 'a) -> Self {
        let (future, woken) = (Box::pin(async { future.await.unwrap() }), Arc::<Woken>::default());
        Self { future, waker: woken.clone().into(), woken, never_matches: false }
    }

    /// A task that has been polled once, and must wait.
    pub fn waiting<E: Debug>(future: impl Future<Output = Result<T, E>> + Send + 'a) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_none(), "the task did not have to wait");
        task
    }

    /// From now on, each poll has a waker that matches no earlier one.
    pub fn with_fresh_wakers(self) -> Self {
        Self { never_matches: true, ..self }
    }

    pub fn poll(&mut self) -> Option<T> {
        self.woken.0.store(false, Relaxed);
        if self.never_matches {
            self.waker = Arc::new(Fresh(self.woken.clone())).into();
        }
        match self.future.as_mut().poll(&mut Context::from_waker(&self.waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }

    /// Polls it as an executor would: only if it has been woken.
    pub fn poll_if_woken(&mut self) -> Option<T> {
        self.is_woken().then(|| self.poll()).flatten()
    }

    /// Polls it with a new waker. Wakes of the old one are lost from now on.
    pub fn poll_with_new_waker(&mut self) -> Option<T> {
        self.woken = Arc::default();
        self.waker = self.woken.clone().into();
        self.poll()
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }

    /// Cancels the task, and says whether anything else still has its waker.
    pub fn cancel_and_see_if_waker_is_kept(self) -> bool {
        drop((self.future, self.waker));
        Arc::strong_count(&self.woken) > 1
    }
}

/// Polls the woken tasks until all of them sleep. Removes those that finish, and returns their outputs.
///
/// Each task may need one poll for a wake that came before, and one for its block.
pub fn settle<T>(tasks: &mut Vec<Task<T>>) -> Vec<T> {
    let (mut outputs, mut polls_left) = (Vec::new(), 2 * tasks.len());
    while let Some(at) = tasks.iter().position(Task::is_woken) {
        polls_left = polls_left.checked_sub(1).expect("the tasks keep waking each other");
        if let Some(output) = tasks[at].poll() {
            outputs.push(output);
            tasks.remove(at);
        }
    }
    outputs
}
