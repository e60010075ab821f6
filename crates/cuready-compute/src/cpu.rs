//! The CPU back end's worker.

use bytemuck::try_zeroed_vec;
use cuready_expr::{Fold, Fused, TILE, cpu};

use crate::bytes::{HostBuffer, Rope};
use crate::error::refuse;
use crate::shelf::Shelf;
use crate::worker::{Batch, Call, Value, Worker};
use crate::{Column, Field, Finding, Result, room};

pub struct Core<'r> {
    pub shelf: &'r Shelf,
    /// Why there is no GPU, unless the CPU was asked for.
    pub cause: Option<&'r Finding>,
}

fn host<'v, 'a>(value: &'v Value<'a>) -> &'v Rope<'a> {
    match value {
        Value::Host(bytes) => bytes,
        Value::Device(_) => unreachable!("a batch stays with the worker that began it"),
    }
}

fn in_one_piece<'a>(value: &Value<'a>) -> Result<Rope<'a>> {
    let bytes = host(value);
    if bytes.whole().is_some() { Ok(bytes.clone()) } else { bytes.copied() }
}

fn with_slices<T>(values: &[Value], work: impl FnOnce(&[&[u8]]) -> T) -> Result<T> {
    let ropes = values.iter().map(in_one_piece).collect::<Result<Vec<_>>>()?;
    Ok(work(&ropes.iter().filter_map(Rope::whole).collect::<Vec<_>>()))
}

fn gather(from: &[u8], size: usize, kept: &[usize], to: &mut [u8]) {
    #[inline(always)]
    fn copy(from: &[u8], size: usize, kept: &[usize], to: &mut [u8]) {
        for (to, row) in to.chunks_exact_mut(size).zip(kept) {
            to.copy_from_slice(&from[row * size..][..size]);
        }
    }
    // With a constant size, a copy is one move and not a call.
    match size {
        4 => copy(from, 4, kept, to),
        8 => copy(from, 8, kept, to),
        _ => copy(from, size, kept, to),
    }
}

impl Worker for Core<'_> {
    fn place<'a>(&mut self, value: &Value<'a>) -> Result<Value<'a>> {
        in_one_piece(value).map(Value::Host)
    }

    fn keep(&mut self, value: &Value) -> Result<Value<'static>> {
        host(value).copied().map(Value::Host)
    }

    fn read(&mut self, value: &Value, out: &mut [u8]) -> Result<()> {
        host(value).copy_to(out);
        Ok(())
    }

    fn map(&mut self, fused: &Fused, rows: usize, inputs: &[Value]) -> Result<Vec<Value<'static>>> {
        let outputs = fused.program.output_types().map(|it| HostBuffer::new(rows * it.size()));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut slices: Vec<_> = outputs.iter_mut().map(AsMut::as_mut).collect();
        self.map_into(fused, rows, inputs, &mut slices)?;
        Ok(outputs.into_iter().map(|output| Value::Host(Rope::of(output))).collect())
    }

    fn map_into(
        &mut self,
        fused: &Fused,
        rows: usize,
        inputs: &[Value],
        outputs: &mut [&mut [u8]],
    ) -> Result<()> {
        room::expect(cpu::working_size(fused, rows))?;
        with_slices(inputs, |inputs| cpu::map(fused, rows, inputs, outputs))
    }

    fn reduce(
        &mut self,
        fused: &Fused,
        folds: &[Fold],
        rows: usize,
        inputs: &[Value],
    ) -> Result<Vec<u64>> {
        let results = rows.div_ceil(TILE) * folds.len() * size_of::<u64>();
        room::expect(cpu::working_size(fused, rows) + results)?;
        with_slices(inputs, |inputs| cpu::reduce(fused, folds, rows, inputs))
    }

    fn compact(&mut self, batch: &Batch, mask: &Value) -> Result<Batch<'static>> {
        let total: usize = host(mask).parts().flatten().map(|&byte| usize::from(byte)).sum();
        // Without a branch, which a mask of mixed rows would defeat.
        let mut kept =
            room::allocate(total * size_of::<usize>(), || try_zeroed_vec(total + 1).ok())?;
        let mut count = 0;
        for (row, &byte) in host(mask).parts().flatten().enumerate() {
            kept[count] = row;
            count += usize::from(byte);
        }
        let column = |(name, value): (&String, &Value)| {
            let size = value.len() / batch.rows;
            let mut to = HostBuffer::new(count * size)?;
            with_slices(std::slice::from_ref(value), |it| gather(it[0], size, &kept, to.as_mut()))?;
            Ok((name.clone(), Value::Host(Rope::of(to))))
        };
        Ok(Batch { rows: count, columns: batch.columns.iter().map(column).collect::<Result<_>>()? })
    }

    fn call(
        &mut self,
        call: &Call,
        rows: usize,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value<'static>>> {
        let kernel = &call.kernel;
        let Some(twin) = &kernel.twin else {
            let fact = format!("{kernel} has no CPU twin to run in its place");
            match self.cause {
                Some(cause) => return Err(cause.clone().evidence([fact]).into()),
                None => refuse!("{fact}, and the back end is the CPU"),
            }
        };
        let private = |(value, field): (&Value, &Field)| {
            Ok(Column { field: field.clone(), rows, bytes: host(value).copied()? })
        };
        let results = twin(inputs.iter().zip(&call.inputs).map(private).collect::<Result<_>>()?)?;
        if results.len() != call.results.len() {
            let (got, wanted) = (results.len(), call.results.len());
            refuse!("the CPU twin of {kernel} gave {got} columns, and the kernel gives {wanted}");
        }
        let rows = kernel.rows.unwrap_or(rows);
        for (column, (name, field)) in results.iter().zip(&call.results) {
            if column.rows != rows || !column.field.is_like(field) {
                refuse!(
                    "the CPU twin of {kernel} gave {column:?} for {name:?}, not {rows} of {field}"
                );
            }
        }
        Ok(results.into_iter().map(|column| Value::Host(column.bytes)).collect())
    }

    fn shelf(&self) -> &Shelf {
        self.shelf
    }
}
