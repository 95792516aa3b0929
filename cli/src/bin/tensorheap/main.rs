//! The `tensorheap` command.

mod arguments;
mod watch;

use arguments::{Arguments, Check, Command, Plan};
use clap::Parser;
use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use tensorheap::plan::Budget;
use tensorheap_cli::{Input, Options, OutputFormat, Verdict};
use watch::Watch;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SUCCESS: u8 = 0;
const REJECTED: u8 = 1;
const BAD_INPUT: u8 = 2;
const UNDECIDED: u8 = 3;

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

fn options(arguments: &Plan) -> Options {
    let mut options = Options::new()
        .with_budget(Budget::UNLIMITED)
        .with_word_size(arguments.word_size)
        .with_subgraph_rewriting(arguments.rewrite_subgraphs);
    if let Some(capacity) = arguments.capacity {
        options = options.with_capacity(capacity);
    }
    if let Some(alignment) = arguments.align {
        options = options.with_alignment(alignment);
    }
    if let Some(kernels) = arguments.kernels {
        options = options.with_kernels(kernels);
    }
    options
}

/// Refuses to write over `input`, unless with a rewritten model, which keeps all that it had.
fn check_overwriting(input: &Path, output: &Path) -> Result<()> {
    let is_input = output
        .canonicalize()
        .is_ok_and(|output| input.canonicalize().is_ok_and(|input| input == output));
    if is_input
        && !matches!(OutputFormat::from_path(output)?, OutputFormat::Tflite | OutputFormat::CArray)
    {
        return Err(format!("{}: the plan would overwrite its own input", output.display()).into());
    }
    Ok(())
}

fn plan(arguments: &Plan, json: bool) -> Result<u8> {
    let (input, options) = (read(&arguments.file)?, options(arguments));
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
    let is_over = arguments.capacity.is_some_and(|capacity| planned.size() > capacity);
    if is_over && !arguments.output.is_empty() {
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
