//! Arithmetic on single values, written so that the compiler can vectorise a loop over it.

use std::ops::{Add, Div, Mul, Neg, Sub};

use bytemuck::Pod;

use crate::maths::trig::{self, TWO_OVER_PI, Turns};
use crate::maths::{Real, RealOperand};
use crate::{Binary, Unary, f16, philox};

/// An `f32` or `f64` as a [`Real`], so that the maths functions compute it directly.
#[derive(Clone, Copy)]
pub struct CpuFloat<T>(pub T);

macro_rules! operator {
    ($float:ty: $($trait:ident $method:ident),*) => {$(
        impl<T: RealOperand<CpuFloat<$float>>> $trait<T> for CpuFloat<$float> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: T) -> Self {
                Self(self.0.$method(other.like(self).0))
            }
        }
    )*};
}

macro_rules! real {
    ($float:ty, $bits:ty) => {
        operator!($float: Add add, Sub sub, Mul mul, Div div);

        impl Neg for CpuFloat<$float> {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self { Self(-self.0) }
        }

        impl CpuFloat<$float> {
            const FRACTION: u32 = <$float>::MANTISSA_DIGITS - 1;
            /// Adding this leaves a small whole number in the low bits.
            const SHIFTER: $float = ((1 as $bits) << Self::FRACTION) as $float;
            const BIAS: $float = (<$float>::MAX_EXP - 1) as $float;
        }

        impl Real for CpuFloat<$float> {
            type Truth = bool;
            type Wide = CpuFloat<f64>;

            #[inline(always)] fn is_single(self) -> bool { size_of::<$float>() == 4 }
            #[inline(always)] fn lit(self, value: f64) -> Self { Self(value as $float) }
            #[inline(always)] fn widen(self) -> CpuFloat<f64> { CpuFloat(self.0.into()) }
            #[inline(always)] fn narrow(self, wide: CpuFloat<f64>) -> Self { self.lit(wide.0) }
            #[inline(always)] fn abs(self) -> Self { Self(self.0.abs()) }
            #[inline(always)] fn sqrt(self) -> Self { Self(self.0.sqrt()) }
            #[inline(always)] fn floor(self) -> Self { Self(self.0.floor()) }
            #[inline(always)] fn trunc(self) -> Self { Self(self.0.trunc()) }
            #[inline(always)] fn rint(self) -> Self { Self(self.0.round_ties_even()) }
            #[inline(always)] fn fmod(self, other: Self) -> Self { Self(self.0 % other.0) }
            #[inline(always)] fn lt(self, other: impl RealOperand<Self>) -> bool { self.0 < other.like(self).0 }
            #[inline(always)] fn le(self, other: impl RealOperand<Self>) -> bool { self.0 <= other.like(self).0 }
            #[inline(always)] fn eq(self, other: impl RealOperand<Self>) -> bool { self.0 == other.like(self).0 }

            #[inline(always)]
            fn with_sign_of(self, other: Self) -> Self {
                Self(self.0.copysign(other.0))
            }

            #[inline(always)]
            fn fma(self, a: impl RealOperand<Self>, b: impl RealOperand<Self>) -> Self {
                Self(self.0.mul_add(a.like(self).0, b.like(self).0))
            }

            #[inline(always)]
            fn unless(self, condition: bool, other: impl RealOperand<Self>) -> Self {
                std::hint::select_unpredictable(condition, other.like(self), self)
            }

            #[inline(always)]
            fn exp2_whole(self) -> Self {
                let biased = self.0 + (Self::SHIFTER + Self::BIAS);
                Self(<$float>::from_bits(biased.to_bits() << Self::FRACTION))
            }

            #[inline(always)]
            fn exp2_halves(self) -> (Self, Self) {
                let biased = (self.0 + (Self::SHIFTER + 2.0 * Self::BIAS)).to_bits();
                let first = biased >> 1 << Self::FRACTION;
                let second = (biased << Self::FRACTION).wrapping_sub(first);
                (Self(<$float>::from_bits(first)), Self(<$float>::from_bits(second)))
            }

            #[inline(always)] fn div_in_range(self, other: Self) -> Self { self / other }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let bits = self.0.to_bits();
                let significand = bits & ((1 << Self::FRACTION) - 1) | (1.0 as $float).to_bits();
                let biased = <$float>::from_bits(bits >> Self::FRACTION | Self::SHIFTER.to_bits());
                (Self(<$float>::from_bits(significand)), Self(biased - (Self::SHIFTER + Self::BIAS)))
            }

            /// A branch would keep the loop from vectorising, so far angles get a loop of their
            /// own.
            #[inline(always)]
            fn or_far(self, near: Turns<Self>) -> Turns<Self> { near }
        }
    };
}
real!(f32, u32);
real!(f64, u64);

/// The sine, cosine or tangent of an angle for which [`trig::is_far`] holds. `ptx/far.ptx` has the
/// same steps.
pub fn of_far_angle<R: Real<Wide = CpuFloat<f64>>>(op: Unary, x: R) -> R {
    let bits = x.widen().0.abs().to_bits();
    let significand = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    // The bits of 2/π before this one add only whole turns.
    let first = (bits >> 52) as usize - 1013;
    let [a, b, c] = [0, 1, 2].map(|index| {
        let [high, low] = [0, 1].map(|next| u128::from(TWO_OVER_PI[first / 64 + index + next]));
        ((high << 64 | low) << (first % 64) >> 64) * significand
    });
    let product = (a << 64).wrapping_add(b + (c >> 64));
    let (top, bottom) = ((product >> 64) as u64, product as u64);
    let left = (top << 2) as i64 >> 2;
    let high = left as f64;
    let low = (bottom as f64).mul_add(0.5f64.powi(64), (left - high as i64) as f64);
    let quarters = (top.wrapping_add(1 << 61) >> 62) as f64;
    trig::finish(op, x, trig::far(x, [quarters, high, low].map(CpuFloat)))
}

/// Rounds to the nearest `f16`. The step to `f32` rounds to an odd number, so that it cannot make a
/// tie that the second step would then break the wrong way.
pub fn to_f16(x: f64) -> f16 {
    let near = x as f32;
    let is_inexact = near.is_finite() && f64::from(near) != x;
    let toward_zero = near.to_bits() - u32::from(is_inexact && f64::from(near).abs() > x.abs());
    f16::from_f32(f32::from_bits(toward_zero | u32::from(is_inexact)))
}

/// An integer, whose arithmetic wraps and never traps.
pub trait Integer: Pod + PartialOrd {
    fn unary(op: Unary, a: Self) -> Self;
    fn binary(op: Binary, a: Self, b: Self) -> Self;
}

macro_rules! integer {
    ($($type:ty),*) => {$(
        #[allow(unused_comparisons, clippy::absurd_extreme_comparisons)]
        impl Integer for $type {
            #[inline(always)]
            fn unary(op: Unary, a: Self) -> Self {
                match op {
                    Unary::Neg => a.wrapping_neg(),
                    Unary::Abs => if a < 0 { a.wrapping_neg() } else { a },
                    Unary::Not => !a,
                    #[allow(clippy::wildcard_enum_match_arm)]
                    _ => unreachable!("{op:?} takes floats, so integers are cast first"),
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                let needs_floor = || a.wrapping_rem(b) != 0 && (a ^ b) < 0;
                match op {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::FloorDiv | Binary::Rem if b == 0 => 0,
                    Binary::FloorDiv => a.wrapping_div(b) - Self::from(needs_floor()),
                    Binary::Rem => a.wrapping_rem(b) + if needs_floor() { b } else { 0 },
                    Binary::Pow if b < 0 && Self::unary(Unary::Abs, a) != 1 => 0,
                    Binary::Pow => {
                        let (mut product, mut base, mut bits) = (1 as Self, a, b as u64 & (u64::MAX >> (64 - Self::BITS)));
                        while bits != 0 {
                            product = product.wrapping_mul(if bits & 1 == 1 { base } else { 1 });
                            (base, bits) = (base.wrapping_mul(base), bits >> 1);
                        }
                        product
                    }
                    Binary::Min => a.min(b),
                    Binary::Max => a.max(b),
                    Binary::And => a & b,
                    Binary::Or => a | b,
                    Binary::Xor => a ^ b,
                    Binary::Shl => a.unbounded_shl(u32::try_from(b).unwrap_or(u32::MAX)),
                    Binary::Shr => a.unbounded_shr(u32::try_from(b).unwrap_or(u32::MAX)),
                    Binary::Philox => philox::bits(a as u64, b as u64) as Self,
                    Binary::Div | Binary::Atan2 | Binary::CopySign => unreachable!("{op:?} takes floats, so integers are cast first"),
                }
            }
        }
    )*};
}
integer!(i32, i64, u64);
