//! The calls that show flash, stack and masking. They are the same for every heap and pool.

use core::alloc::Layout;
use core::hint::black_box;

use workload::Random;

/// The most blocks that are live at once. A pool has one more.
pub const BLOCKS: usize = 255;

/// What the pools hold: one word, so that moving it in does not hide the pool's own cost.
pub type Element = u32;

const STEPS: usize = 1000;

const PAINT: u32 = 0xcccc_cccc;
const PAINTED_WORDS: usize = 256;

/// A heap or a pool. A pool ignores the layout.
pub trait Subject {
    type Block;

    fn allocate(layout: Layout) -> Option<Self::Block>;

    /// # Safety
    /// `block` was allocated with `layout`.
    unsafe fn free(block: Self::Block, layout: Layout);
}

#[inline(never)]
fn counted_allocate<S: Subject>(layout: Layout) -> Option<S::Block> {
    S::allocate(layout)
}

#[inline(never)]
unsafe fn counted_free<S: Subject>(block: S::Block, layout: Layout) {
    // SAFETY: the contract is the same.
    unsafe { S::free(block, layout) }
}

/// Masks interrupts for three instructions: a check on the counting.
#[unsafe(naked)]
extern "C" fn counted_calibration() {
    core::arch::naked_asm!("cpsid i", "nop", "nop", "cpsie i", "bx lr")
}

#[cold]
fn refused() -> ! {
    semihosting::process::exit(1)
}

/// Three blocks in four are of 1 to 64 bytes, and the others of up to 512.
#[inline(always)]
fn mixed(random: &mut Random) -> Layout {
    let most = if random.below(4) == 0 { 512 } else { 64 };
    // SAFETY: the size is small and the alignment a power of two.
    black_box(unsafe { Layout::from_size_align_unchecked(1 + random.below(most), 4) })
}

/// Makes the calls, prints the bytes of stack that the counted calls took, and exits.
///
/// Everything else that it calls is inlined or uses no stack.
pub fn run<S: Subject>() -> ! {
    let mut live: [Option<(S::Block, Layout)>; BLOCKS] = [const { None }; BLOCKS];
    let mut random = Random::new(0);
    macro_rules! fill {
        ($slot:expr) => {{
            let layout = mixed(&mut random);
            let Some(block) = counted_allocate::<S>(layout) else { refused() };
            // The slot is empty, so nothing needs dropping.
            core::mem::forget($slot.replace((block, layout)));
        }};
    }
    macro_rules! empty {
        ($slot:expr) => {
            if let Some((block, layout)) = $slot.take() {
                // SAFETY: the block has this layout.
                unsafe { counted_free::<S>(block, black_box(layout)) };
            }
        };
    }

    let top = cortex_m::register::msp::read() as *mut u32;
    for word in 1..=PAINTED_WORDS {
        // SAFETY: this is unused stack, and there are no interrupts.
        unsafe { top.sub(word).write_volatile(PAINT) };
    }
    counted_calibration();

    // Fill it, and leave a hole at every other block.
    for slot in &mut live {
        fill!(slot);
    }
    for index in 0..BLOCKS / 2 {
        empty!(live[2 * index]);
    }

    // Free a random block if it is live, and else allocate it.
    for _ in 0..STEPS {
        let slot = &mut live[random.below(BLOCKS)];
        if slot.is_some() {
            empty!(slot);
        } else {
            fill!(slot);
        }
    }

    let mut depth = PAINTED_WORDS;
    // SAFETY: these are the words that were painted.
    while depth > 0 && unsafe { top.sub(depth).read_volatile() } == PAINT {
        depth -= 1;
    }
    semihosting::println!("{}", 4 * depth);
    semihosting::process::exit((depth == PAINTED_WORDS).into())
}
