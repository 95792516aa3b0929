//! Problems made from a seed.

use crate::rng::Rng;
use tensorheap::plan::Buffer;

/// The capacity that every problem from [`known_to_fit`] fits.
pub const ARENA: u64 = 1024;

/// Cuts a full arena into 20 buffers. Each step ends one to four neighbours and cuts their space
/// again, so that 19 to 21 are live. One buffer in eight is then dropped, which leaves `count`.
///
/// With several `cuts_per_step`, unrelated buffers share their times, which hides the answer better.
pub fn known_to_fit(count: usize, cuts_per_step: usize, seed: u64) -> Vec<Buffer> {
    let mut rng = Rng::new(seed);
    // Start times and sizes, in order of address.
    let mut live: Vec<_> = cut(ARENA, 20, &mut rng).into_iter().map(|size| (0, size)).collect();
    let mut buffers = Vec::new();
    let mut now = 0;
    while buffers.len() + live.len() < count * 8 / 7 {
        now += 1;
        for _ in 0..cuts_per_step {
            let ending = rng.uniform(1..=4);
            let at = rng.uniform(0..=live.len() - ending);
            let ended: Vec<_> = live.drain(at..at + ending).collect();
            let pieces = rng.uniform(19..=21).saturating_sub(live.len()).max(1);
            let sizes = cut(ended.iter().map(|&(_, size)| size).sum(), pieces, &mut rng);
            live.splice(at..at, sizes.into_iter().map(|size| (now, size)));
            let lived = ended.into_iter().filter(|&(start, _)| start < now);
            buffers.extend(lived.map(|(start, size)| Buffer::new(start..now, size)));
        }
    }
    buffers.extend(live.into_iter().map(|(start, size)| Buffer::new(start..now + 1, size)));
    shuffle(&mut buffers, &mut rng);
    buffers.truncate(count);
    buffers
}

/// Splits `total` at random points into `pieces` sizes, or into ones if it is too small for that.
fn cut(total: u64, pieces: usize, rng: &mut Rng) -> Vec<u64> {
    let mut points = std::collections::BTreeSet::from([0, total]);
    while points.len() <= pieces.min(total as usize) {
        points.insert(rng.below(total as usize) as u64);
    }
    points.iter().zip(points.iter().skip(1)).map(|(low, high)| high - low).collect()
}

/// One buffer starts at each step. Lifetimes up to `longest` and sizes up to 1 MiB are log-uniform.
pub fn scattered(count: usize, longest: usize, seed: u64) -> Vec<Buffer> {
    let mut rng = Rng::new(seed);
    let mut buffers: Vec<_> = (0..count as u64)
        .map(|start| {
            let end = start + rng.log_uniform(1..=longest) as u64;
            Buffer::new(start..end, rng.log_uniform(16..=1 << 20) as u64)
        })
        .collect();
    shuffle(&mut buffers, &mut rng);
    buffers
}

pub fn shuffle(buffers: &mut [Buffer], rng: &mut Rng) {
    for last in (1..buffers.len()).rev() {
        buffers.swap(last, rng.uniform(0..=last));
    }
}

pub fn reverse_time(buffers: &mut [Buffer]) {
    let horizon = buffers.iter().map(|buffer| buffer.lifetime().end).max().unwrap_or(0);
    for buffer in buffers {
        let lifetime = horizon - buffer.lifetime().end..horizon - buffer.lifetime().start;
        *buffer = Buffer::new(lifetime, buffer.size()).with_alignment(buffer.alignment());
    }
}
