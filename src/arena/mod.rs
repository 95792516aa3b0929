//! A finished plan at run time: safe tensor views, step by step, without `alloc`.
//!
//! A [`Plan`] is `const` data that says where each tensor lies and what each step touches.
//! `tensorheap-cli` writes one from a build script, `graph` makes one at run time, and a small one
//! can be written by hand. An [`Arena`] runs it over any bytes and lends each step its operands.
//!
//! ```
//! use tensorheap::arena::ElementType::I16;
//! use tensorheap::arena::Memory::Main;
//! use tensorheap::arena::{Arena, ArenaError, OperatorId, Plan, Step, Storage, Tensor, TensorId};
//!
//! const SAMPLES: TensorId = TensorId::new(0);
//! const SUM: TensorId = TensorId::new(1);
//!
//! const PLAN: Plan<'static> = Plan::new(
//!     &[
//!         Tensor::new("samples", I16, &[4]).at(Main, 0).input(),
//!         Tensor::new("sum", I16, &[1]).at(Main, 8).output(),
//!     ],
//!     &[Step::new(OperatorId::new(0), "add").reads(&[SAMPLES]).writes(&[SUM])],
//! );
//! static STORAGE: Storage<{ PLAN.storage_size(Main) }> = Storage::new();
//!
//! let mut arena = Arena::new(PLAN, STORAGE.take().unwrap())?;
//! arena.input::<i16>(SAMPLES)?.copy_from_slice(&[1, 2, 3, 4]);
//! arena.run(|mut step| {
//!     step.output::<i16>(0)?[0] = step.input::<i16>(0)?.iter().sum();
//!     Ok::<_, ArenaError>(())
//! })?;
//! assert_eq!(arena.output::<i16>(SUM)?, [10]);
//! # Ok::<_, ArenaError>(())
//! ```
//!
//! A wrong plan does not compile. Here `sum` lies on the samples that it is made from:
//!
//! ```compile_fail,E0080
//! # use tensorheap::arena::{ElementType::I16, Memory::Main, *};
//! const PLAN: Plan<'static> = Plan::new(
//!     &[
//!         Tensor::new("samples", I16, &[4]).at(Main, 0).input(),
//!         Tensor::new("sum", I16, &[1]).at(Main, 6).output(),
//!     ],
//!     &[Step::new(OperatorId::new(0), "add").reads(&[TensorId::new(0)]).writes(&[TensorId::new(1)])],
//! );
//! ```

mod check;
#[cfg(feature = "alloc")]
pub(crate) mod conflict;
mod element;
mod error;
mod plan;
mod run;
mod step;
mod storage;
mod tensor;
mod views;

pub use element::{Element, ElementType};
pub use error::{ArenaError, Fault, InvalidPlan};
pub use plan::Plan;
pub use run::Arena;
pub use step::{OperatorId, Step};
pub use storage::Storage;
pub use tensor::{Memory, Tensor, TensorId};
pub use views::{OverlappingViews, StepViews};

/// A `for` loop over a slice that a `const fn` may use.
macro_rules! each {
    ($item:pat in $slice:expr => $body:block) => {{
        let mut rest = $slice;
        while let [first, tail @ ..] = rest {
            rest = tail;
            let $item = *first;
            $body
        }
    }};
}
use each;
