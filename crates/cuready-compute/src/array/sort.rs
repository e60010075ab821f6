//! Sorting and searching. NaN is greater than every number, and the two zeros are equal.

use cuready_expr::ptx::primitives::search::Search;
use cuready_expr::ptx::primitives::sort::{Sort, SortMemory};

use super::handle::{Array, axis_of};
use super::primitive::Primitive;
use super::types;
use crate::error::bail;
use crate::graph::layout::format_shape;
use crate::{DType, Result, host};

/// Which values a sort puts first. Equal values keep their order either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The least.
    Ascending,
    /// The greatest.
    Descending,
}

/// Where a search puts a value among those that equal it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

impl Array {
    /// The values in order along an axis.
    pub fn sort(&self, axis: isize, direction: Direction) -> Result<Self> {
        self.sorted(axis, direction, false)
    }

    /// The indexes that would sort the array along an axis, as `I64`.
    pub fn argsort(&self, axis: isize, direction: Direction) -> Result<Self> {
        self.sorted(axis, direction, true)
    }

    fn sorted(&self, axis: isize, direction: Direction, gives_indexes: bool) -> Result<Self> {
        let (len, dtype) = (self.shape()[axis_of(axis, self.ndim())?], self.dtype());
        let (rows, result_type) =
            (self.swap_axes(axis, -1)?, if gives_indexes { DType::I64 } else { dtype });
        if dtype.is_complex() {
            bail!(Type: "{dtype} is sorted by its parts: first the imaginary one, and then the real one");
        }
        if self.size() == 0 {
            return Self::zeros(self.runtime(), self.shape(), result_type);
        }
        let is_descending = direction == Direction::Descending;
        let sort = Sort { dtype, sizes: [self.size() / len, len], is_descending, gives_indexes };
        // A copy that must be made anyway can become the result, which saves its memory.
        let is_in_place = !rows.layout.is_packed()
            && !gives_indexes
            && sort.may_start_in_output()
            && self.is_on_gpu()?;
        let rows = rows.packed()?;
        let mut work = Primitive::open(self.runtime())?;
        let input = work.read(&rows)?;
        let (result, out) =
            if is_in_place { (rows, input) } else { work.new_array(rows.shape(), result_type)? };
        if work.is_on_gpu() {
            let (spare, zeros) = (work.scratch(sort.spare_size())?, work.zeros(sort.zeros_size())?);
            let memory = SortMemory { input: input.address, out: out.address, spare, zeros };
            // SAFETY: each memory has the size that the sort asked for.
            #[allow(unsafe_code)]
            unsafe { work.launch(sort.launches(memory)) }?;
        } else {
            work.on_host([input], out, move |poll, [values], out| {
                host::sort::sort(poll, &sort, values, out)
            })?;
        }
        if gives_indexes { result.known_to_be_within(len) } else { result }.swap_axes(axis, -1)
    }

    /// For each of the values, the `I64` index at which it could be put into this sorted vector.
    pub fn searchsorted(&self, values: &Self, side: Side) -> Result<Self> {
        let dtype = types::common(self.dtype(), values.dtype());
        if self.ndim() != 1 {
            bail!("only a vector can be searched, but the shape is {}", format_shape(self.shape()));
        }
        if dtype.is_complex() {
            bail!(Type: "searchsorted is not defined for {dtype}");
        }
        if self.size() == 0 || values.size() == 0 {
            return Self::zeros(self.runtime(), values.shape(), DType::I64);
        }
        let (table, values) = (self.as_type(dtype)?.packed()?, values.as_type(dtype)?.packed()?);
        let (mut work, is_after_equals) = (Primitive::open(self.runtime())?, side == Side::Right);
        let inputs = [work.read(&table)?, work.read(&values)?];
        let (result, out) = work.new_array(values.shape(), DType::I64)?;
        if work.is_on_gpu() {
            let (table, values) =
                ((inputs[0].address, table.size()), (inputs[1].address, values.size()));
            let search = Search { dtype, table, values, is_after_equals, out: out.address };
            // SAFETY: the sizes are those of the arrays.
            #[allow(unsafe_code)]
            unsafe { work.launch([search.launch()]) }?;
        } else {
            work.on_host(inputs, out, move |poll, inputs, out| {
                host::search::search(poll, dtype, inputs, is_after_equals, out)
            })?;
        }
        Ok(result.known_to_be_within(self.size() + 1))
    }
}
