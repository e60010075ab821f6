//! Elementwise operations that are chosen at run time, as the Python package chooses them.

use cuready_expr::{Binary, Compare, Unary};

use super::ops::apply;
use super::{Array, Operand};
use crate::Result;
use crate::graph::node::Op;

/// An elementwise operation.
#[derive(Clone, Copy, PartialEq)]
pub struct Operation(Op);

impl From<Unary> for Operation {
    fn from(op: Unary) -> Self {
        Self(Op::Unary(op))
    }
}

impl From<Binary> for Operation {
    fn from(op: Binary) -> Self {
        Self(Op::Binary(op))
    }
}

impl From<Compare> for Operation {
    fn from(op: Compare) -> Self {
        Self(Op::Compare(op))
    }
}

impl Operation {
    /// The operation that NumPy calls `name`, if it takes this many operands.
    pub fn named(name: &str, operands: usize) -> Option<Self> {
        let op = match operands {
            1 => Unary::named(name).map(Op::Unary),
            2 if name == "complex" => Some(Op::Complex),
            2 => Binary::named(name)
                .map(Op::Binary)
                .or_else(|| Compare::named(name).map(Op::Compare)),
            _ => (operands == 3 && name == "where").then_some(Op::Select),
        };
        op.map(Self)
    }

    /// Whether the operation compares its operands.
    pub fn is_comparison(self) -> bool {
        matches!(self.0, Op::Compare(_))
    }

    /// Applies the operation.
    pub fn apply(self, operands: &[Operand]) -> Result<Array> {
        apply(self.0, operands)
    }

    /// Applies the operation, and stores the result as NumPy's `out` argument does.
    pub fn apply_into(self, operands: &[Operand], out: &Array) -> Result<()> {
        out.assign_result(|| apply(self.0, operands))
    }
}
