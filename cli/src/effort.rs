//! Counts the work of this crate's own searches, so that each gives the same result everywhere.

use tensorheap::plan::Budget;

/// The work between two questions to the caller: about a millisecond.
const WORK_PER_QUESTION: u64 = 1_000_000;

pub(crate) struct Effort<'a> {
    left: u64,
    since_question: u64,
    /// Asks the caller whether to go on.
    ask: &'a mut dyn FnMut() -> bool,
}

impl<'a> Effort<'a> {
    pub(crate) fn new(budget: Budget, ask: &'a mut dyn FnMut() -> bool) -> Self {
        Self { left: budget.work(), since_question: WORK_PER_QUESTION, ask }
    }

    pub(crate) fn spend(&mut self, work: u64) {
        self.left = self.left.saturating_sub(work);
        self.since_question = self.since_question.saturating_add(work);
    }

    pub(crate) fn goes_on(&mut self) -> bool {
        if self.since_question >= WORK_PER_QUESTION {
            self.since_question = 0;
            self.left = if (self.ask)() { self.left } else { 0 };
        }
        self.left > 0
    }
}
