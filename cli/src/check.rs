//! Verifies a plan that someone else made.

use crate::collision::{Collision, first_collision};
use crate::error::{Error, Result, quoted};
use crate::input::Input;
use crate::options::Options;
use crate::read::{Source, Table};
use crate::replay::replay_limit;
use crate::target::{Libraries, Targets};
use crate::tflite::{Model, largest};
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
    /// For a model that the runtime can load: its whole arena, and the libraries that this is for.
    pub(crate) tensor_arena: Option<(u64, Libraries)>,
    /// The libraries that a model says that its overlaps are for.
    pub(crate) overlapped_for: Option<Libraries>,
    pub(crate) is_guarded: bool,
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

    /// For a model: the value for `kTensorArenaSize`.
    pub fn tensor_arena_size(&self) -> Option<u64> {
        self.tensor_arena.map(|(size, _)| size)
    }

    /// The bytes of main memory that the plan needs. For a model, these are the activations.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What the user should know about the input.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Input {
    /// [`Options::check`] with no other option than a capacity.
    ///
    /// # Errors
    /// As for that function.
    pub fn check(&self, capacity: Option<u64>) -> Result<Checked> {
        Options { capacity, ..Options::new() }.check(self)
    }
}

impl Options {
    /// Verifies the plan that `input` holds: a CSV with offsets, a JSON plan, or a model with an
    /// embedded plan. It allows for gaps and views, for the overlaps that a table states, and for
    /// those that the kernels named in a model permit. The options that matter are the capacity, the
    /// kernels and the word size.
    ///
    /// # Errors
    /// If it holds no plan. A plan that is wrong is a [`Checked`] that is not valid.
    pub fn check(&self, input: &Input) -> Result<Checked> {
        let capacity = self.capacity;
        let mut checked = Checked {
            size: 0,
            fast_size: 0,
            capacity,
            fault: None,
            is_model: false,
            tensor_arena: None,
            overlapped_for: None,
            is_guarded: false,
            warnings: input.warnings.clone(),
        };
        match &input.source {
            Source::Graph(_) => {
                return Err(Error::bad_input(
                    "this is a graph, which has no offsets to check; plan it",
                ));
            }
            Source::Table(table) => check_table(table, &mut checked)?,
            Source::Model(model) => check_model(model, self, &mut checked)?,
        }
        let needed = checked.tensor_arena_size().unwrap_or(checked.size);
        if let Some(capacity) = capacity.filter(|&capacity| needed > capacity) {
            let excess = format!("the plan needs {needed} bytes, but the capacity is {capacity}");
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
            first_collision(&table.entries, |entry| entry.memory == memory, &table.sharing)?;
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

fn check_model(model: &Model, options: &Options, checked: &mut Checked) -> Result<()> {
    let plan = model
        .embedded()?
        .ok_or_else(|| Error::bad_input("the model has no embedded plan to check; plan it"))?;
    let overlapped_for = model.contents.overlapped_for;
    if plan.unplaced > 0 {
        checked.warnings.push(format!(
            "the plan leaves {} of the activations for the runtime to place",
            plan.unplaced
        ));
    }
    if plan.fault.is_some() && overlapped_for.is_none() {
        checked
            .warnings
            .push("compilers for accelerators, such as Vela, overlap tensors on purpose".into());
    }
    (checked.size, checked.fault) = (plan.size, plan.fault.map(Fault::Overlap));
    if let (Some(named), Some(Libraries(Some(own)))) = (options.kernels, overlapped_for)
        && named != own
        && plan.overlap.is_some()
    {
        let fault = format!("its overlaps are for {own}, and give wrong results on {named}");
        checked.fault.get_or_insert(Fault::Other(fault));
    }
    match model.check_loadable() {
        Ok(()) => {
            let libraries = Libraries(options.kernels.or(overlapped_for.and_then(|it| it.0)));
            let targets = Targets { builds: libraries.builds(), word: options.word_size };
            checked.tensor_arena = Some((whole_arena(model, targets), libraries));
        }
        Err(error) if checked.capacity.is_some() => return Err(error),
        Err(error) => checked.warnings.push(error.to_string()),
    }
    (checked.is_model, checked.overlapped_for) = (true, overlapped_for);
    checked.is_guarded = model.is_guarded();
    Ok(())
}

/// What a model needs under its embedded plan, with the trials of its guard.
fn whole_arena(model: &Model, targets: Targets) -> u64 {
    let (timeline, offsets) = (&model.timeline, model.contents.embedded.as_deref());
    let mut footprints = model.footprints(timeline, offsets, targets, replay_limit());
    if let Some((offsets, libraries)) =
        offsets.zip(model.contents.overlapped_for).filter(|_| model.is_guarded())
    {
        let operators = model.overlapped_operators(timeline, offsets, libraries);
        model.guard(&operators, offsets, targets.word, &mut footprints);
    }
    largest(&footprints).to_reserve()
}
