//! Prints the tables of `docs/firmware.md`, and fails if a figure has grown past its limit.
//!
//! With `--write`, it also puts the tables in that page.

mod figures;
mod limits;
mod options;
mod tables;

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use measure::Result;

use figures::Figures;

const BEGIN: &str = "<!-- Written by firmware/measure. -->\n";
const END: &str = "<!-- End of firmware/measure's tables. -->\n";

fn main() -> ExitCode {
    let outcome = match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => report(false),
        [option] if option == "--write" => report(true),
        _ => Err("usage: measure [--write]".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn report(write: bool) -> Result<()> {
    let figures = Figures::measure()?;
    let text = tables::all(&figures);
    print!("{text}\n{}", options::table(&figures));
    if write {
        rewrite_page(&text)?;
    }
    limits::check(&figures)
}

fn rewrite_page(tables: &str) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/firmware.md");
    let page = fs::read_to_string(&path)?;
    let (before, rest) = page.split_once(BEGIN).ok_or("the page has no place for the tables")?;
    let (_, after) = rest.split_once(END).ok_or("the page does not mark where the tables end")?;
    Ok(fs::write(path, format!("{before}{BEGIN}\n{tables}\n{END}{after}"))?)
}
