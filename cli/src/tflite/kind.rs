//! What kind of operator a step runs.

use super::op::{CUSTOM, Op};
use std::fmt;

/// The most bytes of a custom operator's name that are kept.
const MAX_NAME: usize = 64;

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
    fn every_operator_has_a_name() {
        for (code, custom_name, name, is_known) in [
            (3, "", "CONV_2D", true),
            (142, "", "VAR_HANDLE", true),
            (999, "", "BUILTIN_999", false),
            (CUSTOM, "SignalRfft", "SignalRfft", true),
            (CUSTOM, "ADD", "ADD", false),
        ] {
            let kind = Kind::new(code, custom_name.as_bytes());
            assert_eq!((kind.to_string(), kind.op.is_some()), (name.into(), is_known));
        }
    }
}
