//! Fourier transforms on a GPU, without scaling. The Python package chooses between the two ways.

#![allow(unsafe_code)]

use cuready_driver::{FourierKind, FourierPlan};
use cuready_expr::Dims;
use cuready_expr::ptx::primitives::fourier::Transform;

use super::primitive::Primitive;
use super::{Array, types};
use crate::DType::F64;
use crate::Result;
use crate::error::bail;

#[doc(hidden)]
impl Array {
    /// Transforms the last axis of a complex array with our own kernels. It is `None` if the length
    /// has a prime factor for which there is none.
    pub fn transform_rows(&self, is_inverse: bool) -> Result<Option<Self>> {
        let (Some(&len), true) =
            (self.shape().last(), self.dtype().is_complex() && self.is_on_gpu()?)
        else {
            bail!("{self:?} cannot be transformed here");
        };
        if len <= 1 || self.size() == 0 {
            return self.copy().map(Some);
        }
        let transform =
            Transform { dtype: self.dtype(), sizes: [self.size() / len, len], is_inverse };
        let (Some(passes), rows) = (transform.passes(), self.packed()?) else { return Ok(None) };
        let mut work = Primitive::open(self.runtime())?;
        let (input, (result, out)) =
            (work.read(&rows)?, work.new_array(self.shape(), self.dtype())?);
        let spare =
            work.scratch(if passes.len() > 1 { self.size() * self.dtype().size() } else { 0 })?;
        // SAFETY: all three have the transform's size, but for a spare memory that no pass uses.
        unsafe { work.launch(transform.launches(&passes, input.address, spare, out.address)) }?;
        Ok(Some(result))
    }

    /// Transforms the last one to three axes with cuFFT. Real values give half a spectrum, and such a
    /// half gives real values, and is overwritten, if `real_len` says how many there are on the last
    /// axis. It is `None` during a capture, and if no cuFFT fits.
    pub fn transform_by_cufft(
        &self,
        axes: usize,
        is_inverse: bool,
        real_len: Option<usize>,
    ) -> Result<Option<Self>> {
        let (dtype, mut lengths) = (self.dtype(), Dims::from_slice(self.shape()));
        let is_valid = (1..=self.ndim().min(3)).contains(&axes)
            && dtype.part().float_type().is_some()
            && real_len.is_none_or(|len| {
                dtype.is_complex() && len > 0 && lengths.last() == Some(&(len / 2 + 1))
            });
        if !is_valid || self.size() == 0 {
            return Ok(None);
        }
        let (mut shape, last) = (lengths.clone(), self.ndim() - 1);
        let (kind, result_type) = match real_len {
            Some(len) => {
                (shape[last], lengths[last]) = (len, len);
                (FourierKind::ToReal, dtype.part())
            }
            None if dtype.is_complex() => (FourierKind::Complex, dtype),
            None => {
                shape[last] = shape[last] / 2 + 1;
                (FourierKind::FromReal, types::complex(dtype))
            }
        };
        let (batch, lengths) = lengths.split_at(self.ndim() - axes);
        let plan = FourierPlan {
            kind,
            is_double: dtype.part() == F64,
            batch: batch.iter().product(),
            lengths: lengths.into(),
        };
        // cuFFT needs real values to be aligned as complex ones are.
        let is_aligned = || {
            self.layout.offset % 2 == 0
                && self.node().memory().is_none_or(|memory| memory.address() % 16 == 0)
        };
        let needs_copy = kind == FourierKind::FromReal && !is_aligned();
        let values = if needs_copy { self.copy()? } else { self.packed()? };

        let mut work = Primitive::open(self.runtime())?;
        let gpu = work.session.gpu.filter(|_| work.session.trace.is_none());
        let mut result = None;
        if let Some(gpu) = gpu
            && let Some(size) = gpu.prepare_transform(&plan)?
        {
            if kind == FourierKind::ToReal {
                work.prepare_write(&values)?;
            }
            let (input, (array, out)) = (work.read(&values)?, work.new_array(&shape, result_type)?);
            let addresses = [input.address, out.address, work.scratch(size)?];
            // SAFETY: the arrays have the plan's sizes and types, and the scratch memory its size.
            result = unsafe { gpu.transform(&plan, addresses, is_inverse) }?.then_some(array);
        }
        drop(work);
        self.runtime().client().deliver().map(|()| result)
    }
}
