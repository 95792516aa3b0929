//! The smallest region in which a trace completes.

use crate::audit::Audit;
use crate::client::{Client, take_failures};
use crate::contestants::Contestant;
use crate::region::Region;
use crate::report::Cell;
use crate::trace::{Replay, Trace};

/// Peak live bytes, in per cent of the smallest region that bisection finds, to within 0.1%, in
/// which the trace completes `replays` times in a row.
pub fn fit(contestant: &Contestant, trace: &Trace, replays: usize, region: &mut Region) -> Cell {
    let limit = region.size();
    let mut completes = |len| {
        let heap = contestant.build(region, len);
        let completed = heap.is_some_and(|heap| {
            let mut replay = Replay::new(Client::new(heap.allocator), trace);
            (0..replays).all(|_| replay.play())
        });
        take_failures();
        completed
    };

    let (mut too_small, mut enough) = (trace.peak - 1, trace.peak);
    while !completes(enough) {
        if enough == limit {
            return Cell::Failed(1);
        }
        (too_small, enough) = (enough, limit.min(enough + enough / 4));
    }
    while enough - too_small > (enough / 1000).max(1) {
        let middle = too_small.midpoint(enough);
        if completes(middle) {
            enough = middle;
        } else {
            too_small = middle;
        }
    }

    // A tight region is where a heap would go wrong. The audit moves the stack, which may steer
    // the heap, so only misplaced blocks count here and a refusal does not.
    if let Some(heap) = contestant.build(region, enough) {
        Replay::new(Client::new(&Audit::new(contestant.column.name, heap)), trace).play();
        take_failures();
    }
    Cell::Value(100.0 * trace.peak as f64 / enough as f64)
}
