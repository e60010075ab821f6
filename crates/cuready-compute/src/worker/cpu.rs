//! The CPU back end's worker.

use bytemuck::try_zeroed_vec;
use cuready_expr::{Fold, Fused, Part, TILE, cpu};

use super::batch::{Batch, ColumnData};
use super::cache::PartitionCache;
use super::interface::{KernelCall, Worker};
use crate::bytes::{HostBuffer, Rope};
use crate::{Column, Field, Finding, Result, host_memory};

pub struct CpuWorker<'r> {
    pub cache: &'r PartitionCache,
    /// Why no GPU is used, unless the user asked for the CPU.
    pub cause: Option<&'r Finding>,
}

fn host<'v, 'a>(value: &'v ColumnData<'a>) -> &'v Rope<'a> {
    match value {
        ColumnData::Host(bytes) => bytes,
        ColumnData::Device(_) => unreachable!("a batch stays with the worker that began it"),
    }
}

fn with_slices<T>(values: &[ColumnData], work: impl FnOnce(&[&[u8]]) -> T) -> Result<T> {
    let ropes =
        values.iter().map(|value| host(value).in_one_piece()).collect::<Result<Vec<_>>>()?;
    Ok(work(&ropes.iter().filter_map(Rope::whole).collect::<Vec<_>>()))
}

fn gather(from: &[u8], size: usize, kept: &[usize], to: &mut [u8]) {
    #[inline(always)]
    fn copy(from: &[u8], size: usize, kept: &[usize], to: &mut [u8]) {
        for (to, row) in to.chunks_exact_mut(size).zip(kept) {
            to.copy_from_slice(&from[row * size..][..size]);
        }
    }
    // With a constant size, the compiler turns each copy into one move instead of a call.
    match size {
        4 => copy(from, 4, kept, to),
        8 => copy(from, 8, kept, to),
        _ => copy(from, size, kept, to),
    }
}

impl Worker for CpuWorker<'_> {
    fn place<'a>(&mut self, value: &ColumnData<'a>) -> Result<ColumnData<'a>> {
        host(value).in_one_piece().map(ColumnData::Host)
    }

    fn keep(&mut self, value: &ColumnData) -> Result<ColumnData<'static>> {
        host(value).copied().map(ColumnData::Host)
    }

    fn read(&mut self, value: &ColumnData, out: &mut [u8]) -> Result<()> {
        host(value).copy_to(out);
        Ok(())
    }

    fn map(
        &mut self,
        fused: &Fused,
        rows: usize,
        inputs: &[ColumnData],
    ) -> Result<Vec<ColumnData<'static>>> {
        let outputs =
            fused.program.output_types().map(|dtype| HostBuffer::new(rows * dtype.size()));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut slices: Vec<_> = outputs.iter_mut().map(AsMut::as_mut).collect();
        self.map_into(fused, rows, inputs, &mut slices)?;
        Ok(outputs.into_iter().map(|output| ColumnData::Host(Rope::of(output))).collect())
    }

    fn map_into(
        &mut self,
        fused: &Fused,
        rows: usize,
        inputs: &[ColumnData],
        outputs: &mut [&mut [u8]],
    ) -> Result<()> {
        host_memory::ensure_available(cpu::working_size(fused, rows))?;
        with_slices(inputs, |inputs| cpu::map(fused, rows, inputs, outputs))
    }

    fn reduce(
        &mut self,
        fused: &Fused,
        folds: &[Fold],
        batches: &[&Batch],
    ) -> Result<Vec<Vec<u64>>> {
        let reduce = |batch: &&Batch| {
            let results = batch.rows.div_ceil(TILE) * folds.len() * size_of::<u64>();
            host_memory::ensure_available(cpu::working_size(fused, batch.rows) + results)?;
            with_slices(&batch.parts(&fused.inputs), |inputs| {
                cpu::reduce(fused, folds, batch.rows, inputs)
            })
        };
        batches.iter().map(reduce).collect()
    }

    fn compact(&mut self, batch: &Batch, mask: &ColumnData) -> Result<Batch<'static>> {
        let total: usize = host(mask).parts().flatten().map(|&byte| usize::from(byte)).sum();
        // The kept rows are listed without a branch, which an irregular mask would make the
        // processor mispredict.
        let mut kept =
            host_memory::allocate(total * size_of::<usize>(), || try_zeroed_vec(total + 1).ok())?;
        let mut count = 0;
        for (row, &byte) in host(mask).parts().flatten().enumerate() {
            kept[count] = row;
            count += usize::from(byte);
        }
        let column = |(name, value): (&Part, &ColumnData)| {
            let size = value.len() / batch.rows;
            let mut to = HostBuffer::new(count * size)?;
            with_slices(std::slice::from_ref(value), |inputs| {
                gather(inputs[0], size, &kept, to.as_mut())
            })?;
            Ok((name.clone(), ColumnData::Host(Rope::of(to))))
        };
        Ok(Batch { rows: count, columns: batch.columns.iter().map(column).collect::<Result<_>>()? })
    }

    fn call(
        &mut self,
        call: &KernelCall,
        rows: usize,
        inputs: Vec<ColumnData>,
    ) -> Result<Vec<ColumnData<'static>>> {
        let private = |(value, field): (&ColumnData, &Field)| {
            Ok(Column::new(field.clone(), rows, host(value).copied()?))
        };
        let inputs = inputs.iter().zip(&call.inputs).map(private).collect::<Result<_>>()?;
        let result_rows = call.kernel.rows.unwrap_or(rows);
        let wanted: Vec<_> =
            call.results.iter().map(|(_, field)| (field.clone(), result_rows)).collect();
        let results = call.kernel.call_twin(inputs, &wanted, self.cause)?;
        Ok(results.into_iter().map(|column| ColumnData::Host(column.bytes)).collect())
    }

    fn cache(&self) -> &PartitionCache {
        self.cache
    }
}
