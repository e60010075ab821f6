//! Runs a module's [`Kernel`] on arrays, as if they were the columns of one partition.

#![allow(unsafe_code)]

use cuready_expr::ptx::THREADS;

use super::Array;
use super::primitive::{Primitive, Region};
use crate::bytes::Rope;
use crate::command::{Command, UserLaunch};
use crate::cuda::ArrayDevice;
use crate::error::bail;
use crate::graph::strided::{bytes_at, bytes_at_mut};
use crate::parallel::Poll;
use crate::{Argument, Column, DType, Field, Kernel, Launch, Result};

impl Kernel {
    /// Runs the kernel with an array for each of its inputs, and returns its outputs. With none, it
    /// works in place and returns the inputs.
    ///
    /// The first axis of an array is its rows. A contiguous array is not copied, so a kernel that
    /// overwrites an input changes it.
    pub fn apply(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let rows = self.rows_of(inputs)?;
        let runtime = inputs[0].runtime();
        let mut tables = Vec::new();
        for column in self.arguments.iter().filter_map(Argument::as_array) {
            let bytes = column.bytes.copied()?;
            tables.push(Array::from_bytes(
                runtime,
                bytes.whole().unwrap_or_default(),
                &[bytes.len()],
                DType::U8,
            )?);
        }
        let usable = |input: &Array| {
            if input.layout.is_packed() && input.is_writable() {
                Ok(input.clone())
            } else {
                input.copy()
            }
        };
        let mut arrays = inputs.iter().map(usable).collect::<Result<Vec<_>>>()?;
        for (_, field) in &self.outputs {
            let shape =
                Vec::from_iter([self.rows.unwrap_or(rows)].into_iter().chain(field.width()));
            arrays.push(Array::zeros(runtime, &shape, field.dtype())?);
        }
        if rows > 0 {
            let mut work = Primitive::open(runtime)?;
            let regions = arrays
                .iter()
                .map(|array| work.prepare_write(array).and_then(|()| work.read(array)));
            let regions = regions.collect::<Result<Vec<_>>>()?;
            match work.session.gpu {
                Some(gpu) => self.launch_stages(&mut work, gpu, rows, &regions, &tables)?,
                None => self.run_twin(&mut work, &arrays, regions)?,
            }
        }
        if !self.outputs.is_empty() {
            return Ok(arrays.split_off(inputs.len()));
        }
        // Assigning an array to itself does nothing.
        inputs.iter().zip(&arrays).try_for_each(|(input, result)| input.assign(result))?;
        Ok(inputs.to_vec())
    }

    fn rows_of(&self, inputs: &[Array]) -> Result<usize> {
        if inputs.len() != self.inputs.len() || inputs.is_empty() {
            bail!(
                "{self} is given {} arrays, but has the inputs {:?}; it needs at least one",
                inputs.len(),
                self.inputs
            );
        }
        let rows = inputs[0].shape().first();
        for (name, input) in self.inputs.iter().zip(inputs) {
            if input.ndim() == 0 || input.shape().first() != rows {
                bail!(
                    "the inputs of {self} must have the same number of rows, but {name:?} is {input:?} and the first is {:?}",
                    inputs[0]
                );
            }
        }
        Ok(inputs[0].shape()[0])
    }

    fn launch_stages(
        &self,
        work: &mut Primitive,
        gpu: ArrayDevice,
        rows: usize,
        columns: &[Region],
        tables: &[Array],
    ) -> Result<()> {
        let mut addresses: Vec<_> = columns.iter().map(|region| region.address).collect();
        for table in tables {
            addresses.push(work.address(table)?);
        }
        let (kernel, signature) = gpu.user_kernel(&self.module, &self.name, || self.to_string())?;
        for stage in 0..self.stages.unwrap_or(1) {
            let threads = kernel.max_threads.clamp(1, THREADS as u32);
            let usual = || {
                Launch::new(rows.div_ceil(threads as usize).try_into().unwrap_or(u32::MAX), threads)
            };
            let sizes =
                self.sizes.as_ref().map_or_else(|| Ok(usual()), |sizes| sizes(rows, stage))?;
            let (mut words, mut starts) = (Vec::new(), Vec::new());
            for bytes in self.bind(signature, rows, stage, addresses.iter().copied())? {
                let start = words.len();
                words.resize(start + bytes.len().div_ceil(8), 0);
                bytemuck::cast_slice_mut::<u64, u8>(&mut words[start..])[..bytes.len()]
                    .copy_from_slice(&bytes);
                starts.push(start);
            }
            let launch =
                UserLaunch { kernel: kernel.clone(), sizes, is_cooperative: false, words, starts };
            // SAFETY: `bind` has checked the arguments against the declaration, and the session has
            // given each address.
            unsafe { work.submit(Command::User(launch)) }?;
        }
        Ok(())
    }

    fn run_twin(&self, work: &mut Primitive, arrays: &[Array], regions: Vec<Region>) -> Result<()> {
        let describe = |array: &Array| {
            let (rows, rest) = (array.shape()[0], &array.shape()[1..]);
            let field = if rest.is_empty() {
                array.dtype().into()
            } else {
                Field::array(array.dtype(), rest.iter().product())
            };
            (field, rows)
        };
        let (columns, kernel): (Vec<_>, _) =
            (arrays.iter().map(describe).zip(regions).collect(), self.clone());
        let cause = work.session.runtime.fallback_cause();
        let run = move |_: Poll| {
            let (inputs, outputs) = columns.split_at(kernel.inputs.len());
            let copy = |((field, rows), region): &((Field, usize), Region)| {
                // SAFETY: a command runs in a session, while its memory is allocated.
                let bytes = Rope::of(unsafe { bytes_at(region.address, region.size) }).copied()?;
                Ok(Column::new(field.clone(), *rows, bytes))
            };
            let written = if outputs.is_empty() { inputs } else { outputs };
            let wanted: Vec<_> = written.iter().map(|(column, _)| column.clone()).collect();
            let results = kernel.call_twin(
                inputs.iter().map(copy).collect::<Result<_>>()?,
                &wanted,
                cause.as_ref(),
            )?;
            for (result, (_, region)) in results.iter().zip(written) {
                // SAFETY: as above, and the result has this array's type and rows.
                result.bytes.copy_to(unsafe { bytes_at_mut(region.address, region.size) });
            }
            Ok(())
        };
        // SAFETY: the session is on the host, and has given each region.
        unsafe { work.submit(Command::OnHost(Box::new(run))) }
    }
}
