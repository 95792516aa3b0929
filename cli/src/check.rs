//! Verifies a plan that someone else made.

use crate::collision::{Collision, first_collision};
use crate::error::{Error, Result, quoted};
use crate::input::Input;
use crate::read::{Source, Table};
use crate::replay::replay_limit;
use crate::target::{Kernels, Target, WordSize};
use crate::tflite::Model;
use std::fmt;
use tensorheap::arena::Memory;

/// The result of [`Input::check`]. It displays as the command's report.
#[derive(Debug)]
pub struct Checked {
    pub(crate) size: u64,
    pub(crate) fast_size: u64,
    pub(crate) capacity: Option<u64>,
    pub(crate) fault: Option<Fault>,
    pub(crate) is_model: bool,
    /// The library that a model says that its plan is for.
    pub(crate) kernels: Option<Kernels>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Fault {
    Overlap(Collision),
    Other(String),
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
    /// embedded plan. It allows for gaps, for the overlaps that a table states, and for those that
    /// the kernels named in a model permit.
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
            kernels: None,
            warnings: self.warnings.clone(),
        };
        match &self.source {
            Source::Graph(_) => {
                return Err(Error::bad_input(
                    "this is a graph, which has no offsets to check; plan it",
                ));
            }
            Source::Table(table) => check_table(table, &mut checked)?,
            Source::Model(model) => check_model(model, &mut checked)?,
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
        let mut entries = table.entries.iter().filter(|entry| entry.memory == memory);
        let needed = entries.try_fold(0, |top, entry| entry.end().map(|end| end.max(top)))?;
        let collision =
            first_collision(&table.entries, |entry| entry.memory == memory, &table.overlaps)?;
        faults.extend(collision.map(Fault::Overlap));
        *size = table.stated.size(memory).unwrap_or(needed);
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
    let stray = table.stated.stray_tensor(&table.entries);
    faults.extend(stray.map(|name| {
        Fault::Other(format!("tensor {} does not lie within its buffer", quoted(name)))
    }));
    checked.fault = faults.into_iter().next();
    Ok(())
}

fn check_model(model: &Model, checked: &mut Checked) -> Result<()> {
    let plan = model
        .embedded()?
        .ok_or_else(|| Error::bad_input("the model has no embedded plan to check; plan it"))?;
    let kernels = model.contents.kernels;
    if plan.unplaced > 0 {
        checked.warnings.push(format!(
            "the plan leaves {} of the activations for the runtime to place",
            plan.unplaced
        ));
    }
    if plan.fault.is_some() && kernels.is_none() {
        checked
            .warnings
            .push("compilers for accelerators, such as Vela, overlap tensors on purpose".into());
    }
    if checked.capacity.is_some() {
        let footprints = kernels.unwrap_or(Kernels::Reference).builds().iter().map(|&build| {
            let target = Target { build, word: WordSize::default() };
            model.footprint(
                &model.timeline,
                model.contents.embedded.as_deref(),
                target,
                replay_limit(),
            )
        });
        let largest = footprints.max_by_key(|footprint| footprint.to_reserve());
        checked.warnings.extend(largest.and_then(|it| it.capacity_warning(checked.capacity)));
    }
    (checked.size, checked.fault) = (plan.size, plan.fault.map(Fault::Overlap));
    (checked.is_model, checked.kernels) = (true, kernels);
    Ok(())
}
