//! The types of results, by the rules of NumPy 2.

use cuready_expr::{Binary, Unary};

use super::node::Op;
use super::{Array, Operand};
use crate::DType::{self, *};
use crate::error::refuse;
use crate::{Result, Scalar};

pub fn is_unsigned(dtype: DType) -> bool {
    matches!(dtype, U8 | U16 | U32 | U64)
}

/// A value can be stored in place of another of its rank or a higher one.
pub fn rank(dtype: DType) -> u8 {
    match dtype {
        Bool => 0,
        F32 | F64 => 3,
        _ => 2 - u8::from(is_unsigned(dtype)),
    }
}

/// The smallest type that holds both.
pub fn common(a: DType, b: DType) -> DType {
    let (low, high) = if (rank(a), a.size()) <= (rank(b), b.size()) { (a, b) } else { (b, a) };
    match low {
        _ if low == Bool || rank(low) == rank(high) || low.size() < high.size() => high,
        _ if high.is_float() => F64,
        U8 => I16,
        U16 => I32,
        U32 => I64,
        _ => F64,
    }
}

/// The type in which a function of floats takes this one.
pub fn floating(dtype: DType) -> DType {
    common(dtype, F32)
}

/// A bare number takes the type of the arrays beside it, unless it is of a higher kind.
fn joint(operands: &[Operand]) -> DType {
    let dtype = operands.iter().filter_map(Operand::array).map(|it| it.dtype()).fold(Bool, common);
    operands.iter().fold(dtype, |dtype, operand| match operand {
        Operand::Scalar(Scalar::Int(_)) if dtype == Bool => I64,
        Operand::Scalar(Scalar::Float(_)) if !dtype.is_float() => F64,
        _ => dtype,
    })
}

pub fn bits(number: Scalar, dtype: DType) -> Result<u64> {
    match number.to_bits(dtype) {
        Some(bits) => Ok(bits),
        None => refuse!(Overflow: "{number} does not fit in {dtype}"),
    }
}

/// The same for a number that is stored, which is cut to a whole one or a truth value as need be.
pub fn stored_bits(number: Scalar, dtype: DType) -> Result<u64> {
    match number {
        _ if dtype == Bool => Ok((number.as_f64() != 0.0).into()),
        Scalar::Float(value) if !dtype.is_float() => match value.trunc() {
            _ if value.is_nan() => refuse!("NaN cannot be stored as {dtype}"),
            whole if dtype == U64 && (0.0..u64::MAX as f64).contains(&whole) => Ok(whole as u64),
            whole if (i64::MIN as f64..i64::MAX as f64).contains(&whole) => {
                bits(Scalar::Int(whole as i64), dtype)
            }
            _ => bits(number, dtype),
        },
        _ => bits(number, dtype),
    }
}

/// The operation that does it, the type in which that takes its operands, and the result's.
pub fn resolve(op: Op, operands: &[Operand]) -> Result<(Op, DType, DType)> {
    use Binary::*;
    let own = joint(&operands[usize::from(op == Op::Select)..]);
    let undefined = |name| refuse!(Type: "{name} is not defined for {own}");
    let (op, dtype) = match op {
        Op::Unary(it @ Unary::Not) if own.is_float() => return undefined(it.name()),
        Op::Unary(it @ Unary::Neg) if own == Bool => return undefined(it.name()),
        Op::Unary(Unary::Abs) if rank(own) < rank(I8) => (Op::Copy, own),
        Op::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round) if !own.is_float() => {
            (Op::Copy, own)
        }
        Op::Unary(Unary::Not | Unary::Neg | Unary::Abs) => (op, own),
        // Two integers can need a wider integer than the float that holds both.
        Op::Binary(Atan2 | CopySign) if operands.iter().all(|it| it.array().is_some()) => {
            (op, operands.iter().filter_map(Operand::array).map(Array::dtype).fold(F32, common))
        }
        Op::Unary(_) | Op::Binary(Atan2 | CopySign) => (op, floating(own)),
        Op::Binary(it @ (And | Or | Xor | Shl | Shr)) if own.is_float() => {
            return undefined(it.name());
        }
        Op::Binary(Sub) if own == Bool => return undefined(Sub.name()),
        Op::Binary(Add | Max) if own == Bool => (Op::Binary(Or), own),
        Op::Binary(Mul | Min) if own == Bool => (Op::Binary(And), own),
        Op::Binary(FloorDiv | Rem | Pow | Shl | Shr) if own == Bool => (op, I8),
        Op::Binary(Div) if !own.is_float() => (op, F64),
        Op::Compare(_) => {
            let is_beyond = operands
                .iter()
                .any(|it| matches!(it, Operand::Scalar(it) if it.to_bits(own).is_none()));
            return Ok((
                op,
                if is_beyond {
                    common(own, I64)
                } else if own == Bool {
                    I32
                } else {
                    own
                },
                Bool,
            ));
        }
        _ => (op, own),
    };
    Ok((op, dtype, dtype))
}
