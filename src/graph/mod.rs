//! Tensor graphs: from operators and shapes to an offset for every tensor.
//!
//! Describe the network in a [`Graph`]. Then let an [`AdaptiveMemoryManager`] plan and allocate its
//! arena under a limit, or take a [`GraphPlan`] and run it over bytes of your own. Both give the
//! views of [`arena`](crate::arena).
//!
//! ```
//! use tensorheap::arena::{ArenaError, ElementType::F32};
//! use tensorheap::graph::{AdaptiveMemoryManager, AllocationStrategy, Graph, Operator};
//!
//! let mut graph = Graph::new();
//! let x = graph.input("x", F32, &[4]);
//! let y = graph.tensor("y", F32, &[4]);
//! graph.operator(Operator::new("relu").in_place(x, y));
//! graph.output(y);
//!
//! let manager = AdaptiveMemoryManager::new(AllocationStrategy::Adaptive).with_memory_limit(1024);
//! let mut layout = manager.allocate_graph_memory(&graph)?;
//! assert_eq!(layout.total_size(), 16);
//!
//! let mut arena = layout.arena()?;
//! arena.input::<f32>(x)?.copy_from_slice(&[1.0, -2.0, 3.0, -4.0]);
//! arena.run(|mut step| {
//!     step.in_place::<f32>(0)?.iter_mut().for_each(|value| *value = value.max(0.0));
//!     Ok::<_, ArenaError>(())
//! })?;
//! assert_eq!(arena.output::<f32>(y)?, [1.0, 0.0, 3.0, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Planning allocates from the global allocator, and is not for interrupt handlers.

mod builder;
mod dependencies;
mod error;
mod graph_plan;
mod layout;
mod lifetimes;
mod manager;
mod operator;
mod reorder;
mod schedule;
mod search;
mod strategy;
mod tensors;
mod tiers;
mod usage;

pub use builder::Graph;
pub use error::{AllocationError, GraphError};
pub use graph_plan::GraphPlan;
pub use layout::GraphMemoryLayout;
pub use manager::AdaptiveMemoryManager;
pub use operator::Operator;
pub use schedule::{Location, Schedule};
pub use strategy::AllocationStrategy;
