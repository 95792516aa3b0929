//! Runs a model's heavy layers in horizontal strips, with stock operators on the same weights.
//!
//! A *stage* is a run of operators that work row by row. For each strip its inputs are cut, its
//! operators are repeated, and the pieces of its results are joined. So the tensors within a stage
//! never exist whole. Rows that two strips both need are computed twice.

mod apply;
mod cost;
mod route;
mod rows;
mod stage;

pub(crate) use apply::Split;
pub(crate) use route::Route;

use super::Model;
use super::contents::INT16;
use super::distance::distances;
use super::footprint::most_scratch;
use super::op::Op;
use super::persistent::copied_operator;
use crate::effort::Effort;
use crate::sharing::{Sharing, Span};
use crate::target::{Libraries, Targets};
use rows::RowOperator;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

/// Below this many bytes and multiply-adds in a model, no sum of them over a split can overflow.
const MAX_TOTAL: u64 = 1 << 48;

#[derive(Clone, Copy)]
pub(crate) struct SplitSettings {
    pub(crate) targets: Targets,
    /// What sizes and offsets are multiples of.
    pub(crate) unit: u64,
    /// The libraries whose kernels may write over their inputs.
    pub(crate) overlaps: Option<Libraries>,
    /// The most multiply-adds to add, as a percentage of the model's.
    pub(crate) extra_work: f64,
}

/// What the search needs to know of a model's main subgraph.
pub(crate) struct Splitter<'m> {
    model: &'m Model,
    settings: SplitSettings,
    most_work: u64,

    // For each tensor.
    makers: Vec<Option<usize>>,
    /// The operators during which it is live. An output lives one further than the last.
    lives: Vec<Range<usize>>,

    // For each operator.
    row_operators: Vec<Option<RowOperator>>,
    /// The bytes that are live while it runs as it is, with its scratch.
    plain: Vec<u64>,
    /// The bytes that are live just before it. There is one more, for the end.
    crossing: Vec<u64>,
    /// What a copy of it adds to the tail.
    persistent: Vec<u64>,
    /// Its multiply-adds.
    work: Vec<u64>,
    /// The inputs that it may write over.
    overlapped: Vec<Vec<usize>>,
    /// By operator and rows of input.
    scratch: RefCell<HashMap<(usize, u64), u64>>,
}

impl<'m> Splitter<'m> {
    /// `None` if the model has other steps than its main subgraph's, or reuses a tensor.
    pub(crate) fn new(model: &'m Model, settings: SplitSettings) -> Option<Self> {
        let (contents, timeline, targets) = (&model.contents, &model.timeline, settings.targets);
        let (main, writes) = (&contents.subgraphs[0], contents.writes());
        let count = main.operators.len();
        let nodes = || (0..count).map(|index| contents.node(0, index));
        let work: Vec<_> = nodes().map(|node| rows::multiply_adds(node).unwrap_or(0)).collect();
        let sizes = timeline.entries.iter().map(|entry| entry.size.saturating_add(settings.unit));
        if model.planned_callee().is_some()
            || timeline.tensors.iter().any(|&tensor| writes[tensor] > 1)
            || sizes.chain(work.iter().copied()).fold(0, u64::saturating_add) > MAX_TOTAL
        {
            return None;
        }

        let (mut makers, mut lives) = (vec![None; writes.len()], vec![0..0; writes.len()]);
        for (index, operator) in main.operators.iter().enumerate() {
            operator
                .outputs
                .iter()
                .chain(&operator.intermediates)
                .for_each(|&it| makers[it] = Some(index));
        }
        let mut spans = Vec::new();
        for (entry, &tensor) in timeline.entries.iter().zip(&timeline.tensors) {
            lives[tensor] =
                entry.lifetime.start.max(0) as usize..entry.lifetime.end.max(0) as usize;
            spans.push(Span {
                steps: lives[tensor].clone(),
                size: entry.size.next_multiple_of(settings.unit),
            });
        }
        main.outputs.iter().for_each(|&tensor| lives[tensor].end = count + 1);
        let mut crossing = vec![0; count + 1];
        for (span, &tensor) in spans.iter().zip(&timeline.tensors) {
            let after_maker = makers[tensor].map_or(0, |maker| maker + 1);
            (after_maker..lives[tensor].end).for_each(|index| crossing[index] += span.size);
        }
        let overlaps = settings.overlaps.map(|libraries| timeline.overlaps(contents, libraries));
        let mut plain =
            Sharing { overlaps: overlaps.unwrap_or_default(), views: model.views(timeline) }
                .loads(&spans);
        plain.resize(count, 0);
        plain.iter_mut().zip(nodes()).for_each(|(load, node)| *load += most_scratch(node, targets));

        let overlapped = |node| {
            let allowed =
                settings.overlaps.into_iter().flat_map(|libraries| distances(node, libraries));
            allowed.map(|(tensor, _)| tensor).collect()
        };
        let extra = work.iter().sum::<u64>() as f64 * settings.extra_work / 100.0;
        Some(Self {
            model,
            settings,
            most_work: (extra as u64).min(MAX_TOTAL),
            makers,
            lives,
            row_operators: nodes().map(|node| RowOperator::of(model, node)).collect(),
            plain,
            crossing,
            persistent: nodes().map(|node| targets.most(|it| copied_operator(node, it))).collect(),
            work,
            overlapped: nodes().map(overlapped).collect(),
            scratch: RefCell::default(),
        })
    }

    fn height(&self, tensor: usize) -> u64 {
        self.model.contents.tensors[tensor].shape[1] as u64
    }

    fn row_bytes(&self, tensor: usize) -> u64 {
        self.model.contents.tensors[tensor].bytes() / self.height(tensor)
    }

    fn element_bytes(&self, tensor: usize) -> u64 {
        self.model.contents.tensors[tensor].element().map_or(1, |(bytes, _)| bytes)
    }

    /// The operator that takes rows of a tensor. `GATHER` copies a row at a time, and so is several
    /// times as fast as `STRIDED_SLICE`, but it has no kernel for int16.
    fn cutter(&self, tensor: usize) -> Op {
        match self.model.contents.tensors[tensor].type_code {
            INT16 => Op::STRIDED_SLICE,
            _ => Op::GATHER,
        }
    }
}
