//! The fast Fourier transform, in Stockham's form, which needs no reordering. Each pass over memory
//! takes one factor of the length, and each thread computes one small transform in its registers.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::number::Number;
use super::{Kernel, Launch, thread_in_grid};
use crate::DType::{self, F64, U32};
use crate::Unary;
use crate::maths::Real;
use crate::maths::trig::{self, Turns};
use crate::ptx::code::{Code, Register};

/// The factors that have a kernel, in the order in which they are taken.
pub const RADICES: [usize; 9] = [16, 8, 4, 2, 3, 5, 7, 11, 13];

/// The transform of each row of a complex matrix, without scaling.
#[derive(Clone, Copy, Debug)]
pub struct Transform {
    /// `C64` or `C128`.
    pub dtype: DType,
    /// The number of rows, and their length.
    pub sizes: [usize; 2],
    /// Whether the exponent is positive.
    pub is_inverse: bool,
}

impl Transform {
    /// The factor that each pass takes, or `None` if the length has one without a kernel.
    pub fn passes(&self) -> Option<Vec<usize>> {
        let (mut rest, mut passes) = (self.sizes[1], Vec::new());
        for radix in RADICES {
            while rest >= radix && rest % radix == 0 {
                passes.push(radix);
                rest /= radix;
            }
        }
        (rest == 1 && u32::try_from(self.sizes[1]).is_ok()).then_some(passes)
    }

    /// The kernels of these passes. They write in turn to `spare` and `out`, and end in `out`.
    pub fn launches(&self, passes: &[usize], input: u64, spare: u64, out: u64) -> Vec<Launch> {
        let ([rows, len], mut from, mut done) = (self.sizes, input, 1);
        let launches = passes.iter().enumerate().map(|(index, &radix)| {
            let (to, threads) = ([spare, out][(passes.len() - index) % 2], rows * len / radix);
            let sizes = [threads, len / radix, done].map(|size| size as u64);
            let words = [&[from, to, self.is_inverse.into()][..], &sizes].concat();
            (from, done) = (to, done * radix);
            Kernel::Fourier(radix, self.dtype).on_threads(threads, &words)
        });
        launches.collect()
    }
}

/// `exp(-2πi * part / whole)`. The angle is reduced in `f64`, where that loses next to nothing.
fn root_of_unity<'a>(part: Register<'a>, whole: Register<'a>, dtype: DType) -> Number<'a> {
    let (part, whole) = (part.to(F64) * -4.0, whole.to(F64));
    let quarters = (part / whole).rint();
    let rest = (-quarters).fma(whole, part) / whole * FRAC_PI_2;
    let turns = Turns { quarters: quarters.to(dtype), rest: rest.to(dtype) };
    let [re, im] = [Unary::Cos, Unary::Sin].map(|op| trig::finish(op, part.to(dtype), turns));
    Number::complex(re, im)
}

/// Multiplies by `exp(-2πi * part / whole)`, which is a constant.
fn turned(value: Number, part: usize, whole: usize) -> Number {
    let (re, im) = (value.re, value.im.expect("a transform is complex"));
    let (sin, cos) = (-TAU * (part % whole) as f64 / whole as f64).sin_cos();
    match (4 * part % whole, 4 * part / whole % 4) {
        (0, 0) => value,
        (0, 1) => Number::complex(im, -re),
        (0, 2) => value.map(|part| -part),
        (0, _) => Number::complex(-im, re),
        _ => value * Number::complex(re.lit(cos), re.lit(sin)),
    }
}

/// The transform of a few values: by halves if their number is even, and otherwise by its definition.
fn small_transform<'a>(values: &[Number<'a>]) -> Vec<Number<'a>> {
    let len = values.len();
    if len % 2 == 1 {
        let sum = |k| (1..len).fold(values[0], |sum, j| sum + turned(values[j], j * k, len));
        return (0..len).map(sum).collect();
    }
    let [even, odd] = [0, 1]
        .map(|first| small_transform(&Vec::from_iter(values[first..].iter().step_by(2).copied())));
    let odd = Vec::from_iter(odd.into_iter().enumerate().map(|(k, value)| turned(value, k, len)));
    let pairs = || even.iter().copied().zip(odd.iter().copied());
    pairs().map(|(a, b)| a + b).chain(pairs().map(|(a, b)| a - b)).collect()
}

/// `done` is the length of the transforms that the earlier passes have finished.
pub(super) fn write(code: &Code, radix: usize, dtype: DType) {
    let ([from, to, is_inverse, threads, stride, done], thread) =
        (code.words(), thread_in_grid(code));
    code.leave_if(threads.le(thread));
    let (row_start, column) = (thread / stride * stride * radix, (thread % stride).to(U32));
    // The inverse transform is the forward one between two conjugations.
    let sign = code.constant(dtype.part(), 0).lit(1.0).unless(is_inverse.gt(0), -1.0);
    let from = from.global(dtype).at(row_start + column);
    let loaded = Vec::from_iter((0..radix).map(|j| Number::load(from.at(stride * j))));
    let mut values = Vec::from_iter(
        loaded.iter().map(|&value| Number { im: value.im.map(|im| im * sign), ..value }),
    );

    let within = column % done;
    let mut roots = vec![root_of_unity(within, done * radix, dtype.part())];
    for power in 2..radix {
        roots.push(roots[power / 2 - 1] * roots[power.div_ceil(2) - 1]);
    }
    values[1..].iter_mut().zip(roots).for_each(|(value, root)| *value = *value * root);
    let to = to.global(dtype).at(row_start + (column - within).to(DType::I64) * radix + within);
    for (k, value) in small_transform(&values).into_iter().enumerate() {
        Number { im: value.im.map(|im| im * sign), ..value }.store(to.at(done * k));
    }
}
