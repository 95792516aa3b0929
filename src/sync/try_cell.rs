//! A value that callers try to read or write, and that nobody ever waits for.

#[cfg(not(tensorheap_loom))]
use core::cell::UnsafeCell;
use core::panic::RefUnwindSafe;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

#[cfg(tensorheap_loom)]
use loom::cell::UnsafeCell;

use super::{Word, const_unless_loom};

const WRITER: usize = 1;
const READER: usize = 2;

/// A value with any number of readers or one writer. A caller that cannot get in gives up at once.
///
/// A reader that a writer turned away happens before the end of that write. So a writer that looks
/// around afterwards sees everything that the reader had done.
pub(crate) struct TryCell<T> {
    /// [`WRITER`] if there is one, plus [`READER`] for each caller that is reading or trying to.
    users: Word,
    value: UnsafeCell<T>,
}

// SAFETY: `users` admits readers or one writer, as a read-write lock does.
unsafe impl<T: Send + Sync> Sync for TryCell<T> {}

// A reader that panics leaves the cell. A writer that panics keeps it, and callers are prepared for that.
impl<T> RefUnwindSafe for TryCell<T> {}

/// Takes a reader off the count when it is dropped, by a panic too.
struct Reader<'a>(&'a Word);

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        // Release: pairs with the acquire by which the next writer enters.
        self.0.fetch_sub(READER, Release);
    }
}

impl<T> TryCell<T> {
    const_unless_loom! {
        pub(crate) const fn new(value: T) -> Self {
            Self { users: Word::new(0), value: UnsafeCell::new(value) }
        }
    }

    /// Runs `read`, unless the cell has a writer. Wait-free.
    pub(crate) fn try_read<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        // Acquires the last write, and releases to a writer that turns this reader away.
        let has_writer = self.users.fetch_add(READER, AcqRel) & WRITER != 0;
        let _counted = Reader(&self.users);
        // SAFETY: there is no writer, and none can enter while this reader is counted.
        (!has_writer).then(|| self.with(|value| read(unsafe { &*value })))
    }

    /// Runs `write`, unless any other caller is in the cell. Wait-free.
    pub(crate) fn try_write<R>(&self, write: impl FnOnce(&mut T) -> R) -> Option<R> {
        // Acquire: pairs with the release by which the last reader or writer left.
        self.users.compare_exchange(0, WRITER, Acquire, Relaxed).ok()?;
        // SAFETY: this is the only caller that has been let in.
        let result = self.with_mut(|value| write(unsafe { &mut *value }));
        // Releases the write, and acquires from the readers that were turned away.
        self.users.fetch_sub(WRITER, AcqRel);
        Some(result)
    }

    fn with<R>(&self, access: impl FnOnce(*const T) -> R) -> R {
        #[cfg(tensorheap_loom)]
        return self.value.with(access);
        #[cfg(not(tensorheap_loom))]
        access(self.value.get())
    }

    fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        #[cfg(tensorheap_loom)]
        return self.value.with_mut(access);
        #[cfg(not(tensorheap_loom))]
        access(self.value.get())
    }
}
