//! Python's division of integers, which rounds down. Dividing by 0 gives 0, as in NumPy.
//!
//! A GPU has no instruction to divide, and its assembler takes about 70 for 64 bits even by a
//! constant. So everything that is known of the operands is used here.

use cuready_expr::Binary::{Add, And, Mul, Shr, Sub, Xor};
use cuready_expr::DType::I64;
use cuready_expr::{Compare, Unary};

use super::{Bounds, Builder, Id, Op};

impl Builder {
    pub(super) fn floor_divide(&mut self, a: Id, b: Id) -> Id {
        let (dividend, divisor) = (self.bounds(a), self.bounds(b));
        if let Some(power) = self.power_of_two(b) {
            return self.with(Shr, a, power.ilog2().into());
        }
        if divisor.low <= 0 && divisor.high >= 0 {
            let (is_zero, zero, one) =
                (self.compare_with(Compare::Eq, b, 0), self.like(a, 0), self.like(a, 1));
            let divisor = self.select(is_zero, one, b);
            let quotient = self.by_nonzero(a, divisor);
            return self.select(is_zero, zero, quotient);
        }
        let quotient = self.by_nonzero(a, b);
        if divisor.low > 0 {
            self.assume(quotient, dividend.union(Bounds::new(0, 0)));
        }
        quotient
    }

    pub(super) fn remainder(&mut self, a: Id, b: Id) -> Id {
        if let Some(power) = self.power_of_two(b) {
            return self.with(And, a, (power - 1).cast_signed());
        }
        let quotient = self.floor_divide(a, b);
        let whole = self.binary(Mul, quotient, b);
        let (rest, zero) = (self.binary(Sub, a, whole), self.like(a, 0));
        let is_zero = self.compare_with(Compare::Eq, b, 0);
        let rest = self.select(is_zero, zero, rest);
        let divisor = self.bounds(b);
        let bounds = Bounds::new((divisor.low + 1).min(0), (divisor.high - 1).max(0));
        self.assume(rest, bounds)
    }

    fn power_of_two(&self, a: Id) -> Option<u64> {
        u64::try_from(self.integer_of(a)?).ok().filter(|value| value.is_power_of_two())
    }

    fn by_nonzero(&mut self, a: Id, b: Id) -> Id {
        if self.bounds(b).low >= 0 {
            return self.by_positive(a, b);
        }
        // The sizes are divided as unsigned numbers, so the least integer is no special case.
        let [size, divisor] = [a, b].map(|operand| self.unary(Unary::Abs, operand));
        let quotient = self.push(Op::Quotient, &[size, divisor], I64);
        let whole = self.binary(Mul, quotient, divisor);
        let is_inexact = self.compare(Compare::Ne, whole, size);
        let extra = self.cast(is_inexact, I64);
        let rounded_up = self.binary(Add, quotient, extra);
        let (negative, signs) = (self.unary(Unary::Neg, rounded_up), self.binary(Xor, a, b));
        let is_negative = self.compare_with(Compare::Lt, signs, 0);
        self.select(is_negative, negative, quotient)
    }

    /// For a negative `a`, `a // b` is `~(~a // b)`.
    fn by_positive(&mut self, a: Id, b: Id) -> Id {
        if self.bounds(a).low >= 0 {
            return self.unsigned_quotient(a, b);
        }
        let (sign, Bounds { low, high }) = (self.with(Shr, a, 63), self.bounds(a));
        let flipped = self.binary(Xor, a, sign);
        self.assume(flipped, Bounds::new(0, high.max(!low)));
        let quotient = self.unsigned_quotient(flipped, b);
        self.binary(Xor, quotient, sign)
    }

    fn unsigned_quotient(&mut self, a: Id, b: Id) -> Id {
        let (dtype, high) = (self.dtype(a), self.bounds(a).high);
        let divisor = self.integer_of(b).filter(|&divisor| (2..1 << 62).contains(&divisor));
        let quotient = match divisor {
            // Granlund and Montgomery's multiplication, which is exact for 63 bits. Smaller
            // numbers are left to the assemblers, which do the same in 32.
            Some(divisor) if (1 << 31..1 << 63).contains(&high) => {
                let bits = (divisor - 1).ilog2() + 1;
                let factor = (1u128 << (63 + bits)).div_ceil(divisor.cast_unsigned());
                let factor = self.constant(dtype, factor as u64);
                let product = self.push(Op::HighProduct, &[a, factor], dtype);
                self.assume(product, Bounds::new(0, high));
                self.with(Shr, product, (bits - 1).into())
            }
            _ => self.push(Op::Quotient, &[a, b], dtype),
        };
        self.assume(quotient, Bounds::new(0, high / self.bounds(b).low.max(1)))
    }
}
