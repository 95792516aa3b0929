//! Finds the numbers in C source that state the length of a model's array.
//!
//! A number that merely equals the length may be a sample rate. So one counts only if it stands in
//! the array's declaration, or defines a name that says whose length it is.

use super::header::line_at;
use super::tokens::{Tokens, integer};
use std::ops::Range;

const LENGTH_WORDS: [&str; 5] = ["len", "length", "size", "sz", "bytes"];
/// The words that stand for the array, whatever it is called.
const MODEL_WORDS: [&str; 2] = ["model", "tflite"];
/// The words that say nothing of whose length it is.
const NEUTRAL_WORDS: [&str; 7] = ["g", "k", "s", "n", "num", "data", "array"];

pub(super) struct Lengths {
    /// The digits of each number that is the array's own length.
    pub(super) own: Vec<Range<usize>>,
    /// What else may state it.
    pub(super) doubts: Vec<String>,
}

impl Lengths {
    /// `array` is the place of the `length` bytes in `text`.
    pub(super) fn find(text: &str, array: &Range<usize>, length: usize) -> Self {
        let before = || Tokens { text: &text[..array.start], at: 0 };
        let declaration = Declaration::read(text, before());
        let (mut own, mut other) = (Vec::new(), None);
        let (mut defines_bound, mut includes_header) = (false, false);
        let mut previous = [""; 3];
        for token in before().chain(Tokens { text, at: array.end }) {
            let word = &text[token.clone()];
            includes_header |= previous[2] == "include" && word.starts_with('"');
            if let Some(value) = integer(word) {
                let name = match previous {
                    [_, "define", name] | [name, "=", "{" | "("] | [_, name, "=" | "{" | "("] => {
                        name
                    }
                    _ => "",
                };
                let is_bound = declaration.bound == Some(name);
                let is_declared = match previous {
                    [_, name, "["] => name == declaration.name,
                    [.., ","] => declaration.span.contains(&token.start),
                    _ => false,
                };
                let is_equal = value == length as i64;
                let is_named = is_bound || declaration.is_measured_by(name);
                if is_declared && value >= length as i64 || is_named && is_equal {
                    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
                    own.push(token.start..token.start + digits.len());
                    defines_bound |= is_bound;
                } else if is_equal || is_named {
                    other.get_or_insert(token.start);
                }
            }
            previous = [previous[1], previous[2], word];
        }

        let other = other.map(|at| format!("the number on line {}", line_at(text, at)));
        let bound = declaration.bound.filter(|_| !defines_bound).map(String::from);
        let is_elsewhere = includes_header || own.is_empty();
        let elsewhere = is_elsewhere.then(|| "a header or another file".into());
        Self { own, doubts: [other, bound, elsewhere].into_iter().flatten().collect() }
    }
}

/// The statement that defines the array, up to its bytes.
#[derive(Default)]
struct Declaration<'t> {
    span: Range<usize>,
    name: &'t str,
    name_words: Vec<String>,
    /// The name between its brackets.
    bound: Option<&'t str>,
}

impl<'t> Declaration<'t> {
    /// `tokens` end where the bytes start.
    fn read(text: &'t str, tokens: Tokens<'_>) -> Self {
        let (mut found, mut previous) = (Self::default(), "");
        let is_name = |word: &str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
        for token in tokens {
            let word = &text[token.clone()];
            match (previous, word) {
                (_, ";" | "}" | "#") => {
                    found = Self { span: token.end..token.end, ..Self::default() }
                }
                (name, "[") if is_name(name) && name != "const" => found.name = name,
                // As in `std::array<uint8_t, 340> name`.
                (">", name) if is_name(name) => found.name = name,
                ("[", bound) if is_name(bound) => found.bound = Some(bound),
                _ => {}
            }
            (found.span.end, previous) = (token.end, word);
        }
        Self { name_words: words(found.name), ..found }
    }

    /// Whether `name` is made of a word for a length and words for this array.
    fn is_measured_by(&self, name: &str) -> bool {
        let mut words = words(name);
        if let Some([last]) =
            words.strip_prefix(&self.name_words[..]).filter(|_| !self.name.is_empty())
        {
            return LENGTH_WORDS.contains(&last.as_str());
        }
        words.retain(|word| !NEUTRAL_WORDS.contains(&word.as_str()));
        let (lengths, owners): (Vec<_>, Vec<_>) =
            words.iter().partition(|word| LENGTH_WORDS.contains(&word.as_str()));
        let is_ours =
            |word: &&String| self.name_words.contains(word) || MODEL_WORDS.contains(&word.as_str());
        !lengths.is_empty() && !owners.is_empty() && owners.iter().all(is_ours)
    }
}

/// The words of an identifier, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_uppercase() && (previous.is_lowercase() || previous.is_numeric()) {
            spaced.push('_');
        }
        spaced.push(c.to_ascii_lowercase());
        previous = c;
    }
    spaced.split('_').filter(|word| !word.is_empty()).map(String::from).collect()
}
