//! One loop over a block for each operation and type, compiled for each instruction set.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::number::{Integer, Lane, of_far_angle};
use crate::DType::{self, *};
use crate::fold::STRANDS;
use crate::maths::{self, trig};
use crate::{Binary, Compare, Fold, Unary};

// These are macros because a closure that is not inlined loses the instruction set.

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
macro_rules! fixed {
    ($op:ident: $type:ident[$($variant:ident)*] => $body:expr) => {
        match $op {
            $($type::$variant => {
                let $op = $type::$variant;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the builder gives no such operation this type"),
        }
    };
}

/// Runs the body with `$name` as the Rust type of `$dtype`.
macro_rules! typed {
    ($dtype:expr, $name:ident in [$($variant:pat => $type:ty),*] => $body:expr) => {
        match $dtype {
            $($variant => {
                type $name = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the builder gives no such operation this type"),
        }
    };
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub fn unary(op: Unary, dtype: DType, a: &[u8], out: &mut [u8]) {
    match dtype {
        Bool => each!(out: u8, a: u8 => a ^ 1),
        I32 | I64 | U64 => typed!(dtype, T in [I32 => i32, I64 => i64, U64 => u64] => {
            fixed!(op: Unary[Neg Abs Not] => each!(out: T, a: T => T::unary(op, a)))
        }),
        _ => typed!(dtype, T in [F32 => f32, F64 => f64] => {
            fixed!(op: Unary[
                Neg Abs Floor Ceil Trunc Round Sqrt Exp Expm1 Log Log2 Log10 Log1p
                Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh
            ] => each!(out: T, a: T => maths::unary(op, Lane(a)).0));
            let (a, out) = (cast_slice::<u8, T>(a), cast_slice_mut::<u8, T>(out));
            let is_far = |a: &T| trig::is_far(Lane(*a));
            let is_periodic = matches!(op, Unary::Sin | Unary::Cos | Unary::Tan);
            if is_periodic && a.iter().fold(false, |any, a| any | is_far(a)) {
                for (a, out) in a.iter().zip(out).filter(|(a, _)| is_far(a)) {
                    *out = of_far_angle(op, Lane(*a)).0;
                }
            }
        }),
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub fn binary(op: Binary, dtype: DType, a: &[u8], b: &[u8], out: &mut [u8]) {
    match (dtype, op) {
        (_, Binary::And) => each!(out: u8, a: u8, b: u8 => a & b),
        (_, Binary::Or) => each!(out: u8, a: u8, b: u8 => a | b),
        (_, Binary::Xor) => each!(out: u8, a: u8, b: u8 => a ^ b),
        (I32 | I64 | U64, _) => typed!(dtype, T in [I32 => i32, I64 => i64, U64 => u64] => {
            fixed!(op: Binary[Add Sub Mul FloorDiv Rem Pow Min Max Shl Shr Philox] => {
                each!(out: T, a: T, b: T => T::binary(op, a, b))
            })
        }),
        _ => typed!(dtype, T in [F32 => f32, F64 => f64] => {
            fixed!(op: Binary[Add Sub Mul Div FloorDiv Rem Pow Atan2 Min Max CopySign] => {
                each!(out: T, a: T, b: T => maths::binary(op, Lane(a), Lane(b)).0)
            })
        }),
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

#[multiversion(targets("x86_64+avx2+fma"))]
pub fn compare(op: Compare, dtype: DType, a: &[u8], b: &[u8], out: &mut [u8]) {
    typed!(dtype, T in [I32 => i32, I64 => i64, U64 => u64, F32 => f32, F64 => f64] => {
        fixed!(op: Compare[Eq Ne Lt Le Gt Ge] => each!(out: u8, a: T, b: T => holds(op, a, b).into()))
    })
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub fn select(dtype: DType, condition: &[u8], a: &[u8], b: &[u8], out: &mut [u8]) {
    typed!(dtype.size(), T in [1 => u8, 4 => u32, 8 => u64] => {
        each!(out: T, condition: u8, a: T, b: T => std::hint::select_unpredictable(condition != 0, a, b))
    })
}

/// Converts each value.
#[multiversion(targets("x86_64+avx2+fma"))]
#[allow(clippy::unnecessary_cast, clippy::char_lit_as_u8)]
pub fn cast(from: DType, to: DType, a: &[u8], out: &mut [u8]) {
    typed!(from, A in [
        Bool | U8 => u8, I8 => i8, I16 => i16, I32 => i32, I64 => i64, F32 => f32, F64 => f64,
        U16 => u16, U32 => u32, U64 => u64
    ] => match to {
        Bool => each!(out: u8, a: A => (a != 0 as A).into()),
        _ => typed!(to, B in [
            U8 => u8, I8 => i8, I16 => i16, I32 => i32, I64 => i64, F32 => f32, F64 => f64,
            U16 => u16, U32 => u32, U64 => u64
        ] => each!(out: B, a: A => a as B)),
    })
}

/// A position outside the table reads its nearer end.
pub fn gather(dtype: DType, table: &[u8], at: &[u8], out: &mut [u8]) {
    typed!(dtype.size(), T in [1 => u8, 2 => u16, 4 => u32, 8 => u64] => {
        let table = cast_slice::<u8, T>(table);
        each!(out: T, at: i64 => table[(at.max(0) as usize).min(table.len() - 1)])
    })
}

/// A value of the type in which folds are kept.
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
        maths::binary(fold.op(), Lane(self), Lane(other)).0
    }
}

#[inline(always)]
fn spread<T: Pod + Into<A>, A: Total>(fold: Fold, values: &[u8], strands: &mut [u64]) {
    for row in cast_slice::<u8, T>(values).chunks(strands.len()) {
        for (total, &value) in cast_slice_mut::<u64, A>(strands).iter_mut().zip(row) {
            *total = total.step(fold, value.into());
        }
    }
}

/// Folds each value into its strand.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn fold(fold: Fold, dtype: DType, values: &[u8], strands: &mut [u64]) {
    fixed!(fold: Fold[Sum Product Min Max] => match dtype {
        I32 => spread::<i32, i64>(fold, values, strands),
        I64 => spread::<i64, i64>(fold, values, strands),
        F32 => spread::<f32, f64>(fold, values, strands),
        _ => spread::<f64, f64>(fold, values, strands),
    })
}

#[inline(always)]
fn along<T: Pod + Into<A>, A: Total>(fold: Fold, values: &[u8], run: usize, totals: &mut [u64]) {
    const WIDTH: usize = 16;
    for (values, total) in cast_slice::<u8, T>(values).chunks(run).zip(cast_slice_mut(totals)) {
        let step = |total: A, value: A| total.step(fold, value);
        let (rows, rest) = values.as_chunks::<WIDTH>();
        if let Some((first, rows)) = rows.split_first() {
            let mut strands = first.map(Into::into);
            for row in rows {
                for (strand, &value) in strands.iter_mut().zip(row) {
                    *strand = step(*strand, value.into());
                }
            }
            *total = strands.into_iter().fold(*total, step);
        }
        *total = rest.iter().map(|&value| value.into()).fold(*total, step);
    }
}

/// Folds each `run` values in turn into the next total.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn fold_runs(fold: Fold, dtype: DType, values: &[u8], run: usize, totals: &mut [u64]) {
    fixed!(fold: Fold[Sum Product Min Max] => match dtype {
        I32 => along::<i32, i64>(fold, values, run, totals),
        I64 => along::<i64, i64>(fold, values, run, totals),
        F32 => along::<f32, f64>(fold, values, run, totals),
        _ => along::<f64, f64>(fold, values, run, totals),
    })
}

/// Folds the strands into one.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn halve(fold: Fold, dtype: DType, strands: &mut [u64; STRANDS]) -> u64 {
    typed!(dtype, A in [I32 | I64 => i64, _ => f64] => fixed!(fold: Fold[Sum Product Min Max] => {
        let mut left = cast_slice_mut::<u64, A>(strands);
        while left.len() > 1 {
            let (low, high) = left.split_at_mut(left.len() / 2);
            for (total, other) in low.iter_mut().zip(high) {
                *total = total.step(fold, *other);
            }
            left = low;
        }
    }));
    strands[0]
}
