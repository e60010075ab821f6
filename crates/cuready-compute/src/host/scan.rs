//! Running sums and products. Each line is taken from first to last, and floats are totalled as `f64`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cuready_expr::ptx::primitives::scan::Scan;
use cuready_expr::{FloatType, Fold};

use super::TASK;
use crate::Result;
use crate::parallel::{self, Poll};

/// How many neighbouring lines that lie across memory are taken together.
const WIDTH: usize = 1024;

fn scan_lines<T: Pod + Into<A>, A: Copy>(
    [_, len, after]: [usize; 3],
    (values, out): (&[u8], &mut [u8]),
    join: impl Fn(A, A) -> A,
    narrow: impl Fn(A) -> T,
) {
    let (values, out) = (cast_slice::<_, T>(values), cast_slice_mut::<_, T>(out));
    let mut totals = Vec::new();
    for (values, out) in values.chunks(len * after).zip(out.chunks_mut(len * after)) {
        out[..after].copy_from_slice(&values[..after]);
        if after == 1 {
            let mut total = values[0].into();
            for (&value, out) in values.iter().zip(out).skip(1) {
                total = join(total, value.into());
                *out = narrow(total);
            }
            continue;
        }
        for lines in cuready_expr::cut(0..after, WIDTH) {
            totals.clear();
            totals.extend(values[lines.clone()].iter().map(|&value| value.into()));
            for (values, out) in values.chunks(after).zip(out.chunks_mut(after)).skip(1) {
                for ((total, &value), out) in
                    totals.iter_mut().zip(&values[lines.start..]).zip(&mut out[lines.start..])
                {
                    *total = join(*total, value.into());
                    *out = narrow(*total);
                }
            }
        }
    }
}

/// The values must have the type of the result.
pub fn scan(poll: Poll, scan: &Scan, values: &[u8], out: &mut [u8]) -> Result<()> {
    let (sizes @ [_, len, after], dtype) = (scan.sizes, scan.types[1]);
    let share = (TASK / (len * after)).max(1) * len * after * dtype.size();
    parallel::for_each(poll, values.chunks(share).zip(out.chunks_mut(share)), |part| {
        match (dtype.float_type(), scan.fold == Fold::Sum) {
            (None, true) => scan_lines(sizes, part, i64::wrapping_add, |total| total),
            (None, false) => scan_lines(sizes, part, i64::wrapping_mul, |total| total),
            (Some(FloatType::F32), true) => {
                scan_lines(sizes, part, |a: f64, b| a + b, |total| total as f32)
            }
            (Some(FloatType::F32), false) => {
                scan_lines(sizes, part, |a: f64, b| a * b, |total| total as f32)
            }
            (Some(FloatType::F64), true) => {
                scan_lines(sizes, part, |a: f64, b| a + b, |total| total)
            }
            (Some(FloatType::F64), false) => {
                scan_lines(sizes, part, |a: f64, b| a * b, |total| total)
            }
        }
        Ok(())
    })
    .map(drop)
}
