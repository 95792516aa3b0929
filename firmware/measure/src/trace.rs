//! Counts instructions, from QEMU's log of every one that it runs.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use crate::image::Masking;
use crate::{Image, Result};

/// The instructions in each call of one function, from its first to its return.
#[derive(Default)]
pub struct Series(Vec<u64>);

impl Series {
    pub fn median(&self) -> u64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted[sorted.len() / 2]
    }

    pub fn worst(&self) -> u64 {
        *self.0.iter().max().expect("the workload makes every kind of call")
    }
}

#[derive(Default)]
pub struct Phase {
    pub allocate: Series,
    pub free: Series,
    pub pair: Series,
    /// The most instructions in a row that ran with interrupts masked.
    masked: u64,
    calibration: Series,
}

/// A run of the probes' workload.
pub struct Trace {
    pub fresh: Phase,
    pub fragmented: Phase,
    /// The most instructions in a row that a call ran with interrupts masked.
    pub masked: u64,
    /// The most bytes of stack that a call took.
    pub stack: u64,
}

type Select = fn(&mut Phase) -> &mut Series;

const COUNTED: [(&str, Select); 4] = [
    ("counted_allocate", |phase| &mut phase.allocate),
    ("counted_free", |phase| &mut phase.free),
    ("counted_pair", |phase| &mut phase.pair),
    ("counted_calibration", |phase| &mut phase.calibration),
];

impl Trace {
    pub fn of(image: &Image) -> Result<Self> {
        // The option was renamed in QEMU 8.1.
        let help = qemu().arg("-help").output().map_err(no_qemu)?.stdout;
        let old = !String::from_utf8_lossy(&help).contains("one-insn-per-tb");
        let stepping =
            if old { &["-singlestep"][..] } else { &["-accel", "tcg,one-insn-per-tb=on"] };
        let path = image.path.with_extension("trace");
        let printed =
            execute(image, qemu().args(stepping).args(["-d", "exec,nochain", "-D"]).arg(&path))?;
        let log = fs::read_to_string(&path)?;
        fs::remove_file(path)?;

        let phases = count(image, log.lines().filter_map(program_counter))?;
        let Ok([start, fresh, between, fragmented]) = <[Phase; 4]>::try_from(phases) else {
            return Err("the trace does not have the workload's phases".into());
        };
        if start.calibration.0 != [11] || start.masked != 3 {
            return Err("a function of known length was miscounted".into());
        }
        let masked = fresh.masked.max(between.masked).max(fragmented.masked);
        Ok(Self { fresh, fragmented, masked, stack: printed.trim().parse()? })
    }
}

/// Reads `Trace 0: 0x7f0c [00800400/000004a2/00000110/ff000201] main`.
fn program_counter(line: &str) -> Option<u64> {
    u64::from_str_radix(line.strip_prefix("Trace ")?.split('/').nth(1)?, 16).ok()
}

fn count(image: &Image, addresses: impl Iterator<Item = u64>) -> Result<Vec<Phase>> {
    let address_of = |name: &str| {
        let symbol = image.symbols.iter().find(|symbol| symbol.name.contains(name));
        symbol.map(|symbol| symbol.address).ok_or_else(|| format!("the image has no `{name}`"))
    };
    let next_phase = address_of("next_phase")?;
    let mut entries = HashMap::new();
    for (name, select) in COUNTED {
        entries.insert(address_of(name)?, select);
    }

    let (mut phases, mut phase) = (Vec::new(), Phase::default());
    // The call in progress: its series, when it began, and where it will return to.
    let mut call: Option<(Select, u64, u64)> = None;
    let (mut link, mut depth, mut masked_at) = (0, 0, 0);
    for (now, address) in (0..).zip(addresses) {
        match call {
            Some((select, start, end)) if address == end => {
                select(&mut phase).0.push(now - start);
                call = None;
            }
            Some(_) => {}
            None if address == next_phase => phases.push(std::mem::take(&mut phase)),
            None => call = entries.get(&address).map(|&select| (select, now, link)),
        }
        let instruction = image.instructions.get(&address).ok_or("QEMU ran an unknown address")?;
        if instruction.is_call {
            link = address + instruction.len;
        }
        match instruction.masking.filter(|_| call.is_some()) {
            Some(Masking::Disable) if depth == 0 => (depth, masked_at) = (1, now),
            Some(Masking::Disable) => depth += 1,
            Some(Masking::Set) => {
                depth -= 1;
                phase.masked = phase.masked.max(now - masked_at);
            }
            None => {}
        }
    }
    phases.push(phase);
    Ok(phases)
}

/// Runs an image, and returns what it printed.
pub fn run(image: &Image) -> Result<String> {
    execute(image, &mut qemu())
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
