//! Models that TFLite Micro has no kernels for, whatever their arena.

use super::Model;
use super::contents::{FLOAT16, FLOAT32, INT4, INT8, INT16, Node, Tensor, UINT8};
use super::op::{CUSTOM, Op};
use crate::error::{Error, Result};

impl Model {
    /// Refuses a model with an operator whose types the runtime does not take.
    pub(crate) fn check_loadable(&self) -> Result<()> {
        for (index, subgraph) in self.contents.subgraphs.iter().enumerate() {
            for position in 0..subgraph.operators.len() {
                let node = self.contents.node(index, position);
                if let Some(cause) = unsupported_types(node) {
                    let place =
                        if index > 0 { format!(" of subgraph {index}") } else { String::new() };
                    return Err(Error::refused(format_args!(
                        "TFLite Micro cannot run this model: operator {position} ({}){place} has {cause}; \
                         convert it again, with int8 throughout or float32 throughout",
                        node.kind()
                    )));
                }
            }
        }
        Ok(())
    }
}

fn unsupported_types(node: Node<'_>) -> Option<String> {
    let op = node.op().filter(|op| op.row().code != CUSTOM)?;
    let (input, weights) = match op {
        Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::FULLY_CONNECTED | Op::SVDF | Op::BATCH_MATMUL => {
            (node.input(0)?, node.input(1))
        }
        Op::TRANSPOSE_CONV => (node.input(2)?, node.input(1)),
        Op::UNIDIRECTIONAL_SEQUENCE_LSTM => (node.input(0)?, node.input(2)),
        _ => (node.input(0)?, None),
    };
    let is_supported = match (input.type_code, weights.map(|weights| weights.type_code)) {
        (UINT8, _) => takes_uint8(op),
        (FLOAT16, _) => op != Op::DEQUANTIZE && weights.is_none(),
        (FLOAT32, Some(weights)) => weights == FLOAT32,
        (INT8 | INT16, Some(weights)) => [INT4, INT8, INT16].contains(&weights),
        _ => true,
    };
    let with_weights = weights.map(|weights| format!(" and {} weights", type_name(weights)));
    (!is_supported)
        .then(|| format!("{} input{}", type_name(input), with_weights.unwrap_or_default()))
}

/// These convert their input, or move its bytes whatever they mean.
fn takes_uint8(op: Op) -> bool {
    matches!(
        op,
        Op::QUANTIZE
            | Op::DEQUANTIZE
            | Op::RESHAPE
            | Op::SQUEEZE
            | Op::SHAPE
            | Op::REVERSE_V2
            | Op::BROADCAST_TO
            | Op::WHILE
    )
}

fn type_name(tensor: &Tensor) -> String {
    match tensor.type_code {
        FLOAT32 => "float32".into(),
        FLOAT16 => "float16".into(),
        UINT8 => "uint8".into(),
        INT16 => "int16".into(),
        INT8 => "int8".into(),
        INT4 => "int4".into(),
        code => format!("type {code}"),
    }
}
