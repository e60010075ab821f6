//! The formulas of the complex functions. Infinities, NaN and signed zeros follow Annex G of the C
//! standard. The inverse functions and `tanh` use the forms in Kahan's "Branch Cuts for Complex
//! Elementary Functions", which do not cancel.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::part::Part;

/// The real part and the imaginary part.
pub type Complex<'a> = [Part<'a>; 2];

/// Beyond this size, adding 1 to a number's square changes nothing in either precision.
const HUGE: f64 = 1e9;

/// Exchanges the parts. That turns an odd hyperbolic function into its circular one, and back.
pub fn mirrored([a, b]: Complex) -> Complex {
    [b, a]
}

fn unless<'a>(z: Complex<'a>, condition: Part<'a>, other: Complex<'a>) -> Complex<'a> {
    [0, 1].map(|part| z[part].unless(condition, other[part]))
}

fn exceeds([a, b]: Complex, bound: f64) -> Part {
    a.abs().gt(bound) | b.abs().gt(bound)
}

/// `|z| * scale`, `scale` and `1 / scale`. The scale is a power of four at which the squares of the
/// parts neither overflow nor vanish.
fn scaled_abs(z @ [a, b]: Complex) -> [Part; 3] {
    let (bound, step) = (a.by_precision(60.0, 500.0).exp2(), a.by_precision(90.0, 600.0).exp2());
    let (is_large, is_small) = (exceeds(z, bound), !exceeds(z, bound.recip()));
    let [scale, inverse] =
        [step, step.recip()].map(|up| a.lit(1.0).unless(is_large, up.recip()).unless(is_small, up));
    let [x, y] = [a * scale, b * scale];
    let size = (x * x + y * y).sqrt();
    [size.unless(a.is_infinite() | b.is_infinite(), f64::INFINITY), scale, inverse]
}

pub fn abs(z: Complex) -> Part {
    let [size, _, inverse] = scaled_abs(z);
    size * inverse
}

fn log_abs(z @ [a, b]: Complex) -> Part {
    let [size, scale, _] = scaled_abs(z);
    let is_tall = a.abs().lt(b.abs());
    let (long, short) = (a.unless(is_tall, b), b.unless(is_tall, a));
    let near_one = ((long - 1.0) * (long + 1.0) + short * short).log1p() * 0.5;
    (size.log() - scale.log()).unless(size.gt(0.7) & size.lt(1.5) & scale.eq(1.0), near_one)
}

pub fn multiply<'a>([a, b]: Complex<'a>, [c, d]: Complex<'a>) -> Complex<'a> {
    [a * c - b * d, a * d + b * c]
}

/// Smith's method, which divides by the divisor's larger part so that nothing overflows.
pub fn divide<'a>(z: Complex<'a>, w: Complex<'a>) -> Complex<'a> {
    let is_tall = w[0].abs().lt(w[1].abs());
    let [[a, b], [c, d]] = [z, w].map(|[re, im]| unless([re, im], is_tall, [im, -re]));
    let is_zero = c.eq(0.0) & d.eq(0.0);
    let ratio = d / c;
    let divisor = (c + d * ratio).unless(is_zero, 0.0);
    unless([a + b * ratio, b - a * ratio], is_zero, z).map(|part| part / divisor)
}

pub fn pow<'a>(z: Complex<'a>, w @ [c, d]: Complex<'a>) -> Complex<'a> {
    let zero = c.lit(0.0);
    let of_zero = c.lit(f64::NAN).unless(c.gt(0.0), zero);
    let power = unless(exp(multiply(w, log(z))), z[0].eq(0.0) & z[1].eq(0.0), [of_zero; 2]);
    unless(power, c.eq(0.0) & d.eq(0.0), [c.lit(1.0), zero])
}

pub fn sqrt(z @ [a, b]: Complex) -> Complex {
    let [size, scale, inverse] = scaled_abs(z);
    let large = ((a.abs() * scale + size) * 0.5).sqrt() * inverse.sqrt();
    let small = (b.abs() / (large * 2.0)).unless(large.eq(0.0), 0.0);
    let [re, im] = unless([large, small], a.lt(0.0), [small, large]);
    let [re, im] = [re, im].map(|part| part.unless(b.is_infinite(), f64::INFINITY));
    [re, im.with_sign_of(b)]
}

pub fn exp([a, b]: Complex) -> Complex {
    // A large power is applied in two halves, since its product with a sine can still be finite.
    let is_large = a.gt(a.by_precision(80.0, 700.0));
    let first = a.unless(is_large, a * 0.5).exp();
    let second = a.lit(1.0).unless(is_large, first);
    let [re, im] = [b.cos(), b.sin()].map(|turn| turn * first * second);
    let has_no_angle = a.is_infinite() & !b.is_finite();
    [re.unless(has_no_angle, first), im.unless(has_no_angle & a.lt(0.0), 0.0).unless(b.eq(0.0), b)]
}

pub fn expm1(z @ [a, b]: Complex) -> Complex {
    let ([re, im], half) = (exp(z), (b * 0.5).sin());
    [(re - 1.0).unless(a.abs().lt(1.0), a.expm1() * b.cos() - half * half * 2.0), im]
}

pub fn log(z @ [a, b]: Complex) -> Complex {
    [log_abs(z), b.atan2(a)]
}

pub fn log1p([a, b]: Complex) -> Complex {
    let ([re, im], excess) = (log([a + 1.0, b]), a * (a + 2.0) + b * b);
    [re.unless(excess.abs().lt(0.5), excess.log1p() * 0.5), im]
}

/// `sinh a` and `cosh a`, each without a factor that comes third. As in [`exp`], that keeps them
/// from overflowing before they are multiplied by a sine.
fn hyperbolic(a: Part) -> [Part; 3] {
    let (is_large, half) = (a.abs().gt(a.by_precision(80.0, 700.0)), (a.abs() * 0.5).exp());
    let (sinh, cosh) = (a.sinh().unless(is_large, half.with_sign_of(a)), a.cosh());
    [sinh, cosh.unless(is_large, half), a.lit(1.0).unless(is_large, half * 0.5)]
}

pub fn sinh([a, b]: Complex) -> Complex {
    let [sinh, cosh, factor] = hyperbolic(a);
    let keeps_real_part = (a.eq(0.0) | a.is_infinite()) & !b.is_finite();
    [
        (sinh * b.cos() * factor).unless(keeps_real_part, a),
        (cosh * b.sin() * factor).unless(b.eq(0.0), b),
    ]
}

pub fn cosh([a, b]: Complex) -> Complex {
    let [sinh, cosh, factor] = hyperbolic(a);
    let re = (cosh * b.cos() * factor).unless(a.is_infinite() & !b.is_finite(), f64::INFINITY);
    let im = (sinh * b.sin() * factor).unless(a.eq(0.0) & !b.is_finite(), 0.0);
    [re, im.unless(b.eq(0.0), b * a.lit(1.0).with_sign_of(a))]
}

pub fn tanh([a, b]: Complex) -> Complex {
    let (tan, sinh) = (b.tan(), a.sinh());
    let (secant_squared, sinh_squared) = (tan * tan + 1.0, sinh * sinh);
    let divisor = secant_squared * sinh_squared + 1.0;
    let usual = [secant_squared * (sinh_squared + 1.0).sqrt() * sinh / divisor, tan / divisor];
    let tail = (tan / secant_squared * 4.0 * (a.abs() * -2.0).exp()).unless(!b.is_finite(), 0.0);
    let is_flat = a.abs().gt(a.by_precision(11.0, 22.0)) & (b.is_finite() | a.is_infinite());
    let [re, im] = unless(usual, is_flat, [a.lit(1.0).with_sign_of(a), tail]);
    [re.unless(a.eq(0.0), a), im.unless(b.eq(0.0), b)]
}

/// The real `asinh |x|`, for an `x` whose square does not overflow.
fn asinh_abs(x: Part) -> Part {
    (x.abs() + x * x / ((x * x + 1.0).sqrt() + 1.0)).log1p()
}

/// The size of the imaginary part of both `asin z` and `acos z`, and the square roots of `1 - z` and
/// `1 + z`.
fn inverse_sine_parts(z @ [a, b]: Complex) -> (Part, [Complex; 2]) {
    let roots @ [[p, q], [r, s]] = [sqrt([-a + 1.0, -b]), sqrt([a + 1.0, b])];
    (asinh_abs(p * s - q * r).unless(exceeds(z, HUGE), log_abs(z) + LN_2), roots)
}

pub fn asin(z @ [a, b]: Complex) -> Complex {
    let (height, [[p, q], [r, s]]) = inverse_sine_parts(z);
    let re = a.atan2((p * r - q * s).unless(exceeds(z, HUGE), b.abs()));
    [re.unless(a.eq(0.0), a), height.with_sign_of(b)]
}

pub fn acos(z @ [a, b]: Complex) -> Complex {
    let (height, [[p, _], [r, _]]) = inverse_sine_parts(z);
    let re = (p.atan2(r) * 2.0).unless(exceeds(z, HUGE), b.abs().atan2(a));
    [re.unless(a.eq(0.0), FRAC_PI_2), height.with_sign_of(-b)]
}

pub fn atanh(z @ [a, b]: Complex) -> Complex {
    let (x, size) = (a.abs(), abs(z));
    let gap = -x + 1.0;
    let re = (x * 4.0 / (gap * gap + b * b)).log1p() * 0.25;
    let re = re.unless(gap.eq(0.0) & b.abs().lt(HUGE.recip()), (-b.abs().log() + LN_2) * 0.5);
    let im = (b * 2.0).atan2(gap * (x + 1.0) - b * b) * 0.5;
    let far = (x / size / size).unless(size.is_infinite(), 0.0);
    let quarter_turn =
        a.lit(FRAC_PI_2).with_sign_of(b).unless(size.is_nan() | b.is_nan(), f64::NAN);
    // The angle nears its limit as 1 / |z|, which a float64 can tell from 0 for longer.
    let [re, im] = unless([re, im], exceeds(z, HUGE * HUGE), [far, quarter_turn]);
    [re.with_sign_of(a).unless(a.eq(0.0), a), im]
}
