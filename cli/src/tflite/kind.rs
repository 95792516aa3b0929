//! What kind of operator a step runs.

use super::op::{CUSTOM, Op};
use std::fmt;

/// The most bytes of a custom operator's name that are kept.
const MAX_NAME: usize = 64;

/// The builtin operators that version 1 of generated code calls by name. Programs use the
/// identifiers that are made from these names, so the list cannot grow.
const NAMED_IN_CODE: [usize; 46] = [
    0, 1, 2, 3, 4, 6, 9, 14, 17, 18, 19, 21, 22, 23, 25, 27, 28, 34, 36, 39, 40, 41, 42, 44, 45,
    49, 53, 54, 55, 56, 57, 65, 67, 74, 82, 83, 88, 89, 97, 98, 100, 106, 114, 117, 126, 140,
];

/// An entry in a model's list of operator codes. It displays as its name.
pub(crate) struct Kind {
    code: usize,
    custom_name: String,
    /// `None` if the runtime has no kernel of its own for it.
    pub(super) op: Option<Op>,
}

impl Kind {
    pub(super) fn new(code: usize, custom_name: &[u8]) -> Self {
        let custom_name = String::from_utf8_lossy(&custom_name[..custom_name.len().min(MAX_NAME)]);
        Self { code, op: Op::find(code, &custom_name), custom_name: custom_name.into() }
    }

    /// Its name in generated Rust and C.
    pub(crate) fn name_in_code(&self) -> String {
        if self.code == CUSTOM || NAMED_IN_CODE.contains(&self.code) {
            self.to_string()
        } else {
            format!("BUILTIN_{}", self.code)
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op {
            Some(op) => f.write_str(op.row().name),
            None if self.code == CUSTOM && !self.custom_name.is_empty() => {
                f.write_str(&self.custom_name)
            }
            None => write!(f, "BUILTIN_{}", self.code),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CUSTOM, Kind};

    #[test]
    fn every_operator_has_a_name_and_generated_code_keeps_its_own() {
        for (code, custom_name, name, in_code, is_known) in [
            (3, "", "CONV_2D", "CONV_2D", true),
            (142, "", "VAR_HANDLE", "BUILTIN_142", true),
            (999, "", "BUILTIN_999", "BUILTIN_999", false),
            (CUSTOM, "SignalRfft", "SignalRfft", "SignalRfft", true),
            (CUSTOM, "ADD", "ADD", "ADD", false),
        ] {
            let kind = Kind::new(code, custom_name.as_bytes());
            assert_eq!([kind.to_string(), kind.name_in_code()], [name, in_code]);
            assert_eq!(kind.op.is_some(), is_known);
        }
    }
}
