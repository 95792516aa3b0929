//! The check inside stopped calls, calls inside a stopped check, and races for a limit.

use std::alloc::Layout;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use tensorheap_stepped::{AllocError, Checked, DefaultHeapOptions, Heap, HeapOptions, steps};

const SMALL: usize = 16 << 10;
const LARGE: usize = 320 << 10;

thread_local!(static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) });

struct Watched<const GUARDS: bool>;

impl<const GUARDS: bool> HeapOptions for Watched<GUARDS> {
    const GUARD_BLOCKS: bool = GUARDS;
    const OWNERS: usize = 1;
    const COUNTERS: bool = true;

    fn limit(_: usize) -> usize {
        LIMIT.get()
    }
}

type Block = Option<(NonNull<u8>, Layout)>;

/// A heap with a few blocks and holes.
struct Scene<O: HeapOptions> {
    heap: Heap<0, O>,
    blocks: [Cell<Block>; 5],
    _memory: Vec<MaybeUninit<u8>>,
}

/// Gives the block in a slot a new size. 0 is no block.
type Call = (usize, usize);

const CALLS: [Call; 9] =
    [(0, 0), (1, 0), (3, 0), (2, 40), (4, 1200), (0, 90), (1, 1500), (1, 30), (3, 2000)];

impl<O: HeapOptions> Scene<O> {
    fn new(len: usize) -> Self {
        let (heap, mut memory) = (Heap::new(), Vec::<MaybeUninit<u8>>::with_capacity(len));
        // SAFETY: the scene keeps the bytes for the heap.
        unsafe { heap.add_raw_region(memory.as_mut_ptr().cast(), len) }.unwrap();
        let scene = Self { heap, blocks: Default::default(), _memory: memory };
        for call in [(0, 24), (2, 40), (1, 600), (4, 100), (3, 1100), (2, 0), (4, 0)] {
            scene.call(call).unwrap();
        }
        scene
    }

    fn call(&self, (slot, size): Call) -> Result<(), AllocError> {
        let new = Layout::array::<u8>(size).unwrap();
        let (block, old) =
            self.blocks[slot].get().unwrap_or((NonNull::dangling(), Layout::new::<()>()));
        // SAFETY: the block is live or empty, and its bytes were written below.
        unsafe {
            let block = self.heap.reallocate(block, old, new)?;
            assert!((0..size.min(old.size())).all(|it| block.add(it).read() == slot as u8));
            block.write_bytes(slot as u8, size);
            self.blocks[slot].set(Some((block, new)));
        }
        Ok(())
    }

    fn finish(self) {
        assert_eq!(self.heap.check(), Ok(Checked::All));
        (0..5).for_each(|slot| self.call((slot, 0)).unwrap());
        let stats = self.heap.stats();
        assert_eq!((stats.used, stats.damage_reports, stats.bad_frees), (0, 0, 0));
        assert_eq!(self.heap.check_at_rest(), Ok(()));
    }
}

/// Returns how many checks could vouch for only a part.
fn check_inside_each_call<O: HeapOptions>(len: usize) -> usize {
    let mut parts = 0;
    for call in CALLS {
        steps::at_each_step(|at| {
            let scene = Scene::<O>::new(len);
            let check = || steps::count(1 << 20, || scene.heap.check()).0.unwrap();
            let (outcome, checked) = steps::interrupt(at, || scene.call(call), check);
            outcome.unwrap();
            scene.finish();
            checked.inspect(|&it| parts += usize::from(it == Checked::Part)).is_some()
        });
    }
    parts
}

#[test]
fn a_check_inside_a_stopped_call_raises_no_alarm() {
    for len in [SMALL, LARGE] {
        check_inside_each_call::<DefaultHeapOptions>(len);
        assert!(check_inside_each_call::<Watched<false>>(len) > 0);
        assert!(check_inside_each_call::<Watched<true>>(len) > 0);
    }
}

fn call_inside_a_check<O: HeapOptions>(len: usize) {
    // A block that goes and comes again makes two readings agree that were never true together.
    for calls in [&[(1, 0)][..], &[(1, 0), (1, 600)], &[(0, 90), (3, 30)], &[(2, 40), (4, 100)]] {
        steps::at_each_step(|at| {
            let scene = Scene::<O>::new(len);
            let work = || steps::count(20_000, || calls.iter().try_for_each(|&it| scene.call(it)));
            let (checked, worked) = steps::interrupt(at, || scene.heap.check(), work);
            checked.unwrap();
            scene.finish();
            worked.map(|(outcome, _)| outcome.unwrap()).is_some()
        });
    }
}

#[test]
fn calls_inside_a_stopped_check_finish_and_lose_nothing() {
    for len in [SMALL, LARGE] {
        call_inside_a_check::<DefaultHeapOptions>(len);
        call_inside_a_check::<Watched<true>>(len);
    }
}

#[test]
fn a_block_that_comes_and_goes_between_any_steps_raises_no_alarm() {
    for len in [SMALL, LARGE] {
        for (period, phase) in (1..8).flat_map(|period| (0..period).map(move |it| (period, it))) {
            let (scene, mut step) = (Scene::<Watched<false>>::new(len), 0);
            let churn = |_| {
                step += 1;
                if step % period == phase {
                    let is_live = scene.blocks[2].get().is_some_and(|it| it.1.size() > 0);
                    // It fails only for a granule that the check has in its hands.
                    _ = scene.call((2, if is_live { 0 } else { 40 }));
                }
            };
            steps::with_hook(churn, || scene.heap.check()).unwrap();
            scene.finish();
        }
    }
}

#[test]
fn of_two_racing_calls_only_one_gets_the_last_of_a_limit() {
    let calls = [(2, 320), (4, 320), (0, 32 + 320), (1, 608 + 320)];
    for (first, second) in calls.into_iter().flat_map(|it| calls.map(|other| (it, other))) {
        if first == second {
            continue;
        }
        steps::at_each_step(|at| {
            LIMIT.set(usize::MAX);
            let scene = Scene::<Watched<false>>::new(SMALL);
            LIMIT.set(scene.heap.used_by(0) + 500);
            let rival = || (scene.call(second), scene.heap.used_by(0));
            let (outcome, rival) = steps::interrupt(at, || scene.call(first), rival);
            let Some((other, used)) = rival else { return false };
            assert!(used.max(scene.heap.used_by(0)) <= LIMIT.get());
            let (won, lost) = (Ok(()), Err(AllocError::OverLimit));
            assert!([(won, lost), (lost, won)].contains(&(outcome, other)), "step {at}");
            scene.finish();
            true
        });
    }
}
