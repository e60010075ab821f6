//! Dates, timestamps and durations. Two of them meet in the finer of their units, and a result that
//! does not fit in its type is a fault.

use std::sync::Arc;

use super::operand::{Computed, Operand};
use super::{Builder, TypeError, undefined};
use crate::Binary::{self, Add, Div, FloorDiv, Mul, Or, Rem, Sub};
use crate::expr::Operation;
use crate::{Compare, DType, Id, TimeUnit, Unary, Value, ValueType};

/// The nanoseconds in a day.
pub(super) const DAY: i64 = 86_400_000_000_000;

/// A time's type, in a form that also allows a duration of whole days.
#[derive(Clone)]
struct TimeType {
    is_duration: bool,
    /// The nanoseconds in its unit.
    tick: i64,
    zone: Option<Arc<str>>,
}

impl TimeType {
    fn of(value_type: &ValueType) -> Option<Self> {
        let (is_duration, tick, zone) = match value_type {
            ValueType::Date => (false, DAY, None),
            ValueType::Timestamp { unit, zone } => (false, unit.nanoseconds(), zone.clone()),
            ValueType::Duration(unit) => (true, unit.nanoseconds(), None),
            ValueType::Number(_) | ValueType::Decimal { .. } => return None,
        };
        Some(Self { is_duration, tick, zone })
    }

    /// Whole days are held as a date is, even if they are a duration.
    fn value_type(&self) -> ValueType {
        match TimeUnit::ALL.into_iter().find(|unit| unit.nanoseconds() == self.tick) {
            None => ValueType::Date,
            Some(unit) if self.is_duration => ValueType::Duration(unit),
            Some(unit) => ValueType::Timestamp { unit, zone: self.zone.clone() },
        }
    }
}

struct Time {
    time_type: TimeType,
    value: Computed,
}

impl Builder {
    /// A literal takes the other operand's unit if it is a whole number of those. So a date plus
    /// some days is a date, and a column is not converted just to be compared.
    fn time(
        &mut self,
        operand: &Operand,
        own: TimeType,
        other: &TimeType,
    ) -> Result<Time, TypeError> {
        let time_type = TimeType { tick: other.tick, ..own.clone() };
        if let Operand::Constant(constant) = operand
            && let Some((_, ticks)) = constant.to_stored()
            && let (nanoseconds, tick) = (ticks * i128::from(own.tick), i128::from(other.tick))
            && nanoseconds % tick == 0
            && (own.zone.is_none() || other.tick != DAY)
            && Value::from_stored(&time_type.value_type(), nanoseconds / tick).is_some()
        {
            let value = self.stored_constant(time_type.value_type(), nanoseconds / tick)?;
            return Ok(Time { time_type, value });
        }
        Ok(Time { time_type: own, value: self.computed(operand)? })
    }

    /// Both operands, if both are times. Points in time must agree on having a time zone.
    fn times(
        &mut self,
        operands: [&Operand; 2],
        types: &[ValueType],
    ) -> Result<Option<[Time; 2]>, TypeError> {
        let (Some(a), Some(b)) = (TimeType::of(&types[0]), TimeType::of(&types[1])) else {
            return Ok(None);
        };
        if !a.is_duration && !b.is_duration && a.zone.is_some() != b.zone.is_some() {
            return Err(TypeError(format!(
                "{} cannot be combined with {}, because only one of them has a time zone",
                types[0], types[1]
            )));
        }
        let second = self.time(operands[1], b, &a)?;
        Ok(Some([self.time(operands[0], a, &second.time_type)?, second]))
    }

    /// The number of a finer unit, and where that has wrapped.
    fn ticks(&mut self, time: &Time, tick: i64) -> (Id, Option<Id>) {
        let factor = time.time_type.tick / tick;
        if factor == 1 {
            return (time.value.id, None);
        }
        let id = self.cast(time.value.id, DType::I64);
        let is_above = self.test(Compare::Gt, id, i64::MAX / factor);
        let is_below = self.test(Compare::Lt, id, i64::MIN / factor);
        (self.op(Mul, id, factor), Some(self.op(Or, is_above, is_below)))
    }

    /// Converts both to the unit of `result`, and labels them with its type.
    fn in_unit_of(&mut self, times: &[Time; 2], result: &TimeType) -> [Computed; 2] {
        times.each_ref().map(|time| {
            let (id, wraps) = self.ticks(time, result.tick);
            let value = self.derived(&[&time.value], result.value_type(), id);
            let what = format!("a {} that is converted", time.value.value_type);
            wraps.into_iter().fold(value, |value, wraps| self.fail_if(wraps, value, &what))
        })
    }

    /// Two durations or two points in time.
    fn alike_times(
        &mut self,
        name: &str,
        operands: [&Operand; 2],
        types: &[ValueType],
    ) -> Result<[Time; 2], TypeError> {
        let times = self.times(operands, types)?;
        let alike = times.filter(|[a, b]| a.time_type.is_duration == b.time_type.is_duration);
        alike.ok_or_else(|| undefined(name, types))
    }

    pub(super) fn unified_times(
        &mut self,
        name: &str,
        operands: [&Operand; 2],
        types: &[ValueType],
    ) -> Result<[Computed; 2], TypeError> {
        let times = self.alike_times(name, operands, types)?;
        // The result is shown in the zone of a column rather than in that of a literal.
        let shown = &times[usize::from(matches!(operands[0], Operand::Constant(_)))].time_type;
        let result = TimeType { tick: finer_tick(&times), ..shown.clone() };
        Ok(self.in_unit_of(&times, &result))
    }

    /// This never fails. A value that does not fit in the finer unit, such as the year 9999 in
    /// nanoseconds, is beyond every value that does, so its sign decides.
    fn compare_times(&mut self, op: Compare, times: &[Time; 2]) -> Computed {
        let [(a, a_wraps), (b, b_wraps)] =
            times.each_ref().map(|time| self.ticks(time, finer_tick(times)));
        let mut id = self.test(op, a, b);
        for (index, wraps) in [a_wraps, b_wraps].into_iter().enumerate() {
            let Some(wraps) = wraps else { continue };
            let far = times[index].value.id;
            let mut sides = [self.fixed(0, self.dtype(far)); 2];
            sides[index] = far;
            let by_sign = self.test(op, sides[0], sides[1]);
            id = self.choose(wraps, by_sign, id);
        }
        self.derived_number(&[&times[0].value, &times[1].value], id)
    }

    /// Applies an operation to the numbers of units, and gives the result this type.
    fn with_ticks(
        &mut self,
        op: Binary,
        [a, b]: &[Computed; 2],
        value_type: ValueType,
    ) -> Computed {
        let id = self.op(op, a.id, b.id);
        let result = self.derived(&[a, b], value_type, id);
        let result = self.check_overflow(Operation::Binary(op), result);
        if op != FloorDiv && op != Rem {
            return result;
        }
        let is_zero = self.test(Compare::Eq, b.id, 0);
        self.fail_with(is_zero, result, "a duration is divided by zero".to_owned())
    }

    fn combine_times(&mut self, op: Binary, times: &[Time; 2]) -> Option<Computed> {
        let [a, b] = times.each_ref().map(|time| &time.time_type);
        let tick = finer_tick(times);
        let result = match (op, a.is_duration, b.is_duration) {
            (Add | Sub, _, true) | (Rem | FloorDiv | Div, true, true) => {
                TimeType { tick, ..a.clone() }
            }
            (Add, true, false) => TimeType { tick, ..b.clone() },
            // Arrow has no durations in days.
            (Sub, false, false) => {
                let tick = if tick == DAY { TimeUnit::Microsecond.nanoseconds() } else { tick };
                TimeType { is_duration: true, tick, zone: None }
            }
            _ => return None,
        };
        let both = self.in_unit_of(times, &result);
        if op == Div {
            let [a, b] = both.each_ref().map(|value| self.cast(value.id, DType::F64));
            let id = self.op(Div, a, b);
            return Some(self.derived_number(&both.each_ref(), id));
        }
        let is_count = op == FloorDiv;
        let value_type = if is_count { ValueType::Number(DType::I64) } else { result.value_type() };
        Some(self.with_ticks(op, &both, value_type))
    }

    /// Multiplies or divides a duration by a plain number.
    fn scale_duration(&mut self, op: Binary, duration: Computed, mut number: Computed) -> Computed {
        let value_type = duration.value_type.clone();
        if op != Div && !self.dtype(number.id).is_float() {
            number.id = self.cast(number.id, DType::I64);
            return self.with_ticks(op, &[duration, number], value_type);
        }
        let [a, b] = [duration.id, number.id].map(|id| self.cast(id, DType::F64));
        let float = self.op(op, a, b);
        let whole = self.function(Unary::Round, float);
        let id = self.cast(whole, DType::I64);
        let result = self.derived(&[&duration, &number], value_type, id);
        self.check_cast(whole, result)
    }

    /// An operation with at least one date, timestamp or duration.
    pub(super) fn apply_to_times(
        &mut self,
        operation: Operation,
        operands: &[&Operand],
        types: &[ValueType],
    ) -> Result<Computed, TypeError> {
        use ValueType::{Duration, Number};
        let (pair, name) = ([operands[0], operands[operands.len() - 1]], operation.to_string());
        let first = self.computed(pair[0])?;
        let result = match (operation, types) {
            (Operation::Cast(to), _) if to != DType::Bool => {
                let id = self.cast(first.id, to);
                let result = self.derived_number(&[&first], id);
                Some(self.check_cast(first.id, result))
            }
            (Operation::Unary(op @ (Unary::Neg | Unary::Abs)), [Duration(_)]) => {
                let id = self.function(op, first.id);
                Some(self.check_overflow(operation, Computed { id, ..first }))
            }
            (Operation::Compare(op), _) => {
                let times = self.alike_times(&name, pair, types)?;
                Some(self.compare_times(op, &times))
            }
            (Operation::Binary(op @ (Binary::Min | Binary::Max)), _) => {
                let both = self.unified_times(&name, pair, types)?;
                Some(self.with_ticks(op, &both, both[0].value_type.clone()))
            }
            (Operation::Binary(op @ (Mul | Div | FloorDiv)), [Duration(_), Number(_)]) => {
                let number = self.computed(pair[1])?;
                Some(self.scale_duration(op, first, number))
            }
            (Operation::Binary(Mul), [Number(_), Duration(_)]) => {
                let duration = self.computed(pair[1])?;
                Some(self.scale_duration(Mul, duration, first))
            }
            (Operation::Binary(op), _) => {
                self.times(pair, types)?.and_then(|times| self.combine_times(op, &times))
            }
            (Operation::Cast(_) | Operation::Unary(_), _) => None,
        };
        result.ok_or_else(|| undefined(operation, types))
    }
}

fn finer_tick([a, b]: &[Time; 2]) -> i64 {
    a.time_type.tick.min(b.time_type.tick)
}
