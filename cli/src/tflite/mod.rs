//! TensorFlow Lite models: their tensors' lifetimes, and the plan that TFLite Micro obeys.

mod embed;
mod kind;
mod lifetimes;
mod parse;
mod scratch;
mod table;

use crate::entry::Entry;
use crate::error::Result;
use kind::Kind;
use std::fmt;
use std::ops::Range;
use tensorheap::arena::ElementType;

/// What TFLite Micro rounds sizes and offsets to.
pub(crate) const RUNTIME_ALIGNMENT: u64 = 16;

/// The name of the metadata entry that holds a plan.
const PLAN_METADATA: &str = "OfflineMemoryAllocation";

pub(crate) struct Model {
    bytes: Vec<u8>,
    pub(crate) contents: Contents,
    /// The tensors that need arena space, with no offsets.
    pub(crate) entries: Vec<Entry>,
    /// The index of each entry's tensor.
    pub(crate) planned: Vec<usize>,
    /// The steps whose kernels may ask for scratch, in rising order.
    pub(crate) scratch_steps: Vec<i64>,
}

/// What we read of a model. Tensors are numbered through all subgraphs, as in an embedded plan.
pub(crate) struct Contents {
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) kinds: Vec<Kind>,
    /// The first is the one that the application runs. There is at least one.
    pub(crate) subgraphs: Vec<Subgraph>,
    /// The embedded plan: each tensor's offset, or `None` where the runtime chooses.
    pub(crate) embedded: Option<Vec<Option<u64>>>,
    /// Data that the model keeps outside its flatbuffer, if there is any.
    outside: Option<String>,
}

pub(crate) struct Tensor {
    pub(crate) name: String,
    pub(crate) shape: Vec<i32>,
    type_code: u8,
    is_constant: bool,
    pub(crate) is_variable: bool,
    is_dynamic: bool,
}

pub(crate) struct Subgraph {
    name: String,
    tensors: Range<usize>,
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
    pub(crate) operators: Vec<Operator>,
}

pub(crate) struct Operator {
    /// `None` is an optional input that is left out.
    pub(crate) inputs: Vec<Option<usize>>,
    pub(crate) outputs: Vec<usize>,
    pub(crate) intermediates: Vec<usize>,
    /// The subgraphs that it runs.
    calls: Vec<usize>,
    /// An index into [`Contents::kinds`].
    pub(crate) kind: usize,
}

impl Model {
    pub(crate) fn read(bytes: Vec<u8>, warnings: &mut Vec<String>) -> Result<Self> {
        let contents = parse::contents(&bytes)?;
        let lifetimes::Lifetimes { planned, entries, scratch_steps } = lifetimes::of(&contents)?;
        if let Some(at) = planned.iter().position(|&index| contents.tensors[index].is_dynamic) {
            warnings.push(format!(
                "{} has a dynamic shape; the plan is for the shapes stored in the model, as TFLite Micro's is",
                entries[at].mention()
            ));
        }
        Ok(Self { bytes, contents, entries, planned, scratch_steps })
    }

    /// The entries with the offsets of the embedded plan, if there is one.
    pub(crate) fn embedded_entries(&self) -> Option<Vec<Entry>> {
        let offsets = self.contents.embedded.as_ref()?;
        let placed =
            |(entry, &index): (&Entry, &usize)| Entry { offset: offsets[index], ..entry.clone() };
        Some(self.entries.iter().zip(&self.planned).map(placed).collect())
    }

    /// The tensor of the entry at `index`.
    pub(crate) fn tensor_of(&self, index: usize) -> &Tensor {
        &self.contents.tensors[self.planned[index]]
    }

    /// What runs at `step`, in a model whose steps are the operators of one subgraph.
    pub(crate) fn kind_at(&self, step: i64) -> Option<&Kind> {
        let [main] = &self.contents.subgraphs[..] else { return None };
        let operator = main.operators.get(usize::try_from(step).ok()?)?;
        Some(&self.contents.kinds[operator.kind])
    }

    /// A subgraph other than the first that has tensors in the arena.
    pub(crate) fn planned_callee(&self) -> Option<String> {
        let last = self.planned.last()?;
        let subgraphs = &self.contents.subgraphs;
        let index = subgraphs.iter().position(|subgraph| subgraph.tensors.contains(last))?;
        (index > 0).then(|| subgraphs[index].mention(index))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("entries", &self.entries).finish_non_exhaustive()
    }
}

impl Subgraph {
    fn mention(&self, index: usize) -> String {
        format!("subgraph {index} ({})", crate::error::quoted(&self.name))
    }
}

impl Tensor {
    /// The bytes in an element and our name for its type, if it has a fixed size.
    ///
    /// Types narrower than a byte count as a byte each, which is never too little.
    pub(crate) fn element(&self) -> Option<(u64, Option<ElementType>)> {
        let known = |element: ElementType| Some((element.size() as u64, Some(element)));
        match self.type_code {
            0 => known(ElementType::F32),
            1 => known(ElementType::F16),
            2 => known(ElementType::I32),
            3 => known(ElementType::U8),
            4 => known(ElementType::I64),
            6 => known(ElementType::Bool),
            7 => known(ElementType::I16),
            9 => known(ElementType::I8),
            10 => known(ElementType::F64),
            12 => known(ElementType::U64),
            15 => known(ElementType::U32),
            16 => known(ElementType::U16),
            18 => known(ElementType::Bf16),
            8 => Some((8, None)),            // complex64
            11 => Some((16, None)),          // complex128
            13 => Some((4, None)),           // the handle of a resource
            17 | 19..=22 => Some((1, None)), // int4, int2, uint4 and the 8-bit floats
            _ => None,
        }
    }
}
