//! Equality of strings. They stay on the host, so the program reads the host's answers.

use super::Builder;
use super::operand::{Computed, Operand, Unreadable};
use crate::expr::Operation;
use crate::{ColumnId, Compare, DType, Lookup, Value, ValueType};

#[derive(Clone, Copy)]
enum Text<'a> {
    Constant(&'a str),
    /// A column of the source, and the string that replaces its nulls.
    Column(&'a str, Option<&'a str>),
}

impl<'a> Text<'a> {
    fn of(operand: &'a Operand) -> Option<Self> {
        match operand {
            Operand::Constant(Value::Text(text)) => Some(Self::Constant(text)),
            Operand::Unreadable(Unreadable {
                source: Some(source), is_text: true, fill, ..
            }) => Some(Self::Column(source, fill.as_deref())),
            Operand::Constant(_) | Operand::Computed(_) | Operand::Unreadable(_) => None,
        }
    }
}

impl Builder {
    /// The result, if this is `==` or `!=` of two strings.
    pub(super) fn compare_texts(
        &mut self,
        operation: Operation,
        operands: &[&Operand],
    ) -> Option<Computed> {
        let Operation::Compare(op @ (Compare::Eq | Compare::Ne)) = operation else { return None };
        let equal = self.equal_texts(Text::of(operands[0])?, Text::of(operands[1])?);
        Some(if op == Compare::Eq { equal } else { Computed { id: self.not(equal.id), ..equal } })
    }

    fn equal_texts(&mut self, a: Text, b: Text) -> Computed {
        let boolean = ValueType::Number(DType::Bool);
        let lookup = match (a, b) {
            (Text::Constant(a), Text::Constant(b)) => {
                return Computed::plain(boolean, self.scalar((a == b).into(), DType::Bool));
            }
            (Text::Column(column, Some(fill)), other)
            | (other, Text::Column(column, Some(fill))) => {
                let is_given = ColumnId::Lookup(Lookup::IsValid(column.to_owned()));
                let is_given = self.column(&is_given, boolean, false).id;
                let as_given = self.equal_texts(Text::Column(column, None), other);
                let as_filled = self.equal_texts(Text::Constant(fill), other);
                // Only the other side can now make the result null.
                return Computed {
                    valid: as_filled.valid,
                    ..self.chosen(is_given, &as_given, &as_filled)
                };
            }
            (Text::Column(column, None), Text::Constant(text))
            | (Text::Constant(text), Text::Column(column, None)) => {
                Lookup::EqualsText { column: column.to_owned(), text: text.to_owned() }
            }
            (Text::Column(a, None), Text::Column(b, None)) => {
                Lookup::EqualsColumn(a.to_owned(), b.to_owned())
            }
        };
        self.column(&ColumnId::Lookup(lookup), boolean, true)
    }
}
