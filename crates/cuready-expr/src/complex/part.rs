//! A real value in a loop nest, with operators, so that formulas can be written as in maths.

use std::cell::RefCell;
use std::ops;

use crate::{Binary, Call, Compare, DType, Id, Scalar, Unary};

/// A float or a truth value. Each operation on it adds a node to the call's loop nest.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub call: &'a RefCell<Call>,
    pub id: Id,
}

/// The other operand of a [`Part`]: another one, or a constant.
pub trait PartOperand: Copy {
    fn id_like(self, other: Part) -> Id;
}

impl PartOperand for Part<'_> {
    fn id_like(self, _: Part) -> Id {
        self.id
    }
}

impl PartOperand for f64 {
    fn id_like(self, other: Part) -> Id {
        let dtype = other.dtype();
        let bits = Scalar::Float(self).to_bits(dtype).expect("a float holds any number");
        other.call.borrow_mut().scalar(bits, dtype)
    }
}

macro_rules! functions {
    ($($name:ident $op:ident),*) => {$(
        pub fn $name(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

impl Part<'_> {
    fn dtype(self) -> DType {
        self.call.borrow().nest.dtype(self.id)
    }

    fn unary(self, op: Unary) -> Self {
        Self { id: self.call.borrow_mut().nest.unary(op, self.id), ..self }
    }

    pub fn binary(self, op: Binary, other: impl PartOperand) -> Self {
        let other = other.id_like(self);
        Self { id: self.call.borrow_mut().nest.binary(op, self.id, other), ..self }
    }

    pub fn compare(self, op: Compare, other: impl PartOperand) -> Self {
        let other = other.id_like(self);
        Self { id: self.call.borrow_mut().nest.compare(op, self.id, other), ..self }
    }

    /// A constant of the same type.
    pub fn lit(self, value: f64) -> Self {
        Self { id: value.id_like(self), ..self }
    }

    /// Picks `single` if this is an `f32`, and `double` if it is an `f64`.
    pub fn by_precision(self, single: f64, double: f64) -> f64 {
        if self.dtype() == DType::F32 { single } else { double }
    }

    /// This value, or `other` where the condition holds.
    pub fn unless(self, condition: Self, other: impl PartOperand) -> Self {
        let other = other.id_like(self);
        Self { id: self.call.borrow_mut().nest.select(condition.id, other, self.id), ..self }
    }

    functions!(abs Abs, sqrt Sqrt, rint Round, exp Exp, expm1 Expm1, log Log, log1p Log1p);
    functions!(sin Sin, cos Cos, tan Tan, sinh Sinh, cosh Cosh);

    pub fn atan2(self, other: Self) -> Self {
        self.binary(Binary::Atan2, other)
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        self.binary(Binary::CopySign, other)
    }

    pub fn eq(self, other: impl PartOperand) -> Self {
        self.compare(Compare::Eq, other)
    }

    pub fn lt(self, other: impl PartOperand) -> Self {
        self.compare(Compare::Lt, other)
    }

    pub fn gt(self, other: impl PartOperand) -> Self {
        self.compare(Compare::Gt, other)
    }

    pub fn is_nan(self) -> Self {
        self.compare(Compare::Ne, self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    pub fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<T: PartOperand> ops::$trait<T> for Part<'_> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl ops::Neg for Part<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Part<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
