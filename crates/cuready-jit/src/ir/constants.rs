//! The bits of constants.

use cuready_expr::{DType, NumberKind};

/// Extends an integer's bits to 64 as its type says, and clears those that a float does not use.
pub fn extended(dtype: DType, bits: u64) -> u64 {
    let unused = 64 - 8 * dtype.size();
    if dtype.kind() == NumberKind::Signed {
        ((bits << unused).cast_signed() >> unused).cast_unsigned()
    } else {
        bits << unused >> unused
    }
}

/// The bits of an `F32` or an `F64`.
pub fn float_bits(dtype: DType, value: f64) -> u64 {
    if dtype == DType::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// The value of an `F32` or an `F64` with these bits.
pub fn float_of(dtype: DType, bits: u64) -> f64 {
    if dtype == DType::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}
