//! The least and the greatest value that an integer can have. They let a kernel skip the test for a
//! negative index, and let a GPU compute Python's 64-bit integers in 32 bits.

use cuready_expr::{Binary, Compare, DType, NumberKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: i128,
    pub high: i128,
}

impl Bounds {
    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        let (low, high) = (low.into(), high.into());
        // The bounds of an empty range's counter would cross.
        Self { low, high: high.max(low) }
    }

    /// All the values of a type.
    pub fn of(dtype: DType) -> Self {
        let count = 1i128 << (8 * dtype.size().min(8));
        match dtype.kind() {
            NumberKind::Bool => Self::new(0, 1),
            NumberKind::Unsigned => Self::new(0, count - 1),
            _ => Self::new(-count / 2, count / 2 - 1),
        }
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn fits(self, dtype: DType) -> bool {
        self.is_within(Self::of(dtype))
    }

    /// The bounds after the value has been wrapped around to fit a type.
    pub fn wrapped(self, dtype: DType) -> Self {
        if self.fits(dtype) { self } else { Self::of(dtype) }
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// The bounds of an operation's exact result, if any are known.
    pub fn after(op: Binary, a: Self, b: Self) -> Option<Self> {
        let corners = |apply: fn(i128, i128) -> Option<i128>| {
            let pairs = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)];
            let results = pairs.map(|(a, b)| apply(a, b).map(|result| Self::new(result, result)));
            results.into_iter().reduce(|a, b| Some(a?.union(b?)))?
        };
        let is_shift = b.is_within(Self::new(0, 63));
        match op {
            Binary::Add => corners(i128::checked_add),
            Binary::Sub => corners(i128::checked_sub),
            Binary::Mul => corners(i128::checked_mul),
            Binary::Min => corners(|a, b| Some(a.min(b))),
            Binary::Max => corners(|a, b| Some(a.max(b))),
            Binary::Shl if is_shift => corners(|a, b| a.checked_mul(1 << b)),
            Binary::Shr if is_shift => corners(|a, b| Some(a >> b)),
            Binary::Shr => Some(a.union(Self::new(0, 0))),
            Binary::And => {
                let masks = [a, b].into_iter().filter(|operand| operand.low >= 0);
                masks.map(|mask| mask.high).min().map(|high| Self::new(0, high))
            }
            Binary::Or | Binary::Xor if a.low >= 0 && b.low >= 0 => {
                let bits = i128::BITS - a.high.max(b.high).leading_zeros();
                Some(Self::new(0, (1i128 << bits) - 1))
            }
            _ => None,
        }
    }

    /// The outcome of a comparison, if it is the same for all values within the bounds.
    pub fn decide(op: Compare, a: Self, b: Self) -> Option<bool> {
        let less = |a: Self, b: Self| (a.high < b.low || a.low >= b.high).then_some(a.high < b.low);
        match op {
            Compare::Lt => less(a, b),
            Compare::Gt => less(b, a),
            Compare::Ge => less(a, b).map(|holds| !holds),
            Compare::Le => less(b, a).map(|holds| !holds),
            Compare::Eq | Compare::Ne => {
                (a.high < b.low || b.high < a.low).then_some(op == Compare::Ne)
            }
        }
    }
}
