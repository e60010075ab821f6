//! The GPU back end's worker: one thread with one stream. It takes a batch from the host through
//! the GPU and back. Copying overlaps computing because several workers do that at once.

#![allow(unsafe_code)]

use std::sync::{Arc, LazyLock};

use cuready_driver::{CallError, Context, Launch, Queue};
use cuready_expr::{Fold, Fused, TILE, ptx};

use super::batch::{Batch, ColumnData};
use super::cache::PartitionCache;
use super::interface::{KernelCall, Worker};
use crate::client::Client;
use crate::cuda::{Allocation, GpuModule, GpuShare, refused_launch};
use crate::error::bail;
use crate::{Argument, Kernel, Module, Result, host_memory};

static COMPACTION: LazyLock<Module> = LazyLock::new(|| {
    Module::from_bytes("the filter's kernels", ptx::COMPACTION).expect("the built-in PTX is valid")
});

pub struct GpuWorker<'a> {
    share: &'a GpuShare,
    cache: &'a PartitionCache,
    client: &'a Client,
    context: &'a Context<'static>,
    queue: &'a mut Queue<'static>,
    /// The allocations that enqueued work may still use. They are kept until the queue has been
    /// waited for, because another worker could get a dropped one from the pool at once.
    in_use: Vec<Arc<Allocation>>,
}

impl Drop for GpuWorker<'_> {
    fn drop(&mut self) {
        if !self.in_use.is_empty() {
            let _ = self.queue.wait();
        }
    }
}

impl<'a> GpuWorker<'a> {
    pub fn new(
        share: &'a GpuShare,
        cache: &'a PartitionCache,
        client: &'a Client,
        context: &'a Context<'static>,
        queue: &'a mut Queue<'static>,
    ) -> Self {
        Self { share, cache, client, context, queue, in_use: Vec::new() }
    }

    fn check<T>(&self, result: Result<T, CallError>) -> Result<T> {
        result.map_err(|error| self.share.gpu.explain(error, self.client))
    }

    fn wait(&mut self) -> Result<()> {
        self.check(self.queue.wait())?;
        self.in_use.clear();
        Ok(())
    }

    fn allocate(&mut self, len: usize) -> Result<Arc<Allocation>> {
        let allocation = Arc::new(self.share.pool.allocate(len, self.context, self.client)?);
        self.in_use.push(allocation.clone());
        Ok(allocation)
    }

    fn upload<'b>(
        &mut self,
        len: usize,
        parts: impl IntoIterator<Item = &'b [u8]>,
    ) -> Result<Arc<Allocation>> {
        let allocation = self.allocate(len)?;
        // SAFETY: `in_use` keeps the allocation until the queue has been waited for.
        let sent = unsafe { self.queue.upload(parts, allocation.buffer()) };
        self.check(sent).map(|()| allocation)
    }

    fn upload_words(&mut self, words: &[u64]) -> Result<u64> {
        Ok(self.upload(size_of_val(words), [bytemuck::cast_slice(words)])?.buffer().address())
    }

    fn on_device(&mut self, value: &ColumnData) -> Result<Arc<Allocation>> {
        match value {
            ColumnData::Host(bytes) => self.upload(bytes.len(), bytes.parts()),
            ColumnData::Device(allocation) => {
                self.in_use.push(allocation.clone());
                Ok(allocation.clone())
            }
        }
    }

    fn address(&mut self, value: &ColumnData) -> Result<u64> {
        Ok(self.on_device(value)?.buffer().address())
    }

    /// The column in device memory that nothing else holds, so that a kernel may overwrite it.
    fn writable(&mut self, value: ColumnData) -> Result<Arc<Allocation>> {
        match &value {
            ColumnData::Device(shared) if Arc::strong_count(shared) > 1 => {
                let (from, to) = (self.on_device(&value)?, self.allocate(value.len())?);
                // SAFETY: `in_use` keeps both allocations until the queue has been waited for.
                let copied = unsafe { self.queue.copy(from.buffer(), to.buffer(), from.len()) };
                self.check(copied).map(|()| to)
            }
            ColumnData::Device(_) | ColumnData::Host(_) => self.on_device(&value),
        }
    }

    /// # Safety
    /// - The arguments must match the kernel's parameters.
    /// - The kernel must access only allocations that are in `in_use`, and stay within them.
    unsafe fn launch(
        &self,
        loaded: &GpuModule,
        name: &str,
        launch: Launch,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<(), CallError> {
        let function = loaded.code.function(name)?;
        // SAFETY: the caller guarantees the arguments, and `in_use` outlives the work.
        unsafe { self.queue.launch(function, launch, arguments) }
    }

    /// Enqueues the kernel of a program.
    ///
    /// # Safety
    /// `outputs` must be addresses within allocations in `in_use`. Without `folds` there must be
    /// one with room for `rows` values for each of the program's outputs, and with them one with
    /// room for a word for each fold and each tile.
    unsafe fn launch_program(
        &mut self,
        fused: &Fused,
        folds: Option<&[Fold]>,
        rows: usize,
        inputs: &[ColumnData],
        outputs: &[u64],
    ) -> Result<()> {
        let sizes = fused.program.input_types().map(|dtype| rows * dtype.size());
        assert!(sizes.eq(inputs.iter().map(ColumnData::len)), "an input has the wrong size");
        let loaded = self.share.gpu.generated(&fused.program, folds, self.context, self.client)?;
        let mut words = vec![rows as u64];
        for input in inputs {
            words.push(self.address(input)?);
        }
        words.extend(&fused.scalars);
        words.extend(outputs);
        if words.len() > ptx::MAX_DIRECT_WORDS {
            words = vec![self.upload_words(&words)?];
        }
        let launch = blocks(rows, if folds.is_some() { TILE } else { ptx::THREADS })?;
        // SAFETY: the words are in the order that `ptx` documents. The inputs' sizes were checked
        // above, and the caller guarantees the outputs'.
        self.check(unsafe {
            self.launch(&loaded, ptx::KERNEL, launch, &[bytemuck::cast_slice(&words)])
        })
    }

    /// Launches each stage of a user's kernel, and waits for the last.
    ///
    /// # Safety
    /// `addresses` must be those of allocations in `in_use`: the kernel's inputs, its outputs, its
    /// array arguments and its log.
    unsafe fn run_stages(
        &mut self,
        kernel: &Kernel,
        loaded: &GpuModule,
        rows: usize,
        addresses: &[u64],
    ) -> Result<()> {
        let signature = loaded.signature(&kernel.name, &kernel.module)?;
        let limit = self.check(
            loaded.code.function(&signature.name).and_then(|function| function.max_threads()),
        )?;
        for stage in 0..kernel.stages.unwrap_or(1) {
            let launch = match &kernel.sizes {
                Some(sizes) => sizes(rows, stage)?,
                None => {
                    let threads = limit.clamp(1, ptx::THREADS as u32);
                    Launch { block: [threads, 1, 1], ..blocks(rows, threads as usize)? }
                }
            };
            let arguments = kernel.bind(signature, rows, stage, addresses.iter().copied())?;
            // SAFETY: `bind` has checked the arguments against the declaration. What the kernel
            // does with them cannot be checked: a `Module` is trusted as a shared library is.
            let launched = unsafe { self.launch(loaded, &signature.name, launch, &arguments) };
            match launched
                .as_ref()
                .err()
                .and_then(|error| refused_launch(&kernel.to_string(), launch, limit, error))
            {
                Some(refusal) => return Err(refusal),
                None => self.check(launched)?,
            }
        }
        self.wait()
    }
}

fn blocks(items: usize, in_each: usize) -> Result<Launch> {
    match i32::try_from(items.div_ceil(in_each)) {
        Ok(blocks) => Ok(Launch::new(blocks.unsigned_abs(), ptx::THREADS as u32)),
        Err(_) => bail!("{items} rows are too many for one launch; use more partitions"),
    }
}

impl Worker for GpuWorker<'_> {
    fn place<'a>(&mut self, value: &ColumnData<'a>) -> Result<ColumnData<'a>> {
        self.on_device(value).map(ColumnData::Device)
    }

    fn keep(&mut self, value: &ColumnData) -> Result<ColumnData<'static>> {
        let kept = self.on_device(value)?;
        self.wait().map(|()| ColumnData::Device(kept))
    }

    fn read(&mut self, value: &ColumnData, out: &mut [u8]) -> Result<()> {
        match value {
            ColumnData::Host(bytes) => bytes.copy_to(out),
            ColumnData::Device(_) => {
                let from = self.on_device(value)?;
                let received = self.queue.download(from.buffer(), out);
                self.check(received).and_then(|()| self.wait())?;
            }
        }
        Ok(())
    }

    fn map(
        &mut self,
        fused: &Fused,
        rows: usize,
        inputs: &[ColumnData],
    ) -> Result<Vec<ColumnData<'static>>> {
        let outputs = fused.program.output_types().map(|dtype| self.allocate(rows * dtype.size()));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = outputs.iter().map(|output| output.buffer().address()).collect();
        // SAFETY: the outputs were just allocated for this many rows.
        unsafe { self.launch_program(fused, None, rows, inputs, &addresses) }?;
        self.wait()?;
        Ok(outputs.into_iter().map(ColumnData::Device).collect())
    }

    /// All the batches are launched before the one copy of their results, and its wait.
    fn reduce(
        &mut self,
        fused: &Fused,
        folds: &[Fold],
        batches: &[&Batch],
    ) -> Result<Vec<Vec<u64>>> {
        let words = |batch: &&Batch| batch.rows.div_ceil(TILE) * folds.len();
        let count = batches.iter().map(words).sum();
        let mut tiles = host_memory::collect(count, std::iter::repeat_n(0, count))?;
        let results = self.allocate(size_of_val(&tiles[..]))?;
        let mut address = results.buffer().address();
        for batch in batches {
            let inputs = batch.parts(&fused.inputs);
            // SAFETY: the results were just allocated, with a word for each fold and each tile of
            // each batch, and the address is past those of the earlier batches.
            unsafe { self.launch_program(fused, Some(folds), batch.rows, &inputs, &[address]) }?;
            address += (words(batch) * size_of::<u64>()) as u64;
        }
        self.read(&ColumnData::Device(results), bytemuck::cast_slice_mut(&mut tiles))?;
        let mut tiles = tiles.into_iter();
        let own = |batch| host_memory::collect(words(batch), tiles.by_ref().take(words(batch)));
        batches.iter().map(own).collect()
    }

    fn compact(&mut self, batch: &Batch, mask: &ColumnData) -> Result<Batch<'static>> {
        let mut starts = self.count(mask)?;
        let rows =
            starts.iter_mut().fold(0, |before, tile| before + std::mem::replace(tile, before))
                as usize;
        let mut kept = Batch { rows, columns: Default::default() };
        if rows == 0 {
            return Ok(kept);
        }
        let kernels = self.share.gpu.module(&COMPACTION, self.context, self.client)?;
        let list = self.allocate(rows * size_of::<u64>())?.buffer().address();
        let arguments = [batch.rows as u64, self.address(mask)?, self.upload_words(&starts)?, list];
        let (launch, arguments) = (blocks(batch.rows, TILE)?, arguments.map(u64::to_le_bytes));
        // SAFETY: the mask's size was checked when it was counted, and the list has an entry for
        // each row that it keeps.
        self.check(unsafe { self.launch(&kernels, "list_rows", launch, &arguments) })?;
        for (name, value) in &batch.columns {
            let row_size = value.len() / batch.rows;
            let unit = if row_size.is_multiple_of(4) { 4 } else { 1 };
            let (units, target) = (rows * row_size / unit, self.allocate(rows * row_size)?);
            let sizes = [units, row_size / unit, unit].map(|size| size as u64);
            let arguments =
                [sizes, [list, self.address(value)?, target.buffer().address()]].concat();
            let arguments: Vec<_> = arguments.into_iter().map(u64::to_le_bytes).collect();
            let launch = blocks(units, ptx::THREADS)?;
            // SAFETY: the list names only rows of the column, and the target has room for all of
            // them.
            self.check(unsafe { self.launch(&kernels, "gather", launch, &arguments) })?;
            kept.columns.insert(name.clone(), ColumnData::Device(target));
        }
        self.wait().map(|()| kept)
    }

    fn call(
        &mut self,
        call: &KernelCall,
        rows: usize,
        inputs: Vec<ColumnData>,
    ) -> Result<Vec<ColumnData<'static>>> {
        let (kernel, gpu) = (&call.kernel, self.share.gpu);
        let loaded = gpu.module(&kernel.module, self.context, self.client)?;
        loaded.note.iter().for_each(|note| self.client.report(note.clone()));
        // The arguments are checked before the copies, which would take seconds for a partition
        // that is too long for the kernel.
        kernel.bind(loaded.signature(&kernel.name, &kernel.module)?, rows, 0, [].into_iter())?;

        let mut buffers =
            inputs.into_iter().map(|input| self.writable(input)).collect::<Result<Vec<_>>>()?;
        for (_, field) in &kernel.outputs {
            let output =
                self.allocate(kernel.rows.unwrap_or(rows).saturating_mul(field.row_size()))?;
            // SAFETY: `in_use` keeps the allocation until the queue has been waited for.
            self.check(unsafe { self.queue.clear(output.buffer()) })?;
            buffers.push(output);
        }
        let mut addresses: Vec<_> =
            buffers.iter().map(|buffer| buffer.buffer().address()).collect();
        for argument in &kernel.arguments {
            if let Argument::Array(array) = argument {
                addresses.push(self.address(&ColumnData::Host(array.bytes.clone()))?);
            }
        }
        let mut log = None;
        if let Some(reader) = &kernel.log {
            let memory = self.allocate(8 * reader.words)?;
            // SAFETY: `in_use` keeps the allocation until the queue has been waited for.
            self.check(unsafe { self.queue.clear(memory.buffer()) })?;
            addresses.push(memory.buffer().address());
            log = Some((reader, ColumnData::Device(memory)));
        }
        let _running = gpu.note_running(kernel.to_string());
        // SAFETY: each address comes from `on_device` or `allocate`, which add to `in_use`.
        unsafe { self.run_stages(kernel, &loaded, rows, &addresses) }?;
        if let Some((reader, memory)) = log {
            let mut words = vec![0; reader.words];
            self.read(&memory, bytemuck::cast_slice_mut(&mut words))?;
            (reader.read)(&words)?;
        }
        let results = buffers.split_off(buffers.len() - call.results.len());
        Ok(results.into_iter().map(ColumnData::Device).collect())
    }

    fn cache(&self) -> &PartitionCache {
        self.cache
    }
}
