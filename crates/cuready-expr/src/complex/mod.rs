//! Operations on complex numbers, written as real operations of a loop nest. So no back end needs
//! to know of them, and they give the same bits on all.

mod functions;
mod part;

use std::cell::RefCell;
use std::f64::consts::{LOG2_E, LOG10_E};

use self::functions::*;
use self::part::Part;
use crate::{Binary, Call, Compare, Id, Unary};

/// A complex value in a loop nest: its real part and its imaginary part.
pub type Pair = [Id; 2];

/// Runs a formula on these values, which adds its operations to the call.
fn with_parts<const N: usize, const M: usize>(
    call: &mut Call,
    pairs: [Pair; N],
    formula: impl for<'a> FnOnce([Complex<'a>; N]) -> [Part<'a>; M],
) -> [Id; M] {
    let shared = RefCell::new(std::mem::take(call));
    let ids = formula(pairs.map(|pair| pair.map(|id| Part { call: &shared, id }))).map(|it| it.id);
    *call = shared.into_inner();
    ids
}

/// Whether [`unary`] or [`magnitude`] does this operation.
pub fn has_unary(op: Unary) -> bool {
    !matches!(op, Unary::Not | Unary::Floor | Unary::Ceil | Unary::Trunc)
}

/// Whether [`binary`] does this operation.
pub fn has_binary(op: Binary) -> bool {
    matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Pow)
}

/// The absolute value, which is real.
pub fn magnitude(call: &mut Call, z: Pair) -> Id {
    with_parts(call, [z], |[z]| [abs(z)])[0]
}

/// Applies an operation whose result is complex.
pub fn unary(call: &mut Call, op: Unary, z: Pair) -> Pair {
    with_parts(call, [z], |[z @ [a, b]]| match op {
        Unary::Neg => [-a, -b],
        Unary::Round => [a.rint(), b.rint()],
        Unary::Sqrt => sqrt(z),
        Unary::Exp => exp(z),
        Unary::Expm1 => expm1(z),
        Unary::Log => log(z),
        Unary::Log2 => log(z).map(|part| part * LOG2_E),
        Unary::Log10 => log(z).map(|part| part * LOG10_E),
        Unary::Log1p => log1p(z),
        Unary::Sinh => sinh(z),
        Unary::Cosh => cosh(z),
        Unary::Tanh => tanh(z),
        Unary::Sin => mirrored(sinh(mirrored(z))),
        Unary::Cos => cosh([-b, a]),
        Unary::Tan => mirrored(tanh(mirrored(z))),
        Unary::Asin => asin(z),
        Unary::Acos => acos(z),
        Unary::Atan => mirrored(atanh(mirrored(z))),
        Unary::Abs | Unary::Not | Unary::Floor | Unary::Ceil | Unary::Trunc => {
            unreachable!("{op:?} gives no complex number")
        }
    })
}

/// Applies an operation to two complex numbers.
pub fn binary(call: &mut Call, op: Binary, z: Pair, w: Pair) -> Pair {
    #[allow(clippy::wildcard_enum_match_arm)]
    with_parts(call, [z, w], |[z, w]| match op {
        Binary::Add | Binary::Sub => [0, 1].map(|part| z[part].binary(op, w[part])),
        Binary::Mul => multiply(z, w),
        Binary::Div => divide(z, w),
        Binary::Pow => pow(z, w),
        _ => unreachable!("{op:?} is not defined for complex numbers"),
    })
}

/// Compares two complex numbers as NumPy does: by their real parts, and then their imaginary ones.
pub fn compare(call: &mut Call, op: Compare, z: Pair, w: Pair) -> Id {
    let [holds] = with_parts(call, [z, w], |[[a, b], [c, d]]| {
        let by_imaginary = b.compare(op, d);
        [match op {
            Compare::Eq => a.eq(c) & by_imaginary,
            Compare::Ne => !a.eq(c) | by_imaginary,
            Compare::Lt | Compare::Le | Compare::Gt | Compare::Ge => {
                (a.compare(op, c) & !b.is_nan() & !d.is_nan()).unless(a.eq(c), by_imaginary)
            }
        }]
    });
    holds
}
