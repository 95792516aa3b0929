//! Runs an image in QEMU, and reads the log of every instruction that it runs.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use crate::image::Masking;
use crate::{Image, Result};

/// The most instructions in a row that a call of the probes' workload runs with interrupts masked.
pub fn longest_masked(image: &Image) -> Result<u64> {
    // The option was renamed in QEMU 8.1.
    let help = qemu().arg("-help").output().map_err(no_qemu)?.stdout;
    let old = !String::from_utf8_lossy(&help).contains("one-insn-per-tb");
    let stepping = if old { &["-singlestep"][..] } else { &["-accel", "tcg,one-insn-per-tb=on"] };
    let path = image.path.with_extension("trace");
    execute(image, qemu().args(stepping).args(["-d", "exec,nochain", "-D"]).arg(&path))?;
    let log = fs::read_to_string(&path)?;
    fs::remove_file(path)?;

    let longest = masked_by_function(image, log.lines().filter_map(program_counter))?;
    match ["counted_calibration", "counted_allocate", "counted_free"].map(|name| {
        longest.iter().find_map(|(function, &len)| function.contains(name).then_some(len))
    }) {
        [Some(3), Some(allocate), Some(free)] => Ok(allocate.max(free)),
        _ => Err(format!("the trace was misread: {longest:?}").into()),
    }
}

/// Reads `Trace 0: 0x7f0c [00800400/000004a2/00000110/ff000201] main`.
fn program_counter(line: &str) -> Option<u64> {
    u64::from_str_radix(line.strip_prefix("Trace ")?.split('/').nth(1)?, 16).ok()
}

/// For each function named `counted_*` that ran, the longest that it or a callee masked interrupts.
fn masked_by_function(
    image: &Image,
    addresses: impl Iterator<Item = u64>,
) -> Result<HashMap<&str, u64>> {
    let counted = image.symbols.iter().filter(|symbol| symbol.name.contains("counted_"));
    let entries: HashMap<_, _> = counted.map(|it| (it.address, it.name.as_str())).collect();

    let mut longest = HashMap::new();
    // The call in progress: its function, and where it will return to.
    let mut call: Option<(&str, u64)> = None;
    let (mut link, mut depth, mut masked_at) = (0, 0, 0);
    for (now, address) in (0..).zip(addresses) {
        call = match call {
            Some((_, end)) => call.filter(|_| address != end),
            None => entries.get(&address).map(|&name| (name, link)),
        };
        let instruction = image.instructions.get(&address).ok_or("QEMU ran an unknown address")?;
        if instruction.is_call {
            link = address + instruction.len;
        }
        let Some((name, _)) = call else { continue };
        let longest = longest.entry(name).or_insert(0);
        match instruction.masking {
            Some(Masking::Disable) if depth == 0 => (depth, masked_at) = (1, now),
            Some(Masking::Disable) => depth += 1,
            Some(Masking::Set) => (depth, *longest) = (depth - 1, (now - masked_at).max(*longest)),
            None => {}
        }
    }
    Ok(longest)
}

/// Runs an image, and returns what it printed. Its clock advances by 128 ns for each instruction.
pub fn run(image: &Image) -> Result<String> {
    execute(image, qemu().args(["-icount", "shift=7,sleep=off"]))
}

/// This board also runs Cortex-M0 code.
fn execute(image: &Image, qemu: &mut Command) -> Result<String> {
    let output = qemu
        .args(["-machine", "mps2-an385", "-display", "none", "-serial", "none", "-monitor", "none"])
        .args(["-semihosting-config", "enable=on,target=native"])
        .arg("-kernel")
        .arg(&image.path)
        .output()
        .map_err(no_qemu)?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{}: {}\n{errors}", image.path.display(), output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn qemu() -> Command {
    Command::new("qemu-system-arm")
}

fn no_qemu(error: std::io::Error) -> String {
    format!("cannot start qemu-system-arm: {error}")
}
