//! Random graphs with every feature, run in their arenas and with a buffer for each tensor.

use proptest::prelude::*;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use tensorheap::arena::ElementType::U8;
use tensorheap::arena::{Arena, ArenaError, Memory, Plan, TensorId};
use tensorheap::graph::{Graph, GraphError, Operator};
use tensorheap::plan::{Budget, Planner};

/// A graph, and beside it each tensor's buffer and bytes, and each operator's operands.
#[derive(Default)]
struct Model {
    graph: Graph,
    places: Vec<(usize, Range<usize>)>,
    /// The tensors that have a value by now.
    readable: Vec<TensorId>,
    outputs: Vec<TensorId>,
    operators: Vec<Operands>,
}

struct Operands {
    reads: Vec<TensorId>,
    source: Option<TensorId>,
    result: TensorId,
}

impl Model {
    fn whole(&mut self, id: TensorId, size: usize) -> TensorId {
        self.places.push((id.index(), 0..size));
        id
    }

    fn tensor(&mut self, size: usize) -> TensorId {
        let id = self.graph.tensor("tensor", U8, &[size]);
        self.whole(id, size)
    }

    fn view(&mut self, base: TensorId, bytes: Range<usize>) -> TensorId {
        let (buffer, Range { start, .. }) = self.places[base.index()];
        self.places.push((buffer, start + bytes.start..start + bytes.end));
        self.graph.view("view", U8, &[bytes.len()], base, bytes.start)
    }

    fn size(&self, id: TensorId) -> usize {
        self.places[id.index()].1.len()
    }

    fn operator(
        &mut self,
        reads: &[TensorId],
        source: Option<TensorId>,
        result: TensorId,
        scratch: usize,
    ) {
        let operator = Operator::new("op").reads(reads.to_vec()).scratch(self.tensor(scratch));
        self.graph.operator(match source {
            Some(source) => operator.in_place(source, result),
            None => operator.writes([result]),
        });
        self.operators.push(Operands { reads: reads.to_vec(), source, result });
    }

    fn extend(&mut self, state: TensorId, action: u8, picks: [usize; 3], size: usize) {
        let [a, b, _] = picks.map(|pick| self.readable[pick % self.readable.len()]);
        let made = match action {
            0 | 1 => {
                let result = self.tensor(size);
                self.operator(&[a, b], None, result, size / 2);
                result
            }
            2..=4 => {
                let result = self.tensor(self.size(a));
                self.operator(&[b][..usize::from(action == 4)], Some(a), result, 0);
                result
            }
            5 => {
                let start = picks[2] % (self.size(a) + 1);
                self.view(a, start..self.size(a).min(start + size))
            }
            6 => {
                let (joined, cut) = (self.tensor(self.size(a) + size), self.size(a));
                let (head, tail) = (self.view(joined, 0..cut), self.view(joined, cut..cut + size));
                self.operator(&[], Some(a), head, 0);
                self.operator(&[b, head], None, tail, 0);
                joined
            }
            7 if self.places[a.index()].0 != state.index() => {
                return self.operator(&[a], (size < 20).then_some(state), state, size);
            }
            8 => return self.graph.keep_in(a, if size < 10 { Memory::Fast } else { Memory::Main }),
            _ => {
                self.graph.output(a);
                return self.outputs.push(a);
            }
        };
        self.readable.push(made);
    }

    /// Runs the operators in the order given, each whole tensor in its own buffer.
    fn run(&self, buffers: &mut [Vec<u8>]) {
        for (index, Operands { reads, source, result }) in self.operators.iter().enumerate() {
            let inputs: Vec<_> = reads.iter().map(|&id| self.value(buffers, id)).collect();
            let mut value =
                source.map_or(vec![0; self.size(*result)], |id| self.value(buffers, id));
            kernel(index, &inputs, &mut value);
            let (buffer, bytes) = self.places[result.index()].clone();
            buffers[buffer][bytes].copy_from_slice(&value);
        }
    }

    fn value(&self, buffers: &[Vec<u8>], id: TensorId) -> Vec<u8> {
        let (buffer, bytes) = self.places[id.index()].clone();
        buffers[buffer][bytes].to_vec()
    }
}

/// Makes every byte of `value` depend on all that it is given.
fn kernel(operator: usize, inputs: &[Vec<u8>], value: &mut [u8]) {
    let mut hasher = DefaultHasher::new();
    (operator, inputs, &*value).hash(&mut hasher);
    for byte in value {
        hasher.write_u8(1);
        *byte = hasher.finish() as u8;
    }
}

fn run(arena: &mut Arena<'_>) -> Result<(), ArenaError> {
    arena.run(|mut step| {
        step.scratch::<u8>(0)?.fill(0xee);
        let value = match step.in_place::<u8>(0) {
            Ok(value) => value,
            Err(_) => step.output::<u8>(0).map(|value| (value.fill(0), value).1)?,
        };
        let inputs: Vec<_> =
            (0..).map_while(|at| step.input::<u8>(at).ok().map(Vec::from)).collect();
        kernel(step.operator().index(), &inputs, value);
        Ok(())
    })
}

/// Builds the graph that `actions` describe, and runs it both ways.
pub fn check(
    actions: Vec<(u8, [usize; 3], usize)>,
    alignment: usize,
    fast: usize,
    reorder: bool,
) -> Result<(), TestCaseError> {
    let mut model = Model::default();
    let (x, state) = (model.graph.input("x", U8, &[24]), model.graph.state("state", U8, &[8]));
    model.readable = vec![model.whole(x, 24), model.whole(state, 8)];
    for (action, picks, size) in actions {
        model.extend(state, action, picks, size);
    }
    model.outputs.extend([state, *model.readable.last().unwrap()]);
    model.outputs.iter().for_each(|&id| model.graph.output(id));
    model.graph.set_alignment(alignment);
    model.graph.set_fast_memory(fast);
    model.graph.set_reordering(reorder);

    let schedule = match model.graph.schedule() {
        Err(GraphError::FastMemoryFull { needed, .. }) if needed > fast as u64 => return Ok(()),
        schedule => schedule?,
    };
    let found = Planner::new().with_budget(Budget::GREEDY).plan(schedule.buffers(Memory::Main))?;
    let plan = schedule.place(found.offsets())?;
    let plan = Plan::try_new(plan.arena_plan().tensors(), plan.arena_plan().steps())?;
    prop_assert_eq!(plan.size(Memory::Main) as u64, found.size());
    prop_assert!(plan.size(Memory::Fast) <= fast);

    let mut buffers: Vec<_> = model.places.iter().map(|(_, bytes)| vec![0; bytes.len()]).collect();
    let [mut main, mut fast] =
        [Memory::Main, Memory::Fast].map(|memory| vec![0xaa; plan.size(memory) + 15]);
    let mut arena = Arena::with_fast_memory(plan, &mut main, &mut fast)?;
    for round in 1..=2 {
        buffers[x.index()].fill(round);
        arena.input::<u8>(x)?.fill(round);
        model.run(&mut buffers);
        run(&mut arena)?;
        for &id in &model.outputs {
            prop_assert_eq!(arena.output::<u8>(id)?, model.value(&buffers, id));
        }
    }
    Ok(())
}
