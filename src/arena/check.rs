//! The proof that a plan is right. It runs in `const` evaluation, so it cannot allocate.

use super::{Fault, InvalidPlan, Step, Tensor, TensorId, each};

type Checked = Result<(), InvalidPlan>;

/// `?`, which a `const fn` may not use.
macro_rules! check {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Err(error),
        }
    };
}

const fn fail<T>(
    fault: Fault,
    tensor: TensorId,
    other: Option<TensorId>,
) -> Result<T, InvalidPlan> {
    Err(InvalidPlan { fault, tensor, other, step: None })
}

const fn in_step(step: usize, result: Checked) -> Checked {
    match result {
        Ok(()) => Ok(()),
        Err(error) => Err(InvalidPlan { step: Some(step), ..error }),
    }
}

pub(super) struct Checker<'p> {
    pub(super) tensors: &'p [Tensor<'p>],
    pub(super) steps: &'p [Step<'p>],
}

/// The checks that memory safety needs.
impl<'p> Checker<'p> {
    /// Every check: those for memory safety, and those for right results.
    pub(super) const fn all(&self) -> Checked {
        check!(self.placement());
        check!(self.exclusion());
        self.flow()
    }

    /// Every id is known; every placed tensor is aligned and ends within `isize::MAX`; what a step
    /// changes is placed; in-place pairs are equal in size; overlapping pairs keep their distance.
    pub(super) const fn placement(&self) -> Checked {
        let mut index = 0;
        while index < self.tensors.len() {
            check!(self.tensor_is_sound(TensorId::new(index)));
            index += 1;
        }
        index = 0;
        while index < self.steps.len() {
            check!(in_step(index, self.step_is_sound(&self.steps[index])));
            index += 1;
        }
        Ok(())
    }

    const fn get(&self, id: TensorId) -> Result<&'p Tensor<'p>, InvalidPlan> {
        if id.index() < self.tensors.len() {
            Ok(&self.tensors[id.index()])
        } else {
            fail(Fault::Unknown, id, None)
        }
    }

    const fn placed(&self, id: TensorId) -> Result<&'p Tensor<'p>, InvalidPlan> {
        let tensor = check!(self.get(id));
        if tensor.memory.is_some() { Ok(tensor) } else { fail(Fault::NotPlaced, id, None) }
    }

    const fn tensor_is_sound(&self, id: TensorId) -> Checked {
        let tensor = &self.tensors[id.index()];
        if tensor.is_input() || tensor.is_output() || tensor.is_state() {
            check!(self.placed(id));
        }
        if tensor.memory.is_none() {
            return Ok(());
        }
        if tensor.end() > isize::MAX as usize {
            return fail(Fault::TooLarge, id, None);
        }
        if !tensor.alignment().is_power_of_two() || tensor.offset & (tensor.alignment() - 1) != 0 {
            return fail(Fault::Misaligned, id, None);
        }
        if let Some(base_id) = tensor.base() {
            let base = check!(self.get(base_id));
            let within = tensor.shares_memory(base)
                && base.offset <= tensor.offset
                && tensor.end() <= base.end();
            if !within || base.base().is_some() || tensor.is_input() || tensor.is_state() {
                return fail(Fault::BadView, id, Some(base_id));
            }
        }
        Ok(())
    }

    const fn step_is_sound(&self, step: &Step<'_>) -> Checked {
        each!(input in step.inputs() => {
            check!(self.get(input));
        });
        each!((source, result) in step.in_place_pairs() => {
            let (from, to) = (check!(self.placed(source)), check!(self.placed(result)));
            if from.size() != to.size() || from.element() as u8 != to.element() as u8 {
                return fail(Fault::UnequalPair, result, Some(source));
            }
        });
        each!((input, output, distance) in step.overlapping_pairs() => {
            let (from, to) = (check!(self.placed(input)), check!(self.placed(output)));
            if from.overlaps(to) && from.offset < to.offset.saturating_add(distance) {
                return fail(Fault::Overlap, output, Some(input));
            }
        });
        let mut index = 0;
        while let Some(id) = step.changed(index) {
            check!(self.placed(id));
            index += 1;
        }
        Ok(())
    }

    /// What a step changes overlaps no other operand of that step, except that the two tensors of an
    /// overlapping pair may overlap each other. Relies on `placement`.
    const fn exclusion(&self) -> Checked {
        let mut index = 0;
        while index < self.steps.len() {
            check!(in_step(index, self.step_is_exclusive(&self.steps[index])));
            index += 1;
        }
        Ok(())
    }

    /// The same proof by sorting, which stays quick for a step with thousands of operands.
    #[cfg(feature = "alloc")]
    pub(super) fn exclusion_by_sorting(&self) -> Checked {
        use super::conflict::{Access, first_conflict};

        let access = |tensor: TensorId, is_changed| {
            let placed = &self.tensors[tensor.index()];
            Access { tensor, space: placed.memory, bytes: placed.offset..placed.end(), is_changed }
        };
        let mut accesses = alloc::vec::Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let copied = step.in_place_pairs().iter().filter(|pair| self.is_copied(pair.0, pair.1));
            let reads = step.inputs().iter().chain(copied.map(|(source, _)| source));
            let changes = (0..).map_while(|position| step.changed(position));
            accesses.clear();
            accesses.extend(reads.map(|&id| access(id, false)));
            accesses.extend(changes.map(|id| access(id, true)));
            for &(input, output, _) in step.overlapping_pairs() {
                // The bytes that the two share are in the list already, as the output's.
                let mut read = access(input, false);
                if self.apart(input, output).is_err() {
                    read.bytes.start = self.tensors[output.index()].end();
                }
                accesses.push(read);
            }
            if let Some((tensor, other)) = first_conflict(&mut accesses) {
                return in_step(index, fail(Fault::Overlap, tensor, Some(other)));
            }
        }
        Ok(())
    }

    /// A source that lies apart from its result is copied, so it is read like an input.
    const fn is_copied(&self, source: TensorId, result: TensorId) -> bool {
        !self.tensors[source.index()].starts_with(&self.tensors[result.index()])
    }

    const fn step_is_exclusive(&self, step: &Step<'_>) -> Checked {
        let mut index = 0;
        while let Some(id) = step.changed(index) {
            let mut earlier = 0;
            while earlier < index {
                if let Some(other) = step.changed(earlier) {
                    check!(self.apart(id, other));
                }
                earlier += 1;
            }
            each!(input in step.inputs() => {
                check!(self.apart(id, input));
            });
            each!((source, result) in step.in_place_pairs() => {
                if self.is_copied(source, result) {
                    check!(self.apart(id, source));
                }
            });
            let mut output_index = step.first_overlapping();
            each!((input, _, _) in step.overlapping_pairs() => {
                if output_index != index {
                    check!(self.apart(id, input));
                }
                output_index += 1;
            });
            index += 1;
        }
        Ok(())
    }

    const fn apart(&self, a: TensorId, b: TensorId) -> Checked {
        if self.tensors[a.index()].overlaps(&self.tensors[b.index()]) {
            fail(Fault::Overlap, a, Some(b))
        } else {
            Ok(())
        }
    }
}

/// The checks that right results need. These rely on [`placement`](Self::placement).
impl Checker<'_> {
    /// Inputs lie apart, state lies apart from everything, and each value is there when needed.
    const fn flow(&self) -> Checked {
        let mut index = 0;
        while index < self.tensors.len() {
            check!(self.is_undisturbed(TensorId::new(index)));
            index += 1;
        }
        index = 0;
        while index < self.steps.len() {
            each!(input in self.steps[index].inputs() => {
                check!(in_step(index, self.is_intact(input, index)));
            });
            each!((source, _) in self.steps[index].in_place_pairs() => {
                check!(in_step(index, self.is_intact(source, index)));
            });
            each!((input, _, _) in self.steps[index].overlapping_pairs() => {
                check!(in_step(index, self.is_intact(input, index)));
            });
            index += 1;
        }
        index = 0;
        while index < self.tensors.len() {
            if self.tensors[index].is_output() {
                check!(self.is_intact(TensorId::new(index), self.steps.len()));
            }
            index += 1;
        }
        Ok(())
    }

    /// The index of the whole tensor whose bytes `id` names.
    const fn whole(&self, id: TensorId) -> usize {
        match self.tensors[id.index()].base() {
            Some(base) => base.index(),
            None => id.index(),
        }
    }

    const fn is_undisturbed(&self, id: TensorId) -> Checked {
        let tensor = &self.tensors[id.index()];
        let mut index = 0;
        while (tensor.is_state() || tensor.is_input()) && index < self.tensors.len() {
            let other = TensorId::new(index);
            if (tensor.is_state() || self.tensors[index].is_input())
                && self.whole(other) != id.index()
            {
                check!(self.apart(other, id));
            }
            index += 1;
        }
        Ok(())
    }

    /// Whether every byte of `id` holds its value just before step `now`.
    const fn is_intact(&self, id: TensorId, now: usize) -> Checked {
        let tensor = &self.tensors[id.index()];
        if tensor.memory.is_none() || self.tensors[self.whole(id)].is_state() {
            return Ok(());
        }
        let mut byte = tensor.offset;
        while byte < tensor.end() {
            byte = check!(self.intact_until(id, byte, now));
        }
        Ok(())
    }

    /// Looks back from step `now` for whatever last changed `byte` of `id`, and returns the end of
    /// a run of bytes that have the same history.
    const fn intact_until(
        &self,
        id: TensorId,
        byte: usize,
        mut now: usize,
    ) -> Result<usize, InvalidPlan> {
        let tensor = &self.tensors[id.index()];
        let mut end = tensor.end();
        while now > 0 {
            now -= 1;
            let step = &self.steps[now];
            let mut index = 0;
            while let Some(changed_id) = step.changed(index) {
                let changed = &self.tensors[changed_id.index()];
                if changed.overlaps(tensor) && changed.offset < end && byte < changed.end() {
                    if changed.offset > byte {
                        end = changed.offset;
                    } else if index < step.results() && self.whole(changed_id) == self.whole(id) {
                        return Ok(if changed.end() < end { changed.end() } else { end });
                    } else {
                        return fail(Fault::Overwritten, id, Some(changed_id));
                    }
                }
                index += 1;
            }
            each!(input in step.inputs() => {
                // That read has been checked already.
                if input.index() == id.index() {
                    return Ok(end);
                }
            });
        }
        if self.tensors[self.whole(id)].is_input() {
            Ok(end)
        } else {
            fail(Fault::Unwritten, id, None)
        }
    }
}

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use super::*;
    use crate::arena::{ElementType, Memory, OperatorId};

    /// Every placing of four small tensors in two memories, in steps that use them in four ways.
    #[test]
    #[cfg_attr(miri, ignore = "too many cases")]
    fn the_two_proofs_of_exclusion_agree() {
        let [a, b, c, d] = [0, 1, 2, 3].map(TensorId::new);
        let (pairs, step) = ([(a, b)], Step::new(OperatorId::new(0), ""));
        let overlaps = [(a, b, 1)];
        let (three, two, last) = ([a, b, c], [c, d], [d]);
        let steps = [
            step.reads(&three).writes(&last),
            step.reads(&three[..2]).scratch(&two),
            step.in_place(&pairs).reads(&two[..1]).writes(&last),
            step.overlapping(&overlaps).reads(&two[..1]).writes(&last),
        ];
        for case in 0..24_usize.pow(4) {
            let tensors = [0, 1, 2, 3].map(|index| {
                let digit = case / 24_usize.pow(index) % 24;
                let shape: &[usize] = [&[0], &[1], &[3]][digit % 3];
                Tensor::new("", ElementType::U8, shape).at(Memory::ALL[digit / 12], digit / 3 % 4)
            });
            for steps in steps.chunks(1) {
                let checker = Checker { tensors: &tensors, steps };
                if checker.placement().is_err() {
                    continue;
                }
                assert_eq!(checker.exclusion().is_ok(), checker.exclusion_by_sorting().is_ok());
            }
        }
    }
}
