//! Builds small TensorFlow Lite models.

use flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset};
use std::collections::BTreeSet;

pub const FLOAT32: u8 = 0;
pub const INT32: u8 = 2;
pub const UINT8: u8 = 3;
pub const STRING: u8 = 5;
pub const INT8: u8 = 9;

/// With the operands that these tests give it, the size of its scratch is unknown.
pub const SVDF: u8 = 27;
pub const IF: u8 = 118;
pub const IF_OPTIONS: u8 = 92;

#[derive(Clone, Default)]
pub struct Tensor {
    pub shape: Vec<i32>,
    pub type_code: u8,
    pub is_constant: bool,
    pub is_variable: bool,
    /// The values of a constant, where they matter.
    pub integers: Vec<i32>,
}

#[derive(Clone, Default)]
pub struct Operator {
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    /// Its builtin code. The default is ADD.
    pub code: u8,
    /// The code of its table of options, and that table's first fields.
    pub options: Option<(u8, Vec<i32>)>,
}

impl Operator {
    pub fn of(self, code: u8) -> Self {
        Self { code, ..self }
    }

    pub fn with_options(self, table: u8, fields: Vec<i32>) -> Self {
        Self { options: Some((table, fields)), ..self }
    }
}

#[derive(Clone, Default)]
pub struct Subgraph {
    pub tensors: Vec<Tensor>,
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub operators: Vec<Operator>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub subgraphs: Vec<Subgraph>,
    pub plan: Option<Vec<i32>>,
    /// The library that the plan says that it is for.
    pub kernels: Option<&'static str>,
    pub has_outside_data: bool,
}

pub fn bytes(size: i32) -> Tensor {
    Tensor { shape: vec![size], type_code: INT8, ..Tensor::default() }
}

pub fn image(shape: [i32; 4]) -> Tensor {
    Tensor { shape: shape.into(), ..bytes(0) }
}

pub fn integers(shape: &[i32], values: &[i32]) -> Tensor {
    Tensor { shape: shape.into(), type_code: INT32, integers: values.into(), ..Tensor::default() }
}

pub fn operator(inputs: &[i32], outputs: &[i32]) -> Operator {
    Operator { inputs: inputs.into(), outputs: outputs.into(), ..Operator::default() }
}

/// Tensors of these sizes, each made from the one before.
pub fn chain(sizes: &[i32]) -> Subgraph {
    let last = sizes.len() as i32 - 1;
    Subgraph {
        tensors: sizes.iter().copied().map(bytes).collect(),
        inputs: vec![0],
        outputs: vec![last],
        operators: (0..last).map(|index| operator(&[index], &[index + 1])).collect(),
    }
}

enum Field {
    Byte(u8),
    Word(u32),
    Long(u64),
    Link(u32),
}
use Field::{Byte, Link, Long, Word};

type Table = WIPOffset<TableFinishedWIPOffset>;

/// The flatbuffer, and its buffers so far.
struct Builder(FlatBufferBuilder<'static>, Vec<Table>);

impl Builder {
    fn table(&mut self, fields: &[(u16, Field)]) -> Table {
        let start = self.0.start_table();
        for (number, field) in fields {
            let slot = flatbuffers::field_index_to_field_offset(*number);
            match *field {
                Byte(value) => self.0.push_slot(slot, value, 0),
                Word(value) => self.0.push_slot(slot, value, 0),
                Long(value) => self.0.push_slot(slot, value, 0),
                Link(value) => self.0.push_slot_always(slot, Table::new(value)),
            }
        }
        self.0.end_table(start)
    }

    fn list<T: flatbuffers::Push + 'static>(&mut self, items: &[T]) -> Field {
        Link(self.0.create_vector(items).value())
    }

    fn string(&mut self, text: &str) -> Field {
        Link(self.0.create_string(text).value())
    }

    /// Adds a buffer, and returns its index.
    fn buffer(&mut self, fields: &[(u16, Field)]) -> Field {
        let buffer = self.table(fields);
        self.1.push(buffer);
        Word(self.1.len() as u32 - 1)
    }

    fn words(&mut self, words: impl Iterator<Item = i32>) -> Field {
        let data = self.list(&words.flat_map(i32::to_le_bytes).collect::<Vec<_>>());
        self.buffer(&[(0, data)])
    }

    fn tensor(&mut self, index: usize, tensor: &Tensor) -> Table {
        let (shape, name) = (self.list(&tensor.shape), self.string(&format!("t{index}")));
        let buffer = match tensor.integers.is_empty() {
            true => Word(tensor.is_constant.into()),
            false => self.words(tensor.integers.iter().copied()),
        };
        let variable = Byte(tensor.is_variable.into());
        self.table(&[
            (0, shape),
            (1, Byte(tensor.type_code)),
            (2, buffer),
            (3, name),
            (5, variable),
        ])
    }

    fn operator(&mut self, operator: &Operator, codes: &[u8]) -> Table {
        let mut fields = vec![(1, self.list(&operator.inputs)), (2, self.list(&operator.outputs))];
        fields.push((0, Word(codes.binary_search(&operator.code).unwrap() as u32)));
        if let Some((table, values)) = &operator.options {
            let values: Vec<_> =
                (0..).zip(values.iter().map(|&value| Word(value as u32))).collect();
            fields.extend([(3, Byte(*table)), (4, Link(self.table(&values).value()))]);
        }
        self.table(&fields)
    }

    fn subgraph(&mut self, subgraph: &Subgraph, codes: &[u8]) -> Table {
        let tensors: Vec<_> = subgraph
            .tensors
            .iter()
            .enumerate()
            .map(|(index, tensor)| self.tensor(index, tensor))
            .collect();
        let operators: Vec<_> =
            subgraph.operators.iter().map(|operator| self.operator(operator, codes)).collect();
        let fields = [
            (0, self.list(&tensors)),
            (1, self.list(&subgraph.inputs)),
            (2, self.list(&subgraph.outputs)),
            (3, self.list(&operators)),
            (4, self.string("part")),
        ];
        self.table(&fields)
    }
}

impl Model {
    pub fn of(subgraphs: impl Into<Vec<Subgraph>>) -> Self {
        Self { subgraphs: subgraphs.into(), ..Self::default() }
    }

    pub fn build(&self) -> Vec<u8> {
        let mut builder = Builder(FlatBufferBuilder::new(), Vec::new());
        let description = builder.string("made by a test");
        let weights =
            if self.has_outside_data { (1, Long(8)) } else { (0, builder.list(b"weights!")) };
        builder.buffer(&[]);
        builder.buffer(&[weights]);
        let name = builder.string("other metadata");
        let mut metadata = vec![builder.table(&[(0, name), (1, Word(1))])];
        if let Some(offsets) = &self.plan {
            let words = [1, 0, offsets.len() as i32].into_iter().chain(offsets.iter().copied());
            let (buffer, name) = (builder.words(words), builder.string("OfflineMemoryAllocation"));
            metadata.push(builder.table(&[(0, name), (1, buffer)]));
        }
        if let Some(kernels) = self.kernels {
            let (data, name) = (builder.string(kernels), builder.string("tensorheap_kernels"));
            let buffer = builder.buffer(&[(0, data)]);
            metadata.push(builder.table(&[(0, name), (1, buffer)]));
        }
        let operators = self.subgraphs.iter().flat_map(|subgraph| &subgraph.operators);
        let used = Vec::from_iter(BTreeSet::from_iter(operators.map(|operator| operator.code)));
        let code = |&code: &u8| builder.table(&[(0, Byte(code.min(127))), (3, Word(code.into()))]);
        let codes: Vec<_> = used.iter().map(code).collect();
        let subgraphs: Vec<_> =
            self.subgraphs.iter().map(|subgraph| builder.subgraph(subgraph, &used)).collect();
        let buffers = builder.1.clone();
        let fields = [
            (0, Word(3)),
            (1, builder.list(&codes)),
            (2, builder.list(&subgraphs)),
            (3, description),
            (4, builder.list(&buffers)),
            (6, builder.list(&metadata)),
        ];
        let root = builder.table(&fields);
        builder.0.finish(root, Some("TFL3"));
        builder.0.finished_data().into()
    }
}
