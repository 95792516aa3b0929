//! Version 1 of the JSON graph. Unknown fields are errors, since a misspelt one would change the plan.

use super::{MemoryName, Whole, json};
use crate::entry::{MAX_ENTRIES, too_many};
use crate::error::{Error, Result, quoted};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::collections::HashMap;
use tensorheap::arena::{ElementType, TensorId};
use tensorheap::graph::{Graph, Operator};

pub(super) const GRAPH_FORMAT: &str = "tensorheap-graph";

#[derive(Debug)]
pub(crate) struct GraphFile {
    pub(crate) graph: Graph,
    /// The name of each tensor.
    pub(crate) names: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    alignment: Option<Whole<usize>>,
    reorder: Option<bool>,
    fast_memory: Option<Whole<usize>>,
    tensors: Vec<TensorItem>,
    operators: Vec<OperatorItem>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tensor")]
struct TensorItem {
    name: String,
    #[serde(rename = "type", with = "ElementName")]
    element: ElementType,
    shape: Vec<Whole<usize>>,
    kind: Option<Kind>,
    view: Option<View>,
    output: Option<bool>,
    alignment: Option<Whole<usize>>,
    memory: Option<MemoryName>,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(remote = "ElementType", rename_all = "lowercase")]
enum ElementName {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Computed,
    Input,
    Constant,
    State,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a view, like {\"of\": \"x\", \"offset\": 0}")]
struct View {
    of: String,
    offset: Option<Whole<usize>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an operator")]
struct OperatorItem {
    name: String,
    inputs: Option<Vec<String>>,
    outputs: Option<Vec<String>>,
    in_place: Option<Vec<Pair>>,
    overlapping: Option<Vec<OverlappingPair>>,
    scratch: Option<Vec<String>>,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a pair, like {\"source\": \"x\", \"result\": \"y\"}")]
struct Pair {
    source: String,
    result: String,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a pair, like {\"input\": \"x\", \"output\": \"y\", \"distance\": 32}"
)]
struct OverlappingPair {
    input: String,
    output: String,
    distance: Whole<usize>,
}

type Ids<'f> = HashMap<&'f str, TensorId>;

pub(super) fn read(text: &str) -> Result<GraphFile> {
    let file: File = json::parse(text)?;
    if file.tensors.len().max(file.operators.len()) > MAX_ENTRIES {
        return Err(too_many("tensors or operators"));
    }
    let mut graph = Graph::new();
    if let Some(Whole(alignment)) = file.alignment {
        graph.set_alignment(alignment);
    }
    graph.set_reordering(file.reorder.unwrap_or(false));
    graph.set_fast_memory(file.fast_memory.unwrap_or_default().0);

    let mut ids = Ids::with_capacity(file.tensors.len());
    for item in &file.tensors {
        item.declare(&mut graph, &mut ids)
            .map_err(|error| error.at(format_args!("tensor {}", quoted(&item.name))))?;
    }
    for item in &file.operators {
        graph.operator(
            item.build(&ids)
                .map_err(|error| error.at(format_args!("operator {}", quoted(&item.name))))?,
        );
    }
    Ok(GraphFile { graph, names: file.tensors.into_iter().map(|item| item.name).collect() })
}

impl TensorItem {
    fn declare<'f>(&'f self, graph: &mut Graph, ids: &mut Ids<'f>) -> Result<()> {
        let (name, element) = (self.name.as_str(), self.element);
        let shape: Vec<_> = self.shape.iter().map(|dimension| dimension.0).collect();
        let id = match (&self.view, &self.kind) {
            (None, None | Some(Kind::Computed)) => graph.tensor(name, element, &shape),
            (None, Some(Kind::Input)) => graph.input(name, element, &shape),
            (None, Some(Kind::Constant)) => graph.constant(name, element, &shape),
            (None, Some(Kind::State)) => graph.state(name, element, &shape),
            (Some(View { of, offset }), None) => {
                let unknown = || {
                    Error::bad_input(format_args!(
                        "no tensor {} comes before this view",
                        quoted(of)
                    ))
                };
                let base = *ids.get(of.as_str()).ok_or_else(unknown)?;
                graph.view(name, element, &shape, base, offset.unwrap_or_default().0)
            }
            (Some(_), Some(_)) => {
                return Err(Error::bad_input(
                    "a view has the kind of its base, and none of its own",
                ));
            }
        };
        if ids.insert(name, id).is_some() {
            return Err(Error::bad_input("another tensor has the same name"));
        }
        if self.output == Some(true) {
            graph.output(id);
        }
        if let Some(Whole(alignment)) = self.alignment {
            graph.align(id, alignment);
        }
        if let Some(memory) = self.memory {
            graph.keep_in(id, memory.into());
        }
        Ok(())
    }
}

impl OperatorItem {
    fn build(&self, ids: &Ids<'_>) -> Result<Operator> {
        let id = |name: &String| {
            let unknown = || Error::bad_input(format_args!("there is no tensor {}", quoted(name)));
            ids.get(name.as_str()).copied().ok_or_else(unknown)
        };
        let all = |names: &Option<Vec<String>>| {
            names.iter().flatten().map(id).collect::<Result<Vec<_>>>()
        };
        let mut operator =
            Operator::new(&self.name).reads(all(&self.inputs)?).writes(all(&self.outputs)?);
        for Pair { source, result } in self.in_place.iter().flatten() {
            operator = operator.in_place(id(source)?, id(result)?);
        }
        for OverlappingPair { input, output, distance } in self.overlapping.iter().flatten() {
            operator = operator.overlapping(id(input)?, id(output)?, distance.0);
        }
        Ok(all(&self.scratch)?.into_iter().fold(operator, Operator::scratch))
    }
}
