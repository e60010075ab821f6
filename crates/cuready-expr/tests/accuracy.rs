//! Each function's error over its whole range. `CUREADY_SAMPLES` sets how many arguments are tried.
//! The reference is the C library's `f64`, which can be 2 ulp off itself; the Python tests compare
//! `f64` results with wider ones.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cuready_expr::{Binary, Builder, ColumnId, DType, Expr, Unary, ValueType, col, cpu};

trait Float: Pod + Into<f64> + std::fmt::Debug {
    const DTYPE: DType;
    fn from_bits(bits: u64) -> Self;
    fn rounded(value: f64) -> Self;
    fn ulp(value: f64) -> f64;
}

impl Float for f32 {
    const DTYPE: DType = DType::F32;
    fn from_bits(bits: u64) -> Self {
        Self::from_bits((bits >> 32) as u32)
    }
    fn rounded(value: f64) -> Self {
        value as f32
    }
    fn ulp(value: f64) -> f64 {
        f64::ulp(value.abs().max(f32::MIN_POSITIVE.into())) * f64::from(1 << 29)
    }
}

impl Float for f64 {
    const DTYPE: DType = DType::F64;
    fn from_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }
    fn rounded(value: f64) -> Self {
        value
    }
    fn ulp(value: f64) -> f64 {
        let size = value.abs().min(f64::MAX.next_down());
        size.next_up() - size
    }
}

fn evaluate<T: Float>(expr: &Expr, x: &[T], y: &[T]) -> Vec<T> {
    let mut builder = Builder::default();
    let read = |builder: &mut Builder, name: &str| {
        Ok(builder.column(&ColumnId::Named(name.into()), ValueType::Number(T::DTYPE), false).into())
    };
    let id = builder.add(expr, read).and_then(|result| builder.computed(&result)).unwrap().id;
    let mut out = x.to_vec();
    let inputs = [cast_slice(x), cast_slice(y)];
    cpu::map(&builder.finish(&[id]), x.len(), &inputs, &mut [cast_slice_mut(&mut out)]);
    out
}

fn error<T: Float>(got: T, exact: f64) -> f64 {
    let (got, nearest): (f64, f64) = (got.into(), T::rounded(exact).into());
    match () {
        _ if exact.is_nan() && got.is_nan() => 0.0,
        _ if got.is_sign_negative() != exact.is_sign_negative() => f64::INFINITY,
        _ if got == nearest => 0.0,
        _ if got.is_finite() && nearest.is_finite() => (got - exact).abs() / T::ulp(exact),
        _ => f64::INFINITY,
    }
}

const EDGES: [f64; 14] = [
    0.0,
    0.5,
    1.0,
    2.0,
    3.0,
    1e-45,
    5e-324,
    88.7,
    709.7,
    1e30,
    3.4e38,
    1.7e308,
    f64::INFINITY,
    f64::NAN,
];

fn edges<T: Float>() -> Vec<T> {
    EDGES.iter().flat_map(|&it| [it, -it]).map(T::rounded).collect()
}

/// Any bits at all, ordinary sizes, numbers near 1, and those nearest to multiples of π/2.
fn arguments<T: Float>(seed: u64, count: usize) -> Vec<T> {
    let mut state = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
    let mut next = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    };
    let argument = |_| {
        let (kind, bits, power) = (next() % 5, next(), next());
        let unit = bits as i64 as f64 / i64::MAX as f64;
        let scaled = |from: i32, span: u64| unit * 2f64.powi(from + (power % span) as i32);
        match kind {
            0 => T::from_bits(bits),
            1 => T::rounded(scaled(-8, 19)),
            2 => T::rounded(scaled(0, 2)),
            3 => T::rounded(1.0 + scaled(-52, 52)),
            _ => T::rounded(scaled(1, 40).round() * std::f64::consts::FRAC_PI_2),
        }
    };
    (0..count).map(argument).collect()
}

fn check<T: Float>(name: &str, expr: &Expr, exact: impl Fn(f64, f64) -> f64) {
    const ROUND: usize = 100_000;
    let samples = std::env::var("CUREADY_SAMPLES").map_or(2 * ROUND, |it| it.parse().unwrap());
    let pairs = edges().into_iter().flat_map(|x| edges().into_iter().map(move |y| (x, y)));
    let rounds = (1..=(samples / ROUND) as u64)
        .map(|it| (arguments(2 * it, ROUND), arguments(2 * it + 1, ROUND)));
    let mut worst = 0.0;
    for (x, y) in std::iter::once(pairs.unzip::<T, T, Vec<_>, Vec<_>>()).chain(rounds) {
        for ((got, x), y) in evaluate(expr, &x, &y).into_iter().zip(x).zip(y) {
            let exact = exact(x.into(), y.into());
            worst = error(got, exact).max(worst);
            assert!(worst <= 4.0, "{name}({x:?}, {y:?}) is {got:?}, not {exact:?}: {worst} ulp");
        }
    }
    println!("{name} {}: {worst:.2} ulp", T::DTYPE);
}

fn all_functions<T: Float>() {
    type Reference = fn(f64) -> f64;
    let functions: [(Unary, Reference); 16] = [
        (Unary::Sqrt, f64::sqrt),
        (Unary::Exp, f64::exp),
        (Unary::Expm1, f64::exp_m1),
        (Unary::Log, f64::ln),
        (Unary::Log2, f64::log2),
        (Unary::Log10, f64::log10),
        (Unary::Log1p, f64::ln_1p),
        (Unary::Sin, f64::sin),
        (Unary::Cos, f64::cos),
        (Unary::Tan, f64::tan),
        (Unary::Asin, f64::asin),
        (Unary::Acos, f64::acos),
        (Unary::Atan, f64::atan),
        (Unary::Sinh, f64::sinh),
        (Unary::Cosh, f64::cosh),
        (Unary::Tanh, f64::tanh),
    ];
    for (op, exact) in functions {
        check::<T>(op.name(), &col("x").unary(op), |x, _| exact(x));
    }
    // Signalling NaNs make the C library's power of NaN differ from that of a quiet one.
    let quiet = |it: f64| if it.is_nan() { f64::NAN } else { it };
    check::<T>("power", &col("x").pow("y"), |x, y| quiet(x).powf(quiet(y)));
    check::<T>("arctan2", &col("x").binary(Binary::Atan2, col("y")), f64::atan2);
}

#[test]
fn f32_functions_are_within_4_ulp() {
    all_functions::<f32>();
}

#[test]
fn f64_functions_are_within_4_ulp() {
    all_functions::<f64>();
}

#[test]
fn powers_near_overflow_keep_their_accuracy() {
    let x: Vec<f64> = (1..20_000).map(|it| 0.7 + f64::from(it) * 3.7e-5).collect();
    let y: Vec<f64> = x.iter().map(|x| 700.0 / x.ln()).collect();
    for ((got, x), y) in evaluate(&col("x").pow("y"), &x, &y).into_iter().zip(x).zip(y) {
        assert!(error(got, x.powf(y)) <= 3.0, "{x} ** {y} is {got}");
    }
}

#[test]
fn results_that_a_float_can_hold_are_exact() {
    let (x, y): (Vec<f64>, Vec<f64>) =
        (1..200).flat_map(|x| (0..7).map(move |y| (f64::from(x), f64::from(y)))).unzip();
    let powers: Vec<_> = x.iter().zip(&y).map(|(x, y)| (*x as i64).pow(*y as u32) as f64).collect();
    assert_eq!(evaluate(&col("x").pow("y"), &x, &y), powers);
    let counted: Vec<_> = (0..22).map(f64::from).collect();
    for (base, log) in [(10f64, col("x").log10()), (2.0, col("x").log2())] {
        let powers: Vec<_> = (0..22).map(|it| base.powi(it)).collect();
        assert_eq!(evaluate(&log, &powers, &[]), counted);
    }
}

#[test]
fn the_angle_nearest_to_a_quarter_turn_is_reduced_in_full() {
    let x = [6381956970095103.0 * 2f64.powi(797)];
    assert!(error(evaluate(&col("x").cos(), &x, &[])[0], -4.687165924254628e-19) <= 2.0);
}
