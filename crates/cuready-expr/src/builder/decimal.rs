//! Decimals, which are integers with a fixed number of digits after the point.
//!
//! Sums, differences and products are exact, with the result types of SQL, and one that needs more
//! than 38 digits is a fault. Division and the maths functions work in `F64`.

use super::operand::{Computed, Operand};
use super::{Builder, TypeError, undefined};
use crate::Binary::{self, Add, And, Div, FloorDiv, Mul, Or, Rem, Shr, Sub};
use crate::expr::Operation;
use crate::value::{MAX_DIGITS, NARROW_DIGITS, digits};
use crate::{Compare, DType, Scalar, Unary, Value, ValueType};

/// A product below this cannot have wrapped 128 bits, and one above it has too many digits.
const SURELY_TOO_LARGE: f64 = 1.5e38;

/// The digits of a type before the point and after it. An integer has none after it.
fn digits_of(value_type: &ValueType) -> (u8, u8) {
    match *value_type {
        ValueType::Decimal { precision, scale } => (precision - scale, scale),
        _ if value_type.dtype().widened() == DType::I64 => (digits(i64::MAX.into()), 0),
        ValueType::Number(_)
        | ValueType::Date
        | ValueType::Timestamp { .. }
        | ValueType::Duration(_) => (digits(i32::MAX.into()), 0),
    }
}

/// The type with these digits before and after the point, or as many as a decimal can have.
fn decimal_type(whole: u8, scale: u8) -> ValueType {
    ValueType::Decimal { precision: (whole + scale).clamp(1, MAX_DIGITS), scale }
}

/// The float nearest to ten to this power.
pub(super) fn float_power_of_ten(exponent: u8) -> f64 {
    10i128.pow(exponent.into()) as f64
}

/// The decimal that a float literal was written as, such as 0.05, if it has few enough digits.
fn as_written(operand: &Operand) -> Option<Operand> {
    let Operand::Constant(Value::Number(Scalar::Float(float))) = operand else { return None };
    let text = float.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let units = [whole, fraction].concat().parse().ok()?;
    let has_few_digits = fraction.len().max(digits(units).into()) <= NARROW_DIGITS.into();
    has_few_digits.then_some(Operand::Constant(Value::Decimal(units, fraction.len() as u8)))
}

/// A literal that is an integer or a decimal, as its digits and its scale.
fn exact_constant(operand: &Operand) -> Option<(i128, u8)> {
    match operand {
        Operand::Constant(Value::Decimal(units, scale)) => Some((*units, *scale)),
        Operand::Constant(Value::Number(number)) => Some((number.as_i64()?.into(), 0)),
        Operand::Constant(_) | Operand::Computed(_) | Operand::Unreadable(_) => None,
    }
}

impl Builder {
    /// Converts a decimal or an integer to a decimal with at least this scale.
    fn decimal(&mut self, operand: &Operand, scale: u8) -> Result<Computed, TypeError> {
        let value = match exact_constant(operand) {
            Some((units, own)) => {
                let factor = 10i128.checked_pow(scale.saturating_sub(own).into());
                let scaled = factor.and_then(|factor| units.checked_mul(factor));
                let scaled = scaled.filter(|&units| digits(units) <= MAX_DIGITS);
                let (units, scale) = scaled.map_or((units, own), |units| (units, scale.max(own)));
                self.computed(&Operand::Constant(Value::Decimal(units, scale)))?
            }
            None => self.computed(operand)?,
        };
        let (whole, own) = digits_of(&value.value_type);
        let id = self.cast(value.id, DType::I64);
        let value = Computed { value_type: decimal_type(whole, own), id, ..value };
        if own >= scale {
            return Ok(value);
        }
        let factor = 10i128.pow((scale - own).into());
        let factor = self.stored_constant(decimal_type(MAX_DIGITS, 0), factor)?;
        Ok(self.exact(Mul, &value, &factor, (whole, scale)))
    }

    /// Adds, subtracts or multiplies the digits. The result can need `whole` digits before the
    /// point, and has `scale` after it.
    fn exact(
        &mut self,
        op: Binary,
        a: &Computed,
        b: &Computed,
        (whole, scale): (u8, u8),
    ) -> Computed {
        let (value_type, what) =
            (decimal_type(whole, scale), format!("the result of {}", op.name()));
        let id = self.op(op, a.id, b.id);
        let result = self.derived(&[a, b], value_type, id);
        if !result.value_type.is_wide() {
            return result;
        }
        if !self.mode.is_wide && a.high.or(b.high).is_none() {
            self.assumes_narrow = true;
            return self.check_overflow(Operation::Binary(op), result);
        }
        let (a, b) = (self.halves(a), self.halves(b));
        let wide = if op == Add {
            self.wide_add(a, b)
        } else if op == Sub {
            self.wide_subtract(a, b)
        } else {
            self.wide_multiply(a, b)
        };
        let result = Computed { high: Some(wide.high), ..result };
        if whole + scale <= MAX_DIGITS {
            return result;
        }
        let limit = 10i128.pow(MAX_DIGITS.into());
        let (above, below) = (self.wide_constant(limit), self.wide_constant(-limit));
        let is_above = self.wide_compare(Compare::Ge, wide, above);
        let is_below = self.wide_compare(Compare::Le, wide, below);
        let mut is_outside = self.op(Or, is_above, is_below);
        // A sum that wraps is still outside the limits, but a product can land anywhere.
        if op == Mul {
            let [a, b] = [a, b].map(|factor| self.wide_to_float(factor));
            let estimate = self.op(Mul, a, b);
            let estimate = self.function(Unary::Abs, estimate);
            let has_wrapped = self.test(Compare::Gt, estimate, SURELY_TOO_LARGE);
            is_outside = self.op(Or, is_outside, has_wrapped);
        }
        self.fail_if(is_outside, result, &what)
    }

    /// The same decimal in 64 bits. It is a fault if it needs more.
    pub(super) fn narrowed(&mut self, value: Computed, what: &str) -> Computed {
        let Some(high) = value.high else { return value };
        let sign = self.op(Shr, value.id, 63);
        let is_wide = self.test(Compare::Ne, high, sign);
        let message = format!("overflow: {what} can have at most 18 digits; cast it to float64");
        self.fail_with(is_wide, Computed { high: None, ..value }, message)
    }

    /// A decimal as `F64`. A plain number is left as it is.
    fn as_float(&mut self, operand: &Operand) -> Result<Operand, TypeError> {
        let Some(ValueType::Decimal { scale, .. }) = operand.value_type() else {
            return Ok(operand.clone());
        };
        let value = self.computed(operand)?;
        let halves = self.halves(&value);
        let units = match value.high {
            Some(_) => self.wide_to_float(halves),
            None => self.cast(value.id, DType::F64),
        };
        let id = self.op(Div, units, float_power_of_ten(scale));
        Ok(self.derived_number(&[&value], id).into())
    }

    fn as_floats(&mut self, operands: &[&Operand]) -> Result<Vec<Operand>, TypeError> {
        operands.iter().map(|operand| self.as_float(operand)).collect()
    }

    /// Gives a decimal and another number one type, which is `F64` if the other is a float column.
    /// A float literal counts as the decimal that it was written as.
    pub(super) fn unified_decimals(
        &mut self,
        operands: [&Operand; 2],
        types: &[ValueType],
    ) -> Result<[Computed; 2], TypeError> {
        let [a, b] = operands.map(as_written);
        if a.is_some() != b.is_some() {
            let operands = [a.as_ref().unwrap_or(operands[0]), b.as_ref().unwrap_or(operands[1])];
            return self.unified_decimals(operands, &Operand::types_of(&operands)?);
        }
        if types.iter().any(|value_type| value_type.dtype().is_float()) {
            let floats = self.as_floats(&operands)?;
            return self.unified("", [&floats[0], &floats[1]]);
        }
        // A literal's number of digits is checked here, before it is used as a scale.
        for operand in operands {
            self.computed(operand)?;
        }
        let scale = digits_of(&types[0]).1.max(digits_of(&types[1]).1);
        let both = [self.decimal(operands[0], scale)?, self.decimal(operands[1], scale)?];
        let whole = digits_of(&both[0].value_type).0.max(digits_of(&both[1].value_type).0);
        Ok(both.map(|value| Computed { value_type: decimal_type(whole, scale), ..value }))
    }

    fn product(&mut self, a: &Operand, b: &Operand) -> Result<Computed, TypeError> {
        let (a, b) = (self.decimal(a, 0)?, self.decimal(b, 0)?);
        let [(a_whole, a_scale), (b_whole, b_scale)] =
            [&a, &b].map(|factor| digits_of(&factor.value_type));
        if a_scale + b_scale > MAX_DIGITS {
            return Err(TypeError(format!(
                "the product of {} and {} has more than {MAX_DIGITS} digits after the point; cast \
                 one to float64",
                a.value_type, b.value_type
            )));
        }
        // SQL allows one digit more than a product can need.
        Ok(self.exact(Mul, &a, &b, (a_whole + b_whole + 1, a_scale + b_scale)))
    }

    fn negated(&mut self, value: &Computed) -> Computed {
        let zero = Computed::plain(value.value_type.clone(), self.fixed(0, DType::I64));
        self.exact(Sub, &zero, value, digits_of(&value.value_type))
    }

    /// Rounds to a whole number in one of the four ways.
    fn rounded(&mut self, op: Unary, value: Computed) -> Result<Computed, TypeError> {
        let (whole, scale) = digits_of(&value.value_type);
        if scale == 0 {
            return Ok(value);
        }
        let Some(one) = 10i64.checked_pow(scale.into()) else {
            return Err(undefined(op.name(), [&value.value_type]));
        };
        let value = self.narrowed(value, "a decimal that is rounded");
        let (floor, rest) = (self.op(FloorDiv, value.id, one), self.op(Rem, value.id, one));
        let has_fraction = self.test(Compare::Ne, rest, 0);
        let goes_up = if op == Unary::Round {
            // A half goes up only from an odd number.
            let is_odd = self.op(And, floor, 1);
            let rest = self.op(Add, rest, is_odd);
            self.test(Compare::Gt, rest, one / 2)
        } else if op == Unary::Trunc {
            let is_negative = self.test(Compare::Lt, value.id, 0);
            self.op(And, has_fraction, is_negative)
        } else {
            self.op(And, has_fraction, op == Unary::Ceil)
        };
        let step = self.cast(goes_up, DType::I64);
        let id = self.op(Add, floor, step);
        Ok(self.derived(&[&value], decimal_type(whole + 1, 0), id))
    }

    fn cast_decimal(&mut self, value: Computed, to: DType) -> Result<Computed, TypeError> {
        let whole = self.rounded(Unary::Trunc, value)?;
        let whole = self.narrowed(whole, "a decimal that is cast to an integer");
        let id = self.cast(whole.id, to);
        let result = self.derived_number(&[&whole], id);
        Ok(self.check_cast(whole.id, result))
    }

    /// An operation with at least one decimal, and no time.
    pub(super) fn apply_to_decimals(
        &mut self,
        operation: Operation,
        operands: &[&Operand],
        types: &[ValueType],
    ) -> Result<Computed, TypeError> {
        use Operation::{Binary as Two, Cast, Unary as One};
        let is_exact = !types.iter().any(|value_type| value_type.dtype().is_float());
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let value = self.computed(first)?;
        match operation {
            Operation::Compare(op) => {
                let [a, b] = self.unified_decimals([first, last], types)?;
                Ok(self.compare_unified(op, &a, &b))
            }
            Two(op @ (Binary::Min | Binary::Max)) if is_exact => {
                let [a, b] = self.unified_decimals([first, last], types)?;
                Ok(self.extreme(if op == Binary::Min { Compare::Le } else { Compare::Ge }, &a, &b))
            }
            Two(op @ (Add | Sub)) if is_exact => {
                let [a, b] = self.unified_decimals([first, last], types)?;
                let (whole, scale) = digits_of(&a.value_type);
                Ok(self.exact(op, &a, &b, (whole + 1, scale)))
            }
            Two(Mul) if is_exact => self.product(first, last),
            Two(Binary::Pow) if exact_constant(last) == Some((2, 0)) => self.product(first, first),
            One(Unary::Neg) => Ok(self.negated(&value)),
            One(Unary::Abs) => {
                let negated = self.negated(&value);
                Ok(self.extreme(Compare::Ge, &value, &negated))
            }
            One(op @ (Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round)) => {
                self.rounded(op, value)
            }
            Cast(to) if to.is_integer() => self.cast_decimal(value, to),
            // A float would not give the exact result that these promise.
            Two(FloorDiv | Rem) if is_exact => Err(undefined(operation, types)),
            Two(And | Or | Binary::Xor) | One(Unary::Not) => Err(undefined(operation, types)),
            Two(_) | One(_) | Cast(_) => {
                let floats = self.as_floats(operands)?;
                self.apply(operation, &floats.iter().collect::<Vec<_>>())
            }
        }
    }
}
