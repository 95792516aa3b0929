//! Finds what `Heap::dump` wrote among a log's other output.

use super::{Extent, Snapshot};
use crate::error::{Error, Result, quoted};
use encoding_rs::UTF_8;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// With a number behind it, this begins each line of a dump. A logger may put anything before it.
const MARKER: &str = "tensorheap:";

const MAX_BYTES: u64 = 1 << 30;
const MAX_EXTENTS: u64 = 5_000_000;

/// The heap dumps in a log of at most 1 GiB.
#[derive(Debug)]
pub struct Log {
    /// If there are several.
    pub(super) first: Option<Dump>,
    pub(super) last: Dump,
}

impl Log {
    /// Reads a file.
    ///
    /// # Errors
    /// If it cannot be read or has no dump. If a dump is cut short or garbled, the error names the line.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = |file: File| {
            check_size(file.metadata().map_or(0, |data| data.len()))?;
            Self::from_reader(file)
        };
        File::open(path).map_err(Error::io).and_then(read).map_err(|error| error.in_file(path))
    }

    /// Reads a stream to its end.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_reader(reader: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        reader.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io)?;
        check_size(bytes.len() as u64)?;
        // A serial line brings stray bytes, which do no harm outside a dump.
        let (text, ..) = UTF_8.decode(&bytes);
        let mut reader = Reader::default();
        for (line, text) in (1..).zip(text.lines()) {
            for (number, rest) in text.split(MARKER).skip(1).filter_map(numbered) {
                reader.read(line, number, rest).map_err(|it| it.at(format_args!("line {line}")))?;
            }
        }
        reader.finish()
    }
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::bad_input("the log is larger than 1 GiB, the limit for text"));
    }
    Ok(())
}

/// The number at the start of `text` and the rest, if it is a line of a dump.
fn numbered(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    Some((number.parse().ok()?, rest))
}

/// A dump as it was written: each extent with the number of those in a row that are like it.
#[derive(Debug)]
pub(super) struct Dump {
    line: usize,
    regions: Vec<Vec<(Extent, u64)>>,
}

impl Dump {
    pub(super) fn expand(&self) -> Result<Snapshot> {
        let count: u64 = self.regions.iter().flatten().map(|(_, count)| count).sum();
        if count > MAX_EXTENTS {
            return Err(Error::bad_input(format_args!(
                "line {}: the dump has {count} blocks and holes, and the limit is {MAX_EXTENTS}",
                self.line
            )));
        }
        let row = |&(first, count): &(Extent, u64)| {
            (0..count).map(move |it| Extent { address: first.address + it * first.size, ..first })
        };
        let regions = self.regions.iter().map(|region| region.iter().flat_map(row).collect());
        Ok(Snapshot { line: self.line, regions: regions.collect() })
    }
}

#[derive(Default)]
struct Reader {
    first: Option<Dump>,
    last: Option<Dump>,
    open: Option<Open>,
}

impl Reader {
    /// Takes the part with this `number` of a dump, which stands on `line` of the log.
    fn read(&mut self, line: usize, number: u64, text: &str) -> Result<()> {
        let Some((text, _)) = text.split_once(';') else {
            return Err(Error::bad_input(
                "the dump is cut short: this line has lost its closing `;`",
            ));
        };
        let words = Vec::from_iter(text.split_whitespace());
        let Some(mut open) = self.open.take() else {
            self.open = Some(Open::begin(line, number, &words)?);
            return Ok(());
        };
        if number != open.next_number {
            return Err(Error::bad_input(format_args!(
                "the dump from line {} is cut short: expected {MARKER}{}, found {MARKER}{number}",
                open.dump.line, open.next_number
            )));
        }
        (open.next_number, open.last_line) = (number + 1, line);
        match words[..] {
            ["end"] => {
                open.check_region_is_whole()?;
                let previous = self.last.replace(open.dump);
                self.first = self.first.take().or(previous);
                return Ok(());
            }
            ["region", address, size] => open.begin_region(address, size)?,
            _ => words.iter().try_for_each(|entry| open.add(entry))?,
        }
        self.open = Some(open);
        Ok(())
    }

    fn finish(self) -> Result<Log> {
        if let Some(Open { dump, last_line, .. }) = self.open {
            return Err(Error::bad_input(format_args!(
                "line {last_line}: the dump from line {} is cut short: it stops here, without its end",
                dump.line
            )));
        }
        let missing = format!("there is no dump; `Heap::dump` begins one with `{MARKER}0 dump`");
        Ok(Log { first: self.first, last: self.last.ok_or(Error::bad_input(missing))? })
    }
}

/// A dump whose end is still to come.
struct Open {
    dump: Dump,
    next_number: u64,
    last_line: usize,
    /// The addresses of the last region that no entry has covered yet.
    rest: std::ops::Range<u64>,
    /// The bytes of all regions, which bounds every later sum.
    total: u64,
}

impl Open {
    fn begin(line: usize, number: u64, words: &[&str]) -> Result<Self> {
        match (number, words) {
            (0, ["dump", "v1"]) => {
                let dump = Dump { line, regions: Vec::new() };
                Ok(Self { dump, next_number: 1, last_line: line, rest: 0..0, total: 0 })
            }
            (0, _) => Err(Error::bad_input(format_args!(
                "expected `dump v1`, found {}; a newer heap may need a newer command",
                quoted(&words.join(" "))
            ))),
            _ => Err(Error::bad_input(format_args!(
                "the dump is cut short: it has lost its lines before {MARKER}{number}"
            ))),
        }
    }

    fn check_region_is_whole(&self) -> Result<()> {
        match self.rest.end - self.rest.start {
            0 => Ok(()),
            missing => Err(Error::bad_input(format_args!(
                "the dump is garbled: the region above this line has no entries for {missing} bytes"
            ))),
        }
    }

    fn begin_region(&mut self, address: &str, size: &str) -> Result<()> {
        self.check_region_is_whole()?;
        let parse = || {
            let start = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
            let size = positive(size)?;
            Some((start..start.checked_add(size)?, self.total.checked_add(size)?))
        };
        (self.rest, self.total) = parse().ok_or_else(|| {
            let found = quoted(&format!("{address} {size}"));
            Error::bad_input(format_args!("the dump is garbled: {found} is no address and size"))
        })?;
        self.dump.regions.push(Vec::new());
        Ok(())
    }

    fn add(&mut self, entry: &str) -> Result<()> {
        let garbled =
            |why| Error::bad_input(format_args!("the dump is garbled: {} {why}", quoted(entry)));
        let (size, owner, count) = parse_entry(entry)
            .ok_or_else(|| garbled("is no block, like 48@1, or hole, like -64"))?;
        let bytes = size.checked_mul(count).filter(|&it| it <= self.rest.end - self.rest.start);
        let (bytes, region) = (bytes.zip(self.dump.regions.last_mut()))
            .ok_or_else(|| garbled("reaches past the end of its region"))?;
        region.push((Extent { address: self.rest.start, size, owner }, count));
        self.rest.start += bytes;
        Ok(())
    }
}

fn positive(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&number| number > 0)
}

/// The size, owner and count of an entry such as `48@1*3` or `-64`.
fn parse_entry(entry: &str) -> Option<(u64, Option<u64>, u64)> {
    let (extent, count) = entry.split_once('*').unwrap_or((entry, "1"));
    let (size, owner) = match extent.split_once('@') {
        Some((size, owner)) => (size, Some(owner.parse().ok()?)),
        None => (extent.strip_prefix('-')?, None),
    };
    Some((positive(size)?, owner, positive(count)?))
}
