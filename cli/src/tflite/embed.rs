//! Writes a plan into a model.

use super::front::Front;
use super::op::Op;
use super::parse::field::{metadata, model, subgraph};
use super::parse::is_named;
use super::table::{Flatbuffer, Table};
use super::{Embedded, KERNELS_METADATA, Model, PLAN_METADATA, RUNTIME_ALIGNMENT};
use crate::error::{Error, Result};
use crate::target::Kernels;

/// What a rewritten model says.
#[derive(Debug)]
pub(crate) struct Rewrite {
    /// For each tensor, or `None` where the runtime chooses.
    pub(crate) offsets: Vec<Option<u64>>,
    /// A new order for the operators of the main subgraph.
    pub(crate) order: Option<Vec<usize>>,
    pub(crate) kernels: Option<Kernels>,
}

fn refuse(cause: impl std::fmt::Display) -> Error {
    Error::refused(format_args!("the model is not rewritten: {cause}"))
}

impl Model {
    /// Whether the `embedded` plan has to stay. One that overlaps was made with knowledge that we
    /// lack, unless it is one of ours and we are asked to plan for `kernels` again.
    pub(crate) fn must_keep(&self, embedded: &Embedded, kernels: Option<Kernels>) -> bool {
        embedded.overlap.is_some() && self.contents.kernels.and(kernels).is_none()
    }

    /// Refuses a model that no plan for `kernels` can be written into.
    pub(crate) fn check_rewritable(
        &self,
        embedded: Option<&Embedded>,
        kernels: Option<Kernels>,
        allows_branches: bool,
    ) -> Result<()> {
        if let Some(overlap) = embedded
            .filter(|plan| self.must_keep(plan, kernels))
            .and_then(|plan| plan.overlap.as_ref())
        {
            return Err(refuse(match self.contents.kernels {
                Some(kernels) => {
                    format!("it is planned for --kernels {kernels}; give that option again")
                }
                None => format!("its embedded plan overlaps on purpose ({overlap})"),
            }));
        }
        if let Some(data) = &self.contents.outside {
            return Err(refuse(format_args!("it has data outside the flatbuffer: {data}")));
        }
        if let Some(doubt) = &self.doubt {
            return Err(refuse(format_args!("its results could change, since {doubt}")));
        }
        let has_branches =
            self.contents.nodes().any(|node| matches!(node.op(), Some(Op::IF | Op::WHILE)));
        if let Some(callee) = self.planned_callee().filter(|_| has_branches && !allows_branches) {
            return Err(refuse(format_args!(
                "{callee} has activations, which TFLite Micro misplaced until March 2023; if yours is newer, give --rewrite-subgraphs"
            )));
        }
        let file = Flatbuffer::new(&self.bytes);
        match file.root()?.field_from(model::COUNT)? {
            Some(number) => Err(refuse(format_args!(
                "its root has field {number}, which this release does not know"
            ))),
            None => Ok(()),
        }
    }

    /// An embedded plan that gives the timeline's entries these offsets, as far as that is safe.
    pub(crate) fn tensor_offsets(&self, entry_offsets: &[u64]) -> Vec<Option<u64>> {
        let mut offsets = vec![None; self.contents.tensors.len()];
        for (&tensor, &offset) in self.timeline.tensors.iter().zip(entry_offsets) {
            offsets[tensor] = Some(offset);
        }
        // The runtime looks up a variable of any subgraph by its index within that subgraph. If it
        // finds another tensor's offset there, it gives the variable no memory at all.
        for subgraph in &self.contents.subgraphs {
            for (local, tensor) in
                self.contents.tensors[subgraph.tensors.clone()].iter().enumerate()
            {
                if tensor.is_variable {
                    offsets[local] = None;
                }
            }
        }
        offsets
    }

    pub(crate) fn rewritten(&self, rewrite: &Rewrite) -> Result<Vec<u8>> {
        let Rewrite { offsets, order, kernels } = rewrite;
        if self.contents.embedded.as_ref() == Some(offsets)
            && order.is_none()
            && self.contents.kernels == *kernels
        {
            return Ok(self.bytes.clone());
        }
        for (entry, &tensor) in self.timeline.entries.iter().zip(&self.timeline.tensors) {
            let offset = offsets[tensor].unwrap_or(0);
            if offset.saturating_add(entry.size) > i32::MAX as u64 {
                return Err(refuse(format_args!(
                    "{} would need an offset past i32",
                    entry.mention()
                )));
            }
            if offset % RUNTIME_ALIGNMENT != 0 {
                return Err(refuse("TFLite Micro needs an alignment that is a multiple of 16"));
            }
        }
        let header = [1, self.contents.subgraphs.len() as i32, offsets.len() as i32];
        let offsets = offsets.iter().map(|offset| offset.map_or(-1, |offset| offset as i32));
        let plan = header.into_iter().chain(offsets).flat_map(i32::to_le_bytes).collect();
        let mut added = vec![(PLAN_METADATA, plan)];
        added.extend(kernels.map(|kernels| (KERNELS_METADATA, kernels.to_string().into_bytes())));

        let file = Flatbuffer::new(&self.bytes);
        let mut bytes = new_front(file.root()?, &added, order.as_deref())?;
        if bytes.len() + self.bytes.len() > i32::MAX as usize {
            return Err(refuse("it would pass 2 GiB, the limit of FlatBuffers"));
        }
        bytes.extend_from_slice(&self.bytes);
        Ok(bytes)
    }
}

/// What goes before the old file, whose root is `old`. `added` has the new metadata, by name.
fn new_front(
    old: Table<'_>,
    added: &[(&str, Vec<u8>)],
    order: Option<&[usize]>,
) -> Result<Vec<u8>> {
    let mut front = Front::new();
    let mut replaced = vec![model::VERSION, model::BUFFERS, model::METADATA];
    replaced.extend(order.map(|_| model::SUBGRAPHS));
    let root = copy_table(&mut front, 0, old, model::COUNT, &replaced)?;
    front.set(root(model::VERSION), old.index(model::VERSION)?);
    if let Some(order) = order {
        reorder(&mut front, root(model::SUBGRAPHS), old, order)?;
    }

    let old_buffers = positions(old, model::BUFFERS)?;
    let mut old_entries = Vec::new();
    for entry in old.tables(model::METADATA)? {
        let entry = entry?;
        let is_ours = is_named(entry, PLAN_METADATA)? || is_named(entry, KERNELS_METADATA)?;
        old_entries.extend((!is_ours).then_some(entry.position));
    }
    // Buffer 0 stands for "no data", so ours must not be the first.
    let first_buffer = old_buffers.len().max(1);
    let buffers =
        copy_list(&mut front, root(model::BUFFERS), &old_buffers, first_buffer + added.len());
    let entries =
        copy_list(&mut front, root(model::METADATA), &old_entries, old_entries.len() + added.len());
    if old_buffers.is_empty() {
        _ = front.table(buffers(0), &[]);
    }
    for (index, (name, data)) in added.iter().enumerate() {
        let entry = front.table(entries(old_entries.len() + index), &[true, true]);
        front.set(entry(metadata::BUFFER), first_buffer + index);
        front.data(entry(metadata::NAME), name.as_bytes());
        let buffer = front.table(buffers(first_buffer + index), &[true]);
        front.data(buffer(0), data);
    }
    Ok(front.finish())
}

/// Writes a list of subgraphs at `link`, in which the first has its operators in `order`.
fn reorder(front: &mut Front, link: usize, root: Table<'_>, order: &[usize]) -> Result<()> {
    let old = root.tables(model::SUBGRAPHS)?.collect::<Result<Vec<_>>>()?;
    let subgraphs = front.list(link, old.len());
    (1..old.len()).for_each(|index| front.link_to_old(subgraphs(index), old[index].position));

    let replaced = [subgraph::OPERATORS, subgraph::DEBUG_METADATA];
    let main = copy_table(front, subgraphs(0), old[0], subgraph::COUNT, &replaced)?;
    front.set(
        main(subgraph::DEBUG_METADATA),
        old[0].integer(subgraph::DEBUG_METADATA, -1)? as u32 as usize,
    );
    let operators = positions(old[0], subgraph::OPERATORS)?;
    let operators: Vec<_> = order.iter().map(|&index| operators[index]).collect();
    _ = copy_list(front, main(subgraph::OPERATORS), &operators, operators.len());
    Ok(())
}

/// Where the tables of a list stand in the old file.
fn positions(table: Table<'_>, number: u16) -> Result<Vec<usize>> {
    table.tables(number)?.map(|table| Ok(table?.position)).collect()
}

/// Writes a table of `count` fields. The caller fills the `replaced` ones. The others are offsets,
/// which point where those of `old` do.
fn copy_table(
    front: &mut Front,
    link: usize,
    old: Table<'_>,
    count: u16,
    replaced: &[u16],
) -> Result<impl Fn(u16) -> usize + use<>> {
    let target = |number| if replaced.contains(&number) { Ok(None) } else { old.target(number) };
    let targets = (0..count).map(target).collect::<Result<Vec<_>>>()?;
    let is_present = |number| replaced.contains(&number) || targets[usize::from(number)].is_some();
    let table = front.table(link, &(0..count).map(is_present).collect::<Vec<_>>());
    for (number, target) in (0..).zip(targets) {
        target.into_iter().for_each(|target| front.link_to_old(table(number), target));
    }
    Ok(table)
}

/// Writes a list of `count` tables that starts with the `old` ones.
fn copy_list(
    front: &mut Front,
    link: usize,
    old: &[usize],
    count: usize,
) -> impl Fn(usize) -> usize + use<> {
    let list = front.list(link, count);
    old.iter().enumerate().for_each(|(index, &target)| front.link_to_old(list(index), target));
    list
}
