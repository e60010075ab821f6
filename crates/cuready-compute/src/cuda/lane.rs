//! A lane is one thread with one stream. It takes a batch from the host through the GPU and back,
//! and copying overlaps computing because several lanes do so at once.

use std::sync::{Arc, LazyLock};

use cuready_driver::{CallError, Context, Launch, Queue};
use cuready_expr::{Builder, Fold, Fused, TILE, ptx};

use super::Share;
use super::pool::Allocation;
use crate::error::refuse;
use crate::module::Loaded;
use crate::shelf::Shelf;
use crate::sync::locked;
use crate::worker::{Batch, Call, Value, Worker};
use crate::{Argument, DType, Kernel, Module, Result, Runtime, room};

/// The codes for a launch of impossible sizes.
const BAD_LAUNCH: [i32; 2] = [1, 701];

static COMPACTION: LazyLock<Module> = LazyLock::new(|| {
    Module::from_bytes("the filter's kernels", ptx::COMPACTION).expect("it is PTX")
});

pub struct Lane<'a> {
    share: &'a Share,
    runtime: &'a Runtime,
    context: &'a Context<'static>,
    queue: &'a mut Queue<'static>,
    /// What the stream may still touch. Another lane would get it from the pool at once.
    in_use: Vec<Arc<Allocation>>,
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        if !self.in_use.is_empty() {
            let _ = self.queue.wait();
        }
    }
}

impl<'a> Lane<'a> {
    pub fn new(
        share: &'a Share,
        runtime: &'a Runtime,
        context: &'a Context<'static>,
        queue: &'a mut Queue<'static>,
    ) -> Self {
        Self { share, runtime, context, queue, in_use: Vec::new() }
    }

    fn check<T>(&self, result: Result<T, CallError>) -> Result<T> {
        result.map_err(|error| self.share.gpu.explain(error, self.runtime))
    }

    fn wait(&mut self) -> Result<()> {
        self.check(self.queue.wait())?;
        self.in_use.clear();
        Ok(())
    }

    fn allocate(&mut self, len: usize) -> Result<Arc<Allocation>> {
        let allocation = Arc::new(self.share.pool.allocate(len, self.context, self.runtime)?);
        self.in_use.push(allocation.clone());
        Ok(allocation)
    }

    fn upload<'b>(
        &mut self,
        len: usize,
        parts: impl IntoIterator<Item = &'b [u8]>,
    ) -> Result<Arc<Allocation>> {
        let allocation = self.allocate(len)?;
        let sent = self.queue.upload(parts, allocation.buffer());
        self.check(sent).map(|()| allocation)
    }

    fn upload_words(&mut self, words: &[u64]) -> Result<u64> {
        Ok(self.upload(size_of_val(words), [bytemuck::cast_slice(words)])?.buffer().address())
    }

    fn on_device(&mut self, value: &Value) -> Result<Arc<Allocation>> {
        match value {
            Value::Host(bytes) => self.upload(bytes.len(), bytes.parts()),
            Value::Device(allocation) => {
                self.in_use.push(allocation.clone());
                Ok(allocation.clone())
            }
        }
    }

    fn address(&mut self, value: &Value) -> Result<u64> {
        Ok(self.on_device(value)?.buffer().address())
    }

    /// The value in memory that a kernel may overwrite.
    fn private(&mut self, value: Value) -> Result<Arc<Allocation>> {
        match &value {
            Value::Device(shared) if Arc::strong_count(shared) > 1 => {
                let (from, to) = (self.on_device(&value)?, self.allocate(value.len())?);
                self.check(self.queue.copy(from.buffer(), to.buffer(), from.len())).map(|()| to)
            }
            _ => self.on_device(&value),
        }
    }

    fn launch(
        &self,
        loaded: &Loaded,
        name: &str,
        launch: Launch,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<(), CallError> {
        let function = loaded.code.function(name)?;
        // SAFETY: our own kernels are written for their arguments, and `Kernel::bind` has checked a
        // user's against its declaration. Neither is given an address in the host's memory.
        #[allow(unsafe_code)]
        unsafe {
            self.queue.launch(function, launch, arguments)
        }
    }

    /// Starts the kernel of a program, whose outputs are at these addresses.
    fn start(
        &mut self,
        fused: &Fused,
        folds: Option<&[Fold]>,
        rows: usize,
        inputs: &[Value],
        outputs: &[Arc<Allocation>],
    ) -> Result<()> {
        let loaded = self.share.gpu.generated(&fused.program, folds, self.context, self.runtime)?;
        let mut words = vec![rows as u64];
        for input in inputs {
            words.push(self.address(input)?);
        }
        words.extend(&fused.scalars);
        words.extend(outputs.iter().map(|output| output.buffer().address()));
        if words.len() > ptx::MAX_DIRECT_WORDS {
            words = vec![self.upload_words(&words)?];
        }
        let launch = blocks(rows, if folds.is_some() { TILE } else { ptx::THREADS })?;
        self.check(self.launch(&loaded, ptx::KERNEL, launch, &[bytemuck::cast_slice(&words)]))
    }

    /// Launches each stage of a user's kernel, and waits for the last.
    fn run_stages(
        &mut self,
        kernel: &Kernel,
        loaded: &Loaded,
        rows: usize,
        addresses: &[u64],
    ) -> Result<()> {
        let signature = loaded.signature(&kernel.name, &kernel.module)?;
        let limit =
            self.check(loaded.code.function(&signature.name).and_then(|it| it.max_threads()))?;
        for stage in 0..kernel.stages.unwrap_or(1) {
            let launch = match &kernel.sizes {
                Some(sizes) => sizes(rows, stage)?,
                None => {
                    let threads = limit.clamp(1, ptx::THREADS as u32);
                    Launch { block: [threads, 1, 1], ..blocks(rows, threads as usize)? }
                }
            };
            let arguments = kernel.bind(signature, rows, stage, addresses.iter().copied())?;
            match self.launch(loaded, &signature.name, launch, &arguments) {
                Err(error) if error.code().is_some_and(|code| BAD_LAUNCH.contains(&code)) => {
                    let Launch { grid, block, shared } = launch;
                    refuse!(
                        "{kernel} cannot be launched with a grid of {grid:?}, blocks of {block:?} and {shared} \
                         bytes of shared memory: a block can have {limit} threads, and {error}"
                    );
                }
                launched => self.check(launched)?,
            }
        }
        self.wait()
    }
}

fn blocks(items: usize, in_each: usize) -> Result<Launch> {
    match i32::try_from(items.div_ceil(in_each)) {
        Ok(blocks) => Ok(Launch::new(blocks.unsigned_abs(), ptx::THREADS as u32)),
        Err(_) => refuse!("{items} rows are too many for one launch; use more partitions"),
    }
}

impl Worker for Lane<'_> {
    fn place<'a>(&mut self, value: &Value<'a>) -> Result<Value<'a>> {
        self.on_device(value).map(Value::Device)
    }

    fn keep(&mut self, value: &Value) -> Result<Value<'static>> {
        let kept = self.on_device(value)?;
        self.wait().map(|()| Value::Device(kept))
    }

    fn read(&mut self, value: &Value, out: &mut [u8]) -> Result<()> {
        match value {
            Value::Host(bytes) => bytes.copy_to(out),
            Value::Device(_) => {
                let from = self.on_device(value)?;
                let received = self.queue.download(from.buffer(), out);
                self.check(received).and_then(|()| self.wait())?;
            }
        }
        Ok(())
    }

    fn map(&mut self, fused: &Fused, rows: usize, inputs: &[Value]) -> Result<Vec<Value<'static>>> {
        let outputs = fused.program.output_types().map(|dtype| self.allocate(rows * dtype.size()));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.start(fused, None, rows, inputs, &outputs)?;
        self.wait()?;
        Ok(outputs.into_iter().map(Value::Device).collect())
    }

    fn reduce(
        &mut self,
        fused: &Fused,
        folds: &[Fold],
        rows: usize,
        inputs: &[Value],
    ) -> Result<Vec<u64>> {
        let count = rows.div_ceil(TILE) * folds.len();
        let mut tiles = room::collect(count, std::iter::repeat_n(0, count))?;
        let results = [self.allocate(size_of_val(&tiles[..]))?];
        self.start(fused, Some(folds), rows, inputs, &results)?;
        let [results] = results.map(Value::Device);
        self.read(&results, bytemuck::cast_slice_mut(&mut tiles))?;
        Ok(tiles)
    }

    fn compact(&mut self, batch: &Batch, mask: &Value) -> Result<Batch<'static>> {
        let mut builder = Builder::default();
        let byte = builder.input("mask", DType::U8);
        let count = builder.term(Fold::Sum, byte, None);
        let mut starts = self.reduce(
            &builder.finish(&[count]),
            &[Fold::Sum],
            batch.rows,
            std::slice::from_ref(mask),
        )?;
        let rows =
            starts.iter_mut().fold(0, |before, tile| before + std::mem::replace(tile, before))
                as usize;
        let mut kept = Batch { rows, columns: Default::default() };
        if rows == 0 {
            return Ok(kept);
        }
        let kernels = self.share.gpu.module(&COMPACTION, self.context, self.runtime)?;
        let list = self.allocate(rows * size_of::<u64>())?.buffer().address();
        let arguments = [batch.rows as u64, self.address(mask)?, self.upload_words(&starts)?, list];
        self.check(self.launch(
            &kernels,
            "list_rows",
            blocks(batch.rows, TILE)?,
            &arguments.map(u64::to_le_bytes),
        ))?;
        for (name, value) in &batch.columns {
            let row_size = value.len() / batch.rows;
            let unit = if row_size.is_multiple_of(4) { 4 } else { 1 };
            let (units, target) = (rows * row_size / unit, self.allocate(rows * row_size)?);
            let sizes = [units, row_size / unit, unit].map(|it| it as u64);
            let arguments =
                [sizes, [list, self.address(value)?, target.buffer().address()]].concat();
            let arguments: Vec<_> = arguments.into_iter().map(u64::to_le_bytes).collect();
            self.check(self.launch(&kernels, "gather", blocks(units, ptx::THREADS)?, &arguments))?;
            kept.columns.insert(name.clone(), Value::Device(target));
        }
        self.wait().map(|()| kept)
    }

    fn call(
        &mut self,
        call: &Call,
        rows: usize,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value<'static>>> {
        let (kernel, gpu) = (&call.kernel, self.share.gpu);
        let loaded = gpu.module(&kernel.module, self.context, self.runtime)?;
        loaded.note.iter().for_each(|note| self.runtime.report(note.clone()));
        // Before the copies, which for a partition too long for the kernel would take seconds.
        kernel.bind(loaded.signature(&kernel.name, &kernel.module)?, rows, 0, [].into_iter())?;

        let mut buffers =
            inputs.into_iter().map(|it| self.private(it)).collect::<Result<Vec<_>>>()?;
        for (_, field) in &kernel.outputs {
            let output =
                self.allocate(kernel.rows.unwrap_or(rows).saturating_mul(field.row_size()))?;
            self.check(self.queue.clear(output.buffer()))?;
            buffers.push(output);
        }
        let mut addresses: Vec<_> = buffers.iter().map(|it| it.buffer().address()).collect();
        for argument in &kernel.arguments {
            if let Argument::Array(array) = argument {
                addresses.push(self.address(&Value::Host(array.bytes.clone()))?);
            }
        }
        let name = kernel.to_string();
        locked(&gpu.running).push(name.clone());
        let outcome = self.run_stages(kernel, &loaded, rows, &addresses);
        let mut running = locked(&gpu.running);
        running.iter().position(|it| *it == name).map(|index| running.swap_remove(index));
        let results = buffers.split_off(buffers.len() - call.results.len());
        outcome.map(|()| results.into_iter().map(Value::Device).collect())
    }

    fn shelf(&self) -> &Shelf {
        &self.share.shelf
    }
}
