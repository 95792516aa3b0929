//! Runs the planner on CSV files and generated problems, and checks every plan.

use std::error::Error;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use bench::lifetimes;
use bench::timing::thread_cpu_time;
use tensorheap::plan::{self, Budget, Buffer, Outcome, Planner};
use test_support::plan_problems;
use test_support::rng::Rng;

const USAGE: &str = "\
usage: plan [OPTION]... PROBLEM...

A problem is one of
  FILE                     a CSV with the columns lower, upper and size
  fit:COUNT[:CUTS]         COUNT buffers that are known to fit 1,024 bytes, which is the capacity
  scattered:COUNT:LONGEST  COUNT buffers of random sizes that live for up to LONGEST steps

An option applies to the problems after it.
  --capacity BYTES  stop at a plan that fits; the exit code is 1 if there is a problem without one
  --seconds N       CPU seconds for each problem (10)
  --greedy          make only the first plan
  --seeds N         how many problems of each generated kind (10)
  --align BYTES     align every buffer
  --shuffle SEED    shuffle the rows
  --reverse         reverse time
  --baseline        also run TFLite Micro's greedy rule";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
struct Options {
    capacity: Option<u64>,
    limit: Duration,
    budget: Budget,
    seeds: u64,
    alignment: u64,
    shuffle: Option<u64>,
    reverse: bool,
    baseline: bool,
}

/// What one problem took.
struct Run {
    time: Duration,
    missed: bool,
}

fn main() -> ExitCode {
    match run_arguments() {
        Ok(runs) if !runs.is_empty() => {
            let times = runs.iter().map(|run| run.time.as_secs_f64());
            let missed = runs.iter().filter(|run| run.missed).count();
            println!(
                "{} problems, {missed} over capacity, {:.3} s in all, {:.3} s at most, {} MB resident",
                runs.len(),
                times.clone().sum::<f64>(),
                times.fold(0.0, f64::max),
                most_resident_bytes() / 1_000_000,
            );
            return ExitCode::from(u8::from(missed > 0));
        }
        Ok(_) => eprintln!("{USAGE}"),
        Err(error) => eprintln!("plan: {error}\n\n{USAGE}"),
    }
    ExitCode::from(2)
}

fn run_arguments() -> Result<Vec<Run>> {
    let mut options = Options {
        capacity: None,
        limit: Duration::from_secs(10),
        budget: Budget::UNLIMITED,
        seeds: 10,
        alignment: 1,
        shuffle: None,
        reverse: false,
        baseline: false,
    };
    let mut runs = Vec::new();
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
        match argument.as_str() {
            "--capacity" => options.capacity = Some(value()?.parse()?),
            "--seconds" => options.limit = Duration::try_from_secs_f64(value()?.parse()?)?,
            "--greedy" => options.budget = Budget::GREEDY,
            "--seeds" => options.seeds = value()?.parse()?,
            "--align" => options.alignment = value()?.parse()?,
            "--shuffle" => options.shuffle = Some(value()?.parse()?),
            "--reverse" => options.reverse = true,
            "--baseline" => options.baseline = true,
            problem => runs.extend(
                run_problem(problem, options).map_err(|error| format!("{problem}: {error}"))?,
            ),
        }
    }
    Ok(runs)
}

fn run_problem(name: &str, mut options: Options) -> Result<Vec<Run>> {
    let generate: Box<dyn Fn(u64) -> Vec<Buffer>> = match name.split(':').collect::<Vec<_>>()[..] {
        ["fit", count, ref cuts @ ..] if cuts.len() <= 1 => {
            let count = count.parse()?;
            let cuts = cuts.first().unwrap_or(&"1").parse::<std::num::NonZero<usize>>()?.get();
            options.capacity = Some(plan_problems::ARENA);
            Box::new(move |seed| plan_problems::known_to_fit(count, cuts, seed))
        }
        ["scattered", count, longest] => {
            let (count, longest) = (count.parse()?, longest.parse()?);
            Box::new(move |seed| plan_problems::scattered(count, longest, seed))
        }
        _ => {
            let file_name = name.rsplit('/').next().unwrap_or(name);
            return Ok(vec![run(file_name, lifetimes::read(name.as_ref())?, options)?]);
        }
    };
    (0..options.seeds)
        .map(|seed| run(&format!("{name} #{seed}"), generate(seed), options))
        .collect()
}

fn run(name: &str, mut buffers: Vec<Buffer>, options: Options) -> Result<Run> {
    buffers.iter_mut().for_each(|buffer| *buffer = buffer.with_alignment(options.alignment));
    if let Some(seed) = options.shuffle {
        plan_problems::shuffle(&mut buffers, &mut Rng::new(seed));
    }
    if options.reverse {
        plan_problems::reverse_time(&mut buffers);
    }
    let mut planner = Planner::new().with_budget(options.budget);
    if let Some(capacity) = options.capacity {
        planner = planner.with_capacity(capacity);
    }

    let mut clock = Clock::start(options.limit);
    let plan = planner.plan_with_progress(&buffers, |_| clock.tick())?;
    _ = clock.tick();
    assert_eq!(plan::check(&buffers, plan.offsets()), Ok(plan.size()), "{name}");

    let excess = |size| 100.0 * (size as f64 / plan.lower_bound().max(1) as f64 - 1.0);
    print!(
        "{name:<36} {:>7} buffers  size {:>12} {:>+8.3}%  {:<10} {:>7.3} s  {:>6} M work  wait {:>3} ms",
        buffers.len(),
        plan.size(),
        excess(plan.size()),
        format!("{:?}", plan.outcome()),
        clock.elapsed.as_secs_f64(),
        plan.work() / 1_000_000,
        clock.longest_wait.as_millis(),
    );
    if options.baseline {
        let mut clock = Clock::start(options.limit);
        match plan::tflite_micro_size(&buffers, || clock.tick())? {
            Some(size) => {
                print!("  baseline {size} {:+.3}% in {:.3?}", excess(size), clock.elapsed)
            }
            None => print!("  baseline timed out"),
        }
    }
    println!();
    let fits = matches!(plan.outcome(), Outcome::Optimal | Outcome::Fits);
    Ok(Run { time: clock.elapsed, missed: options.capacity.is_some() && !fits })
}

/// CPU time, as a progress callback sees it.
struct Clock {
    start: Duration,
    limit: Duration,
    elapsed: Duration,
    /// The longest time between two ticks.
    longest_wait: Duration,
}

impl Clock {
    fn start(limit: Duration) -> Self {
        let zero = Duration::ZERO;
        Self { start: thread_cpu_time(), limit, elapsed: zero, longest_wait: zero }
    }

    fn tick(&mut self) -> ControlFlow<()> {
        let elapsed = thread_cpu_time() - self.start;
        self.longest_wait = self.longest_wait.max(elapsed - self.elapsed);
        self.elapsed = elapsed;
        if elapsed < self.limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

fn most_resident_bytes() -> u64 {
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live `rusage`.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &raw mut usage) };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}
