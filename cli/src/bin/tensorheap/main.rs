//! The `tensorheap` command.

mod arguments;
mod map;
mod watch;

use arguments::{Arguments, Check, Command, Plan, Target};
use clap::Parser;
use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use tensorheap::plan::Budget;
use tensorheap_cli::{Input, Options, OutputFormat, Overlaps, Verdict};
use watch::Watch;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const OVERLAP_NEEDS_A_CHOICE: &str = "\
an overlapped model computes wrong results on other kernels than it was planned for, so --overlap needs one of:
  --guard FILE  writes a C++ start-up test; the model does not load until it has passed on your kernels
  --unguarded   leaves that test out, for firmware that cannot register an operator";

const SUCCESS: u8 = 0;
const REJECTED: u8 = 1;
const BAD_INPUT: u8 = 2;
const UNDECIDED: u8 = 3;

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let result = match command {
        Command::Plan(arguments) => plan(&arguments, json),
        Command::Check(arguments) => check(&arguments, json),
        Command::Map(arguments) => map::run(&arguments, json),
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
    let checked =
        options_for(&arguments.target, arguments.capacity).check(&read(&arguments.file)?)?;
    print(checked.warnings(), &if json { checked.report_json() } else { checked.to_string() })?;
    Ok(if checked.is_valid() { SUCCESS } else { REJECTED })
}

fn options_for(target: &Target, capacity: Option<u64>) -> Options {
    let mut options = Options::new().with_word_size(target.word_size);
    if let Some(capacity) = capacity {
        options = options.with_capacity(capacity);
    }
    if let Some(kernels) = target.kernels {
        options = options.with_kernels(kernels);
    }
    options
}

fn plan_options(arguments: &Plan) -> Result<Options> {
    let overlaps = match &arguments.guard {
        Some(path) => Overlaps::Guarded(path.clone()),
        None if arguments.unguarded => Overlaps::Unguarded,
        None if arguments.overlap => return Err(OVERLAP_NEEDS_A_CHOICE.into()),
        None => Overlaps::Off,
    };
    let mut options = options_for(&arguments.target, arguments.capacity)
        .with_budget(Budget::UNLIMITED)
        .with_overlaps(overlaps)
        .with_subgraph_rewriting(arguments.rewrite_subgraphs);
    if let Some(alignment) = arguments.align {
        options = options.with_alignment(alignment);
    }
    if arguments.split {
        options = options.with_split(arguments.split_budget.unwrap_or(Options::DEFAULT_EXTRA_WORK));
    }
    let formats = arguments.output.iter().map(OutputFormat::from_path);
    Ok(options.for_outputs(&formats.collect::<std::result::Result<Vec<_>, _>>()?))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    place(a).is_some_and(|a| Some(a) == place(b))
}

/// Refuses to write over `input`, unless with a rewritten model, which keeps all that it had.
fn check_overwriting(input: &Path, output: &Path) -> Result<()> {
    if is_same_file(input, output)
        && !matches!(OutputFormat::from_path(output)?, OutputFormat::Tflite | OutputFormat::CArray)
    {
        return Err(format!("{}: the plan would overwrite its own input", output.display()).into());
    }
    Ok(())
}

fn plan(arguments: &Plan, json: bool) -> Result<u8> {
    let (options, input) = (plan_options(arguments)?, read(&arguments.file)?);
    if let Some(guard) = &arguments.guard
        && arguments.output.iter().chain([&arguments.file]).any(|other| is_same_file(guard, other))
    {
        return Err(format!("{}: the guard needs a file of its own", guard.display()).into());
    }
    for output in &arguments.output {
        options.check_output(&input, output)?;
        check_overwriting(&arguments.file, output)?;
    }

    let mut watch = Watch::start(arguments.timeout);
    let planned = options.plan_with_progress(&input, |progress| watch.update(progress));
    let is_interrupted = watch.finish();
    let planned = planned?;

    let mut warnings = planned.warnings().to_vec();
    if is_interrupted {
        warnings.push("interrupted: this is the best plan so far".into());
    }
    let is_header =
        |path: &Path| OutputFormat::from_path(path).is_ok_and(|it| it == OutputFormat::C);
    if is_header(&arguments.file) && arguments.output.iter().any(|output| is_header(output)) {
        warnings
            .push("a .h output is a table of offsets; for the model's array, write a .hpp".into());
    }
    planned.write(&arguments.output)?;
    warnings.extend(planned.output_warnings(&arguments.output));
    if planned.verdict() != Verdict::Fits && !arguments.output.is_empty() {
        warnings.push("the plan that was written is valid, but larger than the capacity".into());
    }
    print(&warnings, &if json { planned.report_json() } else { planned.to_string() })?;
    let verdict = planned.verdict();
    // Freeing millions of names one by one would only delay the exit.
    std::mem::forget(planned);
    std::mem::forget(input);
    Ok(match verdict {
        Verdict::Fits => SUCCESS,
        Verdict::Impossible => REJECTED,
        Verdict::NotFound => UNDECIDED,
    })
}
