//! Operations on single values, on the host. The compiler folds constants with them, and the CPU's
//! kernels call them for what takes more than a few instructions.
//!
//! The maths functions are the C library's, as Python's are, so a kernel on the CPU gives the same
//! bits as its source run by Python.

use bytemuck::{bytes_of, bytes_of_mut};
use cuready_expr::{Binary, Compare, DType, Unary, cpu};

use crate::ir::{float_bits, float_of};

macro_rules! functions {
    ($($op:ident $method:ident),*) => {
        /// The C library's function for an operation, in each precision.
        pub fn function(op: Unary) -> Option<(extern "C" fn(f32) -> f32, extern "C" fn(f64) -> f64)> {
            match op {
                $(Unary::$op => {
                    extern "C" fn single(x: f32) -> f32 { x.$method() }
                    extern "C" fn double(x: f64) -> f64 { x.$method() }
                    Some((single, double))
                })*
                _ => None,
            }
        }
    };
}
functions!(
    Exp exp, Expm1 exp_m1, Log ln, Log2 log2, Log10 log10, Log1p ln_1p, Sin sin, Cos cos, Tan tan,
    Asin asin, Acos acos, Atan atan, Sinh sinh, Cosh cosh, Tanh tanh
);

fn bytes(bits: &u64, dtype: DType) -> &[u8] {
    &bytes_of(bits)[..dtype.size()]
}

/// The bits that `work` writes for one value of this type.
fn result(dtype: DType, work: impl FnOnce(&mut [u8])) -> u64 {
    let mut bits = 0u64;
    work(&mut bytes_of_mut(&mut bits)[..dtype.size()]);
    bits
}

pub fn unary(op: Unary, dtype: DType, a: u64) -> u64 {
    match function(op) {
        Some((single, _)) if dtype == DType::F32 => {
            single(f32::from_bits(a as u32)).to_bits().into()
        }
        Some((_, double)) => double(f64::from_bits(a)).to_bits(),
        None => result(dtype, |out| cpu::unary(op, dtype, bytes(&a, dtype), out)),
    }
}

pub fn binary(op: Binary, dtype: DType, a: u64, b: u64) -> u64 {
    let of_floats = |apply: fn(f64, f64) -> f64| {
        float_bits(dtype, apply(float_of(dtype, a), float_of(dtype, b)))
    };
    match op {
        Binary::Pow if dtype.is_float() => of_floats(f64::powf),
        Binary::Atan2 => of_floats(f64::atan2),
        _ => result(dtype, |out| cpu::binary(op, dtype, bytes(&a, dtype), bytes(&b, dtype), out)),
    }
}

pub fn compare(op: Compare, dtype: DType, a: u64, b: u64) -> u64 {
    result(DType::Bool, |out| cpu::compare(op, dtype, bytes(&a, dtype), bytes(&b, dtype), out))
}

pub fn cast(from: DType, to: DType, a: u64) -> u64 {
    result(to, |out| cpu::cast(from, to, bytes(&a, from), out))
}
