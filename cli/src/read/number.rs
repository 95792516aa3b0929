//! Whole numbers, as people and their programs write them.

use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};
use std::fmt;

const NOT_A_NUMBER: &str = "is not a whole number";
const TOO_LARGE: &str = "does not fit in 64 bits";

/// Reads `1024`, `1024.0`, `0x400`, `1 024`, `1,048,576` or `1.024E+03`, or says why it cannot.
///
/// `comma_groups` says that a comma is never a decimal mark, as in a file that commas delimit.
pub(super) fn parse(text: &str, comma_groups: bool) -> Result<i128, &'static str> {
    if let Ok(plain) = text.parse::<i64>() {
        return Ok(plain.into());
    }
    let (sign, text) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let magnitude = if let Some(hex) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        digits(hex, 16)?
    } else if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        scientific(mantissa, exponent)?
    } else {
        decimal(text, comma_groups)?
    };
    Ok(sign * i128::from(magnitude))
}

fn digits(text: &str, radix: u32) -> Result<u64, &'static str> {
    if text.is_empty() || !text.chars().all(|c| c.is_digit(radix)) {
        return Err(NOT_A_NUMBER);
    }
    u64::from_str_radix(text, radix).map_err(|_| TOO_LARGE)
}

/// Accepts only a mantissa that spells out every digit: a spreadsheet drops the others.
fn scientific(mantissa: &str, exponent: &str) -> Result<u64, &'static str> {
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let exponent: usize = exponent.parse().map_err(|_| NOT_A_NUMBER)?;
    digits(whole, 10)?;
    match fraction.split_at_checked(exponent) {
        Some((kept, rest)) if is_zeroes(rest) => digits(&format!("{whole}{kept}"), 10),
        Some(_) => Err(NOT_A_NUMBER),
        None => Err("may have been rounded; write out all its digits"),
    }
}

fn is_zeroes(text: &str) -> bool {
    text.bytes().all(|byte| byte == b'0')
}

fn decimal(text: &str, comma_groups: bool) -> Result<u64, &'static str> {
    let Some(last) = text.rfind(['.', ',']) else { return grouped(text) };
    let (head, mark, tail) = (&text[..last], &text[last..=last], &text[last + 1..]);
    let as_groups = grouped(text);
    let is_decimal_mark =
        !head.contains(mark) && (mark == "." || !comma_groups || as_groups.is_err());
    match as_groups {
        Ok(_) if is_decimal_mark => {
            Err("could have a decimal mark or a thousands separator; write plain digits")
        }
        _ if is_decimal_mark && is_zeroes(tail) => grouped(head),
        result => result,
    }
}

/// Plain digits, or groups of three with one kind of separator.
fn grouped(text: &str) -> Result<u64, &'static str> {
    let is_separator = |c: &char| ",.'_ \u{a0}\u{202f}\u{2009}\u{2019}".contains(*c);
    let Some(separator) = text.chars().find(is_separator) else { return digits(text, 10) };
    let mut groups = text.split(separator);
    let starts_well = groups
        .next()
        .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    if !starts_well || !groups.all(|group| group.len() == 3) {
        return Err(NOT_A_NUMBER);
    }
    digits(&text.replace(separator, ""), 10)
}

/// A JSON number that is whole, though it may be written `16.0`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Whole<T>(pub(super) T);

impl<'de, T: TryFrom<i128>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = deserializer.deserialize_i64(WholeVisitor)?;
        T::try_from(number)
            .map(Self)
            .map_err(|_| de::Error::custom(format_args!("{number} is out of range")))
    }
}

struct WholeVisitor;

impl Visitor<'_> for WholeVisitor {
    type Value = i128;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number that fits in 64 bits")
    }

    fn visit_i64<E>(self, number: i64) -> Result<i128, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<i128, E> {
        Ok(number.into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<i128, E> {
        // From 2^53 on, a float may stand for a neighbour.
        let is_exact = number.fract() == 0.0 && number.abs() < (1_u64 << 53) as f64;
        if is_exact {
            Ok(number as i128)
        } else {
            Err(E::invalid_value(Unexpected::Float(number), &self))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn every_clear_spelling_gives_its_value() {
        for text in [
            "1024",
            "+1024",
            "01024",
            "1024.",
            "1024.0",
            "1024.000",
            "1024,00",
            "0x400",
            "1 024",
            "1'024",
            "1,024.00",
            "1.024,0",
            "1.024E+03",
            "1.024000e3",
        ] {
            assert_eq!((parse(text, true), parse(text, false)), (Ok(1024), Ok(1024)), "{text}");
        }
        assert_eq!(parse("1,000", true), Ok(1000));
        assert_eq!(parse("1.048.576", false), Ok(1 << 20));
        assert_eq!(parse("0.000", true), Ok(0));
        assert_eq!(parse("-2.0", true), Ok(-2));
        assert_eq!(parse("18446744073709551615", true), Ok(u64::MAX.into()));
    }

    #[test]
    fn nothing_unclear_is_guessed() {
        for text in [
            "",
            ".",
            "1.5",
            "1.024",
            "1.000",
            "1,000",
            "1,0,0",
            "1.0.0",
            "10 24",
            "1.23457E+11",
            "1e-3",
            "1.25e1",
            "4K",
            "NaN",
            "--1",
            "0x",
            "18446744073709551616",
        ] {
            assert!(parse(text, false).is_err(), "{text}");
        }
    }
}
