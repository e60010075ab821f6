//! The types of results, by the rules of NumPy 2.

pub use cuready_expr::promotion::{common, complex, floating};
use cuready_expr::{Binary, NumberKind, Unary};

use super::{Array, Operand};
use crate::DType::{self, *};
use crate::error::bail;
use crate::graph::node::{Op, Term};
use crate::{Complex64, Result, Scalar};

/// The type that the operands have together. A plain number takes the arrays' type, unless it is of
/// a higher kind: `int8 + 1` is `int8`, but `int8 + 1.0` is `float64`.
fn joint_type(operands: &[Operand]) -> DType {
    let dtype =
        operands.iter().filter_map(Operand::array).map(|array| array.dtype()).fold(Bool, common);
    operands.iter().fold(dtype, |dtype, operand| match operand {
        Operand::Scalar(Scalar::Int(_)) if dtype == Bool => I64,
        Operand::Scalar(Scalar::Float(_)) if !dtype.is_inexact() => F64,
        Operand::Complex(_) => complex(if dtype.is_inexact() { dtype } else { F64 }),
        Operand::Scalar(_) | Operand::Array(_) => dtype,
    })
}

/// The term for a complex number in a complex type.
pub fn complex_term(number: Complex64, dtype: DType) -> Result<Term> {
    Ok(Term::Complex(
        [bits(number.re.into(), dtype)?, bits(number.im.into(), dtype)?],
        dtype.part(),
    ))
}

/// The bits of a number that is an operand in this type.
pub fn bits(number: Scalar, dtype: DType) -> Result<u64> {
    match number.to_bits(dtype) {
        Some(bits) => Ok(bits),
        None => bail!(Overflow: "{number} does not fit in {dtype}"),
    }
}

/// The bits of a number that is stored into an array of this type. A float is truncated for an
/// integer type, and anything but zero is true.
pub fn stored_bits(number: Scalar, dtype: DType) -> Result<u64> {
    match number {
        _ if dtype == Bool => Ok((number.as_f64() != 0.0).into()),
        Scalar::Float(value) if !dtype.is_inexact() => match value.trunc() {
            _ if value.is_nan() => bail!("NaN cannot be stored as {dtype}"),
            whole if dtype == U64 && (0.0..u64::MAX as f64).contains(&whole) => Ok(whole as u64),
            whole if (i64::MIN as f64..i64::MAX as f64).contains(&whole) => {
                bits(Scalar::Int(whole as i64), dtype)
            }
            _ => bits(number, dtype),
        },
        Scalar::Bool(_) | Scalar::Int(_) | Scalar::Float(_) => bits(number, dtype),
    }
}

/// Applies NumPy's rules to an operation. It returns the operation that is really done, such as
/// `or` for the sum of booleans, the type to which the operands are converted, and the result's
/// type.
pub fn resolve(op: Op, operands: &[Operand]) -> Result<(Op, DType, DType)> {
    use Binary::*;
    let joint = joint_type(&operands[usize::from(op == Op::Select)..]);
    let undefined = |name| bail!(Type: "{name} is not defined for {joint}");
    if joint.is_complex() {
        return match op {
            Op::Unary(Unary::Abs) => Ok((op, joint, joint.part())),
            Op::Compare(_) => Ok((op, joint, Bool)),
            Op::Unary(op) if !cuready_expr::complex::has_unary(op) => undefined(op.name()),
            Op::Binary(op) if !cuready_expr::complex::has_binary(op) => undefined(op.name()),
            Op::Complex => undefined("making a complex number of two parts"),
            Op::Unary(_) | Op::Binary(_) | Op::Copy | Op::Select | Op::Gather | Op::Fold { .. } => {
                Ok((op, joint, joint))
            }
        };
    }
    let (op, dtype) = match op {
        Op::Complex => {
            let dtype = complex(floating(joint));
            return Ok((op, dtype.part(), dtype));
        }
        Op::Unary(Unary::Not) if joint.is_float() => return undefined(Unary::Not.name()),
        Op::Unary(Unary::Neg) if joint == Bool => return undefined(Unary::Neg.name()),
        Op::Unary(Unary::Abs) if joint.kind() < NumberKind::Signed => (Op::Copy, joint),
        Op::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round)
            if !joint.is_float() =>
        {
            (Op::Copy, joint)
        }
        Op::Unary(Unary::Not | Unary::Neg | Unary::Abs) => (op, joint),
        // Each array is promoted by itself: `int16` and `uint16` both fit in `float32`, though
        // their common type `int32` does not.
        Op::Binary(Atan2 | CopySign)
            if !joint.is_float() && operands.iter().all(|operand| operand.array().is_some()) =>
        {
            (op, operands.iter().filter_map(Operand::array).map(Array::dtype).fold(F32, common))
        }
        Op::Unary(_) | Op::Binary(Atan2 | CopySign) => (op, floating(joint)),
        Op::Binary(bitwise @ (And | Or | Xor | Shl | Shr)) if joint.is_float() => {
            return undefined(bitwise.name());
        }
        Op::Binary(Sub) if joint == Bool => return undefined(Sub.name()),
        Op::Binary(Add | Max) if joint == Bool => (Op::Binary(Or), joint),
        Op::Binary(Mul | Min) if joint == Bool => (Op::Binary(And), joint),
        Op::Binary(FloorDiv | Rem | Pow | Shl | Shr) if joint == Bool => (op, I8),
        Op::Binary(Div) if !joint.is_float() => (op, F64),
        Op::Compare(_) => {
            let is_out_of_range = operands
                .iter()
                .any(|operand| matches!(operand, Operand::Scalar(number) if number.to_bits(joint).is_none()));
            return Ok((
                op,
                if is_out_of_range {
                    common(joint, I64)
                } else if joint == Bool {
                    I32
                } else {
                    joint
                },
                Bool,
            ));
        }
        Op::Copy | Op::Binary(_) | Op::Select | Op::Gather | Op::Fold { .. } => (op, joint),
    };
    Ok((op, dtype, dtype))
}
