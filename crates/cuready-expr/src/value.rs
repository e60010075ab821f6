//! The types that tables have beyond plain numbers, and single values of them.

use std::fmt;
use std::sync::Arc;

use crate::{DType, Scalar};

/// The most digits that a decimal can have.
pub(crate) const MAX_DIGITS: u8 = 38;
/// A decimal of at most this many digits always fits in an `i64`.
pub(crate) const NARROW_DIGITS: u8 = 18;

/// What a timestamp or a duration counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum TimeUnit {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl TimeUnit {
    #[doc(hidden)]
    pub const ALL: [Self; 4] =
        [Self::Second, Self::Millisecond, Self::Microsecond, Self::Nanosecond];

    /// NumPy's and Arrow's name for the unit.
    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        ["s", "ms", "us", "ns"][self as usize]
    }

    pub(crate) fn nanoseconds(self) -> i64 {
        [1_000_000_000, 1_000_000, 1000, 1][self as usize]
    }
}

/// What the values of a column mean. All but plain numbers are stored as the integers that
/// [`Value`] describes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum ValueType {
    Number(DType),
    Date,
    Timestamp { unit: TimeUnit, zone: Option<Arc<str>> },
    Duration(TimeUnit),
    Decimal { precision: u8, scale: u8 },
}

impl ValueType {
    /// A decimal type, if expressions can read decimals with these numbers of digits.
    pub fn decimal(precision: i64, scale: i64) -> Option<Self> {
        let is_valid =
            (1..=MAX_DIGITS.into()).contains(&precision) && (0..=precision).contains(&scale);
        is_valid.then_some(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    /// The type in which a program holds a value, or the low half of a wide one.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Number(dtype) => *dtype,
            Self::Date => DType::I32,
            Self::Timestamp { .. } | Self::Duration(_) | Self::Decimal { .. } => DType::I64,
        }
    }

    /// Whether this is a decimal of any size.
    pub fn is_decimal(&self) -> bool {
        matches!(self, Self::Decimal { .. })
    }

    /// Whether this is a decimal that may need more than 64 bits.
    pub fn is_wide(&self) -> bool {
        matches!(self, Self::Decimal { precision, .. } if *precision > NARROW_DIGITS)
    }

    pub(crate) fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. } | Self::Duration(_))
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(dtype) => dtype.fmt(f),
            Self::Date => f.write_str("date"),
            Self::Timestamp { unit, zone: None } => write!(f, "timestamp[{}]", unit.name()),
            Self::Timestamp { unit, zone: Some(zone) } => {
                write!(f, "timestamp[{}, tz={zone}]", unit.name())
            }
            Self::Duration(unit) => write!(f, "duration[{}]", unit.name()),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
        }
    }
}

/// One value of any type that a column can hold. It converts into an [`Expr`](crate::Expr) that
/// has this value in every row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// A plain number or a boolean.
    Number(Scalar),
    /// A string.
    Text(String),
    /// The days since 1970-01-01.
    Date(i32),
    /// The units since the start of 1970, and the time zone if there is one. With a zone they are
    /// counted in UTC.
    Timestamp(i64, TimeUnit, Option<Arc<str>>),
    /// A length of time.
    Duration(i64, TimeUnit),
    /// All the digits, and how many of them follow the point: `Decimal(5, 2)` is 0.05.
    Decimal(i128, u8),
}

impl Value {
    /// The value of this type that is stored as this integer, or `None` if it is out of range.
    #[doc(hidden)]
    pub fn from_stored(value_type: &ValueType, stored: i128) -> Option<Self> {
        let word = i64::try_from(stored).ok();
        Some(match value_type {
            ValueType::Number(_) => Self::Number(Scalar::Int(word?)),
            ValueType::Date => Self::Date(stored.try_into().ok()?),
            ValueType::Timestamp { unit, zone } => Self::Timestamp(word?, *unit, zone.clone()),
            ValueType::Duration(unit) => Self::Duration(word?, *unit),
            ValueType::Decimal { scale, .. } => {
                (digits(stored) <= MAX_DIGITS).then_some(Self::Decimal(stored, *scale))?
            }
        })
    }

    /// The type and the stored integer of a time or a decimal.
    #[doc(hidden)]
    pub fn to_stored(&self) -> Option<(ValueType, i128)> {
        Some(match *self {
            Self::Null | Self::Number(_) | Self::Text(_) => return None,
            Self::Date(days) => (ValueType::Date, days.into()),
            Self::Timestamp(ticks, unit, ref zone) => {
                (ValueType::Timestamp { unit, zone: zone.clone() }, ticks.into())
            }
            Self::Duration(ticks, unit) => (ValueType::Duration(unit), ticks.into()),
            Self::Decimal(units, scale) => {
                (ValueType::Decimal { precision: digits(units).max(scale), scale }, units)
            }
        })
    }
}

/// The number of decimal digits in an integer.
pub(crate) fn digits(number: i128) -> u8 {
    number.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1)
}
