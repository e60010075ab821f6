//! One expression graph with two back ends. Nothing here does I/O or starts a thread.
//!
//! An [`Expr`] is what a user writes. A [`Builder`] gives it types and fuses it with others into a
//! [`Program`], which holds no length and no constant, so that new ones need no new kernel.
//! [`cpu`] evaluates a program and [`ptx`] writes it out, and their results agree bit for bit.
//! A [`Nest`] is a program over arrays of any strides, which may fold some of their axes.

mod builder;
pub mod cpu;
mod dtype;
mod expr;
mod fold;
mod maths;
mod nest;
mod op;
mod philox;
mod program;
pub mod ptx;

pub use builder::{Builder, TypeError};
pub use dtype::{DType, Scalar};
pub use expr::{Expr, col, lit};
pub use fold::{Fold, TILE, cut};
pub use nest::{Call, Dims, Nest, Place, Source};
pub use op::{Binary, Compare, Unary};
pub use program::{Fused, Id, Program};
