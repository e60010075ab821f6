//! Reductions, and the one order in which every back end does them.
//!
//! Rows are cut into tiles. In a tile, each of `STRANDS` strands folds every `STRANDS`th row, and the
//! strands are then halved until one is left. The tiles' results are folded from first to last.
//! Floats are folded as `f64` and all else as `i64`.

use std::ops::Range;

use crate::maths::{self, Real};
use crate::{Binary, DType, Scalar, cpu};

/// The rows in a tile. Data that is cut only at multiples of this reduces to the same bits.
pub const TILE: usize = 8192;
pub(crate) const STRANDS: usize = 256;

/// The rows in runs of `len`, of which the last may be shorter.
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

pub(crate) fn total_type(dtype: DType) -> DType {
    if dtype.is_float() { DType::F64 } else { DType::I64 }
}

impl Fold {
    #[inline(always)]
    pub(crate) fn op(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Product => Binary::Mul,
            Self::Min => Binary::Min,
            Self::Max => Binary::Max,
        }
    }

    /// The bits of the value that changes nothing.
    pub fn neutral(self, dtype: DType) -> u64 {
        let value = match (self, dtype) {
            (Self::Sum, _) => Scalar::Int(0),
            (Self::Product, _) => Scalar::Int(1),
            (Self::Min, DType::I32) => i32::MAX.into(),
            (Self::Max, DType::I32) => i32::MIN.into(),
            (Self::Min, DType::I64) => i64::MAX.into(),
            (Self::Max, DType::I64) => i64::MIN.into(),
            (Self::Min, _) => f64::INFINITY.into(),
            (Self::Max, _) => f64::NEG_INFINITY.into(),
        };
        value.to_bits(dtype).expect("only numbers are folded")
    }

    /// Folds the results of tiles whose values had this type.
    pub fn finish(self, dtype: DType, tiles: impl Iterator<Item = u64>) -> Scalar {
        let start = self.neutral(total_type(dtype));
        if dtype.is_float() {
            let step = |total: cpu::Lane<f64>, bits| {
                maths::binary(self.op(), total, total.lit(f64::from_bits(bits)))
            };
            Scalar::Float(tiles.fold(cpu::Lane(f64::from_bits(start)), step).0)
        } else {
            let step = |total, bits| cpu::Integer::binary(self.op(), total, bits as i64);
            Scalar::Int(tiles.fold(start as i64, step))
        }
    }
}
