//! The graph of deferred array operations, and how parts of it become kernels.
//!
//! An operation does not compute anything. It makes a node that holds a *recipe*: the operation and
//! its operands. When a node's values are needed, [`plan`] fuses its recipe with those that it
//! depends on into one loop nest, which [`cpu`] or a GPU runs. On the CPU, [`eager`] computes small
//! arrays at once instead.

pub mod assignment;
pub mod cpu;
pub mod eager;
mod index_bound;
pub mod layout;
mod loop_axes;
pub mod memory;
pub mod node;
pub mod plan;
pub mod spare;
mod state;
pub mod strided;
mod value;

pub use self::state::ArrayState;
