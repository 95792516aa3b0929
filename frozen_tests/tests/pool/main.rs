//! The pools, with calls stopped before each of their atomic steps.
//!
//! The step limits here are those in `docs/pools.md`.

#[path = "../../../tests/pool/audited.rs"]
mod audited;
mod budget;
mod cache;
mod nest;
mod shadow;
mod tensor;
mod typed;
