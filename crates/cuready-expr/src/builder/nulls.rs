//! The operations whose result need not be null where an operand is.

use super::operand::{Computed, Operand};
use super::{Builder, TypeError};
use crate::{Binary, ColumnId, DType, Id, Lookup, PartKind, Value, ValueType};

const BOOL: ValueType = ValueType::Number(DType::Bool);

impl Builder {
    /// The rows in which the operand is not null, or `None` if that is all of them.
    pub(super) fn validity(&mut self, operand: &Operand) -> Option<Id> {
        match operand {
            Operand::Computed(value) => value.valid,
            Operand::Constant(Value::Null) => Some(self.fixed(false, DType::Bool)),
            Operand::Constant(_) => None,
            Operand::Unreadable(column) => {
                let source = column.source.clone().filter(|_| column.fill.is_none())?;
                let part = ColumnId::Lookup(Lookup::IsValid(source)).part(PartKind::Values);
                Some(self.input(part, DType::Bool))
            }
        }
    }

    /// The rows in which a boolean is true, and so not null.
    pub fn is_true(&mut self, condition: &Computed) -> Id {
        let id = self.cast(condition.id, DType::Bool);
        condition.valid.map_or(id, |valid| self.op(Binary::And, id, valid))
    }

    pub(super) fn is_null(&mut self, operand: &Operand) -> Computed {
        let valid = self.validity(operand).unwrap_or_else(|| self.fixed(true, DType::Bool));
        let fault = operand.as_computed().and_then(|value| value.fault);
        Computed { fault, ..Computed::plain(BOOL, self.not(valid)) }
    }

    /// Makes each null a fault with this message.
    pub fn refuse_nulls(&mut self, value: &Computed, message: String) -> Option<Id> {
        let is_null = self.not(value.valid?);
        self.faults.push((is_null, message));
        Some(is_null)
    }

    pub(super) fn fill_null(&mut self, a: &Operand, b: &Operand) -> Result<Operand, TypeError> {
        if let (Operand::Unreadable(column), Operand::Constant(Value::Text(text))) = (a, b)
            && column.is_text
        {
            let mut filled = column.clone();
            filled.fill.get_or_insert_with(|| text.clone());
            return Ok(Operand::Unreadable(filled));
        }
        let [a, b] = self.unified("fill_null", [a, b])?;
        let Some(is_given) = a.valid else { return Ok(a.into()) };
        let filled = self.chosen(is_given, &Computed { valid: None, fault: None, ..a }, &b);
        Ok(Computed { fault: self.either(a.fault, filled.fault), ..filled }.into())
    }

    /// `a` where the condition is true, and `b` where it is false or null.
    pub(super) fn select(
        &mut self,
        condition: &Operand,
        a: &Operand,
        b: &Operand,
    ) -> Result<Computed, TypeError> {
        let condition = self.computed(condition)?;
        if !matches!(condition.value_type, ValueType::Number(_)) {
            return Err(TypeError(format!("a {} is not a condition", condition.value_type)));
        }
        // A null takes the type of the other result.
        let is_null = [a, b].map(|result| matches!(result, Operand::Constant(Value::Null)));
        let typed = [if is_null[0] { b } else { a }, if is_null[1] { a } else { b }];
        let mut results = self.unified("where", typed)?;
        for (result, _) in results.iter_mut().zip(is_null).filter(|(_, is_null)| *is_null) {
            (result.valid, result.fault) = (Some(self.fixed(false, DType::Bool)), None);
        }
        let is_first = self.is_true(&condition);
        let chosen = self.chosen(is_first, &results[0], &results[1]);
        Ok(Computed { fault: self.either(condition.fault, chosen.fault), ..chosen })
    }

    /// One of two values of one type. The other's nulls and faults do not count.
    pub(super) fn chosen(&mut self, is_first: Id, a: &Computed, b: &Computed) -> Computed {
        let mut flag = |a: Option<Id>, b: Option<Id>, usual: bool| {
            a.or(b)?;
            let [a, b] = [a, b].map(|id| id.unwrap_or_else(|| self.fixed(usual, DType::Bool)));
            Some(self.choose(is_first, a, b))
        };
        let (valid, fault) = (flag(a.valid, b.valid, true), flag(a.fault, b.fault, false));
        let high = a.high.or(b.high).map(|_| {
            let (a, b) = (self.halves(a), self.halves(b));
            self.choose(is_first, a.high, b.high)
        });
        let id = self.choose(is_first, a.id, b.id);
        Computed { value_type: a.value_type.clone(), id, high, valid, fault }
    }

    /// SQL's `and` or `or`. An operand that decides the result hides a null in the other, and the
    /// first also hides a fault in the second, as if that had not been computed.
    pub(super) fn three_valued(&mut self, op: Binary, a: &Computed, b: &Computed) -> Computed {
        let [a_decides, b_decides] = [a, b].map(|operand| {
            let id = if op == Binary::And { self.not(operand.id) } else { operand.id };
            self.is_true(&Computed { id, ..operand.clone() })
        });
        let is_decided = self.op(Binary::Or, a_decides, b_decides);
        let valid = self.both(a.valid, b.valid).map(|both| self.op(Binary::Or, both, is_decided));
        let needs_b = self.not(a_decides);
        let b_fault = self.only_in(b.fault, Some(needs_b));
        let id = self.op(op, a.id, b.id);
        Computed { valid, fault: self.either(a.fault, b_fault), ..Computed::plain(BOOL, id) }
    }
}
