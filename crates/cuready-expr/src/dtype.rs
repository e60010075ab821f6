//! The types of values.

use std::fmt;

/// The type of a column's or an array's values. Expressions on columns read integers of one or two
/// bytes as `I32` and `U32` as `I64`, and do not read `U64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum DType {
    /// One byte, which is true unless it is zero.
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    U16,
    U32,
    U64,
}

impl DType {
    const NAMES: [(Self, &str); 11] = [
        (Self::Bool, "bool"),
        (Self::U8, "uint8"),
        (Self::I8, "int8"),
        (Self::I16, "int16"),
        (Self::I32, "int32"),
        (Self::I64, "int64"),
        (Self::F32, "float32"),
        (Self::F64, "float64"),
        (Self::U16, "uint16"),
        (Self::U32, "uint32"),
        (Self::U64, "uint64"),
    ];

    /// The type that NumPy calls `name`, such as `float32`.
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(_, it)| *it == name).map(|(dtype, _)| dtype)
    }

    /// The bytes in one value.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The type in which operations read this one.
    #[doc(hidden)]
    pub fn widened(self) -> Self {
        match self {
            Self::U8 | Self::I8 | Self::I16 | Self::U16 => Self::I32,
            Self::U32 => Self::I64,
            _ => self,
        }
    }

    /// The next type on the way to another. A narrow integer is only ever cast to or from its
    /// widened type, and to a truth value.
    pub(crate) fn step_to(self, to: Self) -> Self {
        match self {
            _ if self != self.widened() && to != Self::Bool => self.widened(),
            _ if self == to.widened() => to,
            _ => to.widened(),
        }
    }

    /// The type that holds both, as in NumPy.
    pub(crate) fn common(self, other: Self) -> Self {
        match (self.widened(), other.widened()) {
            (a, b) if a == b => a,
            (Self::Bool, wider) | (wider, Self::Bool) => wider,
            (a, b) if a.is_float() || b.is_float() => Self::F64,
            _ => Self::I64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

/// One number or truth value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Scalar {
    /// Its value as the nearest `f64`.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Bool(value) => f64::from(value),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Its value, unless it is a float.
    pub fn as_i64(self) -> Option<i64> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            Self::Float(_) => None,
        }
    }

    /// The bits of its value in that type, in the low end of a word; `None` if an integer type
    /// cannot hold it.
    pub fn to_bits(self, dtype: DType) -> Option<u64> {
        let range = match dtype {
            DType::F32 => return Some((self.as_f64() as f32).to_bits().into()),
            DType::F64 => return Some(self.as_f64().to_bits()),
            DType::Bool => 0..=1,
            DType::U8 => 0..=u8::MAX.into(),
            DType::I8 => i8::MIN.into()..=i8::MAX.into(),
            DType::I16 => i16::MIN.into()..=i16::MAX.into(),
            DType::I32 => i32::MIN.into()..=i32::MAX.into(),
            DType::I64 => i64::MIN..=i64::MAX,
            DType::U16 => 0..=u16::MAX.into(),
            DType::U32 => 0..=u32::MAX.into(),
            DType::U64 => 0..=i64::MAX,
        };
        self.as_i64().filter(|value| range.contains(value)).map(|value| value as u64)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

macro_rules! scalars {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}
scalars! { Bool: bool; Int: u8, i8, i16, i32, i64; Float: f32, f64; }
