//! The rows of a CSV file.

use super::header::{Column, Header, fields, line_at, reader};
use super::sharing::{Distances, Stated};
use super::totals::Totals;
use super::{Table, check_is_text, number, trim_marks};
use crate::entry::{Entry, Gap, MAX_ENTRIES, too_many};
use crate::error::{Error, Result, quoted};

use csv::StringRecord;
use encoding_rs::UTF_8;
use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use tensorheap::arena::Memory;

/// The longest row. Each field costs some twenty bytes to parse, even if it is empty.
const MAX_ROW_BYTES: u64 = 4 << 20;

/// Whether a spreadsheet would run `id`, perhaps once the apostrophes before it are gone. We write
/// such an id with one more apostrophe, and take one off when we read it.
pub(crate) fn looks_like_formula(id: &str) -> bool {
    let rest = id.trim_start_matches(|c: char| c == '\'' || c.is_whitespace());
    rest.starts_with(['=', '+', '-', '@']) && rest.parse::<i64>().is_err()
}

pub(crate) fn csv(bytes: &[u8], warnings: &mut Vec<String>) -> Result<Table> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    check_is_text(&text)?;
    let text = trim_marks(&text);
    let header = Header::find(text)?;
    let body = &text[header.start..];
    // Every row has a digit, so this refuses a file that is too long before any of it is parsed.
    if body
        .split(['\n', '\r'])
        .skip(1)
        .filter(|line| line.bytes().any(|b| b.is_ascii_digit()))
        .nth(MAX_ENTRIES)
        .is_some()
    {
        return Err(too_many("rows"));
    }

    let (mut entries, mut stated, mut totals) = (Vec::new(), Stated::default(), Totals::default());
    let mut reader = reader(body.as_bytes().take(0), header.delimiter);
    let mut record = StringRecord::new();
    loop {
        let start = reader.position().byte() as usize;
        // A record's position is that of the blank lines before it.
        let line =
            || line_at(text, text.len() - body[start..].trim_start_matches(['\n', '\r']).len());
        reader.get_mut().set_limit(MAX_ROW_BYTES);
        let is_read = reader.read_record(&mut record);
        if reader.get_ref().limit() == 0 {
            return Err(Error::bad_input(format_args!(
                "the row on line {} is longer than 4 MiB, which is the limit",
                line()
            )));
        }
        if !is_read.map_err(Error::bad_input)? {
            break;
        }
        let fields = fields(&record, header.delimiter).collect();
        let row = Row { header: &header, fields, is_malformed };
        if start == 0 || row.is_filler() || row.sum().is_some_and(|sum| totals.take(sum)) {
            continue;
        }
        let source = body.get(start..reader.position().byte() as usize).unwrap_or_default();
        let read = row.entry(source).and_then(|entry| Ok((entry, row.distances()?)));
        let (entry, own_distances) = read.map_err(|(position, cause)| {
            let name =
                header.names.get(position).map_or(String::new(), |name| format!(" ({name})"));
            Error::bad_input(format_args!(
                "line {}, column {}{name}: {cause}",
                line(),
                position + 1
            ))
        })?;
        stated.distances.extend(own_distances.map(|own| (entries.len(), own)));
        let whole = Some(row.id(Column::Inside)).filter(|id| !id.is_empty());
        stated.wholes.extend(whole.map(|id| (entries.len(), id.into())));
        totals.add(entry.size);
        entries.push(entry);
    }
    super::totals::refuse_lookalike(&entries)?;

    let mut seen = HashSet::with_capacity(entries.len());
    if let Some(repeated) = entries.iter().find(|entry| !seen.insert(&entry.id)) {
        warnings
            .push(format!("the id {} is on several rows; each is a buffer", repeated.mention()));
    }
    let has = |column| header.position(column).is_some();
    Ok(Table {
        sharing: stated.resolve(&entries)?,
        entries,
        has_alignment: has(Column::Alignment),
        has_gaps: has(Column::Gaps),
        ..Table::default()
    })
}

/// The position of a field, and what is wrong with it.
type Problem = (usize, String);

struct Row<'a> {
    header: &'a Header,
    fields: Vec<&'a str>,
    /// Whether some bytes of the file could not be decoded.
    is_malformed: bool,
}

impl Row<'_> {
    /// Whether it is blank, a comment, or the header again, as where files were joined.
    fn is_filler(&self) -> bool {
        let is_comment = self.fields.first().is_some_and(|first| first.starts_with('#'))
            && [Column::Lower, Column::Upper, Column::Size]
                .iter()
                .all(|&column| self.number::<i64>(column).is_err());
        let repeats = |column| {
            let position = self.header.position(column);
            position.is_some_and(|position| {
                self.text(column).eq_ignore_ascii_case(&self.header.names[position])
            })
        };
        is_comment
            || self.fields.iter().all(|field| field.is_empty())
            || repeats(Column::Lower) && repeats(Column::Upper)
    }

    /// The size of a row that has no lifetime, and so can only be a sum.
    fn sum(&self) -> Option<u64> {
        let has_no_time = |column| !self.text(column).contains(|c: char| c.is_ascii_digit());
        (has_no_time(Column::Lower) && has_no_time(Column::Upper))
            .then(|| self.number(Column::Size).ok())?
    }

    fn text(&self, column: Column) -> &str {
        self.header
            .position(column)
            .and_then(|position| self.fields.get(position))
            .copied()
            .unwrap_or("")
    }

    fn id(&self, column: Column) -> &str {
        let text = self.text(column);
        text.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(text)
    }

    fn problem(&self, column: Column, cause: &str) -> Problem {
        let cause = match self.text(column) {
            "" => "the value is missing".into(),
            text => format!("{} {cause}", quoted(text)),
        };
        (self.header.position(column).unwrap_or(0), cause)
    }

    fn number<T: TryFrom<i128>>(&self, column: Column) -> Result<T, Problem> {
        let number = number::parse(self.text(column), self.header.delimiter == b',');
        let narrow = |number: i128| {
            let is_negative = number < 0 && T::try_from(-1).is_err();
            T::try_from(number)
                .map_err(|_| if is_negative { "is negative" } else { "is out of range" })
        };
        number.and_then(narrow).map_err(|cause| self.problem(column, cause))
    }

    fn optional(&self, column: Column) -> Result<Option<u64>, Problem> {
        if self.text(column).is_empty() { Ok(None) } else { self.number(column).map(Some) }
    }

    /// `source` is the row as it stands in the file.
    fn entry(&self, source: &str) -> Result<Entry, Problem> {
        if let Some(extra) =
            (self.header.names.len()..self.fields.len()).find(|&at| !self.fields[at].is_empty())
        {
            return Err((
                extra,
                "the header has no such column; quote a value that holds the delimiter".into(),
            ));
        }
        // A quote that is never closed takes the rest of the file with it.
        if source.trim().contains(['\n', '\r']) && source.matches('"').count() % 2 == 1 {
            return Err((self.fields.len().saturating_sub(1), "a quote is not closed".into()));
        }
        let id = self.id(Column::Id);
        if self.is_malformed && id.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.problem(Column::Id, "cannot be decoded; save the file as UTF-8"));
        }
        let (lower, upper) = (self.number(Column::Lower)?, self.number(Column::Upper)?);
        let upper =
            self.exclusive(upper).ok_or_else(|| self.problem(Column::Upper, "is out of range"))?;
        if upper < lower {
            return Err(self.problem(Column::Upper, &format!("is before the start, {lower}")));
        }
        let mut entry = Entry::new(id, lower..upper, self.number(Column::Size)?);
        entry.alignment = self.optional(Column::Alignment)?.unwrap_or(1);
        if entry.alignment == 0 {
            return Err(self.problem(Column::Alignment, "is not an alignment; 1 means any offset"));
        }
        entry.offset = self.optional(Column::Offset)?;
        entry.memory = match self.text(Column::Memory) {
            "" | "main" => Memory::Main,
            "fast" if entry.offset.is_some() => Memory::Fast,
            _ => return Err(self.problem(Column::Memory, "must be main, or fast with an offset")),
        };
        let gaps: Option<_> =
            self.text(Column::Gaps).split_whitespace().map(|gap| self.gap(gap)).collect();
        let gaps = gaps.ok_or_else(|| {
            self.problem(Column::Gaps, "is not a list of gaps like 2-5 or 2-5@0:64")
        })?;
        entry.set_gaps(gaps).map_err(|cause| self.problem(Column::Gaps, cause))?;
        Ok(entry)
    }

    fn distances(&self) -> Result<Option<Distances>, Problem> {
        let text = Some(self.text(Column::Overlaps)).filter(|text| !text.is_empty());
        let problem = |_| self.problem(Column::Overlaps, r#"is not like {"input": 32}"#);
        text.map(serde_json::from_str).transpose().map_err(problem)
    }

    fn exclusive(&self, end: i64) -> Option<i64> {
        end.checked_add(self.header.is_inclusive().into())
    }

    fn gap(&self, text: &str) -> Option<Gap> {
        let (time, window) =
            text.split_once('@').map_or((text, None), |(time, window)| (time, Some(window)));
        // The first character may be a minus sign.
        let (start, end) = time.split_at(1 + time.get(1..)?.find('-')?);
        let time = start.parse().ok()?..self.exclusive(end[1..].parse().ok()?)?;
        let parse_window = |window: &str| -> Option<Range<u64>> {
            let (start, end) = window.split_once(':')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        Some(Gap {
            time,
            window: if let Some(window) = window { Some(parse_window(window)?) } else { None },
        })
    }
}
