//! Parses JSON, with errors that show what is wrong with it.

use crate::error::{Error, Result, quoted};
use serde::de::DeserializeOwned;
use serde_json::error::Category;

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::bad_input(match (error.classify(), rest_of_line(text, &error)) {
            (Category::Eof, _) if text.trim().is_empty() => "the file is empty".into(),
            (Category::Eof, _) => format!("the file ends too soon: {error}"),
            (Category::Syntax, "") => format!("this is not valid JSON: {error}"),
            (Category::Syntax, rest) => {
                format!("this is not valid JSON: {error}, where it has {}", quoted(rest))
            }
            _ => error.to_string(),
        })
    })
}

/// The text from the place of `error` to the end of its line. serde_json counts both lines and
/// columns from 1, and columns in bytes.
fn rest_of_line<'t>(text: &'t str, error: &serde_json::Error) -> &'t str {
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    rest.split('\r').next().unwrap_or_default().trim_end()
}
