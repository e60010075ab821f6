//! Rust's operators for registers. The result has the type of the left operand, to which an integer
//! on the right is converted.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use super::code::{Register, bits, emit, suffix};
use super::operations::cast;
use crate::DType;
use crate::maths::RealOperand;

impl<'a> RealOperand<Register<'a>> for usize {
    fn like(self, other: Register<'a>) -> Register<'a> {
        other.code.constant(other.dtype, self as u64)
    }
}

impl Register<'_> {
    /// Converts the value to another type.
    pub fn to(self, dtype: DType) -> Self {
        cast(self, dtype)
    }

    /// The right operand of an operation on this register.
    pub fn operand(self, other: impl RealOperand<Self>) -> Self {
        let other = other.like(self);
        if self.dtype.is_integer() { other.to(self.dtype) } else { other }
    }

    /// The lesser of two integers.
    pub fn min(self, other: impl RealOperand<Self>) -> Self {
        emit!(self.code, self.dtype, "min", self.suffix(); "{self}, {}", self.operand(other))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $for_floats:literal $for_integers:literal $suffix:ident,)*) => {$(
        impl<'a, T: RealOperand<Register<'a>>> $trait<T> for Register<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                let name = if self.dtype.is_float() { $for_floats } else { $for_integers };
                emit!(self.code, self.dtype, name, $suffix(self.dtype); "{self}, {}", self.operand(other))
            }
        }
    )*};
}
// Each names its rounding mode, or the assembler could fuse a product with a sum.
operators! {
    Add add "add.rn" "add" suffix,
    Sub sub "sub.rn" "sub" suffix,
    Mul mul "mul.rn" "mul.lo" suffix,
    Div div "div.rn" "div" suffix,
    Rem rem "rem" "rem" suffix,
    BitAnd bitand "and" "and" bits,
    BitOr bitor "or" "or" bits,
    BitXor bitxor "xor" "xor" bits,
}

macro_rules! shifts {
    ($($trait:ident $method:ident $suffix:ident,)*) => {$(
        impl<'a, T: RealOperand<Register<'a>>> $trait<T> for Register<'a> {
            type Output = Self;
            fn $method(self, count: T) -> Self {
                let count = count.like(self).to(DType::U32);
                emit!(self.code, self.dtype, stringify!($method), $suffix(self.dtype); "{self}, {count}")
            }
        }
    )*};
}
shifts! { Shl shl bits, Shr shr suffix, }

impl Neg for Register<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.apply("neg")
    }
}

impl Not for Register<'_> {
    type Output = Self;
    fn not(self) -> Self {
        emit!(self.code, self.dtype, "not", bits(self.dtype); "{self}")
    }
}
