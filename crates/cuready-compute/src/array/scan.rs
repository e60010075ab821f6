//! Running sums and products.

use cuready_expr::ptx::primitives::scan::Scan;
use cuready_expr::{Fold, NumberKind};

use super::handle::{Array, axis_of};
use super::primitive::Primitive;
use crate::DType::{I64, U64};
use crate::error::bail;
use crate::{Result, host};

impl Array {
    /// The sum of each value and those before it on an axis, in the type that [`Array::sum`] gives.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        self.scan(Fold::Sum, axis)
    }

    /// The product of each real value and those before it on an axis, in the same type.
    pub fn cumprod(&self, axis: isize) -> Result<Self> {
        self.scan(Fold::Product, axis)
    }

    fn scan(&self, fold: Fold, axis: isize) -> Result<Self> {
        let (dtype, shape, index) = (self.dtype(), self.shape(), axis_of(axis, self.ndim())?);
        let total_type = match dtype.kind() {
            NumberKind::Complex if fold == Fold::Sum => {
                return self.by_parts(|part| part.scan(fold, axis));
            }
            NumberKind::Complex => bail!(Type: "cumprod is not defined for {dtype}"),
            NumberKind::Float if dtype != dtype.widened() => {
                return self.cast(dtype.widened())?.scan(fold, axis)?.cast(dtype);
            }
            NumberKind::Float => dtype,
            NumberKind::Bool | NumberKind::Unsigned | NumberKind::Signed => I64,
        };
        let result_type = if dtype.kind() == NumberKind::Unsigned { U64 } else { total_type };
        if self.size() == 0 {
            return Self::zeros(self.runtime(), shape, result_type);
        }
        let sizes =
            [shape[..index].iter().product(), shape[index], shape[index + 1..].iter().product()];
        let (scan, is_on_gpu) =
            (Scan { fold, types: [dtype, total_type], sizes }, self.is_on_gpu()?);
        if is_on_gpu && scan.needs_contiguous_lines() {
            return self.swap_axes(axis, -1)?.scan(fold, -1)?.swap_axes(axis, -1);
        }
        let values = if is_on_gpu { self.packed()? } else { self.as_type(total_type)?.packed()? };
        let mut work = Primitive::open(self.runtime())?;
        let (input, (result, out)) = (work.read(&values)?, work.new_array(shape, result_type)?);
        if is_on_gpu {
            let zeros = work.zeros(scan.zeros_size())?;
            // SAFETY: both arrays have the scan's sizes, and the zeros are as many as it asked for.
            #[allow(unsafe_code)]
            unsafe { work.launch([scan.launch(input.address, out.address, zeros)]) }?;
        } else {
            work.on_host([input], out, move |poll, [values], out| {
                host::scan::scan(poll, &scan, values, out)
            })?;
        }
        Ok(result)
    }
}
