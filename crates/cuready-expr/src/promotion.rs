//! NumPy's rules for the type that holds the values of others.

use crate::DType::{self, *};
use crate::NumberKind;

/// The smallest type that holds the values of both, or the widest float if none does.
#[inline]
pub fn common(a: DType, b: DType) -> DType {
    let (low, high) = if (a.kind(), a.size()) <= (b.kind(), b.size()) { (a, b) } else { (b, a) };
    // A float needs twice an integer's width to hold it, and so does a signed integer an unsigned one.
    let doubled = |choices: [DType; 3]| choices[(low.size().ilog2() as usize).min(2)];
    match high.kind() {
        _ if low == Bool || low == high => high,
        NumberKind::Complex => complex(common(low.part(), high.part())),
        _ if low.size() < high.size() => high,
        NumberKind::Float => doubled([F16, F32, F64]),
        NumberKind::Signed if low == U64 => F64,
        NumberKind::Signed => doubled([I16, I32, I64]),
        NumberKind::Bool | NumberKind::Unsigned => unreachable!("the lower type is then narrower"),
    }
}

/// The floating-point type to which a function such as `sin` converts this one.
pub fn floating(dtype: DType) -> DType {
    if dtype.is_inexact() { dtype } else { common(dtype, F32) }
}

/// The complex type that holds a floating-point one.
pub fn complex(dtype: DType) -> DType {
    if dtype.part() == F64 { C128 } else { C64 }
}
