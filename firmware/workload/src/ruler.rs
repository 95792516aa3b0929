//! Shows that interrupts land on every instruction.
//!
//! Without `-icount`, QEMU interrupts only between blocks of straight-line code, and would never
//! split a read from its write. A ruler is such a block: 32 stores in a row.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::{AtomicU8, AtomicU32};

#[derive(Default)]
pub struct Ruler {
    marks: [AtomicU8; 32],
    /// Bit `n` is set once an interrupt has landed just after store `n`.
    landings: AtomicU32,
}

impl Ruler {
    /// Sets the marks, one with each instruction, and clears them again.
    pub fn run(&self) {
        // SAFETY: each store is atomic, and to one of the 32 marks.
        unsafe {
            asm!(
                ".set mark, 0",
                ".rept 32",
                "strb r1, [r0, #mark]",
                ".set mark, mark + 1",
                ".endr",
                in("r0") self.marks.as_ptr(),
                in("r1") 1,
                options(nostack, preserves_flags),
            );
        }
        self.marks.iter().for_each(|mark| mark.store(0, Relaxed));
    }

    /// Notes how far the interrupted code had got, if it was on the ruler.
    pub fn read(&self) {
        let set = self.marks.iter().take_while(|mark| mark.load(Relaxed) != 0).count();
        if set > 0 {
            self.landings.fetch_or(1 << (set - 1), Relaxed);
        }
    }

    /// How many of the 32 instructions have been interrupted.
    pub fn landings(&self) -> u32 {
        self.landings.load(Relaxed).count_ones()
    }
}
