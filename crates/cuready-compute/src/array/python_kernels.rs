//! Launches a Python kernel on arrays. It works in their own memory, after all the work that was asked
//! for before.

#![allow(unsafe_code)]

use std::sync::Arc;

use cuready_driver::Attribute;
use cuready_jit::{ArgumentType, SMALL, Target, log};

use super::Array;
use super::primitive::Primitive;
use super::session::Session;
use crate::command::{Command, UserKernel, UserLaunch};
use crate::cuda::ArrayDevice;
use crate::error::bail;
use crate::parallel::Poll;
use crate::python_kernel::{
    Code, Compiled, MAX_COOPERATIVE_THREADS, PythonKernel, Span, check_sizes,
};
use crate::{DType, Error, Launch, Module, Result, Runtime};

/// An argument of a [`PythonKernel`].
pub enum KernelArgument {
    /// Python's `None`.
    Nothing,
    /// A number, by the bits of its one or two parts.
    Number(DType, [u64; 2]),
    /// A tuple, with its items' names if it has any.
    Tuple(Vec<KernelArgument>, Vec<String>),
    /// An array.
    Array(Array),
}

impl KernelArgument {
    /// The type that a kernel is compiled for.
    pub fn argument_type(&self) -> ArgumentType {
        match self {
            Self::Nothing => ArgumentType::Nothing,
            Self::Number(dtype, _) => ArgumentType::Number(*dtype),
            Self::Tuple(items, names) => {
                ArgumentType::Tuple(items.iter().map(Self::argument_type).collect(), names.clone())
            }
            Self::Array(array) => ArgumentType::Array {
                dtype: array.dtype(),
                ndim: array.ndim(),
                is_packed: array.layout.is_packed(),
                is_small: array
                    .layout
                    .axes()
                    .all(|(size, stride)| size.max(stride.unsigned_abs()) < SMALL),
            },
        }
    }

    /// Appends the span of each of its arrays, which are in memory.
    fn add_spans(&self, spans: &mut Vec<Span>) {
        match self {
            Self::Nothing | Self::Number(..) => {}
            Self::Tuple(items, _) => items.iter().for_each(|item| item.add_spans(spans)),
            Self::Array(array) => spans.push(Span {
                bytes: array.bytes().unwrap_or(0..0),
                is_packed: array.layout.is_packed(),
            }),
        }
    }

    /// Appends its words. `writes` says of each array in turn whether the kernel writes to it.
    fn write_words(
        &self,
        work: &mut Primitive,
        writes: &mut dyn Iterator<Item = &bool>,
        words: &mut Vec<u64>,
    ) -> Result<()> {
        match self {
            Self::Nothing => {}
            Self::Number(dtype, bits) => words.extend(&bits[..1 + usize::from(dtype.is_complex())]),
            Self::Tuple(items, _) => {
                items.iter().try_for_each(|item| item.write_words(work, writes, words))?
            }
            Self::Array(array) => {
                if writes.next() == Some(&true) {
                    work.prepare_write(array)?;
                }
                words.push(work.address(array)?);
                words.extend(array.shape().iter().map(|&size| size as u64));
                words.extend(array.strides().iter().map(|&stride| stride as u64));
            }
        }
        Ok(())
    }
}

/// One of the driver's attributes of the GPU that holds a runtime's arrays.
pub fn gpu_attribute(runtime: &Runtime, number: u32) -> Result<Option<i32>> {
    Session::open(runtime)?.gpu.map(|gpu| gpu.attribute(Attribute(number))).transpose()
}

/// The kernel on a GPU, in a form that allows blocks of this many threads.
fn loaded(gpu: ArrayDevice, compiled: &Compiled, threads: u32) -> Result<UserKernel> {
    let Code::Gpu(module) = &compiled.code else {
        unreachable!("the kernel was compiled for a GPU")
    };
    let load = |module| {
        gpu.user_kernel(module, &compiled.entry_name, || compiled.label.clone())
            .map(|(kernel, _)| kernel)
    };
    let kernel = load(module)?;
    if threads <= kernel.max_threads {
        return Ok(kernel);
    }
    let known = compiled.for_large_blocks.lock().clone();
    let module = known
        .map_or_else(|| Module::from_bytes(&compiled.label, compiled.lowered.ptx(true)), Ok)?;
    *compiled.for_large_blocks.lock() = Some(module.clone());
    load(&module)
}

impl PythonKernel {
    fn compile_for(&self, session: &Session, types: &[ArgumentType]) -> Result<Arc<Compiled>> {
        self.compile(types, session.gpu.map_or(Target::Cpu, |gpu| Target::Gpu(gpu.generation())))
    }

    /// The most blocks that a launch can have if its grid synchronises.
    pub fn resident_blocks(
        &self,
        runtime: &Runtime,
        types: &[ArgumentType],
        threads: u32,
        shared: u32,
    ) -> Result<u32> {
        let session = Session::open(runtime)?;
        let compiled = self.compile_for(&session, types)?;
        check_sizes(&compiled.label, Launch { shared, ..Launch::new(1, threads) })?;
        match session.gpu {
            Some(gpu) => gpu.resident_blocks(&loaded(gpu, &compiled, threads)?, threads, shared),
            None => Ok(MAX_COOPERATIVE_THREADS / threads),
        }
    }

    /// Starts the kernel, and returns for each array among the arguments whether it may be written.
    pub fn launch(
        &self,
        runtime: &Runtime,
        sizes: Launch,
        arguments: &[KernelArgument],
    ) -> Result<Vec<bool>> {
        let mut work = Primitive::open(runtime)?;
        let types: Vec<_> = arguments.iter().map(KernelArgument::argument_type).collect();
        let compiled = self.compile_for(&work.session, &types)?;
        let writes = compiled.lowered.writes.clone();
        check_sizes(&compiled.label, sizes)?;
        let (mut words, mut is_written) = (Vec::with_capacity(32), writes.iter());
        for (index, argument) in arguments.iter().enumerate() {
            argument.write_words(&mut work, &mut is_written, &mut words).map_err(|error| {
                let Error::Invalid(why) = error else { return error };
                Error::Invalid(format!("argument {index} of {}: {why}", compiled.label))
            })?;
        }
        if sizes.grid.contains(&0) {
            return Ok(writes);
        }
        match work.session.gpu {
            Some(gpu) => launch_on_gpu(work, gpu, &compiled, sizes, words)?,
            None => {
                let mut spans = Vec::new();
                arguments.iter().for_each(|argument| argument.add_spans(&mut spans));
                // SAFETY: the words are of the types that the kernel was compiled for, the sizes have
                // been checked, and a command runs in a session, while its memory is allocated.
                let run =
                    move |poll: Poll| unsafe { compiled.run_on_host(sizes, &words, &spans, poll) };
                // SAFETY: the session is on the host, and has given each of the arrays.
                unsafe { work.submit(Command::OnHost(Box::new(run))) }?;
            }
        }
        Ok(writes)
    }
}

fn launch_on_gpu(
    mut work: Primitive,
    gpu: ArrayDevice,
    compiled: &Compiled,
    sizes: Launch,
    mut words: Vec<u64>,
) -> Result<()> {
    let kernel = loaded(gpu, compiled, sizes.block.iter().product())?;
    let mut log = None;
    if let Some(reader) = &compiled.reader {
        if work.session.trace.is_some() {
            bail!(
                "{} prints or checks its indexes, so each launch waits for the GPU and cannot be captured",
                compiled.label
            );
        }
        let (array, region) = work.new_array(&[reader.messages.log_len()], DType::U64)?;
        // SAFETY: the memory was just allocated, and is at least as long as its header.
        unsafe { work.submit(Command::Clear(region.address, 8 * log::HEADER)) }?;
        words.push(region.address);
        log = Some((reader, array));
    }
    let (starts, is_cooperative) = ((0..words.len()).collect(), compiled.is_cooperative);
    // SAFETY: the kernel has a parameter for each word, and the session has given each of the arrays.
    unsafe {
        work.submit(Command::User(UserLaunch { kernel, sizes, is_cooperative, words, starts }))
    }?;
    drop(work);
    let Some((reader, array)) = log else { return Ok(()) };
    let mut words = array.narrow(0, 0..log::HEADER).to_vec::<u64>()?;
    words.extend(array.narrow(0, log::HEADER..reader.messages.filled_len(&words)).to_vec::<u64>()?);
    reader.read(&words)
}
