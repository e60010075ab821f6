//! The values that a mask picks, and their positions. The size of the result depends on the mask, so
//! these wait for it.

use cuready_expr::ptx::primitives::compact::{Compaction, Output, RUN};

use super::primitive::Primitive;
use super::{Array, Index};
use crate::DType::{Bool, C128, I64};
use crate::error::bail;
use crate::graph::layout::format_shape;
use crate::graph::strided::bytes_at;
use crate::{Result, host};

impl Array {
    /// The `I64` index of each value that is not zero, counted through the whole array in C's order.
    pub fn flat_nonzero(&self) -> Result<Self> {
        Ok(self.compact(None)?.known_to_be_within(self.size()))
    }

    /// A vector of the values at which a mask of the same shape is true, in C's order.
    pub fn extract(&self, mask: &Self) -> Result<Self> {
        if mask.shape() != self.shape() {
            let [mask, own] = [mask, self].map(|array| format_shape(array.shape()));
            bail!(Index: "a mask of shape {mask} does not match an array of shape {own}");
        }
        if self.dtype() == C128 {
            return self.reshaped(&[self.size()])?.take_unchecked(&[mask.flat_nonzero()?]);
        }
        mask.compact(Some(&self.packed()?))
    }

    /// Takes this array as the mask. Without values, the result holds positions.
    #[allow(unsafe_code)]
    fn compact(&self, values: Option<&Self>) -> Result<Self> {
        let (mask, len) = (self.as_type(Bool)?.packed()?, self.size());
        let dtype = values.map_or(I64, Self::dtype);
        let output = values.map_or(Output::Positions, |_| Output::Values(dtype.bits_type()));
        if len == 0 {
            return Self::zeros(self.runtime(), &[0], dtype);
        }
        let mut work = Primitive::open(self.runtime())?;
        if work.session.trace.is_some() {
            bail!(
                "a mask cannot pick values while a function is captured, since their number is not known; use where"
            );
        }
        if !work.is_on_gpu() {
            let inputs = [work.read(&mask)?, work.read(values.unwrap_or(&mask))?];
            let poll = || self.runtime().client().poll();
            // SAFETY: the mask is contiguous and on the host, where the session keeps writers out.
            let counts = host::compact::count(&poll, unsafe { bytes_at(inputs[0].address, len) })?;
            let (result, out) = work.new_array(&[counts.iter().sum()], dtype)?;
            if result.size() > 0 {
                work.on_host(inputs, out, move |poll, inputs, out| {
                    host::compact::compact(poll, output, inputs, &counts, out)
                })?;
            }
            return Ok(result);
        }
        let (flags, (counts, out)) =
            (work.read(&mask)?, work.new_array(&[len.div_ceil(RUN)], I64)?);
        let counting = Compaction {
            output: Output::Counts,
            mask: (flags.address, len),
            values: 0,
            ends: 0,
            out: out.address,
        };
        // SAFETY: there is a count for each run of the mask.
        unsafe { work.launch([counting.launch()]) }?;
        drop(work);
        let ends = if counts.size() > 1 { counts.cumsum(0)? } else { counts };
        let total = ends.index(&[Index::At(-1)])?.to_vec::<i64>()?[0] as usize;

        let mut work = Primitive::open(self.runtime())?;
        let (result, out) = work.new_array(&[total], dtype)?;
        let [values, ends] =
            [work.read(values.unwrap_or(&mask))?.address, work.read(&ends)?.address];
        let moving = Compaction { output, values, ends, out: out.address, ..counting };
        // SAFETY: `mask` keeps its memory allocated, and no run stores more than it was counted to.
        unsafe { work.launch([moving.launch()]) }?;
        Ok(result)
    }
}
