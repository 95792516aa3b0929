//! [`Table`]: the seats. Some lie in the pool, and with the feature `alloc` there can be more.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::task::Waker;

use super::seat::{Request, Seat};
use crate::sync::{Pointer, Word, array_of, const_unless_loom};
use crate::tuning::pools::{ADDED_SEATS, SPARE_SEATS};

pub(super) const CAN_GROW: bool = cfg!(feature = "alloc");

pub(super) struct Table<Seats: ?Sized = [Seat]> {
    /// A free holds a seat until its wake returns, and the task may want another before that.
    /// The added rows follow this one.
    spare: Row<[Seat; SPARE_SEATS]>,
    pub(super) first: Row<Seats>,
}

/// Seats that a search can pass over together when all of them are vacant, or none is.
pub(super) struct Row<Seats: ?Sized = [Seat]> {
    /// How many tasks sit here. It rises after a seat is taken, and falls before one is left.
    pub(super) tasks: Word,
    /// Null, or a `Box` that lasts until this row is dropped.
    next: Pointer<Row<[Seat; ADDED_SEATS]>>,
    pub(super) seats: Seats,
}

impl<const SEATS: usize> Table<[Seat; SEATS]> {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self { spare: Row::new(), first: Row::new() }
        }
    }
}

impl Table {
    /// Takes the first vacant seat, and counts the task in its row. Wait-free, unless it adds a row.
    ///
    /// Every task tries the seats in the same order, so it gets past `k` of them only if `k` other
    /// tasks or frees were using the table at once. One pass is therefore enough.
    pub(super) fn sit(&self, request: Request, waker: &mut Option<Waker>) -> Option<(&Row, &Seat)> {
        let mut row = &self.first;
        loop {
            if row.tasks.load(Relaxed) < row.seats.len()
                && let Some(seat) = row.seats.iter().find(|seat| seat.try_sit(request, waker))
            {
                row.tasks.fetch_add(1, Relaxed);
                return Some((row, seat));
            }
            #[cfg(feature = "alloc")]
            if self.after(row).is_none() {
                row.append();
            }
            row = self.after(row)?;
        }
    }

    /// Every seat that has a task, among others.
    pub(super) fn seats(&self) -> impl Iterator<Item = &Seat> {
        let rows = core::iter::successors(Some(&self.first), |row| self.after(row));
        rows.filter(|row| row.tasks.load(Relaxed) != 0).flat_map(|row| &row.seats)
    }

    fn after<'a>(&'a self, row: &'a Row) -> Option<&'a Row> {
        if core::ptr::addr_eq(row, &self.first) {
            return Some(&self.spare);
        }
        // Acquire: pairs with the release in `append`.
        // SAFETY: it is null, or lasts as long as `row`.
        Some(unsafe { CAN_GROW.then(|| row.next.load(Acquire))?.as_ref() }?)
    }
}

impl<const SEATS: usize> Row<[Seat; SEATS]> {
    const_unless_loom! {
        const fn new() -> Self {
            Self { tasks: Word::new(0), next: Pointer::null(), seats: array_of![Seat::vacant(); SEATS] }
        }
    }
}

#[cfg(feature = "alloc")]
mod growth {
    use alloc::boxed::Box;
    use core::alloc::Layout;
    use core::ptr::null_mut;
    use core::sync::atomic::Ordering::{Relaxed, Release};

    use super::{ADDED_SEATS, Row, Seat};

    impl Row {
        /// Adds a row after this one, unless there is no memory or another task is quicker.
        #[cold]
        pub(super) fn append(&self) {
            type Added = Row<[Seat; ADDED_SEATS]>;
            // SAFETY: a row's size is not zero. The memory has the layout of a `Box<Added>`, and is
            // this call's alone unless it is published.
            unsafe {
                let added = alloc::alloc::alloc(Layout::new::<Added>()).cast::<Added>();
                if !added.is_null() {
                    added.write(Row::new());
                    // Release: pairs with the acquire in `after`.
                    if self.next.compare_exchange(null_mut(), added, Release, Relaxed).is_err() {
                        drop(Box::from_raw(added));
                    }
                }
            }
        }
    }

    impl<Seats: ?Sized> Drop for Row<Seats> {
        /// Frees the rows that follow in a loop, so that a long list needs no deep stack.
        fn drop(&mut self) {
            let mut next = self.next.load(Relaxed);
            while !next.is_null() {
                // SAFETY: `append` made it, and no task outlives the pool.
                next = unsafe { Box::from_raw(next) }.next.swap(null_mut(), Relaxed);
            }
        }
    }
}
