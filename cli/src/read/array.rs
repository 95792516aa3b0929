//! A model as an array in C or C++ source, as `xxd -i` writes it.

use super::header::line_at;
use super::lengths::Lengths;
use super::tokens::{Tokens, integer};
use crate::error::{Error, Result, quoted};
use encoding_rs::{Encoding, WINDOWS_1252};
use std::ops::Range;

/// The source around the array, which a rewritten model is put back into.
#[derive(Debug)]
pub(crate) struct Surroundings {
    pub(crate) pieces: Vec<Piece>,
    /// Whether the array has negative numbers, so that its type must be signed.
    pub(crate) is_signed: bool,
    pub(crate) line_end: &'static str,
    /// What the source was decoded as.
    pub(crate) encoding: &'static Encoding,
    /// The bytes in the array.
    pub(crate) length: usize,
    /// What may still state the old length, once the pieces have a new one.
    pub(crate) doubts: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Piece {
    Text(String),
    /// What stands between the array's braces.
    Bytes,
    /// A number that states the array's length.
    Length,
}

/// A list of bytes in the text.
struct Array {
    bytes: Vec<u8>,
    span: Range<usize>,
    is_signed: bool,
}

/// Finds the one array that holds a model.
pub(crate) fn array(bytes: &[u8], warnings: &mut Vec<String>) -> Result<(Vec<u8>, Surroundings)> {
    // Windows-1252 has a character for each byte, so comments in any encoding go back as they came.
    let (text, encoding, _) = WINDOWS_1252.decode(bytes);
    super::check_is_text(&text)?;
    let text = super::trim_marks(&text);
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

    let before = &text[..array.span.start];
    if !before.is_empty() && !before.to_ascii_lowercase().contains("align") {
        warnings
            .push("the array is not aligned; TFLite Micro needs `alignas(16)` before it".into());
    }
    let Lengths { own, doubts } = Lengths::find(text, &array.span, array.bytes.len());
    let mut replaced: Vec<_> = own.into_iter().map(|span| (span, Piece::Length)).collect();
    replaced.push((array.span, Piece::Bytes));
    replaced.sort_by_key(|(span, _)| span.start);
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (span, piece) in replaced {
        pieces.extend([Piece::Text(text[start..span.start].into()), piece]);
        start = span.end;
    }
    pieces.push(Piece::Text(text[start..].into()));
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let (is_signed, length) = (array.is_signed, array.bytes.len());
    Ok((array.bytes, Surroundings { pieces, is_signed, line_end, encoding, length, doubts }))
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
