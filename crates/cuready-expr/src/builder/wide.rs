//! Integers of 128 bits, as two of 64. Their arithmetic wraps.

use super::Builder;
use super::operand::Computed;
use crate::Binary::{Add, And, Mul, Shr, Sub, Xor};
use crate::{Compare, DType, Id};

const LOW_32_BITS: i64 = 0xFFFF_FFFF;

/// Both halves are `I64` nodes, but the low one counts as unsigned.
#[derive(Clone, Copy)]
pub(super) struct Wide {
    pub low: Id,
    pub high: Id,
}

impl Builder {
    pub(super) fn halves(&mut self, value: &Computed) -> Wide {
        Wide { low: value.id, high: value.high.unwrap_or_else(|| self.op(Shr, value.id, 63)) }
    }

    pub(super) fn wide_constant(&mut self, value: i128) -> Wide {
        let [low, high] = [value, value >> 64].map(|half| self.fixed(half as i64, DType::I64));
        Wide { low, high }
    }

    /// The low and the high 32 bits of a word. The high ones have its sign.
    pub(super) fn split(&mut self, word: Id) -> [Id; 2] {
        [self.op(And, word, LOW_32_BITS), self.op(Shr, word, 32)]
    }

    pub(super) fn split_unsigned(&mut self, word: Id) -> [Id; 2] {
        let [low, high] = self.split(word);
        [low, self.op(And, high, LOW_32_BITS)]
    }

    /// Flips the top bit, so that signed comparisons give the order of unsigned words.
    pub(super) fn in_signed_order(&mut self, word: Id) -> Id {
        self.op(Xor, word, i64::MIN)
    }

    fn test_unsigned(&mut self, op: Compare, a: Id, b: Id) -> Id {
        let [a, b] = [a, b].map(|word| self.in_signed_order(word));
        self.test(op, a, b)
    }

    /// 1 where `a` is less than `b` as unsigned words, and 0 elsewhere.
    fn carry(&mut self, a: Id, b: Id) -> Id {
        let is_less = self.test_unsigned(Compare::Lt, a, b);
        self.cast(is_less, DType::I64)
    }

    pub(super) fn wide_add(&mut self, a: Wide, b: Wide) -> Wide {
        let (low, high) = (self.op(Add, a.low, b.low), self.op(Add, a.high, b.high));
        let carry = self.carry(low, a.low);
        Wide { low, high: self.op(Add, high, carry) }
    }

    pub(super) fn wide_subtract(&mut self, a: Wide, b: Wide) -> Wide {
        let (low, high) = (self.op(Sub, a.low, b.low), self.op(Sub, a.high, b.high));
        let borrow = self.carry(a.low, b.low);
        Wide { low, high: self.op(Sub, high, borrow) }
    }

    /// The high word of the product of two unsigned words, by long multiplication.
    fn multiply_high(&mut self, a: Id, b: Id) -> Id {
        let ([a0, a1], [b0, b1]) = (self.split_unsigned(a), self.split_unsigned(b));
        let mut multiply_add = |a, b, carried: Option<Id>| {
            let product = self.op(Mul, a, b);
            let sum = carried.map_or(product, |carried| self.op(Add, product, carried));
            self.split_unsigned(sum)
        };
        let [_, carried] = multiply_add(a0, b0, None);
        let [middle, first_carry] = multiply_add(a1, b0, Some(carried));
        let [_, second_carry] = multiply_add(a0, b1, Some(middle));
        let (top, carries) = (self.op(Mul, a1, b1), self.op(Add, first_carry, second_carry));
        self.op(Add, top, carries)
    }

    pub(super) fn wide_multiply(&mut self, a: Wide, b: Wide) -> Wide {
        let (first, second) = (self.op(Mul, a.low, b.high), self.op(Mul, a.high, b.low));
        let (crossed, carried) = (self.op(Add, first, second), self.multiply_high(a.low, b.low));
        Wide { low: self.op(Mul, a.low, b.low), high: self.op(Add, crossed, carried) }
    }

    pub(super) fn wide_compare(&mut self, op: Compare, a: Wide, b: Wide) -> Id {
        let (by_low, by_high) =
            (self.test_unsigned(op, a.low, b.low), self.test(op, a.high, b.high));
        let is_tie = self.test(Compare::Eq, a.high, b.high);
        self.choose(is_tie, by_low, by_high)
    }

    /// A float within an ulp or two. A value that fits in 64 bits gives what a cast of those would.
    pub(super) fn wide_to_float(&mut self, a: Wide) -> Id {
        // The low half is read as signed, or else a small negative number would be the difference
        // of two huge floats.
        let sign = self.op(Shr, a.low, 63);
        let high = self.op(Sub, a.high, sign);
        let [low, high] = [a.low, high].map(|half| self.cast(half, DType::F64));
        let high = self.op(Mul, high, 2f64.powi(64));
        self.op(Add, high, low)
    }
}
