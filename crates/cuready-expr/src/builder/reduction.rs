//! Reductions of a column, as folds of plain numbers.
//!
//! A back end folds each term within each tile, in 64 bits. A [`Reducer`] says which terms a
//! reduction needs, and makes its answer of their results.

use super::decimal::float_power_of_ten;
use super::operand::{Computed, Operand};
use super::time::DAY;
use super::{Builder, TypeError, undefined};
use crate::value::MAX_DIGITS;
use crate::{Compare, DType, Fold, Id, Scalar, TILE, TimeUnit, Value, ValueType};

/// What is made of the values that are not null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Reduction {
    Fold(Fold),
    Mean,
    Count,
}

/// The outputs of a program that reduces, each with its fold.
#[derive(Debug, Default)]
pub struct Terms {
    /// The fold of each term.
    pub folds: Vec<Fold>,
    /// The node of each term.
    pub outputs: Vec<Id>,
}

impl Terms {
    fn push(&mut self, fold: Fold, id: Id) -> usize {
        self.folds.push(fold);
        self.outputs.push(id);
        self.folds.len() - 1
    }

    /// Adds a term that counts the rows in which a boolean is true, and returns its index.
    pub fn count(&mut self, builder: &mut Builder, rows: Id) -> usize {
        let id = builder.term(Fold::Sum, rows, None);
        let mut terms = self.folds.iter().zip(&self.outputs);
        terms.position(|term| term == (&Fold::Sum, &id)).unwrap_or_else(|| self.push(Fold::Sum, id))
    }
}

/// A reduction's state after some rows. Those of several parts of a table can be merged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    /// The rows that passed the filters. Sums and products leave this and `count` too high, since
    /// they do not need them.
    pub rows: u64,
    /// Those of the rows that are not null.
    pub count: u64,
    /// The result so far, unless the values are floats.
    pub exact: i128,
    /// The result so far for floats, and an estimate of a product of integers.
    pub float: f64,
}

/// How the results of the terms, which go by their indexes, make a [`Total`].
#[derive(Clone, Debug)]
enum Recipe {
    Nothing,
    Float(usize),
    /// A fold in 64 bits, which wraps.
    Word(usize),
    /// An exact sum, from those of the values' pieces of 32 bits. The least significant is first.
    Pieces(Vec<usize>),
    /// A product that wraps, and the same as a float, which shows whether it has.
    CheckedProduct(usize, usize),
    /// The first pass over wide decimals finds the least or greatest high half.
    HighHalf(usize),
    /// The second finds the low half among the rows that have this high half.
    LowHalf(usize, i64),
}

/// One reduction of one expression.
#[derive(Clone, Debug)]
pub struct Reducer {
    reduction: Reduction,
    value_type: ValueType,
    recipe: Recipe,
    /// The terms that count the rows and the values, unless all rows count.
    rows: Option<usize>,
    count: Option<usize>,
}

impl Builder {
    /// The sums whose total is exact. In none of them can a tile's sum overflow.
    fn pieces(&mut self, value: &Computed) -> Vec<Id> {
        let is_small = match value.value_type {
            ValueType::Decimal { precision, .. } => 10u64
                .checked_pow(precision.into())
                .is_some_and(|end| end < i64::MAX as u64 / TILE as u64),
            ValueType::Number(_)
            | ValueType::Date
            | ValueType::Timestamp { .. }
            | ValueType::Duration(_) => self.dtype(value.id).widened() != DType::I64,
        };
        let word = self.cast(value.id, DType::I64);
        match value.high {
            Some(high) => [self.split_unsigned(word), self.split(high)].concat(),
            None if is_small => vec![word],
            None => self.split(word).into(),
        }
    }

    /// Adds the terms for a reduction of the rows in which `mask` is true. `high_half` is what
    /// [`Reducer::high_half`] gave in an earlier pass.
    pub fn reduce(
        &mut self,
        reduction: Reduction,
        operand: &Operand,
        mask: Option<Id>,
        high_half: Option<i64>,
        terms: &mut Terms,
    ) -> Result<Reducer, TypeError> {
        let valid = self.validity(operand);
        let counted = self.both(mask, valid);
        let (value_type, recipe) = match reduction {
            Reduction::Count => (ValueType::Number(DType::I64), Recipe::Nothing),
            Reduction::Fold(_) | Reduction::Mean => {
                let value = self.computed(operand)?;
                let recipe = self.recipe(reduction, &value, counted, high_half, terms)?;
                (value.value_type, recipe)
            }
        };
        let is_extreme = matches!(reduction, Reduction::Fold(Fold::Min | Fold::Max));
        let needs_count = is_extreme || !matches!(reduction, Reduction::Fold(_));
        let rows = mask.filter(|_| is_extreme).map(|mask| terms.count(self, mask));
        let count = counted.filter(|_| needs_count).map(|counted| terms.count(self, counted));
        Ok(Reducer { reduction, value_type, recipe, rows, count })
    }

    fn recipe(
        &mut self,
        reduction: Reduction,
        value: &Computed,
        counted: Option<Id>,
        high_half: Option<i64>,
        terms: &mut Terms,
    ) -> Result<Recipe, TypeError> {
        let fold = reduction.fold();
        let is_plain = matches!(value.value_type, ValueType::Number(_));
        let is_point = matches!(value.value_type, ValueType::Date | ValueType::Timestamp { .. });
        let wraps = is_plain && !self.mode.checks_overflow && reduction != Reduction::Mean;
        let mut add = |builder: &mut Self, id, rows| terms.push(fold, builder.term(fold, id, rows));
        Ok(match (fold, value.high) {
            (Fold::Product, _) if !is_plain => {
                return Err(undefined("a product", [&value.value_type]));
            }
            (Fold::Sum, _) if is_point && reduction != Reduction::Mean => {
                return Err(undefined("a sum", [&value.value_type]));
            }
            _ if self.dtype(value.id).is_float() => Recipe::Float(add(self, value.id, counted)),
            (Fold::Min | Fold::Max, Some(high)) => match high_half {
                None => Recipe::HighHalf(add(self, high, counted)),
                Some(half) => {
                    let wanted = self.scalar(half as u64, DType::I64);
                    let has_half = self.test(Compare::Eq, high, wanted);
                    let (low, rows) =
                        (self.in_signed_order(value.id), self.both(counted, Some(has_half)));
                    Recipe::LowHalf(add(self, low, rows), half)
                }
            },
            (Fold::Min | Fold::Max, None) => Recipe::Word(add(self, value.id, counted)),
            (Fold::Sum | Fold::Product, _) if wraps => Recipe::Word(add(self, value.id, counted)),
            (Fold::Sum, _) => {
                let mut kept = value.clone();
                if let Some(counted) = counted {
                    let word = self.cast(value.id, DType::I64);
                    kept.id = self.choose(counted, word, 0);
                    kept.high = value.high.map(|high| self.choose(counted, high, 0));
                }
                let pieces = self.pieces(&kept);
                Recipe::Pieces(pieces.into_iter().map(|piece| add(self, piece, None)).collect())
            }
            (Fold::Product, _) => {
                let float = self.cast(value.id, DType::F64);
                Recipe::CheckedProduct(add(self, value.id, counted), add(self, float, counted))
            }
        })
    }
}

impl Reduction {
    fn fold(self) -> Fold {
        if let Self::Fold(fold) = self { fold } else { Fold::Sum }
    }
}

impl Reducer {
    fn overflow(&self) -> TypeError {
        let name = if self.reduction.fold() == Fold::Sum { "sum" } else { "product" };
        let value_type = match self.value_type {
            ValueType::Number(_) => ValueType::Number(DType::I64),
            ValueType::Decimal { scale, .. } => ValueType::Decimal { precision: MAX_DIGITS, scale },
            ValueType::Date | ValueType::Timestamp { .. } | ValueType::Duration(_) => {
                self.value_type.clone()
            }
        };
        TypeError(format!("overflow: the {name} does not fit in {value_type}"))
    }

    /// The total of `rows` rows. `tiles` gives a term's result for each tile, in order.
    pub fn total<I: Iterator<Item = u64>>(
        &self,
        rows: u64,
        tiles: impl Fn(usize) -> I,
    ) -> Result<Total, TypeError> {
        let fold = self.reduction.fold();
        let word = |term| fold.finish(DType::I64, tiles(term)).as_i64().map_or(0, i128::from);
        let float = |term| fold.finish(DType::F64, tiles(term)).as_f64();
        let (exact, float) = match self.recipe {
            Recipe::Nothing => (0, 0.0),
            Recipe::Float(term) => (0, float(term)),
            Recipe::Word(term) | Recipe::HighHalf(term) => (word(term), 0.0),
            Recipe::LowHalf(term, high) => {
                ((i128::from(high) << 64) + word(term) - i128::from(i64::MIN), 0.0)
            }
            Recipe::CheckedProduct(wrapped, estimate) => (word(wrapped), float(estimate)),
            Recipe::Pieces(ref pieces) => {
                let sum = pieces.iter().rev().try_fold(0i128, |higher, &term| {
                    let piece = tiles(term).map(|bits| i128::from(bits as i64)).sum();
                    higher.checked_mul(1 << 32)?.checked_add(piece)
                });
                (sum.ok_or_else(|| self.overflow())?, 0.0)
            }
        };
        let [rows, count] =
            [self.rows, self.count].map(|term| term.map_or(rows, |term| tiles(term).sum()));
        Ok(Total { rows, count, exact, float })
    }

    /// If the total is only the high half of a decimal, that half. A second pass finds the rest.
    pub fn high_half(&self, total: Total) -> Option<i64> {
        matches!(self.recipe, Recipe::HighHalf(_)).then_some(total.exact as i64)
    }

    /// The total of the rows of `a` followed by those of `b`.
    pub fn merge(&self, a: Total, b: Total) -> Result<Total, TypeError> {
        let fold = self.reduction.fold();
        let exact = match fold {
            _ if a.count == 0 => b.exact,
            _ if b.count == 0 => a.exact,
            Fold::Sum => a.exact.checked_add(b.exact).ok_or_else(|| self.overflow())?,
            Fold::Product => (a.exact as i64).wrapping_mul(b.exact as i64).into(),
            Fold::Min => a.exact.min(b.exact),
            Fold::Max => a.exact.max(b.exact),
        };
        let float = fold.finish(DType::F64, [a.float, b.float].map(f64::to_bits).into_iter());
        Ok(Total { rows: a.rows + b.rows, count: a.count + b.count, exact, float: float.as_f64() })
    }

    /// The answer for a total.
    pub fn finish(&self, total: Total) -> Result<Value, TypeError> {
        let Total { rows, count, exact, float } = total;
        let is_extreme = matches!(self.reduction.fold(), Fold::Min | Fold::Max);
        match (self.reduction, &self.recipe) {
            (Reduction::Count, _) => Ok(Value::Number(Scalar::Int(count as i64))),
            _ if is_extreme && rows == 0 => {
                Err(TypeError("there are no rows, so there is no minimum or maximum".to_owned()))
            }
            _ if count == 0 && (is_extreme || self.reduction == Reduction::Mean) => Ok(Value::Null),
            (Reduction::Mean, _) => self.mean(total).ok_or_else(|| self.overflow()),
            (_, Recipe::Float(_)) => Ok(Value::Number(Scalar::Float(float))),
            (_, Recipe::Word(_)) if !self.value_type.is_decimal() => {
                Value::from_stored(&self.value_type, (exact as i64).into())
                    .ok_or_else(|| self.overflow())
            }
            // The estimate is NaN for 0 times a product too large for a float, which is 0.
            (_, Recipe::CheckedProduct(..)) if (float - exact as f64).abs() > 2f64.powi(63) => {
                Err(self.overflow())
            }
            _ => Value::from_stored(&self.value_type, exact).ok_or_else(|| self.overflow()),
        }
    }

    /// The mean of times is rounded down to their unit, and that of dates to a microsecond.
    fn mean(&self, Total { count, exact, float, .. }: Total) -> Option<Value> {
        let number = |sum: f64| Some(Value::Number(Scalar::Float(sum / count as f64)));
        match &self.value_type {
            ValueType::Number(dtype) => number(if dtype.is_float() { float } else { exact as f64 }),
            ValueType::Decimal { scale, .. } => number(exact as f64 / float_power_of_ten(*scale)),
            ValueType::Date => {
                let unit = TimeUnit::Microsecond;
                let ticks = (exact * i128::from(DAY / unit.nanoseconds())).div_euclid(count.into());
                Value::from_stored(&ValueType::Timestamp { unit, zone: None }, ticks)
            }
            ValueType::Timestamp { .. } | ValueType::Duration(_) => {
                Value::from_stored(&self.value_type, exact.div_euclid(count.into()))
            }
        }
    }
}
