//! Single numbers, such as constants and the results of reductions.

use std::fmt;

use crate::{DType, bf16, cpu};

/// One number or boolean.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Scalar {
    /// The value as the nearest `f64`.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Bool(value) => f64::from(value),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value as an integer, or `None` if it is a float.
    pub fn as_i64(self) -> Option<i64> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            Self::Float(_) => None,
        }
    }

    /// The bits of the value in that type, in the low end of a word. It is `None` if the type is an
    /// integer type that cannot hold the value. For a complex type they are those of the real part.
    pub fn to_bits(self, dtype: DType) -> Option<u64> {
        let range = match dtype {
            DType::F16 => return Some(cpu::to_f16(self.as_f64()).to_bits().into()),
            DType::BF16 => return Some(bf16::from_f32(self.as_f64() as f32).to_bits().into()),
            DType::F32 | DType::C64 => return Some((self.as_f64() as f32).to_bits().into()),
            DType::F64 | DType::C128 => return Some(self.as_f64().to_bits()),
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
