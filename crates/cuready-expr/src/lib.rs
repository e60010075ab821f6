//! Expression graphs, with a CPU back end and a PTX back end. Nothing here does I/O or starts a
//! thread.
//!
//! An [`Expr`] is what a user writes. A [`Builder`] gives it types and fuses it with others into a
//! [`Program`], which holds no length and no constant, so that new ones need no new kernel.
//! [`cpu`] evaluates a program and [`ptx`] writes it out, and their results agree bit for bit.
//! A [`LoopNest`] is a program over arrays of any strides, which may fold some of their axes.

#![warn(clippy::wildcard_enum_match_arm)]

mod builder;
pub mod complex;
pub mod cpu;
mod dtype;
mod expr;
mod fold;
mod maths;
mod nest;
mod op;
mod part;
mod philox;
mod program;
pub mod promotion;
pub mod ptx;
mod scalar;
mod value;

pub use builder::{
    Builder, Computed, Mode, Operand, Reducer, Reduction, Terms, Total, TypeError, Unreadable,
};
pub use dtype::{
    Complex32, Complex64, DType, ElementType, FloatType, NumberKind, Width, bf16, f16,
};
pub use expr::{Expr, col, lit};
pub use fold::{Fold, TILE, cut, total_type};
pub use nest::{Call, Dims, LoopNest, Place, Source};
pub use op::{Binary, Compare, Unary};
pub use part::{ColumnId, Lookup, Part, PartKind};
pub use program::{Fused, Id, Program};
pub use scalar::Scalar;
pub use value::{TimeUnit, Value, ValueType};
