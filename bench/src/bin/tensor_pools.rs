//! Time for an allocation plus its free in the two pools of ids, beside `Pool`, as they grow.

use std::hint::black_box;
use std::process::ExitCode;

use bench::client::note_failure;
use bench::report::{Better, Cell, Class, Column, Report};
use bench::timing::{Round, Schedule};
use tensorheap::{Pool, PoolConfig, SizeClasses, TensorBlockPool, TensorMemoryPool};

const BLOCK: usize = 64;
const STEP: usize = 1024;

#[derive(Clone, Copy)]
enum Load {
    /// With all other blocks held, takes one and gives it back.
    Pair,
    /// Takes every block, then gives them all back.
    Pass,
}

impl Load {
    /// `blocks` is the pool's capacity.
    fn time<H>(
        self,
        blocks: usize,
        take: impl Fn() -> Option<H> + Sync,
        give: impl Fn(H) + Sync,
    ) -> Round {
        let take = || take().ok_or_else(note_failure).ok();
        let (burst, standing) = match self {
            Self::Pair => (1, blocks - 1),
            Self::Pass => (blocks, 0),
        };
        let others: Vec<_> = (0..standing).filter_map(|_| take()).collect();
        let round = Schedule::new(1).time(|_| {
            let (take, give, mut held) = (&take, &give, Vec::with_capacity(burst));
            move || {
                for _ in 0..STEP.div_ceil(burst) {
                    held.extend((0..burst).filter_map(|_| take()));
                    black_box(&mut held).drain(..).for_each(give);
                }
                STEP.next_multiple_of(burst)
            }
        });
        others.into_iter().for_each(give);
        round
    }
}

fn measure<const N: usize>(typed: &Pool<[u8; BLOCK], N>, load: Load) -> Vec<Cell> {
    let config =
        PoolConfig { initial_blocks: N, block_size: BLOCK, max_blocks: N, allow_growth: false };
    let blocks = TensorBlockPool::new(config).unwrap();
    let classes = SizeClasses::new([1, 2, 4, 8].map(|times| times * BLOCK), 64).unwrap();
    let slots = TensorMemoryPool::with_classes(N, classes).unwrap();
    let rounds: [&dyn Fn() -> Round; 3] = [
        &|| load.time(N, || typed.alloc_uninit().ok(), drop),
        &|| {
            load.time(
                N,
                || blocks.allocate(black_box("conv1")).ok(),
                |id| blocks.deallocate(id).unwrap(),
            )
        },
        &|| {
            load.time(N, || slots.allocate(black_box(48), 1), |id| assert!(slots.deallocate(id, 2)))
        },
    ];
    Schedule::new(1).compare(&rounds, |round| round())
}

fn main() -> ExitCode {
    // Each tensor pool gets a table of its own, so that each has its ratio to `Pool`.
    let mut reports = ["TensorBlockPool", "TensorMemoryPool"].map(|name| {
        let columns = vec![Column::new(name, Class::Ours), Column::new("Pool", Class::Peer)];
        Report::new("ns per allocate and free", Better::Lower, columns)
    });
    macro_rules! rows {
        ($name:literal, $load:expr, $($blocks:literal)*) => {$(
            let cells = measure({
                static POOL: Pool<[u8; BLOCK], $blocks> = Pool::new();
                &POOL
            }, $load);
            for (report, &cell) in reports.iter_mut().zip(&cells[1..]) {
                report.push(format!("{}, {} blocks", $name, $blocks), vec![cell, cells[0]]);
            }
        )*};
    }
    rows!("pair", Load::Pair, 64 1024 65_536);
    rows!("pass", Load::Pass, 64 1024 65_536);
    let [blocks, slots] = reports;
    let first = blocks.finish();
    println!();
    let second = slots.finish();
    if first == ExitCode::SUCCESS { second } else { first }
}
