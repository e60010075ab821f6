//! Factorisations of small matrices on a GPU, from which the Python package builds those of any size.

use cuready_expr::ptx::primitives::matrices::{Factorisation, Stack, Step};

use super::Array;
use super::primitive::Primitive;
use crate::Result;
use crate::error::bail;

/// The kernels count a matrix's values in 32 bits.
const MAX_VALUES: usize = 1 << 31;

/// Each of these changes a stack of matrices in place, as the [`Step`] of that name says. The stack
/// has three axes.
#[doc(hidden)]
impl Array {
    pub fn factor_by_cholesky(&self) -> Result<()> {
        self.factor(Step::Cholesky, self)
    }

    pub fn eliminate(&self) -> Result<()> {
        self.factor(Step::Eliminate, self)
    }

    pub fn substitute(&self, triangles: &Self) -> Result<()> {
        self.factor(Step::Substitute, triangles)
    }

    fn factor(&self, step: Step, triangles: &Self) -> Result<()> {
        let (Ok(sizes @ [count, rows, columns]), dtype) =
            (<[usize; 3]>::try_from(self.shape()), self.dtype())
        else {
            bail!("a stack of matrices has three axes");
        };
        let is_shaped = match step {
            Step::Cholesky => rows == columns,
            Step::Eliminate => rows <= columns,
            Step::Substitute => {
                triangles.shape() == [count, rows, rows] && triangles.dtype() == dtype
            }
        };
        if !is_shaped
            || rows * columns >= MAX_VALUES
            || dtype.part().float_type().is_none()
            || !self.is_on_gpu()?
        {
            bail!("{step:?} cannot be done on {self:?} here");
        }
        if self.size() == 0 {
            return Ok(());
        }
        let mut work = Primitive::open(self.runtime())?;
        work.prepare_write(self)?;
        let mut stack = |array: &Self| {
            work.address(array).map(|start| Stack {
                start,
                strides: [0, 1, 2].map(|axis| array.strides()[axis] as i64),
            })
        };
        let factorisation = Factorisation {
            step,
            dtype,
            sizes,
            matrices: stack(self)?,
            triangles: stack(triangles)?,
        };
        // SAFETY: the sizes and strides are those of the arrays, which `address` has checked.
        #[allow(unsafe_code)]
        unsafe {
            work.launch([factorisation.launch()])
        }
    }
}
