//! What a back end can do with a batch of rows, on one thread.

use cuready_expr::{Builder, Fold, Fused, Part};

use super::batch::{Batch, ColumnData};
use super::cache::PartitionCache;
use crate::{DType, Field, Kernel, Result};

/// A user's kernel, with the fields of the columns that it was checked against.
pub struct KernelCall {
    pub kernel: Kernel,
    pub inputs: Vec<Field>,
    /// The columns that it writes. For a kernel that works in place, they are its inputs.
    pub results: Vec<(String, Field)>,
}

/// No method is given an empty batch, and each has finished its work when it returns.
pub trait Worker {
    /// Moves a column to where this worker computes, so that reading it twice costs only one copy.
    fn place<'a>(&mut self, value: &ColumnData<'a>) -> Result<ColumnData<'a>>;

    /// Like [`Worker::place`], but the result shares no memory with the user's input, so it can be
    /// cached.
    fn keep(&mut self, value: &ColumnData) -> Result<ColumnData<'static>>;

    /// Copies a column to the host.
    fn read(&mut self, value: &ColumnData, out: &mut [u8]) -> Result<()>;

    /// Evaluates a program, and returns its outputs.
    fn map(
        &mut self,
        fused: &Fused,
        rows: usize,
        inputs: &[ColumnData],
    ) -> Result<Vec<ColumnData<'static>>>;

    /// Evaluates a program, and writes its outputs to the host.
    fn map_into(
        &mut self,
        fused: &Fused,
        rows: usize,
        inputs: &[ColumnData],
        outputs: &mut [&mut [u8]],
    ) -> Result<()> {
        let values = self.map(fused, rows, inputs)?;
        values.iter().zip(outputs).try_for_each(|(value, out)| self.read(value, out))
    }

    /// For each batch, the results of [`cuready_expr::cpu::reduce`].
    fn reduce(
        &mut self,
        fused: &Fused,
        folds: &[Fold],
        batches: &[&Batch],
    ) -> Result<Vec<Vec<u64>>>;

    /// For each tile of a column of booleans, how many are true.
    fn count(&mut self, booleans: &ColumnData) -> Result<Vec<u64>> {
        let (mut builder, part) = (Builder::default(), Part::values_of("booleans"));
        let byte = builder.input(part.clone(), DType::U8);
        let count = builder.term(Fold::Sum, byte, None);
        let batch = Batch { rows: booleans.len(), columns: [(part, booleans.clone())].into() };
        Ok(self.reduce(&builder.finish(&[count]), &[Fold::Sum], &[&batch])?.concat())
    }

    /// Keeps the rows whose byte in the mask is 1.
    fn compact(&mut self, batch: &Batch, mask: &ColumnData) -> Result<Batch<'static>>;

    /// Runs a user's kernel, which may overwrite any input that nothing else holds.
    fn call(
        &mut self,
        call: &KernelCall,
        rows: usize,
        inputs: Vec<ColumnData>,
    ) -> Result<Vec<ColumnData<'static>>>;

    /// The cache of partitions on this worker's device.
    fn cache(&self) -> &PartitionCache;
}
