//! The order in which values are sorted, as that of unsigned keys.

use crate::DType::{self, F32, U32, U64};
use crate::NumberKind;
use crate::maths::Real;
use crate::ptx::code::Register;

/// The type of the key of a real number.
pub fn key_type(dtype: DType) -> DType {
    if dtype.size() == 8 { U64 } else { U32 }
}

/// The key of a value, from its bits. It has as many bits as the value. The two zeros get one key,
/// and every NaN gets the greatest.
pub fn key(bits: Register, dtype: DType) -> Register {
    let (word, top) = (bits.reinterpreted(key_type(dtype)), 8 * dtype.size() - 1);
    let (sign, all) = (1 << top, usize::MAX >> (63 - top));
    match dtype.kind() {
        NumberKind::Bool => word.min(1),
        NumberKind::Unsigned => word,
        NumberKind::Signed => word ^ sign,
        // Adding zero turns -0 into 0, and gives each NaN the bits of the greatest one.
        NumberKind::Float if dtype == F32 => {
            let word = (word.reinterpreted(F32) + 0.0).reinterpreted(DType::I32);
            (word ^ ((word >> top) | sign)).to(U32)
        }
        NumberKind::Float => {
            let infinity = crate::Scalar::Float(f64::INFINITY).to_bits(dtype).unwrap_or(0) as usize;
            let size = word & (sign - 1);
            let key = (size + sign).unless(word.gt(sign - 1), size.operand(sign) - size);
            key.unless(size.gt(infinity), all)
        }
        NumberKind::Complex => unreachable!("complex numbers are sorted by their parts"),
    }
}
