//! Elementwise operations.

use std::ops;

use cuready_expr::{Binary, Compare, Dims, Unary};
use smallvec::smallvec;

use super::session::Session;
use super::{Array, Operand, types};
use crate::error::bail;
use crate::graph::layout::{self, Layout};
use crate::graph::node::{Op, Term, Terms};
use crate::{DType, Result};

/// Checks an elementwise operation's shapes and types, and records it.
pub(super) fn apply(op: Op, operands: &[Operand]) -> Result<Array> {
    let mut arrays = operands.iter().filter_map(Operand::array);
    let Some(first) = arrays.next() else { bail!(Type: "at least one operand must be an array") };
    let shape = arrays.try_fold(Dims::from_slice(first.shape()), |all, array| {
        layout::broadcast(&all, array.shape())
    })?;
    let (op, operand_type, dtype) = types::resolve(op, operands)?;
    if let (Op::Binary(Binary::Pow), [Operand::Array(base), Operand::Scalar(power)]) =
        (op, operands)
        && dtype.is_complex()
        && let Some(product) = base.whole_power(power.as_f64())
    {
        return product;
    }
    let mut session = Session::open(first.runtime())?;
    let mut term = |(index, operand): (usize, &Operand)| match *operand {
        Operand::Array(ref array) => session.term(array, &shape),
        Operand::Scalar(condition) if (op, index) == (Op::Select, 0) => {
            Ok(Term::Scalar(types::stored_bits(condition, DType::Bool)?, DType::Bool))
        }
        Operand::Scalar(number) => {
            Ok(Term::Scalar(types::bits(number, operand_type)?, operand_type.part()))
        }
        Operand::Complex(condition) if (op, index) == (Op::Select, 0) => {
            types::complex_term(condition, DType::C128)
        }
        Operand::Complex(number) => types::complex_term(number, operand_type),
    };
    let (op, terms) = match (op, operands) {
        (Op::Binary(Binary::Pow), [_, Operand::Scalar(power)])
            if power.as_f64() < 0.0 && !operand_type.is_inexact() =>
        {
            types::bits(*power, operand_type)?;
            bail!("an integer cannot be raised to a negative power");
        }
        (Op::Binary(Binary::Pow), [base, Operand::Scalar(power)]) if power.as_f64() == 2.0 => {
            (Op::Binary(Binary::Mul), smallvec![term((0, base))?; 2])
        }
        (_, [a, b]) => (op, Terms::from_buf([term((0, a))?, term((1, b))?])),
        _ => (op, operands.iter().enumerate().map(term).collect::<Result<_>>()?),
    };
    record_in_order(&mut session, (op, operand_type), terms, &shape, dtype)
}

/// Records an operation. As in NumPy, if all the operands that are not broadcast have their axes in
/// the same order in memory, the result has that order too.
fn record_in_order(
    session: &mut Session,
    op: (Op, DType),
    terms: Terms,
    shape: &[usize],
    dtype: DType,
) -> Result<Array> {
    if shape.len() < 2 {
        return session.record(op, terms, shape, dtype);
    }
    let is_full = |layout: &&Layout| layout.axes().all(|(size, stride)| size == 1 || stride != 0);
    let mut orders = terms.iter().filter_map(Term::layout).filter(is_full).map(Layout::order);
    let Some(order) =
        orders.next().filter(|first| !first.is_sorted() && orders.all(|order| order == *first))
    else {
        return session.record(op, terms, shape, dtype);
    };
    let shape: Dims = order.iter().map(|&axis| shape[axis]).collect();
    let result = session.record(
        op,
        terms.iter().map(|term| term.permuted(&order)).collect(),
        &shape,
        dtype,
    )?;
    let mut back: Dims = (0..order.len()).collect();
    back.sort_by_key(|&axis| order[axis]);
    Ok(result.with_layout(result.layout.permuted(&back)))
}

macro_rules! methods {
    (Unary: $($name:ident $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        pub fn $name(&self) -> Result<Self> {
            apply(Op::Unary(Unary::$op), &[self.into()])
        }
    )*};
    ($type:ident: $($name:ident $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        pub fn $name(&self, other: impl Into<Operand>) -> Result<Self> {
            apply(Op::$type($type::$op), &[self.into(), other.into()])
        }
    )*};
}

impl Array {
    /// A copy in another type. Integers wrap, floats are rounded toward zero, and NaN gives 0. A
    /// complex number gives its real part.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let mut session = Session::open(self.runtime())?;
        let terms = smallvec![session.term(self, self.shape())?];
        match dtype == self.dtype() {
            true => session.record((Op::Copy, dtype), terms, self.shape(), dtype),
            false => record_in_order(&mut session, (Op::Copy, dtype), terms, self.shape(), dtype),
        }
    }

    /// A contiguous copy, in C's order.
    pub fn copy(&self) -> Result<Self> {
        self.cast(self.dtype())
    }

    pub(super) fn as_type(&self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype { Ok(self.clone()) } else { self.cast(dtype) }
    }

    pub(super) fn as_float(&self) -> Result<Self> {
        self.as_type(types::floating(self.dtype()))
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(&self, then: impl Into<Operand>, otherwise: impl Into<Operand>) -> Result<Self> {
        apply(Op::Select, &[self.into(), then.into(), otherwise.into()])
    }

    /// Limits each value to the range from `least` to `most`.
    pub fn clip(&self, least: impl Into<Operand>, most: impl Into<Operand>) -> Result<Self> {
        self.maximum(least)?.minimum(most)
    }

    /// Each value times itself.
    pub fn square(&self) -> Result<Self> {
        self.pow(2)
    }

    /// The output of the Philox generator for each of these counters, with this key.
    pub(super) fn philox(&self, key: Operand) -> Result<Self> {
        apply(Op::Binary(Binary::Philox), &[self.into(), key])
    }

    methods! { Unary:
        abs Abs "The absolute value.",
        floor Floor "Rounds down.",
        ceil Ceil "Rounds up.",
        trunc Trunc "Rounds toward zero.",
        round Round "Rounds to the nearest whole number, and halves to the even one.",
        sqrt Sqrt "The square root.",
        exp Exp "e to this power.",
        expm1 Expm1 "`exp(x) - 1`, accurate near zero.",
        log Log "The natural logarithm.",
        log2 Log2 "The logarithm to base 2.",
        log10 Log10 "The logarithm to base 10.",
        log1p Log1p "`log(1 + x)`, accurate near zero.",
        sin Sin "The sine.",
        cos Cos "The cosine.",
        tan Tan "The tangent.",
        asin Asin "The inverse sine.",
        acos Acos "The inverse cosine.",
        atan Atan "The inverse tangent.",
        sinh Sinh "The hyperbolic sine.",
        cosh Cosh "The hyperbolic cosine.",
        tanh Tanh "The hyperbolic tangent.",
    }

    methods! { Binary:
        floor_div FloorDiv "Divides and rounds down. An integer divided by zero gives 0.",
        pow Pow "Raises to a power.",
        atan2 Atan2 "The angle of the point (`other`, this).",
        copysign CopySign "This magnitude with the other's sign.",
        minimum Min "The smaller, or NaN if either is.",
        maximum Max "The larger, or NaN if either is.",
    }

    methods! { Compare:
        eq Eq "`==`",
        ne Ne "`!=`",
        lt Lt "`<`",
        le Le "`<=`",
        gt Gt "`>`",
        ge Ge "`>=`",
    }
}

macro_rules! operators {
    ($array:ty: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<T: Into<Operand>> ops::$trait<T> for $array {
            type Output = Result<Array>;
            fn $method(self, other: T) -> Result<Array> {
                apply(Op::Binary(Binary::$op), &[self.into(), other.into()])
            }
        }
        operators!(@left i64, $array, $trait $method $op);
        operators!(@left f64, $array, $trait $method $op);
    )*};
    (@left $number:ty, $array:ty, $trait:ident $method:ident $op:ident) => {
        impl ops::$trait<$array> for $number {
            type Output = Result<Array>;
            fn $method(self, other: $array) -> Result<Array> {
                apply(Op::Binary(Binary::$op), &[self.into(), other.into()])
            }
        }
    };
    ($array:ty) => {
        operators!($array: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
        operators!($array: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

        impl ops::Neg for $array {
            type Output = Result<Array>;
            fn neg(self) -> Result<Array> {
                apply(Op::Unary(Unary::Neg), &[self.into()])
            }
        }

        impl ops::Not for $array {
            type Output = Result<Array>;
            fn not(self) -> Result<Array> {
                apply(Op::Unary(Unary::Not), &[self.into()])
            }
        }
    };
}
operators!(Array);
operators!(&Array);
