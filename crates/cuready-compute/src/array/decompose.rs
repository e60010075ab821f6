//! Decompositions of matrices by cuSOLVER.
//!
//! cuSOLVER reads matrices column by column, so it is given copies of their transposes, and what it
//! writes is transposed back as a view.

#![allow(unsafe_code)]

use cuready_driver::Routine;

use super::Array;
use super::primitive::Primitive;
use crate::DType::{self, C64, C128, F32, F64, I32};
use crate::Result;
use crate::cuda::ArrayDevice;
use crate::error::bail;

/// cuSOLVER decomposes a whole stack in one call if no side of its matrices is longer than this.
const MAX_BATCHED_SIDE: usize = 32;

/// What to compute for each matrix. The results are listed here, and each list ends with an `I32` for
/// each matrix that is not zero if the decomposition failed.
#[derive(Clone, Debug)]
pub enum Decomposition {
    /// A matrix whose lower triangle is the Cholesky factor.
    Cholesky,
    /// The factors of `LU` in one matrix, and the row that each was exchanged with, counted from 1.
    Lu,
    /// The solution for these right-hand sides.
    Solve(Array),
    /// `Q` with this many columns, unless that is 0, and then a matrix whose upper triangle is `R`.
    Qr(usize),
    /// The eigenvalues of a Hermitian matrix's lower triangle, and its vectors if they are wanted.
    Eigen {
        /// Whether the vectors are computed.
        has_vectors: bool,
    },
    /// `U`, the singular values and `V`.
    Singular {
        /// Whether `U` and `V` are computed.
        has_vectors: bool,
        /// Whether they are square.
        is_full: bool,
    },
}

/// Calls cuSOLVER for a stack of matrices.
struct Solver<'a> {
    work: Primitive<'a>,
    gpu: ArrayDevice<'a>,
    letter: char,
    dtype: DType,
    count: usize,
    /// Whether every call so far was made.
    is_working: bool,
}

/// An array that has a part for each matrix of the stack.
struct Stacked {
    array: Array,
    address: u64,
}

impl Stacked {
    fn at(&self, index: usize) -> u64 {
        self.address
            + (index * self.array.size() / self.array.shape()[0] * self.array.dtype().size()) as u64
    }

    fn transposed(&self) -> Result<Array> {
        self.array.swap_axes(1, 2)
    }
}

impl Solver<'_> {
    fn stacked(&mut self, array: Array) -> Result<Stacked> {
        Ok(Stacked { address: self.work.read(&array)?.address, array })
    }

    fn allocate(&mut self, sizes: &[usize], dtype: DType) -> Result<Stacked> {
        let (array, region) = self.work.new_array(&[&[self.count], sizes].concat(), dtype)?;
        Ok(Stacked { array, address: region.address })
    }

    /// Runs a routine for each of the first `calls` matrices. `routine` is given the index of one.
    ///
    /// # Safety
    /// Each routine's addresses must be those of arrays with the sizes and types that it needs.
    unsafe fn run(&mut self, calls: usize, routine: impl Fn(usize) -> Routine) -> Result<()> {
        // SAFETY: the caller guarantees the routine.
        let Some(len) = unsafe { self.gpu.solver_workspace(self.letter, routine(0)) }?
            .filter(|_| self.is_working)
        else {
            self.is_working = false;
            return Ok(());
        };
        let workspace = (self.work.scratch(len.max(1) * self.dtype.size())?, len);
        for index in 0..calls {
            // SAFETY: the caller guarantees the routine, and the workspace has the size that it asked for.
            self.is_working = self.is_working
                && unsafe { self.gpu.solve(self.letter, routine(index), workspace) }?;
        }
        Ok(())
    }

    /// `a` holds the transposes of matrices of `m` rows and `n` columns, and is overwritten.
    fn decompose(
        &mut self,
        what: &Decomposition,
        a: Stacked,
        b: Option<Stacked>,
    ) -> Result<Vec<Array>> {
        let ([n, m], count, dtype) =
            ([1, 2].map(|axis| a.array.shape()[axis]), self.count, self.dtype);
        let (k, info) = (m.min(n), self.allocate(&[], I32)?);
        let batch = (count > 1 && m.max(n) <= MAX_BATCHED_SIDE).then_some(count);
        let calls = if batch.is_some() { 1 } else { count };
        // SAFETY: each array is allocated here with the sizes that cuSOLVER's manual gives for the
        // routine, and `Array::decompose` has checked those of `a` and `b`.
        let mut results = unsafe {
            match (what, b) {
                (Decomposition::Cholesky, _) => {
                    self.run(count, |i| Routine::Potrf { n, a: a.at(i), info: info.at(i) })?;
                    vec![a.transposed()?]
                }
                (Decomposition::Lu | Decomposition::Solve(_), b) => {
                    let pivots = self.allocate(&[n], I32)?;
                    self.run(count, |i| Routine::Getrf {
                        n,
                        a: a.at(i),
                        pivots: pivots.at(i),
                        info: info.at(i),
                    })?;
                    if let Some(b) = b {
                        let (sides, info) = (b.array.shape()[1], self.allocate(&[], I32)?.address);
                        self.run(count, |i| Routine::Getrs {
                            n,
                            sides,
                            a: a.at(i),
                            pivots: pivots.at(i),
                            b: b.at(i),
                            info,
                        })?;
                        vec![b.transposed()?]
                    } else {
                        vec![a.transposed()?, pivots.array]
                    }
                }
                (&Decomposition::Qr(columns), _) => {
                    let tau = self.allocate(&[k], dtype)?;
                    self.run(count, |i| Routine::Geqrf {
                        m,
                        n,
                        a: a.at(i),
                        tau: tau.at(i),
                        info: info.at(i),
                    })?;
                    let q = self.allocate(&[columns, m], dtype)?;
                    if columns > 0 {
                        let [to, from] = [&q, &a].map(|stacked| stacked.array.narrow(1, 0..k));
                        let reflectors = self.work.session.term(&from, from.shape())?;
                        self.work.session.overwrite(&to, &to.node(), reflectors)?;
                        self.run(count, |i| Routine::Orgqr {
                            m,
                            n: columns,
                            k,
                            a: q.at(i),
                            tau: tau.at(i),
                            info: info.at(i),
                        })?;
                    }
                    vec![q.transposed()?, a.transposed()?]
                }
                (&Decomposition::Eigen { has_vectors }, _) => {
                    let values = self.allocate(&[n], dtype.part())?;
                    self.run(calls, |i| Routine::Syev {
                        has_vectors,
                        batch,
                        n,
                        a: a.at(i),
                        values: values.at(i),
                        info: info.at(i),
                    })?;
                    vec![values.array, a.transposed()?]
                }
                (&Decomposition::Singular { has_vectors, is_full }, _) => {
                    let is_full = is_full || batch.is_some();
                    let [u, v] = [m, n]
                        .map(|side| self.allocate(&[if is_full { side } else { k }, side], dtype));
                    let (u, v, values) = (u?, v?, self.allocate(&[k], dtype.part())?);
                    self.run(calls, |i| Routine::Gesvdj {
                        has_vectors,
                        is_full,
                        batch,
                        m,
                        n,
                        a: a.at(i),
                        values: values.at(i),
                        u: u.at(i),
                        v: v.at(i),
                        info: info.at(i),
                    })?;
                    vec![u.transposed()?, values.array, v.transposed()?]
                }
            }
        };
        results.push(info.array);
        Ok(results)
    }
}

impl Array {
    /// Decomposes each matrix of a stack, which has three axes. It is `None` if no cuSOLVER fits, or
    /// if the matrices are empty or too large for it.
    #[doc(hidden)]
    pub fn decompose(&self, what: &Decomposition) -> Result<Option<Vec<Self>>> {
        let letter = [(F32, 'S'), (F64, 'D'), (C64, 'C'), (C128, 'Z')]
            .into_iter()
            .find(|&(dtype, _)| dtype == self.dtype());
        let (&[count, m, n], Some((dtype, letter))) = (self.shape(), letter) else {
            bail!("{self:?} is no stack of matrices that can be decomposed");
        };
        let (is_valid, largest) = match what {
            Decomposition::Cholesky | Decomposition::Lu | Decomposition::Eigen { .. } => {
                (m == n, m * n)
            }
            Decomposition::Solve(b) => (
                m == n
                    && b.dtype() == dtype
                    && b.size() > 0
                    && matches!(*b.shape(), [stack, rows, _] if [stack, rows] == [count, n]),
                (m * n).max(b.size() / count.max(1)),
            ),
            &Decomposition::Qr(columns) => {
                ([0, m.min(n), m].contains(&columns), m * n.max(columns))
            }
            Decomposition::Singular { is_full, .. } => {
                (true, if *is_full { m.max(n).saturating_pow(2) } else { m * n })
            }
        };
        if !is_valid {
            bail!("{what:?} is not defined for {self:?}");
        }
        let a = self.swap_axes(1, 2)?.copy()?;
        let b = if let Decomposition::Solve(b) = what {
            Some(b.swap_axes(1, 2)?.copy()?)
        } else {
            None
        };
        let work = Primitive::open(self.runtime())?;
        if work.session.trace.is_some() {
            bail!("a matrix cannot be decomposed while a function is captured");
        }
        let gpu = work
            .session
            .gpu
            .filter(|_| self.size() > 0 && i32::try_from(largest.max(count)).is_ok());
        let mut results = None;
        if let Some(gpu) = gpu
            && gpu.has_cusolver()?
        {
            let mut solver = Solver { work, gpu, letter, dtype, count, is_working: true };
            let (a, b) = (solver.stacked(a)?, b.map(|b| solver.stacked(b)).transpose()?);
            results = Some(solver.decompose(what, a, b)?).filter(|_| solver.is_working);
        } else {
            drop(work);
        }
        self.runtime().client().deliver().map(|()| results)
    }
}
