//! What an expression stands for once its columns are known.

use super::numbers::Argument;
use super::{Builder, TypeError};
use crate::{ColumnId, Compare, DType, Id, PartKind, Scalar, Value, ValueType};

/// The result of a part of an expression.
#[derive(Clone, Debug)]
pub enum Operand {
    /// A literal. Its exact type depends on the operand that it is combined with.
    Constant(Value),
    /// A value that the program has.
    Computed(Computed),
    /// A column that the program does not have.
    Unreadable(Unreadable),
}

/// The nodes that hold a value.
#[derive(Clone, Debug)]
pub struct Computed {
    /// What the value means.
    pub value_type: ValueType,
    /// The value, or the low 64 bits of a decimal.
    pub id: Id,
    /// The high 64 bits of a decimal, unless it fits in the low ones.
    pub(super) high: Option<Id>,
    /// Whether the value is not null, unless it never is.
    pub valid: Option<Id>,
    /// Whether the value is wrong because something overflowed, unless nothing can. A fault ends
    /// the job only if the value is used, so one in a row that a filter drops does not.
    pub fault: Option<Id>,
}

/// A column whose values no program reads, such as one of strings or of arrays.
#[derive(Clone, Debug)]
pub struct Unreadable {
    /// The message for an operation that needs the values.
    pub message: String,
    /// Its name in the source, if it stays on the host. Any other such column has no nulls.
    pub source: Option<String>,
    /// Whether it holds strings, which the host can compare.
    pub is_text: bool,
    /// The string that replaces its nulls.
    pub fill: Option<String>,
}

impl From<Computed> for Operand {
    fn from(value: Computed) -> Self {
        Self::Computed(value)
    }
}

impl Computed {
    /// A value that is never null or wrong.
    pub(super) fn plain(value_type: ValueType, id: Id) -> Self {
        Self { value_type, id, high: None, valid: None, fault: None }
    }
}

impl Operand {
    /// The type, unless this is a string, a null or unreadable.
    pub(super) fn value_type(&self) -> Option<ValueType> {
        match self {
            Self::Computed(value) => Some(value.value_type.clone()),
            Self::Constant(Value::Number(number)) => Some(ValueType::Number(match number {
                Scalar::Bool(_) => DType::Bool,
                Scalar::Int(_) => DType::I64,
                Scalar::Float(_) => DType::F64,
            })),
            Self::Constant(value) => value.to_stored().map(|(value_type, _)| value_type),
            Self::Unreadable(_) => None,
        }
    }

    /// The type of each operand, or why one cannot be computed with.
    pub(super) fn types_of(operands: &[&Self]) -> Result<Vec<ValueType>, TypeError> {
        let type_of = |operand: &&Self| {
            operand.value_type().ok_or_else(|| {
                TypeError(match operand {
                    Self::Unreadable(column) => column.message.clone(),
                    Self::Constant(Value::Text(text)) => format!(
                        "the string {text:?} can only be tested for equality with a column of \
                         strings, or fill its nulls; if it is a column's name, write col({text:?})"
                    ),
                    Self::Constant(_) | Self::Computed(_) => {
                        "a null can only be one of the two results of `where`; to test for nulls, \
                         use is_null"
                            .to_owned()
                    }
                })
            })
        };
        operands.iter().map(type_of).collect()
    }

    pub(super) fn as_computed(&self) -> Option<&Computed> {
        if let Self::Computed(value) = self { Some(value) } else { None }
    }

    /// Whether it can be null or wrong in some rows.
    pub(super) fn is_conditional(&self) -> bool {
        self.as_computed().is_some_and(|value| value.valid.or(value.fault).is_some())
    }

    /// The operand of an operation on plain numbers.
    pub(super) fn argument(&self) -> Option<Argument> {
        match self {
            Self::Computed(value) => Some(Argument::Typed(value.id)),
            Self::Constant(Value::Number(number)) => Some(Argument::Untyped(*number)),
            Self::Constant(_) | Self::Unreadable(_) => None,
        }
    }
}

impl Builder {
    /// Adds the inputs for a column's parts.
    pub fn column(
        &mut self,
        column: &ColumnId,
        value_type: ValueType,
        is_nullable: bool,
    ) -> Computed {
        let mut read = |kind, dtype| self.input(column.part(kind), dtype);
        let value = Computed {
            id: read(PartKind::Values, value_type.dtype()),
            high: value_type.is_wide().then(|| read(PartKind::High, DType::I64)),
            valid: is_nullable.then(|| read(PartKind::Valid, DType::Bool)),
            fault: None,
            value_type,
        };
        if self.mode.is_wide || value.high.is_none() {
            return value;
        }
        self.assumes_narrow = true;
        self.narrowed(value, "a decimal")
    }

    /// The node for one part of a column that holds this value.
    pub fn part(&mut self, value: &Computed, kind: PartKind) -> Id {
        match kind {
            PartKind::Values => value.id,
            PartKind::High => self.halves(value).high,
            PartKind::Valid => value.valid.unwrap_or_else(|| self.fixed(true, DType::Bool)),
        }
    }

    /// Gives an operand its own type, for use by itself.
    pub fn computed(&mut self, operand: &Operand) -> Result<Computed, TypeError> {
        let value_type = Operand::types_of(&[operand])?.remove(0);
        if let Operand::Constant(value) = operand
            && let Some((_, stored)) = value.to_stored()
        {
            return self.stored_constant(value_type, stored);
        }
        let id = self.typed(operand.argument().expect("any other operand has no type"))?;
        Ok(operand.as_computed().cloned().unwrap_or(Computed::plain(value_type, id)))
    }

    /// A time or a decimal from the user.
    pub(super) fn stored_constant(
        &mut self,
        value_type: ValueType,
        stored: i128,
    ) -> Result<Computed, TypeError> {
        if let ValueType::Decimal { precision, scale } = value_type
            && ValueType::decimal(precision.into(), scale.into()).is_none()
        {
            return Err(TypeError(format!("a decimal can have 38 digits, not {precision}")));
        }
        let id = self.scalar(stored as u64, value_type.dtype());
        let is_wide = i64::try_from(stored).is_err();
        let high = is_wide.then(|| self.scalar((stored >> 64) as u64, DType::I64));
        Ok(Computed { high, ..Computed::plain(value_type, id) })
    }

    /// A result that is null or wrong wherever one of its sources is.
    pub(super) fn derived(
        &mut self,
        sources: &[&Computed],
        value_type: ValueType,
        id: Id,
    ) -> Computed {
        let valid = sources.iter().fold(None, |valid, source| self.both(valid, source.valid));
        let fault = sources.iter().fold(None, |fault, source| self.either(fault, source.fault));
        Computed { valid, fault, ..Computed::plain(value_type, id) }
    }

    pub(super) fn derived_number(&mut self, sources: &[&Computed], id: Id) -> Computed {
        self.derived(sources, ValueType::Number(self.dtype(id)), id)
    }

    /// Converts two operands to one type, so that either can be the result.
    pub(super) fn unified(
        &mut self,
        name: &str,
        operands: [&Operand; 2],
    ) -> Result<[Computed; 2], TypeError> {
        let types = Operand::types_of(&operands)?;
        if types.iter().any(ValueType::is_time) {
            return self.unified_times(name, operands, &types);
        }
        if types.iter().any(ValueType::is_decimal) {
            return self.unified_decimals(operands, &types);
        }
        let arguments = operands.map(|operand| operand.argument().expect("both are numbers"));
        let dtype = self.common_type(arguments[0], arguments[1]);
        let mut convert = |index: usize| {
            let id = self.convert(arguments[index], dtype)?;
            Ok(self.derived_number(operands[index].as_computed().as_slice(), id))
        };
        Ok([convert(0)?, convert(1)?])
    }

    /// Compares two values of one type.
    pub(super) fn compare_unified(&mut self, op: Compare, a: &Computed, b: &Computed) -> Computed {
        let id = match a.high.or(b.high) {
            None => self.test(op, a.id, b.id),
            Some(_) => {
                let (a, b) = (self.halves(a), self.halves(b));
                self.wide_compare(op, a, b)
            }
        };
        self.derived_number(&[a, b], id)
    }

    /// The smaller or the larger of two values of one type. `wins` is how it compares to the other.
    pub(super) fn extreme(&mut self, wins: Compare, a: &Computed, b: &Computed) -> Computed {
        let is_first = self.compare_unified(wins, a, b);
        let chosen = self.chosen(is_first.id, a, b);
        Computed { valid: is_first.valid, fault: is_first.fault, ..chosen }
    }
}
