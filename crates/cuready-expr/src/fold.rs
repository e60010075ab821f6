//! Reductions ("folds"), and the order in which every back end does them.
//!
//! Floating-point addition is not associative, so back ends only agree bit for bit if they add in
//! the same order. Rows are cut into tiles. Within a tile, row `i` goes into accumulator `i %
//! ACCUMULATORS`, and then the upper half of the accumulators is folded into the lower half until
//! one is left. The tiles' results are folded from first to last. Floats are folded as `f64`, and
//! all other types as `i64`.

use std::ops::Range;

use crate::dtype::OperandType;
use crate::maths::{self, Real};
use crate::{Binary, DType, NumberKind, Scalar, cpu};

/// The rows in a tile. Data that is cut only at multiples of this reduces to the same bits.
pub const TILE: usize = 8192;
pub(crate) const ACCUMULATORS: usize = 256;

/// Cuts a range into pieces of `len`, of which the last may be shorter.
pub fn cut(rows: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(len).map(move |start| start..rows.end.min(start.saturating_add(len)))
}

/// A way to fold many values into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

/// The type in which values of this type are accumulated.
pub fn total_type(dtype: DType) -> DType {
    match dtype.kind() {
        NumberKind::Float | NumberKind::Complex => DType::F64,
        NumberKind::Bool | NumberKind::Unsigned | NumberKind::Signed => DType::I64,
    }
}

impl Fold {
    /// The operation that joins two values.
    #[inline(always)]
    pub fn op(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Product => Binary::Mul,
            Self::Min => Binary::Min,
            Self::Max => Binary::Max,
        }
    }

    /// The bits of the fold's neutral element, such as 0 for a sum.
    pub fn neutral(self, dtype: DType) -> u64 {
        let bounds = || match dtype.operand_type() {
            OperandType::I32 => [i32::MIN, i32::MAX].map(Scalar::from),
            OperandType::I64 => [i64::MIN, i64::MAX].map(Scalar::from),
            OperandType::F32 | OperandType::F64 => {
                [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::from)
            }
            OperandType::Bool | OperandType::U64 => {
                unreachable!("only signed integers and floats are folded")
            }
        };
        let value = match self {
            Self::Sum => Scalar::Int(0),
            Self::Product => Scalar::Int(1),
            Self::Min => bounds()[1],
            Self::Max => bounds()[0],
        };
        value.to_bits(dtype).expect("every type holds 0, 1 and its own bounds")
    }

    /// Folds the tiles' results into the final one. `dtype` is the type of the values that were
    /// folded.
    pub fn finish(self, dtype: DType, tiles: impl Iterator<Item = u64>) -> Scalar {
        let start = self.neutral(total_type(dtype));
        if dtype.is_float() {
            let step = |total: cpu::CpuFloat<f64>, bits| {
                maths::binary(self.op(), total, total.lit(f64::from_bits(bits)))
            };
            Scalar::Float(tiles.fold(cpu::CpuFloat(f64::from_bits(start)), step).0)
        } else {
            let step = |total, bits| cpu::Integer::binary(self.op(), total, bits as i64);
            Scalar::Int(tiles.fold(start as i64, step))
        }
    }
}
