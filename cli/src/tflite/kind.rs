//! What kind of operator a step runs.

use std::fmt;

const CUSTOM: usize = 32;

/// The most bytes of a custom operator's name that are kept.
const MAX_NAME: usize = 64;

/// The operators that small networks are made of. Others are shown by their code.
const NAMES: &[(usize, &str)] = &[
    // With weights.
    (3, "CONV_2D"),
    (4, "DEPTHWISE_CONV_2D"),
    (9, "FULLY_CONNECTED"),
    (27, "SVDF"),
    (44, "UNIDIRECTIONAL_SEQUENCE_LSTM"),
    (67, "TRANSPOSE_CONV"),
    (126, "BATCH_MATMUL"),
    // Element by element.
    (0, "ADD"),
    (6, "DEQUANTIZE"),
    (14, "LOGISTIC"),
    (18, "MUL"),
    (19, "RELU"),
    (21, "RELU6"),
    (28, "TANH"),
    (41, "SUB"),
    (42, "DIV"),
    (53, "CAST"),
    (54, "PRELU"),
    (55, "MAXIMUM"),
    (57, "MINIMUM"),
    (98, "LEAKY_RELU"),
    (106, "ADD_N"),
    (114, "QUANTIZE"),
    (117, "HARD_SWISH"),
    // Over a window or an axis.
    (1, "AVERAGE_POOL_2D"),
    (17, "MAX_POOL_2D"),
    (25, "SOFTMAX"),
    (40, "MEAN"),
    (56, "ARG_MAX"),
    (74, "SUM"),
    (82, "REDUCE_MAX"),
    (89, "REDUCE_MIN"),
    (140, "REDUCE_ALL"),
    // Moving data.
    (2, "CONCATENATION"),
    (22, "RESHAPE"),
    (23, "RESIZE_BILINEAR"),
    (34, "PAD"),
    (36, "GATHER"),
    (39, "TRANSPOSE"),
    (45, "STRIDED_SLICE"),
    (49, "SPLIT"),
    (65, "SLICE"),
    (83, "PACK"),
    (88, "UNPACK"),
    (97, "RESIZE_NEAREST_NEIGHBOR"),
    (100, "MIRROR_PAD"),
];

/// An entry in a model's list of operator codes. It displays as its name.
pub(crate) struct Kind {
    code: usize,
    custom_name: String,
}

impl Kind {
    pub(super) fn new(code: usize, custom_name: &[u8]) -> Self {
        let kept = &custom_name[..custom_name.len().min(MAX_NAME)];
        Self { code, custom_name: String::from_utf8_lossy(kept).into() }
    }

    fn builtin_name(&self) -> Option<&'static str> {
        NAMES.iter().find(|(code, _)| *code == self.code).map(|&(_, name)| name)
    }

    /// Whether TFLite Micro's reference kernel may ask for scratch.
    pub(super) fn takes_scratch(&self) -> bool {
        if self.code == CUSTOM {
            // Of the runtime's signal library, only the Fourier transforms do. Any other kernel may.
            return !self.custom_name.starts_with("Signal") || self.custom_name.ends_with("fft");
        }
        matches!(
            self.builtin_name().unwrap_or_default(),
            "SVDF"
                | "UNIDIRECTIONAL_SEQUENCE_LSTM"
                | "MEAN"
                | "SUM"
                | "REDUCE_MAX"
                | "REDUCE_MIN"
                | "REDUCE_ALL"
                | "TRANSPOSE_CONV"
                | "MIRROR_PAD"
                | "ADD_N"
                | "BATCH_MATMUL"
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.builtin_name() {
            Some(name) => f.write_str(name),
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
    fn every_operator_has_a_name_and_says_whether_it_takes_scratch() {
        for (code, custom_name, name, takes_scratch) in [
            (3, "", "CONV_2D", false),
            (140, "", "REDUCE_ALL", true),
            (999, "", "BUILTIN_999", false),
            (CUSTOM, "SignalWindow", "SignalWindow", false),
            (CUSTOM, "SignalRfft", "SignalRfft", true),
            (CUSTOM, "ethos-u", "ethos-u", true),
        ] {
            let kind = Kind::new(code, custom_name.as_bytes());
            assert_eq!((kind.to_string().as_str(), kind.takes_scratch()), (name, takes_scratch));
        }
    }
}
