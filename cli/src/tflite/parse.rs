//! Reads what planning needs from a model, and checks the bounds of the rest.

use super::attributes::Attributes;
use super::contents::{Contents, Operator, Subgraph, Tensor};
use super::kind::Kind;
use super::op::Op;
use super::table::{Flatbuffer, Table, corrupt};
use super::{KERNELS_METADATA, PLAN_METADATA};
use crate::entry::{MAX_ENTRIES, too_many};
use crate::error::{Error, Result};
use crate::target::Libraries;
use std::ops::Range;

/// Field numbers, table by table.
pub(super) mod field {
    pub(in super::super) mod model {
        pub const VERSION: u16 = 0;
        pub const OPERATOR_CODES: u16 = 1;
        pub const SUBGRAPHS: u16 = 2;
        pub const DESCRIPTION: u16 = 3;
        pub const BUFFERS: u16 = 4;
        pub const METADATA_BUFFER: u16 = 5;
        pub const METADATA: u16 = 6;
        pub const SIGNATURES: u16 = 7;
        pub const EXTERNAL_BUFFERS: u16 = 9;
        /// How many fields we know. All but the version are offsets.
        pub const COUNT: u16 = 10;
    }
    pub(in super::super) mod metadata {
        pub const NAME: u16 = 0;
        pub const BUFFER: u16 = 1;
    }
    pub(in super::super) mod buffer {
        pub const DATA: u16 = 0;
        pub const OFFSET: u16 = 1;
        pub const SIZE: u16 = 2;
    }
    pub(in super::super) mod subgraph {
        pub const TENSORS: u16 = 0;
        pub const INPUTS: u16 = 1;
        pub const OUTPUTS: u16 = 2;
        pub const OPERATORS: u16 = 3;
        pub const NAME: u16 = 4;
        /// A number. The fields before it are offsets.
        pub const DEBUG_METADATA: u16 = 5;
        pub const COUNT: u16 = 6;
    }
    /// In the tables of the metadata on compression.
    pub(super) mod compression {
        pub const SUBGRAPHS: u16 = 1;
        pub const TENSORS: u16 = 0;
        pub const TENSOR: u16 = 0;
    }
    pub(in super::super) mod tensor {
        pub const SHAPE: u16 = 0;
        pub const TYPE: u16 = 1;
        pub const BUFFER: u16 = 2;
        pub const NAME: u16 = 3;
        pub const QUANTIZATION: u16 = 4;
        pub const IS_VARIABLE: u16 = 5;
        pub const SHAPE_SIGNATURE: u16 = 7;
        pub const EXTERNAL_BUFFER: u16 = 10;
        /// In its quantization table.
        pub const SCALES: u16 = 2;
        pub const ZERO_POINTS: u16 = 3;
        /// The lists of a quantization table, each with the width of its items.
        pub const QUANTIZATION_LISTS: [(u16, usize); 4] = [(0, 4), (1, 4), (2, 4), (3, 8)];
    }
    pub(in super::super) mod operator {
        pub const CODE: u16 = 0;
        pub const INPUTS: u16 = 1;
        pub const OUTPUTS: u16 = 2;
        pub const OPTIONS_TYPE: u16 = 3;
        pub const OPTIONS: u16 = 4;
        pub const CUSTOM_OPTIONS: u16 = 5;
        pub const INTERMEDIATES: u16 = 8;
        pub const LARGE_OPTIONS_OFFSET: u16 = 9;
    }
    pub(in super::super) mod code {
        /// One byte, which was too few.
        pub const OLD_BUILTIN: u16 = 0;
        pub const CUSTOM_NAME: u16 = 1;
        pub const VERSION: u16 = 2;
        pub const BUILTIN: u16 = 3;
    }
    pub(super) mod signature {
        pub const INPUTS: u16 = 0;
        pub const OUTPUTS: u16 = 1;
        pub const KEY: u16 = 2;
        /// In the table of one of its inputs or outputs.
        pub const TENSOR_NAME: u16 = 0;
    }
}

/// The metadata entry that lists the compressed tensors.
const COMPRESSION_METADATA: &str = "COMPRESSION_METADATA";
/// The metadata entry that orders operators by their positions.
const CONTROL_METADATA: &str = "model_control_dependencies";

pub(super) fn contents(bytes: &[u8]) -> Result<Contents> {
    if bytes.get(4..8) != Some(b"TFL3") {
        return Err(Error::bad_input(
            "this is not a TensorFlow Lite model: it has no TFL3 identifier",
        ));
    }
    let file = Flatbuffer::new(bytes);
    let root = file.root()?;
    check_unused_parts(root)?;

    let codes = root.tables(field::model::OPERATOR_CODES)?;
    if codes.len() > MAX_ENTRIES {
        return Err(too_many("kinds of operator"));
    }
    let mut parser = Parser {
        subgraph_count: root.tables(field::model::SUBGRAPHS)?.len(),
        data: Vec::new(),
        operators: 0,
        contents: Contents {
            tensors: Vec::new(),
            kinds: codes.map(|code| kind(code?)).collect::<Result<_>>()?,
            subgraphs: Vec::new(),
            embedded: None,
            overlapped_for: None,
            outside: None,
            has_fixed_order: false,
        },
    };
    match parser.subgraph_count {
        0 => return Err(corrupt("it has no subgraph")),
        count if count > MAX_ENTRIES => return Err(too_many("subgraphs")),
        _ => {}
    }
    if root.tables(field::model::EXTERNAL_BUFFERS)?.len() > 0 {
        parser.contents.outside = Some("its external buffers".into());
    }
    // The record that ends a zip archive, which is how label files are attached to a model.
    if bytes.last_chunk::<22>().is_some_and(|end| end.starts_with(b"PK\x05\x06")) {
        parser.contents.outside = Some("the zip archive at its end".into());
    }
    for buffer in root.tables(field::model::BUFFERS)? {
        parser.buffer(buffer?, bytes.len() as u64)?;
    }
    for subgraph in root.tables(field::model::SUBGRAPHS)? {
        parser.subgraph(subgraph?)?;
    }
    let mut contents = parser.contents;
    if let Some(plan) = metadata(root, PLAN_METADATA)? {
        contents.embedded = Some(embedded_plan(plan, contents.tensors.len())?);
        contents.overlapped_for = metadata(root, KERNELS_METADATA)?
            .and_then(|name| Libraries::named(str::from_utf8(name).ok()?));
    }
    if let Some(compression) = metadata(root, COMPRESSION_METADATA)? {
        mark_compressed(compression, &mut contents)?;
    }
    contents.has_fixed_order |= metadata(root, CONTROL_METADATA)?.is_some();
    Ok(contents)
}

/// A cut can fall in a part that planning does not read, and such a model must not be rewritten.
fn check_unused_parts(root: Table<'_>) -> Result<()> {
    root.list(field::model::DESCRIPTION, 1)?;
    root.list(field::model::METADATA_BUFFER, 4)?;

    for signature in root.tables(field::model::SIGNATURES)? {
        let signature = signature?;
        signature.list(field::signature::KEY, 1)?;
        for tensor in signature
            .tables(field::signature::INPUTS)?
            .chain(signature.tables(field::signature::OUTPUTS)?)
        {
            tensor?.list(field::signature::TENSOR_NAME, 1)?;
        }
    }
    Ok(())
}

fn kind(code: Table<'_>) -> Result<Kind> {
    let [old] = code.scalar(field::code::OLD_BUILTIN)?;
    let builtin = code.index(field::code::BUILTIN)?.max(old.into());
    Ok(Kind::new(builtin, code.list(field::code::CUSTOM_NAME, 1)?))
}

struct Parser {
    subgraph_count: usize,
    /// For each buffer that has data, where the flatbuffer holds it.
    data: Vec<Option<Range<usize>>>,
    /// How many have been read.
    operators: usize,
    contents: Contents,
}

impl Parser {
    fn buffer(&mut self, buffer: Table<'_>, file_size: u64) -> Result<()> {
        let index = self.data.len();
        let [offset, size] =
            [buffer.scalar(field::buffer::OFFSET)?, buffer.scalar(field::buffer::SIZE)?]
                .map(u64::from_le_bytes);
        // Offsets of 0 and 1 mean that there is none.
        if offset > 1 {
            if offset.saturating_add(size) > file_size {
                return Err(corrupt(format_args!("buffer {index} reaches past its end")));
            }
            self.contents.outside.get_or_insert_with(|| format!("buffer {index}"));
        }
        let len = buffer.list(field::buffer::DATA, 1)?.len();
        let start = buffer.target(field::buffer::DATA)?.map_or(0, |list| list + 4);
        self.data.push((offset > 1 || len > 0).then_some(start..start + len));
        Ok(())
    }

    fn subgraph(&mut self, subgraph: Table<'_>) -> Result<()> {
        let (tensors, operators) = (
            subgraph.tables(field::subgraph::TENSORS)?,
            subgraph.tables(field::subgraph::OPERATORS)?,
        );
        let own = self.contents.tensors.len()..self.contents.tensors.len() + tensors.len();
        self.operators += operators.len();
        if own.end.max(self.operators) > MAX_ENTRIES {
            return Err(too_many("tensors or operators"));
        }
        for tensor in tensors {
            self.contents.tensors.push(self.tensor(tensor?)?);
        }
        if self.contents.subgraphs.is_empty() {
            self.contents.has_fixed_order = subgraph.field_from(field::subgraph::COUNT)?.is_some();
        }
        let subgraph = Subgraph {
            name: subgraph.string(field::subgraph::NAME)?,
            inputs: present(subgraph, field::subgraph::INPUTS, &own)?,
            outputs: present(subgraph, field::subgraph::OUTPUTS, &own)?,
            operators: operators
                .map(|operator| self.operator(operator?, &own))
                .collect::<Result<_>>()?,
            tensors: own,
        };
        self.contents.subgraphs.push(subgraph);
        Ok(())
    }

    fn tensor(&self, tensor: Table<'_>) -> Result<Tensor> {
        let (mut scales, mut quantisation) = (0, (0, 0));
        if let Some(quantization) = tensor.table(field::tensor::QUANTIZATION)? {
            for (number, width) in field::tensor::QUANTIZATION_LISTS {
                quantization.list(number, width)?;
            }
            let (all, _) = quantization.list(field::tensor::SCALES, 4)?.as_chunks();
            let zero_point = quantization.list(field::tensor::ZERO_POINTS, 8)?.first_chunk();
            scales = all.len() as u64;
            quantisation = (
                all.first().copied().map_or(0, u32::from_le_bytes),
                zero_point.copied().map_or(0, i64::from_le_bytes),
            );
        }
        let buffer = tensor.index(field::tensor::BUFFER)?;
        let data = match self.data.get(buffer) {
            Some(data) => data.clone(),
            None if buffer == 0 => None,
            None => {
                return Err(corrupt(format_args!(
                    "a tensor is in buffer {buffer}, which does not exist"
                )));
            }
        };
        let mut read = Tensor {
            name: tensor.string(field::tensor::NAME)?,
            shape: Vec::new(),
            elements: 1,
            scales,
            quantisation,
            is_compressed: false,
            is_handle: false,
            is_resized: false,
            type_code: u8::from_le_bytes(tensor.scalar(field::tensor::TYPE)?),
            is_constant: data.is_some() || tensor.index(field::tensor::EXTERNAL_BUFFER)? != 0,
            data: data.unwrap_or_default(),
            is_variable: tensor.scalar(field::tensor::IS_VARIABLE)? != [0],
            // An open batch size is the converter's default, and not worth a word.
            is_dynamic: tensor
                .integers(field::tensor::SHAPE_SIGNATURE)?
                .iter()
                .skip(1)
                .any(|&size| size < 0),
        };
        read.set_shape(tensor.integers(field::tensor::SHAPE)?);
        Ok(read)
    }

    fn operator(&mut self, operator: Table<'_>, tensors: &Range<usize>) -> Result<Operator> {
        let kind = operator.index(field::operator::CODE)?;
        if kind >= self.contents.kinds.len() {
            return Err(corrupt("an operator has a code that does not exist"));
        }
        if u64::from_le_bytes(operator.scalar(field::operator::LARGE_OPTIONS_OFFSET)?) > 1 {
            self.contents.outside.get_or_insert_with(|| "an operator's custom options".into());
        }
        let (op, custom) =
            (self.contents.kinds[kind].op, operator.list(field::operator::CUSTOM_OPTIONS, 1)?);
        let [options_type] = operator.scalar(field::operator::OPTIONS_TYPE)?;
        let attributes = match operator.table(field::operator::OPTIONS)? {
            Some(options) => Attributes::read(options_type, options)?,
            None => Attributes::read_custom(op, custom),
        };
        if let Some(callee) =
            attributes.calls().iter().find(|&&callee| callee >= self.subgraph_count)
        {
            return Err(corrupt(format_args!(
                "an operator runs subgraph {callee}, which does not exist"
            )));
        }
        let outputs = present(operator, field::operator::OUTPUTS, tensors)?;
        if let (Some(Op::VAR_HANDLE), Some(&handle)) = (op, outputs.first()) {
            self.contents.tensors[handle].is_handle = true;
        }
        Ok(Operator {
            inputs: indices(operator, field::operator::INPUTS, tensors)?,
            outputs,
            intermediates: present(operator, field::operator::INTERMEDIATES, tensors)?,
            attributes,
            kind,
        })
    }
}

/// A list of a subgraph's tensors, renumbered for the whole model. -1 becomes `None`.
fn indices(table: Table<'_>, number: u16, tensors: &Range<usize>) -> Result<Vec<Option<usize>>> {
    let renumber = |index: i32| match usize::try_from(index) {
        Ok(index) if index < tensors.len() => Ok(Some(tensors.start + index)),
        _ if index == -1 => Ok(None),
        _ => Err(corrupt(format_args!(
            "it refers to tensor {index} of a subgraph that has {}",
            tensors.len()
        ))),
    };
    table.integers(number)?.into_iter().map(renumber).collect()
}

fn present(table: Table<'_>, number: u16, tensors: &Range<usize>) -> Result<Vec<usize>> {
    Ok(indices(table, number, tensors)?.into_iter().flatten().collect())
}

pub(super) fn is_named(metadata: Table<'_>, name: &str) -> Result<bool> {
    Ok(metadata.list(field::metadata::NAME, 1)? == name.as_bytes())
}

/// The data of the last metadata entry with this name, which is the plan that the runtime obeys.
fn metadata<'f>(root: Table<'f>, name: &str) -> Result<Option<&'f [u8]>> {
    let mut buffer = None;
    for metadata in root.tables(field::model::METADATA)? {
        let metadata = metadata?;
        if is_named(metadata, name)? {
            buffer = Some(metadata.index(field::metadata::BUFFER)?);
        }
    }
    let Some(buffer) = buffer else { return Ok(None) };
    let buffer = root.tables(field::model::BUFFERS)?.nth(buffer);
    let buffer =
        buffer.ok_or_else(|| corrupt(format_args!("its {name} entry has no buffer")))??;
    buffer.list(field::buffer::DATA, 1).map(Some)
}

fn mark_compressed(metadata: &[u8], model: &mut Contents) -> Result<()> {
    let file = Flatbuffer::new(metadata);
    for (listed, subgraph) in
        file.root()?.tables(field::compression::SUBGRAPHS)?.zip(&model.subgraphs)
    {
        for tensor in listed?.tables(field::compression::TENSORS)? {
            let index = tensor?.index(field::compression::TENSOR)?;
            let tensor = model.tensors[subgraph.tensors.clone()].get_mut(index);
            tensor.ok_or_else(|| corrupt("a compressed tensor does not exist"))?.is_compressed =
                true;
        }
    }
    Ok(())
}

fn embedded_plan(data: &[u8], tensors: usize) -> Result<Vec<Option<u64>>> {
    let wrong = |cause: String| corrupt(format_args!("its {PLAN_METADATA} entry {cause}"));
    let (words, _) = data.as_chunks();
    // A version and a count of subgraphs, both of which the runtime ignores, come first.
    let [_, _, count, offsets @ ..] = words else { return Err(wrong("has no header".into())) };
    let count = u32::from_le_bytes(*count) as usize;
    if count != tensors || offsets.len() < count {
        return Err(wrong(format!(
            "has {} offsets for {tensors} tensors",
            count.min(offsets.len())
        )));
    }
    let offset = |word: &[u8; 4]| match i32::from_le_bytes(*word) {
        -1 => Ok(None),
        offset => {
            u64::try_from(offset).map(Some).map_err(|_| wrong(format!("has the offset {offset}")))
        }
    };
    offsets[..count].iter().map(offset).collect()
}
