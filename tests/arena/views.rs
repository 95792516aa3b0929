use crate::{A, B, C, D, STEP, bytes};
use tensorheap::arena::ElementType::{F16, F32, F64, U32};
use tensorheap::arena::Memory::{Fast, Main};
use tensorheap::arena::{Arena, ArenaError, Plan, Storage, Tensor};

const PLAN: Plan<'static> = Plan::new(
    &[
        Tensor::new("a", F32, &[2]).at(Main, 0).with_alignment(64).input(),
        Tensor::new("b", F32, &[2]).at(Main, 8).output(),
        Tensor::new("c", F16, &[4]).at(Main, 16),
        Tensor::new("weights", F32, &[100]),
    ],
    &[STEP.reads(&[A, D]).writes(&[B, C])],
);

#[test]
fn any_slice_is_aligned_first_or_refused_with_the_size_needed() {
    let mut memory = [0; 256];
    for start in 0..64 {
        let bytes = &mut memory[start..];
        let needed = bytes.as_ptr().align_offset(64) + 64;
        let error = Arena::new(PLAN, &mut bytes[..needed - 1]).unwrap_err();
        assert!(matches!(error, ArenaError::TooSmall { needed: n, .. } if n == needed));
        let mut arena = Arena::new(PLAN, &mut bytes[..needed]).unwrap();
        assert_eq!(arena.input::<f32>(A).unwrap().as_ptr().addr() % 64, 0);
    }
}

#[test]
fn storage_of_the_plans_size_holds_it_and_is_lent_once() {
    static STORAGE: [Storage<{ PLAN.storage_size(Main) }>; 4] = [const { Storage::new() }; 4];
    for storage in &STORAGE {
        Arena::new(PLAN, storage.take().unwrap()).unwrap();
        assert!(storage.take().is_none());
    }
}

#[test]
fn a_bad_request_is_a_typed_error_and_uses_nothing_up() {
    let mut memory = [0; 128];
    let mut arena = Arena::new(PLAN, &mut memory).unwrap();
    assert_eq!(arena.input::<f32>(B), Err(ArenaError::WrongRole(B)));
    assert_eq!(arena.output::<f32>(A), Err(ArenaError::WrongRole(A)));
    assert_eq!(arena.state::<f32>(A), Err(ArenaError::WrongRole(A)));
    assert_eq!(arena.step(1).unwrap_err(), ArenaError::NoSuchStep(1));

    let mut step = arena.step(0).unwrap();
    assert_eq!(step.input::<f32>(1), Err(ArenaError::Constant(D)));
    assert_eq!(step.input::<f32>(2), Err(ArenaError::NoSuchOperand(2)));
    assert_eq!(step.scratch::<u8>(0), Err(ArenaError::NoSuchOperand(0)));
    assert_eq!(step.output::<f64>(0), Err(ArenaError::WrongType(B, F32)));
    assert_eq!(step.input::<u8>(0).unwrap().len(), 8);
    let (b, c) = (step.output::<f32>(0).unwrap(), step.output::<u16>(1).unwrap());
    assert_eq!(step.output::<f32>(0), Err(ArenaError::AlreadyLent(B)));
    assert_eq!(step.output::<u8>(1), Err(ArenaError::AlreadyLent(C)));
    assert_eq!((b.len(), c.len()), (2, 4));
}

#[test]
fn a_pair_that_lies_apart_is_copied_and_one_that_does_not_is_shared() {
    const PLAN: Plan<'static> = Plan::new(
        &[
            bytes("a", 0).input().output(),
            bytes("b", 0).at(Fast, 0),
            bytes("c", 0).at(Fast, 0).output(),
        ],
        &[STEP.in_place(&[(A, B)]), STEP.in_place(&[(B, C)])],
    );
    let (mut main, mut fast) = ([0; 8], [0; 8]);
    let error = Arena::new(PLAN, &mut main).unwrap_err();
    assert_eq!(error.to_string(), "the plan needs 8 bytes of fast memory, but was given 0");

    let mut arena = Arena::with_fast_memory(PLAN, &mut main, &mut fast).unwrap();
    arena.input::<u8>(A).unwrap().fill(3);
    arena.run(|mut step| step.in_place::<u8>(0).map(|pair| pair[0] *= 2)).unwrap();
    assert_eq!(arena.output::<u8>(A).unwrap()[..2], [3, 3]);
    assert_eq!(arena.output::<u8>(C).unwrap()[..2], [12, 3]);
}

#[test]
fn state_starts_as_zeroes_and_lasts_between_runs() {
    const PLAN: Plan<'static> = Plan::new(
        &[Tensor::new("count", U32, &[]).at(Main, 0).state()],
        &[STEP.in_place(&[(A, A)])],
    );
    let mut memory = [0xff; 8];
    let mut arena = Arena::new(PLAN, &mut memory).unwrap();
    for _ in 0..3 {
        arena.run(|mut step| step.in_place::<u32>(0).map(|count| count[0] += 1)).unwrap();
    }
    assert_eq!(arena.state::<u32>(A).unwrap(), [3]);
    arena.reset_state();
    assert_eq!(arena.state::<u32>(A).unwrap(), [0]);
}

#[test]
fn an_empty_tensor_is_aligned_even_in_no_memory() {
    const PLAN: Plan<'static> =
        Plan::new(&[Tensor::new("none", F64, &[usize::MAX, 2, 0]).at(Main, 0).input()], &[]);
    let mut arena = Arena::new(PLAN, &mut []).unwrap();
    let view = arena.input::<f64>(A).unwrap();
    assert!(view.is_empty() && view.as_ptr().is_aligned());
}
