//! The operands of elementwise operations.

use super::Array;
use crate::{Complex64, Scalar};

/// An array, or a plain number. A number takes the type of the array that it is combined with.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Operand {
    Array(Array),
    Scalar(Scalar),
    Complex(Complex64),
}

impl Operand {
    pub(super) fn array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            Self::Scalar(_) | Self::Complex(_) => None,
        }
    }
}

impl From<Array> for Operand {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<&Array> for Operand {
    fn from(array: &Array) -> Self {
        Self::Array(array.clone())
    }
}

impl<T: Into<Scalar>> From<T> for Operand {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}
