//! Matrix products, cut into tiles of the result for the cores. The order of each sum does not depend
//! on the tiles.

#![allow(unsafe_code)]

use cuready_expr::FloatType;
use cuready_expr::ptx::matmul::Product;

use crate::Result;
use crate::bytes::pointer;
use crate::parallel::{self, Poll};

/// A task has at least this many multiplications, which are worth a thread.
const TASK: usize = 1 << 22;
/// Each task packs its parts of both factors anew, so a tile is as large as these rows and columns,
/// unless that leaves cores idle.
const TILE: [usize; 2] = [512, 1024];
const LEAST_SIDE: usize = 64;

/// The rows and columns of a tile, for a result whose matrices are stacked into one tall one.
fn tile(sides: [usize; 2], inner: usize) -> [usize; 2] {
    let mut counts = [0, 1].map(|axis| sides[axis].div_ceil(TILE[axis]));
    let tile = |counts: [usize; 2]| [0, 1].map(|axis| sides[axis].div_ceil(counts[axis]));
    loop {
        let ([height, width], tasks) = (tile(counts), counts[0] * counts[1]);
        let is_even = tasks % parallel::cores() == 0 || tasks >= 8 * parallel::cores();
        if is_even || height.max(width) < 2 * LEAST_SIDE || height * width * inner < 2 * TASK {
            return [height.max((TASK / (width * inner)).min(sides[0])), width];
        }
        counts[usize::from(width > height)] += 1;
    }
}

/// # Safety
/// The product must be a valid [`Command`](crate::command::Command) for the host.
pub unsafe fn multiply(product: &Product, poll: Poll) -> Result<()> {
    let ([rows, columns, inner], size) = (product.sizes, product.dtype.size() as isize);
    let [left, right] = product
        .factors
        .map(|factor| (factor.start as isize, factor.strides.map(|stride| stride as isize)));
    let all_rows = product.batch * rows;
    let [height, width] = tile([all_rows, columns], inner);
    let across = columns.div_ceil(width);
    let task = |index: usize| {
        let (mut start, column) = (index / across * height, index % across * width);
        let (end, width) = (all_rows.min(start + height), width.min(columns - column));
        while start < end {
            let (matrix, row) = ((start / rows) as isize, start % rows);
            let count = (rows - row).min(end - start);
            let a = left.0 + (matrix * left.1[0] + row as isize * left.1[1]) * size;
            let b = right.0 + (matrix * right.1[0] + column as isize * right.1[1]) * size;
            let c = product.out as isize + (start * columns + column) as isize * size;
            macro_rules! gemm {
                ($name:ident) => {
                    matrixmultiply::$name(
                        count,
                        inner,
                        width,
                        1.0,
                        pointer(a),
                        left.1[1],
                        left.1[2],
                        pointer(b),
                        right.1[2],
                        right.1[1],
                        0.0,
                        pointer(c),
                        columns as isize,
                        1,
                    )
                };
            }
            // SAFETY: the product is valid, and each task writes a different tile of the result.
            unsafe {
                match product.dtype.float_type().expect("only cuBLAS is given other types") {
                    FloatType::F32 => gemm!(sgemm),
                    FloatType::F64 => gemm!(dgemm),
                }
            }
            start += count;
        }
        Ok(())
    };
    parallel::on_host(poll, all_rows.div_ceil(height) * across, task).map(drop)
}
