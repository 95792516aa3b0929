//! Writes a rewritten model's tables in front of the old file.

use super::attributes::{CONCATENATION, CONV, GATHER, STRIDED_SLICE};
use super::contents::INT32;
use super::draft::{Action, Draft, Operator, Tensor};
use super::front::{Front, Link, Value};
use super::guard::{Guard, Trial};
use super::op::{CUSTOM, Op};
use super::parse::field::{buffer, code, metadata, model, operator, subgraph, tensor};
use super::parse::is_named;
use super::table::{Flatbuffer, Table};
use super::{KERNELS_METADATA, Model, PLAN_METADATA, Rewrite};
use crate::error::{Error, Result};
use std::collections::HashMap;

/// Whether each field of the options of a convolution, and of a depthwise one, is a single byte.
const CONV_FIELDS: [bool; 7] = [true, false, false, true, false, false, true];
const DEPTHWISE_FIELDS: [bool; 7] = [true, false, false, false, true, false, false];
/// The axis of an image's rows.
const ROWS: u32 = 1;

pub(super) fn write(old: &Model, rewrite: &Rewrite) -> Result<Vec<u8>> {
    let file = Flatbuffer::new(&old.bytes);
    let mut writer = Writer::new(old, file.root()?)?;
    let mut entries = writer.foreign_metadata()?;
    if let Some(offsets) = &rewrite.offsets {
        entries.push(writer.plan(old.contents.subgraphs.len(), offsets));
    }
    if let Some(libraries) = rewrite.overlapped_for {
        entries.push(writer.metadata(KERNELS_METADATA, libraries.to_string().as_bytes()));
    }
    let mut fields = vec![writer.version()?, (model::METADATA, writer.front.list(&entries))];
    match &rewrite.draft {
        Some(draft) => fields.extend(writer.graph(draft, rewrite)?),
        None => fields.push((model::BUFFERS, writer.front.list(&writer.buffers))),
    }
    let root = writer.copy(writer.root, model::COUNT, fields)?;
    Ok(writer.front.finish(root))
}

struct Writer<'f> {
    model: &'f Model,
    front: Front,
    root: Table<'f>,
    subgraphs: Vec<Table<'f>>,
    /// Of the old main subgraph.
    tensors: Vec<Table<'f>>,
    operators: Vec<Table<'f>>,
    /// The old ones, and then ours.
    buffers: Vec<Link>,
    codes: Vec<Link>,
    /// What has been added, so that it is added once.
    buffer_indices: HashMap<Vec<u8>, u32>,
    code_indices: HashMap<usize, u32>,
}

impl<'f> Writer<'f> {
    fn new(model: &'f Model, root: Table<'f>) -> Result<Self> {
        let mut front = Front::before(&model.bytes);
        let subgraphs = root.tables(model::SUBGRAPHS)?.collect::<Result<Vec<_>>>()?;
        let links = |number| -> Result<Vec<_>> {
            Ok(root.positions(number)?.into_iter().map(|position| front.old(position)).collect())
        };
        let (mut buffers, codes) = (links(model::BUFFERS)?, links(model::OPERATOR_CODES)?);
        // Buffer 0 stands for "no data", so ours must not be the first.
        if buffers.is_empty() {
            buffers.push(front.table(&[]));
        }
        Ok(Self {
            model,
            front,
            root,
            tensors: subgraphs[0].tables(subgraph::TENSORS)?.collect::<Result<_>>()?,
            operators: subgraphs[0].tables(subgraph::OPERATORS)?.collect::<Result<_>>()?,
            subgraphs,
            buffers,
            codes,
            buffer_indices: HashMap::new(),
            code_indices: HashMap::new(),
        })
    }

    fn version(&self) -> Result<(u16, Value)> {
        Ok((model::VERSION, Value::Word(self.root.index(model::VERSION)? as u32)))
    }

    /// A field that points where that of the `old` table does, if it has one.
    fn same_link(&self, old: Table<'_>, number: u16) -> Result<Option<(u16, Value)>> {
        Ok(old.link(number)?.map(|target| (number, Value::Link(self.front.old(target)))))
    }

    /// A table with `fields`. The rest of its `count` fields are links, and are those of `old`.
    fn copy(&mut self, old: Table<'_>, count: u16, mut fields: Vec<(u16, Value)>) -> Result<Link> {
        refuse_unknown_fields(old, count)?;
        for number in 0..count {
            if fields.iter().all(|&(replaced, _)| replaced != number) {
                fields.extend(self.same_link(old, number)?);
            }
        }
        Ok(self.front.table(&fields))
    }

    fn foreign_metadata(&self) -> Result<Vec<Link>> {
        let mut entries = Vec::new();
        for entry in self.root.tables(model::METADATA)? {
            let entry = entry?;
            let is_ours = is_named(entry, PLAN_METADATA)? || is_named(entry, KERNELS_METADATA)?;
            entries.extend((!is_ours).then(|| self.front.old(entry.position)));
        }
        Ok(entries)
    }

    /// The index of a buffer that holds `data`.
    fn buffer(&mut self, data: &[u8]) -> Value {
        Value::Word(*self.buffer_indices.entry(data.into()).or_insert_with(|| {
            let data = self.front.data(data);
            self.buffers.push(self.front.table(&[(buffer::DATA, data)]));
            self.buffers.len() as u32 - 1
        }))
    }

    fn metadata(&mut self, name: &str, data: &[u8]) -> Link {
        let (name, buffer) = (self.front.string(name), self.buffer(data));
        self.front.table(&[(metadata::NAME, name), (metadata::BUFFER, buffer)])
    }

    fn plan(&mut self, subgraphs: usize, offsets: &[Option<u64>]) -> Link {
        let header = [1, subgraphs as i32, offsets.len() as i32];
        let offsets = offsets.iter().map(|offset| offset.map_or(-1, |offset| offset as i32));
        self.metadata(PLAN_METADATA, &bytes_of(header.into_iter().chain(offsets)))
    }

    /// The root's fields for a model whose main subgraph is `draft`.
    fn graph(&mut self, draft: &Draft, rewrite: &Rewrite) -> Result<[(u16, Value); 3]> {
        let tensors = draft.tensors.iter().map(|it| self.tensor(it)).collect::<Result<Vec<_>>>()?;
        let unordered =
            draft.operators.iter().map(|it| self.operator(it)).collect::<Result<Vec<_>>>()?;
        let mut operators = match &rewrite.order {
            Some(order) => order.iter().map(|&index| unordered[index]).collect(),
            None => unordered,
        };
        let mut trials = Vec::new();
        for trial in rewrite.guard.iter().flat_map(|guard| &guard.trials) {
            trials.push(self.trial(trial, draft, &tensors)?);
        }
        let guard_code = rewrite.guard.as_ref().map(|guard| {
            let name = self.front.string(&guard.name());
            self.new_code(CUSTOM, &[(code::CUSTOM_NAME, name)])
        });
        // Nothing may add a buffer or a code after this.
        let shared = [
            (model::OPERATOR_CODES, self.front.list(&self.codes)),
            (model::BUFFERS, self.front.list(&self.buffers)),
        ];
        if let Some((guard, code)) = rewrite.guard.as_ref().zip(guard_code) {
            operators.push(self.guard(guard, code, &trials, shared)?);
        }

        let debug_index = self.subgraphs[0].integer(subgraph::DEBUG_METADATA, -1)?;
        let fields = vec![
            (subgraph::TENSORS, self.front.list(&tensors)),
            (subgraph::OPERATORS, self.front.list(&operators)),
            (subgraph::DEBUG_METADATA, Value::Word(debug_index as u32)),
        ];
        let mut subgraphs = vec![self.copy(self.subgraphs[0], subgraph::COUNT, fields)?];
        subgraphs.extend(self.subgraphs[1..].iter().map(|old| self.front.old(old.position)));
        Ok([shared[0], shared[1], (model::SUBGRAPHS, self.front.list(&subgraphs))])
    }

    fn tensor(&mut self, new: &Tensor) -> Result<Link> {
        let fields = match new {
            &Tensor::Old(old) => return Ok(self.front.old(self.tensors[old].position)),
            Tensor::Like { old, shape, name } => {
                let (old, type_code) =
                    (self.tensors[*old], self.model.contents.tensors[*old].type_code);
                let mut fields = vec![
                    (tensor::SHAPE, self.front.integers(shape)),
                    (tensor::NAME, self.front.string(name)),
                    (tensor::BUFFER, Value::Word(old.index(tensor::BUFFER)? as u32)),
                ];
                fields.extend(self.same_link(old, tensor::QUANTIZATION)?);
                fields.push((tensor::TYPE, Value::Byte(type_code)));
                fields
            }
            Tensor::Integers { shape, values } => vec![
                (tensor::SHAPE, self.front.integers(shape)),
                (tensor::BUFFER, self.buffer(&bytes_of(values.iter().copied()))),
                (tensor::TYPE, Value::Byte(INT32)),
            ],
        };
        Ok(self.front.table(&fields))
    }

    fn operator(&mut self, new: &Operator) -> Result<Link> {
        let (code, options_type, options) = match new.action {
            Action::Old(old) => return Ok(self.front.old(self.operators[old].position)),
            Action::Like { old, pads } => {
                let old = self.operators[old];
                let [options_type] = old.scalar(operator::OPTIONS_TYPE)?;
                let options = match old.table(operator::OPTIONS)? {
                    Some(options) if pads => Some(self.padded(options, options_type)?),
                    options => options.map(|options| self.front.old(options.position)),
                };
                (old.index(operator::CODE)? as u32, options_type, options)
            }
            Action::OnRows(op) => {
                let (options_type, fields) = match op {
                    Op::GATHER => (GATHER, &[(0, Value::Word(ROWS))][..]),
                    Op::CONCATENATION => (CONCATENATION, &[(0, Value::Word(ROWS))][..]),
                    _ => (STRIDED_SLICE, &[][..]),
                };
                (self.code(op), options_type, Some(self.front.table(fields)))
            }
        };
        let mut fields = self.operands(&new.inputs, &new.outputs).to_vec();
        fields.push((operator::CODE, Value::Word(code)));
        fields.extend(options.map(|options| (operator::OPTIONS, Value::Link(options))));
        fields.push((operator::OPTIONS_TYPE, Value::Byte(options_type)));
        Ok(self.front.table(&fields))
    }

    fn operands(&mut self, inputs: &[Option<usize>], outputs: &[usize]) -> [(u16, Value); 2] {
        let inputs: Vec<_> = inputs.iter().map(|input| input.map_or(-1, |it| it as i32)).collect();
        let outputs: Vec<_> = outputs.iter().map(|&output| output as i32).collect();
        [
            (operator::INPUTS, self.front.integers(&inputs)),
            (operator::OUTPUTS, self.front.integers(&outputs)),
        ]
    }

    /// A convolution's options, without the first field: its padding, whose default is `SAME`.
    fn padded(&mut self, old: Table<'_>, options_type: u8) -> Result<Link> {
        let layout = if options_type == CONV { CONV_FIELDS } else { DEPTHWISE_FIELDS };
        refuse_unknown_fields(old, layout.len() as u16)?;
        let mut fields = Vec::new();
        for (number, is_byte) in (0..).zip(layout).skip(1) {
            if old.field(number)?.is_some() {
                let value = match is_byte {
                    true => Value::Byte(u8::from_le_bytes(old.scalar(number)?)),
                    false => Value::Word(u32::from_le_bytes(old.scalar(number)?)),
                };
                fields.push((number, value));
            }
        }
        Ok(self.front.table(&fields))
    }

    /// The index of a builtin operator's code.
    fn code(&mut self, op: Op) -> u32 {
        let builtin = op.row().code;
        let old = self.model.contents.kinds.iter().position(|kind| kind.op == Some(op));
        let known = self.code_indices.get(&builtin).copied().or(old.map(|index| index as u32));
        // Version 2 of each is the first to take int8.
        let index =
            known.unwrap_or_else(|| self.new_code(builtin, &[(code::VERSION, Value::Word(2))]));
        self.code_indices.insert(builtin, index);
        index
    }

    fn new_code(&mut self, builtin: usize, more: &[(u16, Value)]) -> u32 {
        let both = [
            (code::BUILTIN, Value::Word(builtin as u32)),
            (code::OLD_BUILTIN, Value::Byte(builtin as u8)),
        ];
        self.codes.push(self.front.table(&[more, &both].concat()));
        self.codes.len() as u32 - 1
    }

    /// The subgraphs and the metadata of a trial's two models: the whole, and the part.
    fn trial(
        &mut self,
        trial: &Trial,
        draft: &Draft,
        tensors: &[Link],
    ) -> Result<[Vec<(u16, Value)>; 2]> {
        let (old, operands) = (&draft.operators[trial.operator], &trial.operands);
        let local = |tensor| operands.iter().position(|operand| operand.tensor == tensor);
        let inputs = old.inputs.iter().map(|&input| local(input?)).collect();
        let operator = self.operator(&old.on(inputs, 0))?;
        let filled = (1..operands.len()).filter(|&index| operands[index].offset.is_some());
        let fields = [
            (subgraph::OPERATORS, self.front.list(&[operator])),
            (subgraph::INPUTS, self.front.integers(&Vec::from_iter(filled.map(|it| it as i32)))),
            (subgraph::OUTPUTS, self.front.integers(&[0])),
        ];
        let whole: Vec<_> = operands.iter().map(|operand| tensors[operand.tensor]).collect();
        let mut part = whole.clone();
        for (link, operand) in part.iter_mut().zip(operands) {
            if let Some(shape) = operand.part_shape.clone() {
                *link =
                    self.tensor(&draft.tensors[operand.tensor].reshaped(shape, String::new()))?;
            }
        }
        let [mut whole, part] = [whole, part].map(|tensors| {
            let tensors = (subgraph::TENSORS, self.front.list(&tensors));
            let subgraph = self.front.table(&[&fields[..], &[tensors]].concat());
            vec![(model::SUBGRAPHS, self.front.list(&[subgraph]))]
        });
        let plan = self.plan(1, &Vec::from_iter(operands.iter().map(|operand| operand.offset)));
        whole.push((model::METADATA, self.front.list(&[plan])));
        Ok([whole, part])
    }

    /// The guard's operator. Its options are the table that `write/guard.h` reads.
    fn guard(
        &mut self,
        guard: &Guard,
        code: u32,
        models: &[[Vec<(u16, Value)>; 2]],
        shared: [(u16, Value); 2],
    ) -> Result<Link> {
        let [(_, codes), _] = shared;
        let (mut table, version) = (vec![codes, Value::Word(Guard::VERSION)], self.version()?);
        for (trial, models) in guard.trials.iter().zip(models) {
            for fields in models {
                table.push(Value::Link(
                    self.front.table(&[fields, &shared[..], &[version]].concat()),
                ));
            }
            table.extend(trial.crop.words().map(Value::Word));
        }
        let options = [
            (operator::CODE, Value::Word(code)),
            (operator::CUSTOM_OPTIONS, self.front.words(&table)),
        ];
        let operands = self.operands(&[], &[]);
        Ok(self.front.table(&[options, operands].concat()))
    }
}

/// A copy of a table would lose its fields from `count` on.
fn refuse_unknown_fields(table: Table<'_>, count: u16) -> Result<()> {
    match table.field_from(count)? {
        Some(number) => Err(Error::refused(format_args!(
            "the model is not rewritten: a table has field {number}, which this release does not know"
        ))),
        None => Ok(()),
    }
}

fn bytes_of(words: impl Iterator<Item = i32>) -> Vec<u8> {
    words.flat_map(i32::to_le_bytes).collect()
}
