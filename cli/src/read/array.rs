//! A model as an array in C or C++ source, as `xxd -i` writes it.

use super::header::line_at;
use crate::error::{Error, Result, quoted};
use std::ops::Range;

/// The source around the array, which a rewritten model is put back into.
#[derive(Debug)]
pub(crate) struct Surroundings {
    pub(crate) pieces: Vec<Piece>,
    /// Whether the array has negative numbers, so that its type must be signed.
    pub(crate) is_signed: bool,
    pub(crate) line_end: &'static str,
}

#[derive(Debug)]
pub(crate) enum Piece {
    Text(String),
    /// What stands between the array's braces.
    Bytes,
    /// A number that equals the array's length.
    Length,
}

/// A list of bytes in the text.
struct Array {
    bytes: Vec<u8>,
    span: Range<usize>,
    is_signed: bool,
}

/// Finds the one array that holds a model.
pub(crate) fn array(text: &str, warnings: &mut Vec<String>) -> Result<(Vec<u8>, Surroundings)> {
    let text = super::trim_marks(text);
    // From a pipe, `xxd -i` writes the numbers with nothing around them.
    let mut found = model_at(text, 0)?;
    let mut tokens = Tokens { text, at: found.as_ref().map_or(0, |array| array.span.end) };
    while let Some(token) = tokens.next() {
        if &text[token.clone()] == "{"
            && let Some(array) = model_at(text, token.end)?
        {
            if let Some(first) = &found {
                let [first, second] = [first, &array].map(|array| line_at(text, array.span.start));
                return Err(Error::bad_input(format_args!(
                    "there are models on line {first} and on line {second}; put each in a file of its own"
                )));
            }
            tokens.at = array.span.end;
            found = Some(array);
        }
    }
    let array = found.ok_or_else(|| {
        Error::bad_input("no array of bytes here holds a TensorFlow Lite model; give the file that defines it, like `model[] = {0x1c, 0x00, ...}`")
    })?;

    let (before, after) = (&text[..array.span.start], &text[array.span.end..]);
    if !before.is_empty() && !before.to_ascii_lowercase().contains("align") {
        warnings
            .push("the array is not aligned; TFLite Micro needs `alignas(16)` before it".into());
    }
    let mut pieces = split_at_lengths(before, array.bytes.len());
    pieces.push(Piece::Bytes);
    pieces.extend(split_at_lengths(after, array.bytes.len()));
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok((array.bytes, Surroundings { pieces, is_signed: array.is_signed, line_end }))
}

/// The list that starts at `start`, if its first bytes are those of a model.
fn model_at(text: &str, start: usize) -> Result<Option<Array>> {
    let mut array = Array { bytes: Vec::new(), span: start..text.len(), is_signed: false };
    let mut tokens = Tokens { text, at: start };
    let mut wants_number = true;
    let stray = loop {
        let Some(token) = tokens.next() else { break None };
        let value = integer(&text[token.clone()]).filter(|value| (-128..256).contains(value));
        match (value, &text[token.clone()]) {
            (Some(value), _) if wants_number => {
                array.bytes.push(value as u8);
                array.is_signed |= value < 0;
            }
            (None, ",") if !wants_number => {}
            _ => break Some(token),
        }
        wants_number = !wants_number;
    };
    if array.bytes.get(4..8) != Some(b"TFL3") {
        return Ok(None);
    }
    match stray {
        Some(token) if &text[token.clone()] == "}" => array.span.end = token.start,
        Some(token) => {
            let (line, expected) =
                (line_at(text, token.start), if wants_number { "a byte" } else { "a comma" });
            return Err(Error::bad_input(format_args!(
                "line {line}: the model's array has {} in place of {expected}",
                quoted(&text[token])
            )));
        }
        None if start > 0 => {
            return Err(Error::bad_input("the file ends inside the model's array"));
        }
        None => {}
    }
    Ok(Some(array))
}

fn split_at_lengths(text: &str, length: usize) -> Vec<Piece> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for token in (Tokens { text, at: 0 })
        .filter(|token| integer(&text[token.clone()]) == Some(length as i64))
    {
        pieces.extend([Piece::Text(text[start..token.start].into()), Piece::Length]);
        start = token.end;
    }
    pieces.push(Piece::Text(text[start..].into()));
    pieces
}

/// The value of an integer literal.
fn integer(token: &str) -> Option<i64> {
    let (sign, digits) = token.strip_prefix('-').map_or((1, token), |digits| (-1, digits));
    let digits = digits.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    Some(sign * i64::from(u32::from_str_radix(digits, radix).ok()?))
}

/// The places of the words, numbers, strings and signs in C source, without its comments.
struct Tokens<'t> {
    text: &'t str,
    at: usize,
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let is_blank = |c: char| c.is_whitespace() || c == '\\' || c == '\u{feff}';
            let rest = self.text[self.at..].trim_start_matches(is_blank);
            let (start, first) = (self.text.len() - rest.len(), rest.chars().next()?);
            let (len, is_comment) = match rest.as_bytes() {
                [b'/', b'/', ..] => (rest.find(['\n', '\r']), true),
                [b'/', b'*', ..] => (rest[2..].find("*/").map(|end| end + 4), true),
                [b'"', ..] => (rest[1..].find(['"', '\n', '\r']).map(|end| end + 2), false),
                [b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
                    let is_end = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.';
                    (rest[1..].find(is_end).map(|end| end + 1), false)
                }
                _ => (Some(first.len_utf8()), false),
            };
            self.at = start + len.unwrap_or(rest.len());
            if !is_comment {
                return Some(start..self.at);
            }
        }
    }
}
