//! The tokens of C source, as far as finding an array takes.

use std::ops::Range;

/// The value of an integer literal.
pub(super) fn integer(token: &str) -> Option<i64> {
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
pub(super) struct Tokens<'t> {
    pub(super) text: &'t str,
    pub(super) at: usize,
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
