//! Reads the library's RISC-V assembly, and checks that a dummy `sc` follows every atomic write on
//! every path. `src/sync/reservation.rs` says why. QEMU cannot show the fault, because it compares
//! values where hardware keeps a reservation.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Command;

/// Assembly without comments, each line split into its mnemonic or label, and its operands.
struct Listing<'a> {
    lines: Vec<Vec<&'a str>>,
    labels: HashMap<&'a str, usize>,
}

impl<'a> Listing<'a> {
    fn new(text: &'a str) -> Self {
        let words = |line: &'a str| {
            let code = line.split('#').next().unwrap_or_default();
            Vec::from_iter(code.split([' ', '\t', ',']).filter(|word| !word.is_empty()))
        };
        let lines = Vec::from_iter(text.lines().map(words).filter(|words| !words.is_empty()));
        let labels = lines.iter().enumerate();
        let labels = labels.filter_map(|(at, words)| Some((words[0].strip_suffix(':')?, at)));
        Self { labels: labels.collect(), lines }
    }

    /// The lines that write to an atomic or reserve one. A relaxed store looks like any other
    /// store, so only those with a release fence are found.
    fn atomic_writes(&self) -> impl Iterator<Item = usize> {
        (0..self.lines.len()).filter(|&at| match self.lines[at][0] {
            "sb" | "sh" | "sw" | "sd" => at > 0 && self.lines[at - 1] == ["fence", "rw", "w"],
            mnemonic => mnemonic.starts_with("amo") || mnemonic.starts_with("lr."),
        })
    }

    /// Whether every path from line `write` meets a dummy `sc` before it leaves the function.
    fn is_cleared(&self, write: usize) -> bool {
        let (mut pending, mut seen) = (vec![write + 1], HashSet::new());
        while let Some(at) = pending.pop() {
            if !seen.insert(at) {
                continue;
            }
            let target = |label| self.labels[label];
            match self.lines[at][..] {
                ["sc.w", "zero", "zero", _] => {}
                ["ret" | "tail" | "jr" | "call" | "jal" | "jalr" | ".size", ..] => return false,
                ["j", label] | ["jump", label, _] => pending.push(target(label)),
                [branch, .., label] if branch.starts_with('b') && label.starts_with(".L") => {
                    pending.extend([at + 1, target(label)]);
                }
                _ => pending.push(at + 1),
            }
        }
        true
    }

    /// Each write that is not cleared, with the name of its function.
    fn faults(&self) -> Vec<String> {
        let describe = |at: usize| {
            let mut earlier = self.lines[..at].iter().rev().map(|words| words[0]);
            let function = earlier.find(|word| word.ends_with(':') && !word.starts_with('.'));
            format!("{} {}", function.unwrap_or_default(), self.lines[at].join(" "))
        };
        self.atomic_writes().filter(|&at| !self.is_cleared(at)).map(describe).collect()
    }
}

fn assembly(target: &str) -> String {
    let firmware = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{target}.s"));
    // The kernel's own profile, so that its dependencies serve here too. LTO puts all in one file.
    let status = Command::new(env!("CARGO"))
        .current_dir(firmware.join("kernel"))
        .args(["rustc", "--quiet", "--locked", "--example", "atomics", "--target", target])
        .args(["--features", "tensorheap/alloc", "--config", "profile.dev.lto=true"])
        .args(["--", "-Ccodegen-units=1", "--emit"])
        .arg(format!("asm={}", file.display()))
        .status();
    assert!(status.unwrap().success());
    std::fs::read_to_string(file).unwrap()
}

#[test]
fn a_dummy_sc_follows_every_atomic_write() {
    for target in ["riscv32imac-unknown-none-elf", "riscv64gc-unknown-none-elf"] {
        let text = assembly(target);
        let listing = Listing::new(&text);
        for kind in ["lr.", "amoswap", "amoor", "amoand", "amoadd"] {
            let mut writes = listing.atomic_writes();
            assert!(writes.any(|at| listing.lines[at][0].starts_with(kind)), "{target}: no {kind}");
        }
        assert_eq!(listing.faults(), [""; 0], "{target}");

        let planted = text.replace("sc.w\tzero, zero,", "nop #");
        assert_eq!(Listing::new(&planted).faults().len(), listing.atomic_writes().count());
    }
}

#[test]
fn a_compare_and_swap_that_clears_only_on_success_is_a_fault() {
    let text = "
        claim:
            lr.w a3, (a0)
            bne a3, a1, .Lfailed
            sc.w a4, a2, (a0)
            sc.w zero, zero, (sp)
        .Lfailed:
            ret";
    assert_eq!(Listing::new(text).faults(), ["claim: lr.w a3 (a0)"]);
}
