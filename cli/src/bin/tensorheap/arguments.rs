//! The command line.

use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;
use std::time::Duration;
use tensorheap_cli::{Kernels, WordSize};

const EXIT_CODES: &str = "Exit codes: 0 fits or valid, 1 proved not to fit or invalid, \
                          2 bad input or usage, 3 no fit found in the time.";

/// From a model file to the smallest arena.
#[derive(Parser)]
#[command(name = "tensorheap", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print the report as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find the smallest arena, or one that fits a capacity
    #[command(after_help = EXIT_CODES)]
    Plan(Plan),
    /// Verify a plan, and name its first overlap
    #[command(after_help = EXIT_CODES)]
    Check(Check),
    /// Show who has a heap's memory, from the dumps in a serial log
    Map(Map),
}

#[derive(Args)]
pub struct Plan {
    /// A model (.tflite or a C array), a JSON graph or a CSV of lifetimes; - is standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub target: Target,
    /// Run a model's heavy layers in strips, which saves RAM on any kernels
    #[arg(long)]
    pub split: bool,
    /// The most multiply-adds that a split may add [default: 10]
    #[arg(long, value_name = "PERCENT", requires = "split", value_parser = percent)]
    pub split_budget: Option<f64>,
    /// Let operators write over their inputs, which ties a model to its kernels; needs --guard or --unguarded
    #[arg(long)]
    pub overlap: bool,
    /// Write a C++ start-up test of the overlaps; the model does not load until it has passed
    #[arg(long, value_name = "FILE", requires = "overlap")]
    pub guard: Option<PathBuf>,
    /// Overlap without that test, for firmware that cannot register an operator
    #[arg(long, requires = "overlap", conflicts_with = "guard")]
    pub unguarded: bool,
    /// Rewrite a model whose subgraphs have activations; wrong on Arduino's, Chirale's and Edge Impulse's runtime
    #[arg(long)]
    pub rewrite_subgraphs: bool,
    /// Stop as soon as the plan (of a model: its whole arena) fits this size, such as 96K or 1MiB
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub capacity: Option<u64>,
    /// Stop searching after this long, and keep the best plan
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,
    /// Round offsets and sizes up to this [default: 16 for a model, a graph's own, 1 for CSV]
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub align: Option<u64>,
    /// Write the plan as .csv, .json, .rs, .h, .svg, or the model as .tflite or .cc; may be repeated
    #[arg(short, long, value_name = "OUT")]
    pub output: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    /// A CSV with offsets, a JSON plan or a model with an embedded plan; - is standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub target: Target,
    /// Also require that the plan (of a model: its whole arena) fits this size, such as 98304, 96K or 1MiB
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub capacity: Option<u64>,
}

#[derive(Args)]
pub struct Map {
    /// A log with output of `Heap::dump`; its last dump is compared with its first; - is standard input
    pub log: PathBuf,
    /// A later log, whose last dump is compared with the last of the first log
    pub later: Option<PathBuf>,
    /// Draw the heap in this .svg file
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
}

/// What a model will run on.
#[derive(Args)]
pub struct Target {
    /// Size a model for one kernel library, and not for all: reference, cmsis-nn or esp-nn
    #[arg(long, value_name = "LIBRARY")]
    pub kernels: Option<Kernels>,
    /// The target's word size, for the estimate of a model's whole arena
    #[arg(long, value_name = "32|64", default_value = "32", value_parser = word_size)]
    pub word_size: WordSize,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent.filter(|&percent| percent >= 0.0).ok_or("expected a percentage, such as 10 or 2.5")
}

/// A size. As on a data sheet, every unit is a power of 1024.
fn bytes(text: &str) -> Result<u64, &'static str> {
    let size = match text.to_ascii_lowercase().replace('_', "").strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(text).ok(),
    };
    size.ok_or("expected a size below 2^64, such as 98304, 0x18000, 96K or 1.5MiB")
}

fn word_size(text: &str) -> Result<WordSize, &'static str> {
    match text {
        "32" => Ok(WordSize::Bits32),
        "64" => Ok(WordSize::Bits64),
        _ => Err("expected 32 or 64"),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected seconds, such as 10 or 0.5")
}
