//! What sorts, scans and the other primitives have in common. They are not fused with anything: their
//! inputs are computed into memory, and their work is started at once.

#![allow(unsafe_code)]

use std::sync::Arc;

use cuready_expr::ptx::primitives::Launch;

use super::Array;
use super::session::Session;
use crate::command::Command;
use crate::graph::memory::Memory;
use crate::graph::strided::{bytes_at, bytes_at_mut};
use crate::parallel::Poll;
use crate::{DType, Result, Runtime};

/// The bytes of a contiguous array, which stay allocated as long as the [`Primitive`] that gave them.
#[derive(Clone, Copy)]
pub struct Region {
    pub address: u64,
    pub size: usize,
}

/// A session, and the memory that one primitive uses.
pub struct Primitive<'a> {
    pub session: Session<'a>,
    memories: Vec<Arc<Memory>>,
    /// Whether only new memory is written, so that the work may be given up half done.
    is_interruptible: bool,
}

impl<'a> Primitive<'a> {
    pub fn open(runtime: &'a Runtime) -> Result<Self> {
        Ok(Self { session: Session::open(runtime)?, memories: Vec::new(), is_interruptible: true })
    }

    pub fn is_on_gpu(&self) -> bool {
        self.session.gpu.is_some()
    }

    /// Computes an array, and returns the address of its first value.
    pub fn address(&mut self, array: &Array) -> Result<u64> {
        let node = self.session.node(array)?;
        let memory = self.session.evaluate(&node)?;
        let address = array.address(&memory);
        self.memories.push(memory);
        Ok(address)
    }

    /// Computes a contiguous array.
    pub fn read(&mut self, array: &Array) -> Result<Region> {
        assert!(array.size() == 0 || array.layout.is_packed());
        Ok(Region { address: self.address(array)?, size: array.size() * array.dtype().size() })
    }

    /// Computes everything that reads an array, whose values may then be changed.
    pub fn prepare_write(&mut self, array: &Array) -> Result<()> {
        array.check_writable()?;
        self.is_interruptible = false;
        let node = self.session.node(array)?;
        self.session.prepare_write(&node).map(drop)
    }

    /// Allocates an array for a result.
    pub fn new_array(&mut self, shape: &[usize], dtype: DType) -> Result<(Array, Region)> {
        let array = self.session.uninitialized(shape, dtype)?;
        self.read(&array).map(|region| (array, region))
    }

    /// The address of new memory, or 0 if the size is.
    pub fn scratch(&mut self, size: usize) -> Result<u64> {
        if size == 0 { Ok(0) } else { Ok(self.new_array(&[size], DType::U8)?.1.address) }
    }

    /// Like [`Primitive::scratch`], for a GPU's memory that starts as zeros.
    pub fn zeros(&mut self, size: usize) -> Result<u64> {
        let address = self.scratch(size)?;
        if size > 0 {
            // SAFETY: the memory was just allocated with this size.
            unsafe { self.session.submit(Command::Clear(address, size), Vec::new(), true) }?;
        }
        Ok(address)
    }

    /// Enqueues kernels on the GPU.
    ///
    /// # Safety
    /// Each must be a valid [`Command`], and use only memory that this has given.
    pub unsafe fn launch(&mut self, launches: impl IntoIterator<Item = Launch>) -> Result<()> {
        launches.into_iter().try_for_each(|launch| {
            // SAFETY: the caller guarantees the command.
            unsafe { self.session.submit(Command::Primitive(launch), self.memories.clone(), true) }
        })
    }

    /// Runs a user's kernel, or the host's work in its place.
    ///
    /// # Safety
    /// It must be a valid [`Command`], and use only memory that this has given.
    pub unsafe fn submit(&mut self, command: Command) -> Result<()> {
        // SAFETY: the caller guarantees the command. A kernel that never ends must yield to Ctrl-C,
        // even though that leaves its arrays half written.
        unsafe { self.session.submit(command, self.memories.clone(), true) }
    }

    /// Runs `work` on the host, with the bytes of the inputs and of an output that overlaps none.
    pub fn on_host<const N: usize>(
        &mut self,
        inputs: [Region; N],
        out: Region,
        work: impl Fn(Poll, [&[u8]; N], &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let end = |region: Region| region.address + region.size as u64;
        let is_apart = |&input: &Region| end(input) <= out.address || end(out) <= input.address;
        assert!(!self.is_on_gpu() && inputs.iter().all(is_apart));
        let command = Command::OnHost(Box::new(move |poll| {
            // SAFETY: a command runs in a session, while its memory is allocated, and the regions were
            // just found to be apart.
            let (inputs, out) = unsafe {
                (
                    inputs.map(|input| bytes_at(input.address, input.size)),
                    bytes_at_mut(out.address, out.size),
                )
            };
            work(poll, inputs, out)
        }));
        // SAFETY: the session is on the host, and each region is within one of these memories.
        unsafe { self.session.submit(command, self.memories.clone(), self.is_interruptible) }
    }
}

impl Array {
    /// Whether the array is on a GPU.
    #[doc(hidden)]
    pub fn is_on_gpu(&self) -> Result<bool> {
        Ok(self.runtime().array_state()?.share.is_some())
    }
}
