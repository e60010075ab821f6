//! Folding values into the elements that arrays of indexes name, as in a histogram.

use cuready_expr::Fold;
use cuready_expr::ptx::primitives::accumulate::Accumulation;

use super::primitive::Primitive;
use super::{Array, types};
use crate::DType::{self, Bool, I32, I64};
use crate::error::bail;
use crate::graph::layout::Layout;
use crate::{Result, host};

impl Array {
    /// For each number from 0 up to `bins`, how many of these integers equal it, as `I64`. Given
    /// weights of the same shape, their sums take the place of the counts. Other numbers are skipped.
    pub fn bincount(&self, bins: usize, weights: Option<&Self>) -> Result<Self> {
        if !self.dtype().is_integer() {
            bail!(Type: "only integers can be counted, not {}", self.dtype());
        }
        let table = Self::zeros(self.runtime(), &[bins], weights.map_or(I64, Self::dtype))?;
        table.accumulate(Fold::Sum, self, weights).map(|()| table)
    }

    /// Like [`Array::put`], but each value is added to its element, however often that is named. On a
    /// GPU the order of the additions varies, and with it the rounding of floats.
    pub fn add_at(&self, indexes: &[Self], values: &Self) -> Result<()> {
        self.fold_at(Fold::Sum, indexes, values)
    }

    #[doc(hidden)]
    pub fn fold_at(&self, fold: Fold, indexes: &[Self], values: &Self) -> Result<()> {
        self.check_writable()?;
        if values.dtype().kind() > self.dtype().kind()
            && !(values.dtype().is_integer() && self.dtype().is_integer())
        {
            bail!(Type: "values of {} cannot be accumulated in {}", values.dtype(), self.dtype());
        }
        let table = self.packed()?;
        let positions =
            table.with_layout(Layout::packed(self.shape())).picked_positions(indexes, true)?;
        table.accumulate(fold, &positions, Some(values))?;
        self.assign(table)
    }

    /// Folds the values into this contiguous array, at positions that count from its first element.
    fn accumulate(&self, fold: Fold, positions: &Self, values: Option<&Self>) -> Result<()> {
        let values = values
            .map(|values| values.as_type(self.dtype())?.broadcast_to(positions.shape()))
            .transpose()?;
        let dtype = if self.dtype() == Bool { I64 } else { self.dtype().part().widened() };
        if self.size() == 0 || positions.size() == 0 {
            return Ok(());
        }
        if let Some(values) = values.as_ref().filter(|_| dtype != self.dtype()) {
            return self.accumulate_in_copy(fold, positions, values, dtype);
        }
        let position = if types::common(positions.dtype(), I32) == I32 { I32 } else { I64 };
        // On the host an input must not overlap the table, so one that might is copied.
        let separate =
            |array: Self| if array.overlaps(self) { array.copy() } else { array.packed() };
        let (positions, values) =
            (separate(positions.as_type(position)?)?, values.map(separate).transpose()?);

        let mut work = Primitive::open(self.runtime())?;
        let inputs = [work.read(&positions)?, work.read(values.as_ref().unwrap_or(&positions))?];
        work.prepare_write(self)?;
        let (table, types, has_values) = (work.read(self)?, [dtype, position], values.is_some());
        if !work.is_on_gpu() {
            return work.on_host(inputs, table, move |poll, [positions, values], table| {
                host::accumulate::accumulate(
                    poll,
                    fold,
                    types,
                    (positions, has_values.then_some(values)),
                    table,
                )
            });
        }
        let accumulation = Accumulation {
            fold,
            types,
            table: (table.address, self.size()),
            positions: (inputs[0].address, positions.size()),
            values: has_values.then_some(inputs[1].address),
        };
        // SAFETY: there is a value for each position, and the kernel skips one outside the table.
        #[allow(unsafe_code)]
        unsafe {
            work.launch([accumulation.launch()])
        }
    }

    /// Atomic operations exist only for real types of at least 32 bits, so each part is copied as one.
    fn accumulate_in_copy(
        &self,
        fold: Fold,
        positions: &Self,
        values: &Self,
        dtype: DType,
    ) -> Result<()> {
        let mut parts = vec![(self.real(), values.real())];
        if self.dtype().is_complex() {
            if fold != Fold::Sum {
                bail!(Type: "values of {} can be accumulated only by adding them", self.dtype());
            }
            parts.push((self.imag()?, values.imag()?));
        }
        parts.into_iter().try_for_each(|(part, values)| {
            let copy = part.cast(dtype)?;
            copy.accumulate(fold, positions, Some(&values))?;
            part.assign(copy)
        })
    }
}
