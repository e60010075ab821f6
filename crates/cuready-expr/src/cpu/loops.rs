//! One loop over a block for each operation and type, compiled for each instruction set.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use multiversion::multiversion;

use super::number::{CpuFloat, Integer, of_far_angle, to_f16};
use crate::dtype::OperandType::*;
use crate::fold::ACCUMULATORS;
use crate::maths::{self, trig};
use crate::{Binary, Compare, DType, Fold, Unary, Width, bf16, f16};

// These are macros and not closures, because a closure that is not inlined is compiled without the
// instruction set that `multiversion` enables.

/// `out[i] = body`, with each name bound to the `i`th value of the slice of that name.
macro_rules! each {
    ($out:ident: $to:ty, $($name:ident: $from:ty),+ => $body:expr) => {{
        let out = cast_slice_mut::<u8, $to>($out);
        $(let $name = &cast_slice::<u8, $from>($name)[..out.len()];)+
        for (index, out) in out.iter_mut().enumerate() {
            $(let $name = $name[index];)+
            *out = $body;
        }
    }};
}

/// Runs the body with `$op` as a constant, so that its `match` leaves the loop.
macro_rules! with_constant {
    ($op:ident: $type:ident[$($variant:ident)*] => $body:expr) => {
        match $op {
            $($type::$variant => {
                let $op = $type::$variant;
                $body
            })*
            #[allow(unreachable_patterns, clippy::wildcard_enum_match_arm)]
            _ => unreachable!("the builder allows no such operation for this type"),
        }
    };
}

/// Runs the body with `$name` as the Rust type of the arm that matches. The match is exhaustive,
/// so the cases that cannot occur are listed after `never`.
macro_rules! with_type {
    ($value:expr, $name:ident in [$($variant:pat => $type:ty),*] $(never [$never:pat])? => $body:expr) => {
        match $value {
            $($variant => {
                type $name = $type;
                $body
            })*
            $($never => unreachable!("the builder gives this operation no such type"),)?
        }
    };
}

/// The same for the types that Rust's `as` converts, with `$name` as the type in memory.
macro_rules! with_plain_type {
    ($dtype:expr, $name:ident => $body:expr) => {{
        use DType::*;
        with_type!($dtype, $name in [
            Bool | U8 => u8, I8 => i8, U16 => u16, I16 => i16, U32 => u32, I32 => i32,
            U64 => u64, I64 => i64, F32 => f32, F64 => f64
        ] never [F16 | BF16 | C64 | C128] => $body)
    }};
}

/// The same for values that are only moved.
macro_rules! with_width {
    ($width:expr, $name:ident => $body:expr) => {{
        use Width::*;
        with_type!($width, $name in [
            Bits8 => u8, Bits16 => u16, Bits32 => u32, Bits64 => u64
        ] never [Bits128] => $body)
    }};
}

#[inline(always)]
fn integer_unary<T: Integer>(op: Unary, a: &[u8], out: &mut [u8]) {
    with_constant!(op: Unary[Neg Abs Not] => each!(out: T, a: T => T::unary(op, a)))
}

#[inline(always)]
fn integer_binary<T: Integer>(op: Binary, a: &[u8], b: &[u8], out: &mut [u8]) {
    with_constant!(op: Binary[Add Sub Mul FloorDiv Rem Pow Min Max Shl Shr Philox] => {
        each!(out: T, a: T, b: T => T::binary(op, a, b))
    })
}

macro_rules! float_unary {
    ($float:ty, $op:ident, $a:ident, $out:ident) => {{
        with_constant!($op: Unary[
            Neg Abs Floor Ceil Trunc Round Sqrt Exp Expm1 Log Log2 Log10 Log1p
            Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh
        ] => each!($out: $float, $a: $float => maths::unary($op, CpuFloat($a)).0));
        // The vectorised loop is wrong for huge angles, so those few are computed again.
        let (a, out) = (cast_slice::<u8, $float>($a), cast_slice_mut::<u8, $float>($out));
        let is_far = |a: &$float| trig::is_far(CpuFloat(*a));
        let is_periodic = matches!($op, Unary::Sin | Unary::Cos | Unary::Tan);
        if is_periodic && a.iter().fold(false, |any, a| any | is_far(a)) {
            for (a, out) in a.iter().zip(out).filter(|(a, _)| is_far(a)) {
                *out = of_far_angle($op, CpuFloat(*a)).0;
            }
        }
    }};
}

macro_rules! float_binary {
    ($float:ty, $op:ident, $a:ident, $b:ident, $out:ident) => {
        with_constant!($op: Binary[Add Sub Mul Div FloorDiv Rem Pow Atan2 Min Max CopySign] => {
            each!($out: $float, $a: $float, $b: $float => maths::binary($op, CpuFloat($a), CpuFloat($b)).0)
        })
    };
}

/// Applies an operation to each value.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn unary(op: Unary, dtype: DType, a: &[u8], out: &mut [u8]) {
    match dtype.operand_type() {
        Bool => each!(out: u8, a: u8 => a ^ 1),
        I32 => integer_unary::<i32>(op, a, out),
        I64 => integer_unary::<i64>(op, a, out),
        U64 => integer_unary::<u64>(op, a, out),
        F32 => float_unary!(f32, op, a, out),
        F64 => float_unary!(f64, op, a, out),
    }
}

/// Applies an operation to each pair of values.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn binary(op: Binary, dtype: DType, a: &[u8], b: &[u8], out: &mut [u8]) {
    // Bitwise operations treat all bytes alike, so one loop serves every type.
    match (op, dtype.operand_type()) {
        (Binary::And, _) => each!(out: u8, a: u8, b: u8 => a & b),
        (Binary::Or, _) => each!(out: u8, a: u8, b: u8 => a | b),
        (Binary::Xor, _) => each!(out: u8, a: u8, b: u8 => a ^ b),
        (_, Bool) => unreachable!("the builder allows only bitwise operations for booleans"),
        (_, I32) => integer_binary::<i32>(op, a, b, out),
        (_, I64) => integer_binary::<i64>(op, a, b, out),
        (_, U64) => integer_binary::<u64>(op, a, b, out),
        (_, F32) => float_binary!(f32, op, a, b, out),
        (_, F64) => float_binary!(f64, op, a, b, out),
    }
}

#[inline(always)]
fn holds<T: PartialOrd>(op: Compare, a: T, b: T) -> bool {
    match op {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt => a < b,
        Compare::Le => a <= b,
        Compare::Gt => a > b,
        Compare::Ge => a >= b,
    }
}

/// It takes the values in groups, so that the results of a group are packed into one vector.
#[inline(always)]
fn compare_each<T: Copy + PartialOrd>(op: Compare, a: &[T], b: &[T], out: &mut [u8]) {
    const GROUP: usize = 32;
    let (done, (groups, rest)) = (out.len() / GROUP * GROUP, out.as_chunks_mut::<GROUP>());
    for ((out, a), b) in
        groups.iter_mut().zip(a.as_chunks::<GROUP>().0).zip(b.as_chunks::<GROUP>().0)
    {
        for index in 0..GROUP {
            out[index] = holds(op, a[index], b[index]).into();
        }
    }
    for ((out, &a), &b) in rest.iter_mut().zip(&a[done..]).zip(&b[done..]) {
        *out = holds(op, a, b).into();
    }
}

/// Compares each pair of values.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn compare(op: Compare, dtype: DType, a: &[u8], b: &[u8], out: &mut [u8]) {
    with_type!(dtype.operand_type(), T in [
        I32 => i32, I64 => i64, U64 => u64, F32 => f32, F64 => f64
    ] never [Bool] => {
        with_constant!(op: Compare[Eq Ne Lt Le Gt Ge] => compare_each::<T>(op, cast_slice(a), cast_slice(b), out))
    })
}

/// Takes `a` where the condition is true, and `b` elsewhere.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn select(dtype: DType, condition: &[u8], a: &[u8], b: &[u8], out: &mut [u8]) {
    with_type!(dtype.operand_type(), T in [Bool => u8, I32 | F32 => u32, I64 | U64 | F64 => u64] => {
        each!(out: T, condition: u8, a: T, b: T => std::hint::select_unpredictable(condition != 0, a, b))
    })
}

/// Converts each value from one type to another, which is one [step](DType::step_to) away.
#[multiversion(targets("x86_64+avx2+fma"))]
#[allow(clippy::unnecessary_cast, clippy::char_lit_as_u8)]
pub fn cast(from: DType, to: DType, a: &[u8], out: &mut [u8]) {
    match (from, to) {
        _ if from == to => out.copy_from_slice(a),
        (DType::F16, _) => cast_slice::<_, f16>(a).convert_to_f32_slice(cast_slice_mut(out)),
        (DType::BF16, _) => each!(out: u32, a: u16 => u32::from(a) << 16),
        (DType::F64, DType::F16) => each!(out: f16, a: f64 => to_f16(a)),
        (_, DType::F16) => cast_slice_mut::<_, f16>(out).convert_from_f32_slice(cast_slice(a)),
        (_, DType::BF16) => each!(out: bf16, a: f32 => bf16::from_f32(a)),
        (_, DType::Bool) => {
            with_plain_type!(from, A => each!(out: u8, a: A => (a != 0 as A).into()))
        }
        _ => with_plain_type!(from, A => with_plain_type!(to, B => each!(out: B, a: A => a as B))),
    }
}

/// Sets every value to these bits.
#[multiversion(targets("x86_64+avx2+fma"))]
#[allow(clippy::unnecessary_cast)]
pub fn fill(out: &mut [u8], bits: u64, width: Width) {
    with_width!(width, T => cast_slice_mut(out).fill(bits as T))
}

/// Reads the table at each position. A position outside the table is clamped to its nearer end.
pub fn gather(dtype: DType, table: &[u8], at: &[u8], out: &mut [u8]) {
    with_width!(dtype.width(), T => {
        let table = cast_slice::<u8, T>(table);
        each!(out: T, at: i64 => table[(at.max(0) as usize).min(table.len() - 1)])
    })
}

/// A running total of a fold, which is an `i64` or an `f64`.
trait Total: Pod {
    fn step(self, fold: Fold, other: Self) -> Self;
}

impl Total for i64 {
    #[inline(always)]
    fn step(self, fold: Fold, other: Self) -> Self {
        Self::binary(fold.op(), self, other)
    }
}

impl Total for f64 {
    #[inline(always)]
    fn step(self, fold: Fold, other: Self) -> Self {
        maths::binary(fold.op(), CpuFloat(self), CpuFloat(other)).0
    }
}

#[inline(always)]
fn accumulate<T: Pod + Into<A>, A: Total>(fold: Fold, values: &[u8], accumulators: &mut [u64]) {
    for row in cast_slice::<u8, T>(values).chunks(accumulators.len()) {
        for (total, &value) in cast_slice_mut::<u64, A>(accumulators).iter_mut().zip(row) {
            *total = total.step(fold, value.into());
        }
    }
}

/// Folds value `i` into accumulator `i` modulo the number of accumulators.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn fold(fold: Fold, dtype: DType, values: &[u8], accumulators: &mut [u64]) {
    with_constant!(fold: Fold[Sum Product Min Max] => match dtype.operand_type() {
        I32 => accumulate::<i32, i64>(fold, values, accumulators),
        I64 => accumulate::<i64, i64>(fold, values, accumulators),
        F32 => accumulate::<f32, f64>(fold, values, accumulators),
        F64 => accumulate::<f64, f64>(fold, values, accumulators),
        Bool | U64 => unreachable!("only signed integers and floats are folded"),
    })
}

/// How many accumulators share a run, so that its additions do not wait for each other.
const WIDTH: usize = 16;

#[inline(always)]
fn accumulate_runs<T: Pod + Into<A>, A: Total>(
    fold: Fold,
    values: &[u8],
    run: usize,
    totals: &mut [u64],
) {
    for (values, total) in cast_slice::<u8, T>(values).chunks(run).zip(cast_slice_mut(totals)) {
        let step = |total: A, value: A| total.step(fold, value);
        let (rows, rest) = values.as_chunks::<WIDTH>();
        if let Some((first, rows)) = rows.split_first() {
            let mut accumulators = first.map(Into::into);
            for row in rows {
                for (accumulator, &value) in accumulators.iter_mut().zip(row) {
                    *accumulator = step(*accumulator, value.into());
                }
            }
            *total = accumulators.into_iter().fold(*total, step);
        }
        *total = rest.iter().map(|&value| value.into()).fold(*total, step);
    }
}

/// Folds the first `run` values into the first total, the next `run` into the second, and so on.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn fold_runs(fold: Fold, dtype: DType, values: &[u8], run: usize, totals: &mut [u64]) {
    with_constant!(fold: Fold[Sum Product Min Max] => match dtype.operand_type() {
        I32 => accumulate_runs::<i32, i64>(fold, values, run, totals),
        I64 => accumulate_runs::<i64, i64>(fold, values, run, totals),
        F32 => accumulate_runs::<f32, f64>(fold, values, run, totals),
        F64 => accumulate_runs::<f64, f64>(fold, values, run, totals),
        Bool | U64 => unreachable!("only signed integers and floats are folded"),
    })
}

/// The product, rounded in the factors' type and then widened for a sum.
#[inline(always)]
fn widened_product<T: std::ops::Mul<Output = T> + Into<f64>>(a: T, b: T) -> f64 {
    (a * b).into()
}

/// [`fold`] with a sum, for the products of pairs of floats. It rounds as the two steps would.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn sum_products(dtype: DType, factors: [&[u8]; 2], totals: &mut [u64]) {
    with_type!(dtype.operand_type(), T in [F32 => f32, F64 => f64] never [Bool | I32 | I64 | U64] => {
        let ([a, b], totals) = (factors.map(cast_slice::<u8, T>), cast_slice_mut::<_, f64>(totals));
        for (a, b) in a.chunks(totals.len()).zip(b.chunks(totals.len())) {
            for ((total, a), b) in totals.iter_mut().zip(a).zip(b) {
                *total += widened_product(*a, *b);
            }
        }
    })
}

/// The same for [`fold_runs`].
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn sum_runs_of_products(dtype: DType, factors: [&[u8]; 2], run: usize, totals: &mut [u64]) {
    with_type!(dtype.operand_type(), T in [F32 => f32, F64 => f64] never [Bool | I32 | I64 | U64] => {
        let [a, b] = factors.map(cast_slice::<u8, T>);
        for ((a, b), total) in a.chunks(run).zip(b.chunks(run)).zip(cast_slice_mut::<_, f64>(totals)) {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<WIDTH>(), b.as_chunks::<WIDTH>());
            // Adding to -0 changes no number.
            let mut accumulators = [-0.0; WIDTH];
            for (a, b) in a.iter().zip(b) {
                for index in 0..WIDTH {
                    accumulators[index] += widened_product(a[index], b[index]);
                }
            }
            let rest = a_rest.iter().zip(b_rest).map(|(a, b)| widened_product(*a, *b));
            let started = if a.is_empty() { &[][..] } else { &accumulators };
            *total = started.iter().copied().chain(rest).fold(*total, |total, term| total + term);
        }
    })
}

/// Folds the accumulators into one, by folding the upper half into the lower until one is left.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn combine(fold: Fold, dtype: DType, accumulators: &mut [u64; ACCUMULATORS]) -> u64 {
    with_type!(dtype.operand_type(), A in [
        I32 | I64 => i64, F32 | F64 => f64
    ] never [Bool | U64] => with_constant!(fold: Fold[Sum Product Min Max] => {
        let mut left = cast_slice_mut::<u64, A>(accumulators);
        while left.len() > 1 {
            let (low, high) = left.split_at_mut(left.len() / 2);
            for (total, other) in low.iter_mut().zip(high) {
                *total = total.step(fold, *other);
            }
            left = low;
        }
    }));
    accumulators[0]
}
