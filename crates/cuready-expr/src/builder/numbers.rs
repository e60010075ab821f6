//! Operations on plain numbers, whose types follow NumPy's rules.

use super::{Builder, TypeError, undefined};
use crate::expr::Operation;
use crate::program::Node;
use crate::{Binary, Compare, DType, Id, Scalar, Unary};

#[derive(Clone, Copy)]
pub(super) enum Argument {
    Typed(Id),
    /// A plain number, which takes its type from the operand that it is combined with.
    Untyped(Scalar),
}

impl Builder {
    pub(super) fn convert(&mut self, value: Argument, to: DType) -> Result<Id, TypeError> {
        match value {
            Argument::Typed(id) => Ok(self.cast(id, to)),
            Argument::Untyped(number) => match number.to_bits(to) {
                Some(bits) => Ok(self.scalar(bits, to)),
                None => {
                    Err(TypeError(format!("{number} does not fit in {to}; cast to int64 first")))
                }
            },
        }
    }

    fn type_of(&self, value: Argument) -> DType {
        match value {
            Argument::Typed(id) => self.dtype(id),
            Argument::Untyped(Scalar::Bool(_)) => DType::Bool,
            Argument::Untyped(Scalar::Int(_)) => DType::I64,
            Argument::Untyped(Scalar::Float(_)) => DType::F64,
        }
    }

    pub(super) fn typed(&mut self, value: Argument) -> Result<Id, TypeError> {
        self.convert(value, self.type_of(value))
    }

    pub(super) fn common_type(&self, a: Argument, b: Argument) -> DType {
        if let (Argument::Typed(id), Argument::Untyped(number))
        | (Argument::Untyped(number), Argument::Typed(id)) = (a, b)
        {
            let dtype = self.dtype(id).widened();
            if dtype.is_float() || dtype != DType::Bool && number.as_i64().is_some() {
                return dtype;
            }
        }
        self.type_of(a).common(self.type_of(b))
    }

    fn unary(&mut self, op: Unary, a: Argument) -> Result<Id, TypeError> {
        use Unary::*;
        let own = self.type_of(a).widened();
        let dtype = match op {
            Not if own.is_float() => return Err(undefined(op.name(), [own])),
            Neg if own == DType::Bool => return Err(undefined(op.name(), [own])),
            Abs if own == DType::Bool => return self.typed(a),
            Floor | Ceil | Trunc | Round if !own.is_float() => return self.convert(a, own),
            Not | Neg | Abs => own,
            Floor | Ceil | Trunc | Round | Sqrt | Exp | Expm1 | Log | Log2 | Log10 | Log1p
            | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh => float_type_for(own),
        };
        let a = self.convert(a, dtype)?;
        Ok(self.node(Node::Unary(op, a), dtype))
    }

    fn binary(&mut self, op: Binary, a: Argument, b: Argument) -> Result<Id, TypeError> {
        use Binary::*;
        let common = self.common_type(a, b);
        let (op, dtype) = match (op, common) {
            (And | Or | Xor, _) if common.is_float() => return Err(undefined(op.name(), [common])),
            (Sub, DType::Bool) => return Err(undefined(op.name(), [common])),
            (Shl | Shr | CopySign | Philox, _) => return Err(undefined(op.name(), [common])),
            (Add | Max, DType::Bool) => (Or, common),
            (Mul | Min, DType::Bool) => (And, common),
            (FloorDiv | Rem | Pow, DType::Bool) => (op, DType::I32),
            (Div | Atan2, _) => (op, float_type_for(common)),
            _ => (op, common),
        };
        let a = self.convert(a, dtype)?;
        let node = match b {
            Argument::Untyped(power) if op == Pow && power.as_f64() == 2.0 => {
                Node::Binary(Mul, a, a)
            }
            Argument::Untyped(_) | Argument::Typed(_) => {
                Node::Binary(op, a, self.convert(b, dtype)?)
            }
        };
        Ok(self.node(node, dtype))
    }

    fn compare(&mut self, op: Compare, a: Argument, b: Argument) -> Result<Id, TypeError> {
        let common = self.common_type(a, b);
        let is_out_of_range = |argument| matches!(argument, Argument::Untyped(number) if number.to_bits(common).is_none());
        let dtype = if common == DType::Bool {
            DType::I32
        } else if is_out_of_range(a) || is_out_of_range(b) {
            DType::I64
        } else {
            common
        };
        let (a, b) = (self.convert(a, dtype)?, self.convert(b, dtype)?);
        Ok(self.test(op, a, b))
    }

    pub(super) fn apply_to_numbers(
        &mut self,
        operation: Operation,
        arguments: &[Argument],
    ) -> Result<Id, TypeError> {
        match operation {
            Operation::Cast(to) => self.typed(arguments[0]).map(|a| self.cast(a, to)),
            Operation::Unary(op) => self.unary(op, arguments[0]),
            Operation::Binary(op) => self.binary(op, arguments[0], arguments[1]),
            Operation::Compare(op) => self.compare(op, arguments[0], arguments[1]),
        }
    }
}

fn float_type_for(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F64 }
}
