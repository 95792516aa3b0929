//! Files that users bring and that we cannot plan. Each is named, with what to do next.

use crate::error::{Error, Result};

/// `head` is the start of the file, and `extension` is in lower case.
pub(crate) fn refuse_foreign(head: &[u8], extension: &str) -> Result<()> {
    let start: Vec<_> = head.iter().take(128).copied().filter(u8::is_ascii_graphic).collect();
    // An ONNX file starts with its version, which is field 1 of a protobuf, and then a later field.
    let is_onnx = matches!(head, [0x08, 1..32, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..]);
    let is_executorch = matches!(head, [_, _, _, 0, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..]);
    Err(Error::bad_input(if head.get(4..8) == Some(b"TFL3") {
        return Ok(());
    } else if start.starts_with(b"versionhttps://git-lfs.") {
        "this is a Git LFS pointer, not the file that it stands for; run `git lfs pull` to get that"
    } else if is_executorch || extension == "pte" {
        "this is an ExecuTorch program, whose memory is planned already; to plan it here, export the \
         lifetimes from its memory planning pass as CSV or as a JSON graph"
    } else if is_onnx || extension == "onnx" {
        "this is an ONNX model, which TFLite Micro does not run; convert it to .tflite (with onnx2tf, \
         for example), or have your compiler write a JSON graph"
    } else {
        return Ok(());
    }))
}
