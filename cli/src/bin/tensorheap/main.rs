//! The `tensorheap` command.

mod arguments;

use arguments::{Arguments, Check, Command, Plan};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use std::error::Error;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tensorheap::plan::{Budget, Progress};
use tensorheap_cli::{Input, Options, OutputFormat, Verdict};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SUCCESS: u8 = 0;
const REJECTED: u8 = 1;
const BAD_INPUT: u8 = 2;
const UNDECIDED: u8 = 3;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let result = match command {
        Command::Plan(arguments) => plan(&arguments, json),
        Command::Check(arguments) => check(&arguments, json),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "error: {error}");
        BAD_INPUT
    }))
}

fn read(file: &Path) -> Result<Input> {
    Ok(if file == Path::new("-") {
        Input::from_reader(io::stdin().lock())
    } else {
        Input::open(file)
    }?)
}

fn print(warnings: &[String], report: &str) -> Result<()> {
    for warning in warnings {
        _ = writeln!(io::stderr(), "warning: {warning}");
    }
    match io::stdout().write_all(report.as_bytes()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn check(arguments: &Check, json: bool) -> Result<u8> {
    let checked = read(&arguments.file)?.check(arguments.capacity)?;
    print(checked.warnings(), &if json { checked.report_json() } else { checked.to_string() })?;
    Ok(if checked.is_valid() { SUCCESS } else { REJECTED })
}

fn plan(arguments: &Plan, json: bool) -> Result<u8> {
    let input = read(&arguments.file)?;
    for output in &arguments.output {
        input.check_output(output)?;
        // A rewritten model keeps all that it had, and no other output does.
        let is_input = output
            .canonicalize()
            .is_ok_and(|output| arguments.file.canonicalize().is_ok_and(|file| file == output));
        if is_input && OutputFormat::from_path(output)? != OutputFormat::Tflite {
            return Err(
                format!("{}: the plan would overwrite its own input", output.display()).into()
            );
        }
    }
    let mut options = Options::new().with_budget(Budget::UNLIMITED);
    if let Some(capacity) = arguments.capacity {
        options = options.with_capacity(capacity);
    }
    if let Some(alignment) = arguments.align {
        options = options.with_alignment(alignment);
    }

    // Without a handler, Ctrl-C still ends the program, and no output is damaged.
    _ = ctrlc::set_handler(|| INTERRUPTED.store(true, Relaxed));
    let mut watch = Watch::new(arguments.timeout);
    let planned = options.plan_with_progress(&input, |progress| watch.update(progress));
    watch.bar.finish_and_clear();
    let planned = planned?;

    let mut warnings = planned.warnings().to_vec();
    if INTERRUPTED.load(Relaxed) {
        warnings.push("interrupted: this is the best plan so far".into());
    }
    planned.write(&arguments.output)?;
    let is_over = arguments.capacity.is_some_and(|capacity| planned.size() > capacity);
    if is_over && !arguments.output.is_empty() {
        warnings.push("the plan that was written is valid, but larger than the capacity".into());
    }
    print(&warnings, &if json { planned.report_json() } else { planned.to_string() })?;
    Ok(match planned.verdict() {
        Verdict::Fits => SUCCESS,
        Verdict::Impossible => REJECTED,
        Verdict::NotFound => UNDECIDED,
    })
}

/// Ends the search at the timeout or on Ctrl-C, and shows its progress if there is a terminal.
struct Watch {
    start: Instant,
    timeout: Duration,
    bar: ProgressBar,
    next_drawing: Duration,
}

impl Watch {
    const INTERVAL: Duration = Duration::from_millis(100);

    fn new(timeout: Duration) -> Self {
        let style =
            ProgressStyle::with_template("{bar:20} {wide_msg}").expect("the template is valid");
        let bar =
            ProgressBar::new(timeout.as_millis().try_into().unwrap_or(u64::MAX)).with_style(style);
        Self { start: Instant::now(), timeout, bar, next_drawing: Self::INTERVAL }
    }

    fn update(&mut self, progress: &Progress) -> ControlFlow<()> {
        let elapsed = self.start.elapsed();
        if elapsed >= self.next_drawing {
            self.next_drawing = elapsed + Self::INTERVAL;
            let Progress { size, lower_bound, .. } = progress;
            self.bar.set_message(format!(
                "best {size}, lower bound {lower_bound}; Ctrl-C keeps the best"
            ));
            self.bar.set_position(elapsed.as_millis() as u64);
        }
        if elapsed >= self.timeout || INTERRUPTED.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
