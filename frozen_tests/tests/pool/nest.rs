//! Calls that interrupt each other, three deep.

use tensorheap_stepped::steps;

const DEPTH: usize = 3;

/// Which call runs at each depth, and before which of its steps it is interrupted.
pub struct Script<'a>(&'a [(usize, usize)]);

/// What [`Script::play`] found out.
pub struct Played {
    calls: usize,
    /// Whether the innermost call got as far as its interruption.
    reached: bool,
}

impl Script<'_> {
    /// Runs the script's choice of `calls`, and `probe` when all of them are stopped.
    pub fn play(&self, calls: &[&dyn Fn()], probe: &dyn Fn()) -> Played {
        let Some((&(call, at), rest)) = self.0.split_first() else {
            probe();
            return Played { calls: calls.len(), reached: true };
        };
        let ((), inner) = steps::interrupt(at, calls[call], || Script(rest).play(calls, probe));
        inner.unwrap_or(Played { calls: calls.len(), reached: false })
    }
}

/// Runs `scenario` afresh for every call and step at the first depth. Of the scripts at the first
/// and second depth, one in `thinning[depth]` gets every call and step at the next.
pub fn explore(thinning: [usize; 2], scenario: impl Fn(Script) -> Played) {
    let calls = scenario(Script(&[])).calls;
    let mut reached = [0; DEPTH];
    let mut pending = vec![Vec::new()];
    while let Some(outer) = pending.pop() {
        let depth = outer.len();
        for call in 0..calls {
            for at in 0.. {
                let script = [&outer[..], &[(call, at)]].concat();
                if !scenario(Script(&script)).reached {
                    break;
                }
                reached[depth] += 1;
                if thinning.get(depth).is_some_and(|one_in| reached[depth] % one_in == 0) {
                    pending.push(script);
                }
            }
        }
    }
    assert!(reached[DEPTH - 1] >= 100, "too few scripts were three deep: {reached:?}");
}

/// Runs `call`, which must finish within `limit` steps.
pub fn within<R>(limit: usize, call: impl FnOnce() -> R) -> R {
    steps::count(limit, call).0
}

/// The documented limits for a free list of `blocks`.
pub struct Limits {
    pub take: usize,
    /// What a take may add while another call is stopped.
    pub sweep: usize,
    pub give: usize,
    pub cache: usize,
}

impl Limits {
    /// For a `Pool`, which has a flat bitmap if it is small.
    pub fn of_pool(blocks: usize) -> Self {
        if blocks > if usize::BITS == 64 { 511 } else { 1024 } {
            return Self::of_tree(blocks);
        }
        let words = blocks.div_ceil(usize::BITS as usize);
        Self { take: if words == 1 { 4 } else { 14 + 2 * words }, sweep: 0, give: 2, cache: 0 }
    }

    pub fn of_tree(blocks: usize) -> Self {
        let width = usize::BITS as usize;
        let levels = (blocks.max(2) - 1).ilog(width) as usize + 1;
        let cache = if width == 64 { (14 * (blocks / 256).min(15)).max(1) } else { 1 };
        let (take, give) = (14 + 20 * levels + cache, 7 + 2 * levels);
        Self { take, sweep: blocks.div_ceil(width), give, cache }
    }
}
