//! Random numbers, whose bits are the same on every back end.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::sync::Arc;

use cuready_expr::FloatType;

use super::session::Session;
use super::trace::RandomState;
use super::{Array, Index, Operand};
use crate::error::bail;
use crate::graph::layout;
use crate::sync::BriefLock;
use crate::{DType, Result, Runtime};

/// A stream of random numbers: Philox4x32-10, with the seed as its key. Clones share their position
/// in the stream.
#[derive(Clone, Debug)]
pub struct Generator(Arc<RandomState>);

impl Generator {
    /// A generator at the start of this seed's stream.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(RandomState(BriefLock::new([seed.cast_signed(), 0]))))
    }

    /// Restarts the generator with this seed. That also affects the captured functions that use it.
    pub fn seed(&self, seed: u64) {
        *self.0.0.lock() = [seed.cast_signed(), 0];
    }

    fn bits(&self, runtime: &Runtime, shape: &[usize]) -> Result<Array> {
        let count = layout::checked_len(shape)?;
        let traced = Session::open(runtime)?.draw(&self.0, count)?;
        let (key, first) = match traced {
            Some((state, drawn)) => (
                state.index(&[Index::At(0)])?.into(),
                (state.index(&[Index::At(1)])? + drawn as i64)?.into(),
            ),
            None => self.0.reserve(count).map(Operand::from).into(),
        };
        (Array::arange(runtime, shape)? + first)?.philox(key)
    }

    /// Uniform floats from 0 up to, but not including, 1.
    pub fn uniform(&self, runtime: &Runtime, shape: &[usize], dtype: DType) -> Result<Array> {
        let digits = match dtype.float_type() {
            Some(FloatType::F32) => f32::MANTISSA_DIGITS,
            Some(FloatType::F64) => f64::MANTISSA_DIGITS,
            None => bail!(Type: "random floats must be float32 or float64, not {dtype}"),
        };
        // A GPU converts 32 bits to a float several times as fast as 64.
        let bits = self.bits(runtime, shape)?.as_type(if digits < 32 {
            DType::I32
        } else {
            DType::I64
        })?;
        (bits & ((1i64 << digits) - 1))?.cast(dtype)? * 0.5f64.powi(digits as i32)
    }

    /// Floats of mean 0 and variance 1, by Box and Muller's method.
    pub fn normal(&self, runtime: &Runtime, shape: &[usize], dtype: DType) -> Result<Array> {
        let radius = (-2.0 * (1.0 - self.uniform(runtime, shape, dtype)?)?.log()?)?.sqrt()?;
        radius * (TAU * self.uniform(runtime, shape, dtype)?)?.cos()?
    }

    /// `I64` numbers in the range, each as likely as another to within 1 part in 2³².
    pub fn integers(
        &self,
        runtime: &Runtime,
        shape: &[usize],
        range: RangeInclusive<i64>,
    ) -> Result<Array> {
        const BASE: i64 = 1 << 32;
        let (least, most) = range.into_inner();
        let draw = |count: i64| self.bits(runtime, shape)?.cast(DType::U64)? % count;
        let whole = match i128::from(most) - i128::from(least) + 1 {
            ..=0 => bail!(
                "the range from {least} to {most} is empty, so no numbers can be drawn from it"
            ),
            count if count <= BASE.into() => draw(count as i64)?,
            // This is `floor(count * fraction)`, where the fraction has three random digits in base
            // 2³², by long multiplication.
            count => (0..3).try_fold(Array::zeros(runtime, shape, DType::U64)?, |whole, _| {
                let (digit, upper, lower) =
                    (draw(BASE)?, (count >> 32) as i64, count as i64 & (BASE - 1));
                let carry = (((&digit * lower)? + (&whole % BASE)?)? >> 32)?;
                ((digit * upper)? + (whole >> 32)?)? + carry
            })?,
        };
        whole.cast(DType::I64)? + least
    }
}
