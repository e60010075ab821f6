//! [`Real`] for registers, which makes the maths functions emit instructions. Each instruction
//! names its rounding mode, because the assembler may fuse those that do not, and the result would
//! then differ from the CPU's.

use super::code::{Register, bits, emit, put};
use super::operations::cast;
use crate::maths::trig::{self, Turns};
use crate::maths::{Real, RealOperand};
use crate::{DType, FloatType, NumberKind};

impl Register<'_> {
    pub(super) fn apply(self, instruction: &str) -> Self {
        emit!(self.code, self.dtype, instruction, self.suffix(); "{self}")
    }

    fn rounded(self, mode: &str) -> Self {
        emit!(self.code, self.dtype, "cvt", mode, self.suffix(), self.suffix(); "{self}")
    }

    pub(super) fn test(self, relation: &str, other: Self) -> Self {
        let other = self.operand(other);
        emit!(self.code, DType::Bool, "setp", relation, self.suffix(); "{self}, {other}")
    }

    /// The integer type of the same size as this float, the number of bits in its fraction, and its
    /// exponent's bias.
    fn layout(self) -> (DType, u32, f64) {
        self.by_precision((DType::I32, 23, 127.0), (DType::I64, 52, 1023.0))
    }

    /// `self / divisor`. Given the exactly rounded inverse, one step of correction rounds it
    /// exactly too, unless something overflows or underflows.
    pub(super) fn times_inverse(self, divisor: Self, inverse: Self) -> Self {
        let rough = self * inverse;
        (-divisor).fma(rough, self).fma(inverse, rough)
    }

    /// The same bits as another type. A narrow type's register is extended anew.
    pub fn reinterpreted(self, dtype: DType) -> Self {
        if dtype.size() >= 4 {
            return emit!(self.code, dtype, "mov", bits(dtype); "{self}");
        }
        let name = if dtype.kind() == NumberKind::Signed { "bfe.s32" } else { "bfe.u32" };
        emit!(self.code, dtype, name; "{self}, 0, {}", 8 * dtype.size())
    }
}

impl Real for Register<'_> {
    type Truth = Self;
    type Wide = Self;

    fn is_single(self) -> bool {
        match self.dtype.float_type() {
            Some(FloatType::F32) => true,
            Some(FloatType::F64) | None => false,
        }
    }

    fn lit(self, value: f64) -> Self {
        match self.is_single() {
            true => emit!(self.code, self.dtype, "mov.f32"; "0f{:08X}", (value as f32).to_bits()),
            false => emit!(self.code, self.dtype, "mov.f64"; "0d{:016X}", value.to_bits()),
        }
    }

    fn widen(self) -> Self {
        cast(self, DType::F64)
    }

    fn narrow(self, wide: Self) -> Self {
        cast(wide, self.dtype)
    }

    fn fma(self, a: impl RealOperand<Self>, b: impl RealOperand<Self>) -> Self {
        let (a, b) = (a.like(self), b.like(self));
        emit!(self.code, self.dtype, "fma.rn", self.suffix(); "{self}, {a}, {b}")
    }

    fn abs(self) -> Self {
        self.apply("abs")
    }

    fn sqrt(self) -> Self {
        self.apply("sqrt.rn")
    }

    fn floor(self) -> Self {
        self.rounded("rmi")
    }

    fn trunc(self) -> Self {
        self.rounded("rzi")
    }

    fn rint(self) -> Self {
        self.rounded("rni")
    }

    fn with_sign_of(self, other: Self) -> Self {
        emit!(self.code, self.dtype, "copysign", self.suffix(); "{other}, {self}")
    }

    /// Long division, by a divisor that grows and shrinks by 20 bits at a time. A quotient that
    /// small is right to within one, and so each step is exact.
    fn fmod(self, other: Self) -> Self {
        const STEP: f64 = (1 << 20) as f64;
        let (code, least) = (self.code, other.abs());
        let is_defined = self.abs().lt(f64::INFINITY) & least.gt(0.0);
        let (rest, divisor) = (self.abs().unless(!is_defined, f64::NAN), other.abs());
        let (again, done) = (code.label(), code.label());
        put!(code, "{again}:");
        let goes_on = least.le(rest);
        put!(code, "@!{goes_on} bra {done};");
        let (larger, smaller) = (divisor * STEP, divisor * STEP.recip());
        let left = (-(rest / divisor).trunc()).fma(divisor, rest);
        let is_small = larger.le(rest);
        rest.assign(left.unless(left.lt(0.0), left + divisor).unless(is_small, rest));
        divisor.assign(smaller.unless(smaller.lt(least), least).unless(is_small, larger));
        put!(code, "bra {again};");
        put!(code, "{done}:");
        rest.with_sign_of(self)
    }

    fn lt(self, other: impl RealOperand<Self>) -> Self {
        self.test("lt", other.like(self))
    }

    fn le(self, other: impl RealOperand<Self>) -> Self {
        self.test("le", other.like(self))
    }

    fn eq(self, other: impl RealOperand<Self>) -> Self {
        self.test("eq", other.like(self))
    }

    fn unless(self, condition: Self, other: impl RealOperand<Self>) -> Self {
        let other = self.operand(other);
        emit!(self.code, self.dtype, "selp", bits(self.dtype); "{other}, {self}, {condition}")
    }

    fn exp2_whole(self) -> Self {
        let (word, fraction, bias) = self.layout();
        let biased = (self + ((1u64 << fraction) as f64 + bias)).reinterpreted(word);
        emit!(self.code, word, "shl", bits(word); "{biased}, {fraction}").reinterpreted(self.dtype)
    }

    fn exp2_halves(self) -> (Self, Self) {
        let (code, (word, fraction, bias)) = (self.code, self.layout());
        let biased = (self + ((1u64 << fraction) as f64 + 2.0 * bias)).reinterpreted(word);
        let half = emit!(code, word, "shr", bits(word); "{biased}, 1");
        let [first, both] = [half, biased]
            .map(|exponent| emit!(code, word, "shl", bits(word); "{exponent}, {fraction}"));
        let second = emit!(code, word, "sub", both.suffix(); "{both}, {first}");
        (first.reinterpreted(self.dtype), second.reinterpreted(self.dtype))
    }

    fn div_in_range(self, other: Self) -> Self {
        if !self.is_single() {
            return self / other;
        }
        let rough = other.apply("rcp.approx.ftz");
        self.times_inverse(other, rough.fma((-other).fma(rough, 1.0), rough))
    }

    fn split(self) -> (Self, Self) {
        let (code, (word, fraction, bias)) = (self.code, self.layout());
        let (all, shifter) = (self.reinterpreted(word), (1u64 << fraction) as f64);
        let low = emit!(code, word, "and", bits(word); "{all}, {:#x}", (1u64 << fraction) - 1);
        let high = emit!(code, word, "shr", bits(word); "{all}, {fraction}");
        let onto = |field: Self, value| {
            (field | self.lit(value).reinterpreted(word)).reinterpreted(self.dtype)
        };
        (onto(low, 1.0), onto(high, shifter) - (shifter + bias))
    }

    fn or_far(self, near: Turns<Self>) -> Turns<Self> {
        let (code, is_far, done) = (self.code, trig::is_far(self), self.code.label());
        put!(code, "@!{is_far} bra {done};");
        let size = self.abs().widen();
        let parts @ [quarters, high, low] = [(); 3].map(|()| code.register(DType::F64));
        code.needs_two_over_pi.set(true);
        code.paste(
            include_str!("far.ptx"),
            &[("$size", &size), ("$quarters", &quarters), ("$high", &high), ("$low", &low)],
        );
        let far = trig::far(self, parts);
        near.quarters.assign(far.quarters);
        near.rest.assign(far.rest);
        put!(code, "{done}:");
        near
    }
}
