//! Factorisations of small matrices, in place, and many at a time. Larger matrices are cut into
//! blocks of this size, with matrix products between them.

use super::number::Number;
use super::{Kernel, Launch, THREADS, thread_in_grid};
use crate::DType::{self, I64, U32};
use crate::maths::Real;
use crate::ptx::code::{Code, Register};
use crate::ptx::pointer::Pointer;
use crate::ptx::warp::WARP;

/// What is done to each matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Replaces the lower triangle with its Cholesky factor. If the matrix is not positive definite,
    /// some value on the diagonal ends up not positive, or NaN.
    Cholesky,
    /// Gaussian elimination with partial pivoting, of a matrix that is at least as wide as it is
    /// tall. What is left below the diagonal means nothing. One of two rows that are exchanged is
    /// negated, so the determinant stays the same.
    Eliminate,
    /// Replaces the matrix `b` with the `x` for which `l x = b`, where `l` is the lower triangle of
    /// a second matrix.
    Substitute,
}

/// A stack of matrices with any strides.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stack {
    /// The address of the first value.
    pub start: u64,
    /// The strides in values: between matrices, rows and columns.
    pub strides: [i64; 3],
}

/// A step for each matrix of a stack.
#[derive(Clone, Copy, Debug)]
pub struct Factorisation {
    /// What is done.
    pub step: Step,
    /// The type of the values, which is a float of at least 32 bits, or complex.
    pub dtype: DType,
    /// The number of matrices, of their rows and of their columns. None is zero.
    pub sizes: [usize; 3],
    /// The matrices that are changed.
    pub matrices: Stack,
    /// The square matrices that [`Step::Substitute`] reads.
    pub triangles: Stack,
}

impl Factorisation {
    /// The kernel that does it.
    pub fn launch(&self) -> Launch {
        let ([count, rows, columns], kernel) =
            (self.sizes, Kernel::Matrices(self.step, self.dtype));
        let mut words = Vec::from(self.sizes.map(|size| size as u64));
        for Stack { start, strides } in [self.matrices, self.triangles] {
            words.push(start);
            words.extend(strides.map(i64::cast_unsigned));
        }
        match self.step {
            Step::Substitute => kernel.on_threads(count * columns, &words),
            Step::Cholesky | Step::Eliminate => Launch {
                threads: (rows * columns / 4).next_power_of_two().clamp(WARP, THREADS),
                ..kernel.on_blocks(count, &words)
            },
        }
    }
}

#[derive(Clone, Copy)]
struct Matrix<'a> {
    start: Pointer<'a>,
    strides: [Register<'a>; 2],
}

impl<'a> Matrix<'a> {
    /// The matrix with this index in the stack whose words begin at `word`.
    fn new(index: Register<'a>, word: usize, dtype: DType) -> Self {
        let [start, apart, down, along] =
            [0, 1, 2, 3].map(|next| index.code.word(word + next, I64));
        Self { start: start.global(dtype).at(apart * index), strides: [down, along] }
    }

    fn at(self, row: Register<'a>, column: Register<'a>) -> Pointer<'a> {
        self.start.at(self.strides[0] * row + self.strides[1] * column)
    }

    fn get(self, row: Register<'a>, column: Register<'a>) -> Number<'a> {
        Number::load(self.at(row, column))
    }
}

pub(super) fn write(code: &Code, step: Step, dtype: DType) {
    let [count, rows, columns] = code.words();
    let (sizes, of_block) =
        ([rows, columns].map(|size| size.to(U32)), || Matrix::new(code.block(), 3, dtype));
    match step {
        Step::Cholesky => cholesky(code, of_block(), sizes[0]),
        Step::Eliminate => eliminate(code, of_block(), sizes),
        Step::Substitute => {
            let thread = thread_in_grid(code);
            code.leave_if((count * columns).le(thread));
            let [right, triangle] = [3, 7].map(|word| Matrix::new(thread / columns, word, dtype));
            substitute(code, triangle, right, sizes[0], thread % columns);
        }
    }
}

/// Shares the indexes from `first` up to `end` among the block's threads, and then waits for all.
fn share<'a>(first: Register<'a>, end: Register<'a>, body: impl FnOnce(Register<'a>)) {
    let code = first.code;
    code.count((first + code.thread(), end), code.special("ntid.x"), body);
    code.barrier();
}

/// Like [`share`], for the rows and columns after the `k`th.
fn share_corner<'a>(
    k: Register<'a>,
    [rows, columns]: [Register<'a>; 2],
    body: impl FnOnce(Register<'a>, Register<'a>),
) {
    let (next, width) = (k + 1, columns - k - 1);
    share(k.operand(0), (rows - next) * width, |index| {
        body(next + index / width, next + index % width)
    });
}

fn cholesky<'a>(code: &'a Code, a: Matrix<'a>, size: Register<'a>) {
    code.count((size.operand(0), size), 1, |k| {
        let root = a.get(k, k).re.sqrt();
        code.barrier();
        share(k, size, |row| {
            let value = a.get(row, k).map(|part| part / root);
            let im = value.im.map(|im| im.unless(row.eq(k), 0.0));
            Number { re: value.re.unless(row.eq(k), root), im }.store(a.at(row, k));
        });
        share_corner(k, [size; 2], |row, column| {
            code.when(column.le(row), || {
                (a.get(row, column) - a.get(row, k) * a.get(column, k).conjugate())
                    .store(a.at(row, column));
            });
        });
    });
}

fn eliminate<'a>(code: &'a Code, a: Matrix<'a>, sizes @ [rows, columns]: [Register<'a>; 2]) {
    code.count((rows.operand(0), rows), 1, |k| {
        // Every thread finds the pivot for itself, which is quicker than agreeing on one.
        let (best, largest) = (k.copied(), a.get(k, k).size());
        code.count((k + 1, rows), 1, |row| {
            let size = a.get(row, k).size();
            let is_larger = size.gt(largest);
            best.assign(best.unless(is_larger, row));
            largest.assign(largest.unless(is_larger, size));
        });
        code.barrier();
        share(k.unless(best.eq(k), columns), columns, |column| {
            let (upper, lower) = (a.get(k, column), a.get(best, column));
            lower.store(a.at(k, column));
            upper.map(|part| -part).store(a.at(best, column));
        });
        share((k + 1).unless(largest.eq(0.0), rows), rows, |row| {
            a.get(row, k).over(a.get(k, k)).store(a.at(row, k));
        });
        share_corner(k, sizes, |row, column| {
            (a.get(row, column) - a.get(row, k) * a.get(k, column)).store(a.at(row, column));
        });
    });
}

fn substitute<'a>(
    code: &'a Code,
    triangle: Matrix<'a>,
    right: Matrix<'a>,
    rows: Register<'a>,
    column: Register<'a>,
) {
    code.count((rows.operand(0), rows), 1, |row| {
        let rest = right.get(row, column);
        code.count((rows.operand(0), row), 1, |known| {
            rest.assign(rest - triangle.get(row, known) * right.get(known, column));
        });
        rest.over(triangle.get(row, row)).store(right.at(row, column));
    });
}
