//! A new main subgraph for a model, in terms of the old one. Passes make drafts.
//!
//! A tensor that stays keeps its index, since signatures and metadata refer to tensors by index.

use super::Model;
use super::op::Op;
use crate::error::Result;
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub(super) tensors: Vec<Tensor>,
    pub(super) operators: Vec<Operator>,
    /// The indices of tensors that nothing names any more.
    vacant: Vec<usize>,
    /// The index of each constant that has been added.
    constants: HashMap<(Vec<i32>, Vec<i32>), usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Tensor {
    Old(usize),
    /// An activation with the type and quantisation of an old one.
    Like {
        old: usize,
        shape: Vec<i32>,
        name: String,
    },
    Integers {
        shape: Vec<i32>,
        values: Vec<i32>,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Operator {
    pub(super) action: Action,
    pub(super) inputs: Vec<Option<usize>>,
    pub(super) outputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Old(usize),
    /// What an old operator does, on other operands. `pads` makes a convolution pad its input.
    Like {
        old: usize,
        pads: bool,
    },
    /// `GATHER`, `STRIDED_SLICE` or `CONCATENATION`, along the rows of an image.
    OnRows(Op),
}

impl Draft {
    /// The main subgraph as it is.
    pub(crate) fn of(model: &Model) -> Self {
        let main = &model.contents.subgraphs[0];
        let operators = main.operators.iter().enumerate().map(|(index, operator)| Operator {
            action: Action::Old(index),
            inputs: operator.inputs.clone(),
            outputs: operator.outputs.clone(),
        });
        Self {
            tensors: main.tensors.clone().map(Tensor::Old).collect(),
            operators: operators.collect(),
            vacant: Vec::new(),
            constants: HashMap::new(),
        }
    }

    /// The model that this draft makes of `old`. Its operators and tensors have the draft's indices.
    pub(crate) fn model(&self, old: &Model) -> Result<Model> {
        let rewrite = super::Rewrite { draft: Some(self.clone()), ..Default::default() };
        Model::read(old.rewritten(&rewrite)?, &mut Vec::new())
    }

    /// Gives up a tensor that nothing names any more. Until its index is used again it is a
    /// constant, because the runtime would find room for an activation.
    pub(super) fn vacate(&mut self, index: usize) {
        self.tensors[index] = Tensor::Integers { shape: vec![1], values: vec![0] };
        self.vacant.push(index);
    }

    pub(super) fn add(&mut self, tensor: Tensor) -> usize {
        let Some(index) = self.vacant.pop() else {
            self.tensors.push(tensor);
            return self.tensors.len() - 1;
        };
        self.tensors[index] = tensor;
        index
    }

    pub(super) fn constant(&mut self, shape: Vec<i32>, values: Vec<i32>) -> usize {
        let key = (shape.clone(), values.clone());
        let known = self.constants.get(&key).copied();
        let index = known.unwrap_or_else(|| self.add(Tensor::Integers { shape, values }));
        self.constants.insert(key, index);
        index
    }
}

impl Tensor {
    /// An activation like this one, which is not one of the added constants.
    pub(super) fn reshaped(&self, shape: Vec<i32>, name: String) -> Self {
        match *self {
            Self::Old(old) | Self::Like { old, .. } => Self::Like { old, shape, name },
            Self::Integers { .. } => unreachable!("a constant is never cut"),
        }
    }
}

impl Operator {
    /// What this one does, on other operands.
    pub(super) fn on(&self, inputs: Vec<Option<usize>>, output: usize) -> Self {
        let action = match self.action {
            Action::Old(old) => Action::Like { old, pads: false },
            action => action,
        };
        Self { action, inputs, outputs: vec![output] }
    }

    /// The index of the old operator that it comes from.
    pub(super) fn origin(&self) -> Option<usize> {
        match self.action {
            Action::Old(old) | Action::Like { old, .. } => Some(old),
            Action::OnRows(_) => None,
        }
    }
}
