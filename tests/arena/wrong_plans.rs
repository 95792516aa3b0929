use crate::{A, B, C, D, STEP, bytes};
use tensorheap::arena::ElementType::{F32, I8, U8};
use tensorheap::arena::Memory::{Fast, Main};
use tensorheap::arena::{Fault, Plan, Step, Tensor, TensorId};

#[track_caller]
fn refused(tensors: &[Tensor<'_>], steps: &[Step<'_>], fault: Fault, tensor: TensorId) {
    let error = Plan::try_new(tensors, steps).unwrap_err();
    assert_eq!((error.fault, error.tensor), (fault, tensor), "{error}");
}

#[test]
fn a_tensor_must_be_addressable_and_aligned() {
    let float = Tensor::new("a", F32, &[1]);
    refused(&[Tensor::new("a", F32, &[usize::MAX / 2]).at(Main, 0)], &[], Fault::TooLarge, A);
    refused(&[bytes("a", usize::MAX - 3)], &[], Fault::TooLarge, A);
    refused(&[float.at(Main, 2)], &[], Fault::Misaligned, A);
    refused(&[float.at(Main, 2).with_alignment(1)], &[], Fault::Misaligned, A);
    refused(&[float.at(Main, 0).with_alignment(0)], &[], Fault::Misaligned, A);
    refused(&[float.at(Main, 0).with_alignment(12)], &[], Fault::Misaligned, A);
    refused(&[float.input()], &[], Fault::NotPlaced, A);
    refused(&[float], &[STEP.writes(&[A])], Fault::NotPlaced, A);
}

#[test]
fn every_id_must_be_in_the_plan() {
    let pairs = [[(A, B)], [(B, A)]];
    let steps = [STEP.reads(&[B]), STEP.writes(&[B]), STEP.scratch(&[B])];
    for step in steps.into_iter().chain(pairs.iter().map(|pair| STEP.in_place(pair))) {
        refused(&[bytes("a", 0).input()], &[step], Fault::Unknown, B);
    }
    refused(&[bytes("a", 0).view_of(B)], &[], Fault::Unknown, B);
}

#[test]
fn a_view_must_lie_within_a_whole_tensor() {
    let view = bytes("b", 0).view_of(A);
    for wrong in [view.at(Main, 1), view.at(Fast, 0), view.view_of(B), view.input(), view.state()] {
        refused(&[bytes("a", 0), wrong], &[], Fault::BadView, B);
    }
}

#[test]
fn a_step_may_not_change_what_another_of_its_operands_has() {
    let tensors = [bytes("a", 0).input(), bytes("b", 7), bytes("c", 0)];
    refused(&tensors, &[STEP.reads(&[A]).writes(&[B])], Fault::Overlap, B);
    refused(&tensors, &[STEP.writes(&[B, B])], Fault::Overlap, B);
    refused(&tensors, &[STEP.writes(&[B]).scratch(&[C])], Fault::Overlap, C);
    refused(&tensors, &[STEP.in_place(&[(A, B)])], Fault::Overlap, B);
    refused(&tensors, &[STEP.reads(&[A]).in_place(&[(A, C)])], Fault::Overlap, C);
}

#[test]
fn a_pair_must_agree_in_type_and_size() {
    for other in [Tensor::new("b", U8, &[9]), Tensor::new("b", I8, &[8])] {
        let tensors = [bytes("a", 0).input(), other.at(Main, 16)];
        refused(&tensors, &[STEP.in_place(&[(A, B)])], Fault::UnequalPair, B);
    }
}

#[test]
fn a_value_must_be_there_when_it_is_needed() {
    let (a, b) = (bytes("a", 0), bytes("b", 7));
    refused(&[a], &[STEP.reads(&[A])], Fault::Unwritten, A);
    refused(&[a.output()], &[], Fault::Unwritten, A);
    refused(&[a.input(), b], &[STEP.writes(&[B]), STEP.reads(&[A])], Fault::Overwritten, A);
    refused(&[a.output(), b], &[STEP.writes(&[A]), STEP.scratch(&[B])], Fault::Overwritten, A);
    refused(&[a.input(), b.input()], &[], Fault::Overlap, B);
    refused(&[a.state(), b], &[], Fault::Overlap, B);
}

#[test]
fn a_tensor_written_in_parts_needs_every_part() {
    let half = |offset| Tensor::new("half", U8, &[4]).at(Main, offset).view_of(A);
    let tensors = [bytes("a", 0).output(), half(0), half(4), half(4)];
    refused(&tensors, &[STEP.writes(&[C]), STEP.writes(&[D])], Fault::Unwritten, A);
    Plan::try_new(&tensors, &[STEP.writes(&[C]), STEP.writes(&[B])]).unwrap();
}

#[test]
#[should_panic(expected = "invalid plan: in step `step`, `b` overlaps `a`")]
fn new_names_the_step_and_the_tensors() {
    Plan::new(&[bytes("a", 0).input(), bytes("b", 4)], &[STEP.reads(&[A]).writes(&[B])]);
}
