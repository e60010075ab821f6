//! A value in a kernel that is being planned. A loop nest knows only real numbers, so a complex one
//! is two of its values.

use cuready_expr::complex::{self, Pair};
use cuready_expr::{Binary, Call, Id, Unary};

use super::node::Op;
use crate::DType;

#[derive(Clone, Copy)]
pub enum Value {
    Real(Id),
    Complex(Pair),
}

impl Value {
    /// A value of this type, from a function that makes each part, given its index.
    pub fn from_parts(dtype: DType, mut part: impl FnMut(usize) -> Id) -> Self {
        if dtype.is_complex() { Self::Complex([part(0), part(1)]) } else { Self::Real(part(0)) }
    }

    pub fn parts(&self) -> &[Id] {
        match self {
            Self::Real(id) => std::slice::from_ref(id),
            Self::Complex(pair) => pair,
        }
    }

    pub fn real(self) -> Id {
        self.parts()[0]
    }

    pub fn map(self, mut change: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Real(id) => Self::Real(change(id)),
            Self::Complex(pair) => Self::Complex(pair.map(change)),
        }
    }

    /// Converts to another type. A complex number is true unless both its parts are zero, and any
    /// other real type takes its real part.
    pub fn cast(self, call: &mut Call, to: DType) -> Self {
        if let (Self::Complex(pair), DType::Bool) = (self, to) {
            let [re, im] = pair.map(|part| call.nest.cast(part, to));
            return Self::Real(call.nest.binary(Binary::Or, re, im));
        }
        Self::from_parts(to, |index| match self.parts().get(index) {
            Some(&part) => call.nest.cast(part, to.part()),
            None => call.scalar(0, to.part()),
        })
    }

    /// Applies an operation that reads no memory and folds nothing.
    pub fn apply(call: &mut Call, op: Op, operands: &[Self]) -> Self {
        use Value::{Complex, Real};
        match (op, operands) {
            (Op::Copy, &[value]) => value,
            (Op::Complex, &[Real(re), Real(im)]) => Complex([re, im]),
            (Op::Unary(op), &[Real(a)]) => Real(call.nest.unary(op, a)),
            (Op::Unary(Unary::Abs), &[Complex(z)]) => Real(complex::magnitude(call, z)),
            (Op::Unary(op), &[Complex(z)]) => Complex(complex::unary(call, op, z)),
            (Op::Binary(op), &[Real(a), Real(b)]) => Real(call.nest.binary(op, a, b)),
            (Op::Binary(op), &[Complex(z), Complex(w)]) => Complex(complex::binary(call, op, z, w)),
            (Op::Compare(op), &[Real(a), Real(b)]) => Real(call.nest.compare(op, a, b)),
            (Op::Compare(op), &[Complex(z), Complex(w)]) => Real(complex::compare(call, op, z, w)),
            (Op::Select, &[Real(condition), Real(a), Real(b)]) => {
                Real(call.nest.select(condition, a, b))
            }
            (Op::Select, &[Real(condition), Complex(z), Complex(w)]) => {
                Complex([0, 1].map(|part| call.nest.select(condition, z[part], w[part])))
            }
            _ => unreachable!("{op:?} was recorded with the operands that it takes"),
        }
    }
}
