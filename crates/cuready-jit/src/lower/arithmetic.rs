//! Operators and the maths functions, under NumPy's names.
//!
//! As in Numba, integers are computed in 64 bits, which are unsigned only if both operands are, and a
//! Python float is a `float64` even beside a `float32`.

use cuready_expr::DType::{self, Bool, F32, F64, I64, U64};
use cuready_expr::promotion::{common, complex};
use cuready_expr::{Binary, Compare, NumberKind, Unary};

use super::value::{Fixed, Group, Type, Value};
use super::{Lowering, Result, refuse};
use crate::ir::Id;

/// The 64-bit type in which integers of these types are combined.
fn integer_type(types: &[DType]) -> DType {
    if types.iter().all(|dtype| dtype.kind() == NumberKind::Unsigned) { U64 } else { I64 }
}

/// The type that a maths function gives for this one.
fn floating(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { F64 }
}

impl Lowering<'_> {
    /// Converts a number as a store into an array does.
    pub(super) fn convert(&mut self, value: &Value, dtype: DType) -> Result<Value> {
        let value = &self.as_item(value);
        match value {
            Value::Number(_) => {}
            Value::Complex(_) if dtype.is_complex() => {}
            _ if dtype == Bool => return self.truth(value).map(Value::Number),
            _ => refuse!(self, "{} cannot be converted to {dtype}", self.type_of(value)),
        }
        Ok(self.widen(value, &Type::of_number(dtype)))
    }

    /// A call of a type, such as `float32(x)` or `complex(x, y)`.
    pub(super) fn construct(&mut self, dtype: DType, arguments: &[Value]) -> Result<Value> {
        match arguments {
            [] => Ok(Type::of_number(dtype).map(&mut |part| self.code.constant(part, 0))),
            [Value::Fixed(Fixed::Text(text))]
                if dtype.is_float() && text.parse::<f64>().is_ok() =>
            {
                let number = self.code.float(F64, text.parse().unwrap_or_default());
                self.convert(&Value::Number(number), dtype)
            }
            [value] => self.convert(value, dtype),
            &[Value::Number(real), Value::Number(imaginary)] if dtype.is_complex() => {
                self.convert(&Value::Complex([real, imaginary]), dtype)
            }
            _ => refuse!(self, "{dtype} takes one number"),
        }
    }

    /// Applies an operation to numbers. With an array after its operands, it is applied to each of
    /// their items and stored there, as a NumPy ufunc with `out` is.
    pub(super) fn operation(&mut self, name: &str, mut operands: Vec<Value>) -> Result<Value> {
        let count = if Unary::named(name).is_some() { 1 } else { 2 };
        if operands.len() == count + 1 && matches!(operands[count], Value::Array(_)) {
            operands.rotate_right(1);
            operands.insert(0, Value::Fixed(Fixed::Builtin(name.to_owned())));
            return self.library("apply", &operands).expect("the library can apply a function");
        }
        let operands: Vec<_> = operands.iter().map(|operand| self.as_item(operand)).collect();
        let result =
            match (&operands[..], Unary::named(name), Binary::named(name), Compare::named(name)) {
                (&[Value::Number(a)], Some(op), ..) => self.unary(op, a).map(Value::Number),
                (&[Value::Number(a), Value::Number(b)], _, Some(op), _) => {
                    self.binary(op, a, b).map(Value::Number)
                }
                ([a, b], .., Some(op)) => self.compare_values(op, a, b).map(Value::Number),
                (
                    [Value::Group(Group::Tuple(_), a), Value::Group(Group::Tuple(_), b)],
                    _,
                    Some(Binary::Add),
                    _,
                ) => Some(Value::tuple([a.clone(), b.clone()].concat())),
                _ if operands.len() == count => {
                    self.complex_operation(name, &operands).transpose()?
                }
                _ => None,
            };
        result.ok_or_else(|| {
            let types: Vec<_> =
                operands.iter().map(|operand| self.type_of(operand).to_string()).collect();
            let has_array = operands.iter().any(|operand| matches!(operand, Value::Array(_)));
            let hint = if has_array {
                "; a kernel works on the items of an array, one at a time"
            } else {
                ""
            };
            self.error(format!("{name} is not defined for {}{hint}", types.join(" and ")))
        })
    }

    /// The library has these, for operands of one complex type. An integer exponent stays as it is.
    fn complex_operation(&mut self, name: &str, operands: &[Value]) -> Option<Result<Value>> {
        let types = operands
            .iter()
            .map(|operand| self.type_of(operand).dtype())
            .collect::<Option<Vec<_>>>()?;
        let is_whole_power = name == Binary::Pow.name() && !types[1].is_inexact();
        let dtype =
            complex(if is_whole_power { types[0] } else { types.into_iter().fold(Bool, common) });
        let mut widened: Vec<_> =
            operands.iter().map(|operand| self.widen(operand, &Type::of_number(dtype))).collect();
        if is_whole_power {
            widened[1] = operands[1].clone();
            return self.library("complex_whole_power", &widened);
        }
        self.library(&format!("complex_{name}"), &widened)
    }

    pub(super) fn unary(&mut self, op: Unary, a: Id) -> Option<Id> {
        let given = self.code.dtype(a);
        let (dtype, result) = match op {
            Unary::Not if given.is_float() => return None,
            Unary::Not if given == Bool => (Bool, Bool),
            Unary::Abs if given.is_integer() => (integer_type(&[given]), given),
            Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round if !given.is_float() => {
                return Some(a);
            }
            Unary::Not | Unary::Neg | Unary::Abs if !given.is_float() => {
                (integer_type(&[given]), integer_type(&[given]))
            }
            _ => (floating(given).widened(), floating(given)),
        };
        let a = self.code.cast(a, dtype);
        let value = self.code.unary(op, a);
        Some(self.code.cast(value, result))
    }

    pub(super) fn binary(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        use Binary::*;
        let types = [a, b].map(|id| self.code.dtype(id));
        let joint = common(types[0], types[1]);
        let has_float = types.iter().any(|dtype| dtype.is_float());
        let result = match op {
            Philox => return None,
            Min | Max => return Some(self.extreme(op == Min, [a, b], true)),
            And | Or | Xor | Shl | Shr if has_float => return None,
            And | Or | Xor if joint == Bool => Bool,
            Shl | Shr => integer_type(&types[..1]),
            Pow if !has_float && self.code.bounds(b).high < 0 => F64,
            Pow if types[0].is_float() && !types[1].is_float() => types[0],
            Div | Atan2 | CopySign if !has_float => F64,
            _ if has_float => joint,
            _ => integer_type(&types),
        };
        if matches!(op, Div | FloorDiv | Rem) && self.program.options.debug {
            let is_nonzero = self.code.cast(b, Bool);
            let is_zero = self.code.unary(Unary::Not, is_nonzero);
            self.raise_if(is_zero, "ZeroDivisionError", "division by zero");
        }
        let [a, b] = [a, b].map(|id| self.code.cast(id, result.widened()));
        let value = if op == Pow { self.power(a, b) } else { self.code.binary(op, a, b) };
        Some(self.code.cast(value, result))
    }

    /// A power. Small constant ones are multiplied out, as Numba's are.
    fn power(&mut self, base: Id, exponent: Id) -> Id {
        let code = &mut self.code;
        let constant =
            code.float_of(exponent).or(code.integer_of(exponent).map(|value| value as f64));
        match constant {
            Some(0.5) => code.unary(Unary::Sqrt, base),
            Some(small) if small.fract() == 0.0 && (0.0..=16.0).contains(&small) => {
                let (mut product, mut square, mut left) = (None, base, small as u32);
                while left > 0 {
                    if left & 1 == 1 {
                        product =
                            Some(product.map_or(square, |product| {
                                code.binary(Binary::Mul, product, square)
                            }));
                    }
                    (square, left) = (code.binary(Binary::Mul, square, square), left >> 1);
                }
                product.unwrap_or_else(|| code.like(base, 1))
            }
            _ => code.binary(Binary::Pow, base, exponent),
        }
    }

    /// The lesser or the greater number. With a NaN it is that if `keeps_nan`, and else the other.
    pub(super) fn extreme(&mut self, is_min: bool, operands: [Id; 2], keeps_nan: bool) -> Id {
        let joint = common(self.code.dtype(operands[0]), self.code.dtype(operands[1]));
        let dtype = if joint.is_float() { joint.widened() } else { integer_type(&[joint]) };
        let code = &mut self.code;
        let [a, b] = operands.map(|id| code.cast(id, dtype));
        let value = if dtype.is_float() {
            let is_beyond = code.compare(if is_min { Compare::Lt } else { Compare::Gt }, b, a);
            let suspect = if keeps_nan { b } else { a };
            let is_nan = code.compare(Compare::Ne, suspect, suspect);
            let takes_second = code.binary(Binary::Or, is_beyond, is_nan);
            code.select(takes_second, b, a)
        } else {
            code.binary(if is_min { Binary::Min } else { Binary::Max }, a, b)
        };
        code.cast(value, joint)
    }

    pub(super) fn compare(&mut self, op: Compare, a: Id, b: Id) -> Id {
        let (code, operands) = (&mut self.code, [a, b]);
        let types = operands.map(|id| code.dtype(id));
        let all_fit = |dtype| operands.iter().all(|&id| code.bounds(id).fits(dtype));
        let dtype = match common(types[0], types[1]) {
            joint if types.iter().any(|dtype| dtype.is_float()) => common(joint, F32),
            _ if all_fit(I64) => I64,
            _ => U64,
        };
        let is_mixed = dtype == U64 && !all_fit(U64);
        let [left, right] = operands.map(|id| code.cast(id, dtype));
        let outcome = code.compare(op, left, right);
        if !is_mixed {
            return outcome;
        }
        // A negative number is less than every unsigned one.
        let signs = operands
            .map(|id| if code.dtype(id) == U64 { code.integer(0) } else { code.cast(id, I64) });
        let either = code.binary(Binary::Or, signs[0], signs[1]);
        let (is_negative, by_sign) =
            (code.compare_with(Compare::Lt, either, 0), code.compare(op, signs[0], signs[1]));
        code.select(is_negative, by_sign, outcome)
    }

    /// Compares numbers in any way, and other values for equality.
    pub(super) fn compare_values(&mut self, op: Compare, a: &Value, b: &Value) -> Option<Id> {
        let is_equal = match (a, b) {
            (&Value::Number(a), &Value::Number(b)) => return Some(self.compare(op, a, b)),
            _ if !matches!(op, Compare::Eq | Compare::Ne) => return None,
            (Value::Fixed(_), _) | (_, Value::Fixed(_)) => self.code.truth(a == b),
            _ => {
                let joint = self.type_of(a).join(&self.type_of(b));
                if matches!(joint, Type::Conflict(..) | Type::Array(_)) {
                    return None;
                }
                let [a, b] = [a, b].map(|value| self.widen(value, &joint).leaves());
                a.into_iter().zip(b).fold(self.code.truth(true), |all, (a, b)| {
                    let is_equal = self.compare(Compare::Eq, a, b);
                    self.code.binary(Binary::And, all, is_equal)
                })
            }
        };
        Some(if op == Compare::Eq { is_equal } else { self.code.unary(Unary::Not, is_equal) })
    }
}
