//! Finds the rows in which an integer result has wrapped.

use super::Builder;
use super::operand::Computed;
use crate::Binary::{Add, And, FloorDiv, Mul, Pow, Sub, Xor};
use crate::expr::Operation;
use crate::program::Node;
use crate::{Compare, DType, Id, NumberKind, Unary};

/// The number of values of an integer type.
fn value_count(dtype: DType) -> f64 {
    256f64.powi(dtype.size() as i32)
}

impl Builder {
    /// Makes it a fault that `what` does not fit in the value's type, where `wraps` is true.
    pub(super) fn fail_if(&mut self, wraps: Id, value: Computed, what: &str) -> Computed {
        let message = format!("overflow: {what} does not fit in {}", value.value_type);
        self.fail_with(wraps, value, message)
    }

    /// Adds a fault to a value. It does not count where the value is null.
    pub(super) fn fail_with(
        &mut self,
        condition: Id,
        value: Computed,
        message: String,
    ) -> Computed {
        self.faults.push((condition, message));
        let fault = self.only_in(Some(condition), value.valid);
        Computed { fault: self.either(value.fault, fault), ..value }
    }

    /// What can have gone wrong in a row in which this fault is true.
    pub fn explain(&self, fault: Id) -> String {
        let is_needed = self.needed_by(&[fault]);
        let possible = self.faults.iter().filter(|(id, _)| is_needed[id.0]);
        let mut messages: Vec<_> = possible.map(|(_, message)| message.as_str()).collect();
        messages.sort_unstable();
        messages.dedup();
        messages.join("; or ")
    }

    /// Whether a fault may mean only that the program must be built again with wide decimals.
    pub fn assumes_narrow(&self) -> bool {
        self.assumes_narrow
    }

    /// Where the operation that gave this integer has wrapped, or `None` if it never does.
    pub(super) fn wraps(&mut self, result: Id) -> Option<Id> {
        let (node, dtype) = self.nodes[result.0];
        if !dtype.is_integer() {
            return None;
        }
        // Except for products, the signs tell: this is negative where the result has wrapped.
        #[expect(clippy::wildcard_enum_match_arm)]
        let signs = match node {
            Node::Binary(Add, a, b) => {
                let (first, second) = (self.op(Xor, a, result), self.op(Xor, b, result));
                self.op(And, first, second)
            }
            Node::Binary(Sub, a, b) => {
                let (first, second) = (self.op(Xor, a, result), self.op(Xor, a, b));
                self.op(And, first, second)
            }
            Node::Binary(FloorDiv, a, b) => {
                let operands = self.op(And, a, b);
                self.op(And, operands, result)
            }
            Node::Unary(Unary::Neg, a) => self.op(And, a, result),
            Node::Unary(Unary::Abs, _) => result,
            // A float is near the true result, and a wrapped one differs from that by a multiple of
            // the type's whole range.
            Node::Binary(op @ (Mul | Pow), a, b) => {
                let [a, b, result] = [a, b, result].map(|id| self.cast(id, DType::F64));
                let estimate = self.op(op, a, b);
                let error = self.op(Sub, estimate, result);
                let error = self.function(Unary::Abs, error);
                return Some(self.test(Compare::Gt, error, value_count(dtype) / 2.0));
            }
            _ => return None,
        };
        Some(self.test(Compare::Lt, signs, 0))
    }

    /// Adds the fault for the operation that has just given this result.
    pub(super) fn check_overflow(&mut self, operation: Operation, result: Computed) -> Computed {
        // Rounding an integer adds no node, so its result is that of an earlier operation.
        let is_own =
            !matches!(operation, Operation::Unary(op) if op != Unary::Neg && op != Unary::Abs);
        match is_own.then(|| self.wraps(result.id)).flatten() {
            Some(wraps) => self.fail_if(wraps, result, &format!("the result of {operation}")),
            None => result,
        }
    }

    /// Adds the fault for a cast of `from` that has given this result.
    pub(super) fn check_cast(&mut self, from: Id, result: Computed) -> Computed {
        let (from_type, to) = (self.dtype(from), self.dtype(result.id));
        if !to.is_integer() || from_type == to || from_type == DType::Bool {
            return result;
        }
        let is_outside = if from_type.is_float() {
            let count = value_count(to);
            let least = if to.kind() == NumberKind::Signed { -count / 2.0 } else { 0.0 };
            let whole = self.cast(from, DType::F64);
            let whole = self.function(Unary::Trunc, whole);
            let is_above_least = self.test(Compare::Ge, whole, least);
            let is_below_end = self.test(Compare::Lt, whole, least + count);
            // NaN is neither.
            let is_inside = self.op(And, is_above_least, is_below_end);
            self.not(is_inside)
        } else {
            let [before, after] = [from, result.id].map(|id| self.cast(id, DType::I64));
            self.test(Compare::Ne, before, after)
        };
        self.fail_if(is_outside, result, "a value that is cast")
    }
}
