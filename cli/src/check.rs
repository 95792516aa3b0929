//! Verifies a plan that someone else made.

use crate::entry::{Entry, buffer, explain, signed_time};
use crate::error::{Error, Result, quoted};
use crate::input::{Input, Source, Table};
use crate::tflite::{Model, RUNTIME_ALIGNMENT};
use serde::Serialize;
use std::fmt;
use std::ops::ControlFlow;
use tensorheap::arena::Memory;
use tensorheap::plan::{self, Violation};

/// The result of [`Input::check`]. It displays as the command's report.
#[derive(Debug)]
pub struct Checked {
    pub(crate) size: u64,
    pub(crate) fast_size: u64,
    pub(crate) capacity: Option<u64>,
    pub(crate) fault: Option<Fault>,
    pub(crate) is_model: bool,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Fault {
    Overlap(Overlap),
    Other(String),
}

/// The earliest time at which two buffers share a byte.
#[derive(Debug, Serialize)]
pub(crate) struct Overlap {
    ids: [Box<str>; 2],
    time: i64,
    offset: u64,
    #[serde(skip)]
    mentions: [String; 2],
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mentions: [first, second], time, offset, .. } = self;
        write!(f, "{first} and {second} both hold byte {offset} at step {time}")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlap(overlap) => overlap.fmt(f),
            Self::Other(text) => f.write_str(text),
        }
    }
}

impl Checked {
    /// Whether the plan is right, and fits the capacity if one was given.
    pub fn is_valid(&self) -> bool {
        self.fault.is_none()
    }

    /// The bytes of main memory that the plan needs.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What the user should know about the input.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Input {
    /// Verifies the plan that this input holds: a CSV with offsets, a JSON plan, or a model with an
    /// embedded plan. Gaps are honoured.
    ///
    /// # Errors
    /// If it holds no plan. A plan that is wrong is a [`Checked`] that is not valid.
    pub fn check(&self, capacity: Option<u64>) -> Result<Checked> {
        let mut checked = Checked {
            size: 0,
            fast_size: 0,
            capacity,
            fault: None,
            is_model: false,
            warnings: self.warnings.clone(),
        };
        match &self.source {
            Source::Graph(_) => {
                return Err(Error::bad_input(
                    "this is a graph, which has no offsets to check; plan it",
                ));
            }
            Source::Table(table) => check_table(table, &mut checked)?,
            Source::Model(model) => {
                let plan = embedded(model)?.ok_or_else(|| {
                    Error::bad_input("the model has no embedded plan to check; plan it")
                })?;
                if plan.unplaced > 0 {
                    let count = plan.unplaced;
                    checked.warnings.push(format!(
                        "the plan leaves {count} of the activations for the runtime to place"
                    ));
                }
                if plan.overlap.is_some() {
                    checked.warnings.push(
                        "compilers for accelerators, such as Vela, overlap tensors on purpose"
                            .into(),
                    );
                }
                (checked.size, checked.fault, checked.is_model) =
                    (plan.size, plan.overlap.map(Fault::Overlap), true);
            }
        }
        if let Some(capacity) = capacity.filter(|&capacity| checked.size > capacity) {
            let excess =
                format!("the plan needs {} bytes, but the capacity is {capacity}", checked.size);
            checked.fault.get_or_insert(Fault::Other(excess));
        }
        Ok(checked)
    }
}

fn check_table(table: &Table, checked: &mut Checked) -> Result<()> {
    if let Some(entry) = table.entries.iter().find(|entry| entry.offset.is_none()) {
        return Err(Error::bad_input(format_args!(
            "{} has no offset, so this is not a plan",
            entry.mention()
        )));
    }
    let mut faults = Vec::new();
    for (memory, size) in
        [(Memory::Main, &mut checked.size), (Memory::Fast, &mut checked.fast_size)]
    {
        let entries: Vec<_> = table.entries.iter().filter(|entry| entry.memory == memory).collect();
        let needed = top(&entries, 1)?;
        faults.extend(first_overlap(&entries)?.map(Fault::Overlap));
        *size = table.claims.size(memory).unwrap_or(needed);
        if *size < needed {
            faults.push(Fault::Other(format!(
                "the plan states {size} bytes of {memory} memory, but needs {needed}"
            )));
            *size = needed;
        }
    }
    let misaligned = table
        .entries
        .iter()
        .find(|entry| entry.offset.is_some_and(|offset| offset % entry.alignment != 0));
    faults.extend(misaligned.map(|entry| {
        Fault::Other(format!(
            "the offset of {} is not a multiple of its alignment, {}",
            entry.mention(),
            entry.alignment
        ))
    }));
    let stray = table.claims.stray_tensor(&table.entries);
    faults.extend(stray.map(|name| {
        Fault::Other(format!("tensor {} does not lie within its buffer", quoted(name)))
    }));
    checked.fault = faults.into_iter().next();
    Ok(())
}

/// The highest end among the entries that have offsets, with sizes rounded up to `unit`.
fn top(entries: &[&Entry], unit: u64) -> Result<u64> {
    entries.iter().try_fold(0, |top: u64, entry| {
        let Some(offset) = entry.offset else { return Ok(top) };
        let end =
            entry.size.checked_next_multiple_of(unit).and_then(|size| size.checked_add(offset));
        let overflow =
            || Error::bad_input(format_args!("the end of {} overflows 64 bits", entry.mention()));
        end.map(|end| top.max(end)).ok_or_else(overflow)
    })
}

/// The first overlap among the entries that have offsets, whose [`top`] does not overflow.
fn first_overlap(entries: &[&Entry]) -> Result<Option<Overlap>> {
    let (mut owners, mut buffers, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for &entry in entries {
        let Some(offset) = entry.offset else { continue };
        for (time, bytes) in entry.pieces() {
            owners.push(entry);
            buffers.push(buffer(&time, bytes.end - bytes.start));
            offsets.push(offset + bytes.start);
        }
    }
    match plan::check(&buffers, &offsets) {
        Ok(_) => Ok(None),
        Err(Violation::Overlap { first, second, time, offset }) => {
            let pair = [owners[first], owners[second]];
            let (ids, mentions) = (pair.map(|entry| entry.id.clone()), pair.map(Entry::mention));
            Ok(Some(Overlap { ids, mentions, time: signed_time(time), offset }))
        }
        Err(other) => Err(Error::bad_input(other)),
    }
}

/// A plan that a model has already.
#[derive(Debug, Serialize)]
pub(crate) struct Embedded {
    /// What the runtime needs for activations under it.
    pub(crate) size: u64,
    /// How many activations it leaves to the runtime.
    pub(crate) unplaced: usize,
    pub(crate) overlap: Option<Overlap>,
}

pub(crate) fn embedded(model: &Model) -> Result<Option<Embedded>> {
    let Some(entries) = model.embedded_entries() else { return Ok(None) };
    let all: Vec<_> = entries.iter().collect();
    let (mut size, overlap) = (top(&all, RUNTIME_ALIGNMENT)?, first_overlap(&all)?);
    let unplaced = entries.iter().filter(|entry| entry.offset.is_none()).count();
    if unplaced > 0 {
        size = size_with_unplaced(&entries, size)?;
    }
    Ok(Some(Embedded { size, unplaced, overlap }))
}

/// The size once the runtime has put the other tensors around the placed ones, which reach `top`.
fn size_with_unplaced(entries: &[Entry], top: u64) -> Result<u64> {
    let buffers: Vec<_> =
        entries.iter().map(|entry| entry.rounded(RUNTIME_ALIGNMENT)).collect::<Result<_>>()?;
    if let Ok(Some(size)) = greedy_size(&buffers, || ControlFlow::Continue(())) {
        return Ok(size);
    }
    // The rule cannot be replayed around pins that overlap. Stacking the others on top is safe.
    let unplaced = |index: &usize| entries[*index].offset.is_none();
    (0..entries.len()).filter(unplaced).try_fold(top, |size, index| {
        let overflow = || explain(plan::Error::Overflow { buffer: index }, |index| &entries[index]);
        size.checked_add(buffers[index].size()).ok_or_else(overflow)
    })
}

/// The size under TFLite Micro's rule, unless that takes seconds or `keep_going` breaks.
pub(crate) fn greedy_size(
    buffers: &[plan::Buffer],
    mut keep_going: impl FnMut() -> ControlFlow<()>,
) -> Result<Option<u64>, plan::Error> {
    // A call comes after about a millisecond's work.
    let mut calls_left = 2000;
    plan::tflite_micro_size(buffers, || {
        calls_left -= 1;
        if calls_left > 0 { keep_going() } else { ControlFlow::Break(()) }
    })
}
