//! `tensorheap map`.

use crate::arguments::Map;
use crate::{Result, SUCCESS, is_same_file, print};
use std::io;
use std::path::Path;
use tensorheap_cli::{HeapMap, Log};

fn read(file: &Path) -> Result<Log> {
    Ok(if file == Path::new("-") { Log::from_reader(io::stdin().lock()) } else { Log::open(file) }?)
}

pub fn run(Map { log, later, output }: &Map, json: bool) -> Result<u8> {
    if let Some(output) = output
        && later.iter().chain([log]).any(|log| is_same_file(log, output))
    {
        return Err(format!("{}: the map would overwrite its own log", output.display()).into());
    }
    let log = read(log)?;
    let map = match later {
        Some(later) => HeapMap::new(&read(later)?, Some(&log)),
        None => HeapMap::new(&log, None),
    }?;
    if let Some(output) = output {
        map.write(output)?;
    }
    print(&[], &if json { map.report_json() } else { map.to_string() })?;
    Ok(SUCCESS)
}
