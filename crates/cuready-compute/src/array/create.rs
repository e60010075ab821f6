//! New arrays, and copies between arrays and the host.

use std::sync::Arc;

use bytemuck::checked;
use smallvec::smallvec;

use super::session::Session;
use super::{Array, types};
use crate::bytes::HostBuffer;
use crate::error::bail;
use crate::graph::layout::{self, Layout, format_shape};
use crate::graph::memory::Memory;
use crate::graph::node::{Op, Term};
use crate::graph::strided;
use crate::{DType, Element, Result, Runtime, Scalar, host_memory};

impl Array {
    /// An array with the same value everywhere.
    pub fn full(
        runtime: &Runtime,
        shape: &[usize],
        value: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        let value = Term::Scalar(types::stored_bits(value.into(), dtype)?, dtype.part());
        Session::open(runtime)?.record((Op::Copy, dtype), smallvec![value], shape, dtype)
    }

    /// An array of zeros. They are never written if the whole array is overwritten first.
    pub fn zeros(runtime: &Runtime, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(runtime, shape, 0, dtype)
    }

    /// An `I64` array that counts up from 0, in C's order.
    pub fn arange(runtime: &Runtime, shape: &[usize]) -> Result<Self> {
        layout::checked_len(shape)?;
        Self::positions(runtime, Layout::packed(shape))
    }

    pub(super) fn positions(runtime: &Runtime, layout: Layout) -> Result<Self> {
        let (shape, terms) = (layout.shape.clone(), smallvec![Term::Position(layout)]);
        Session::open(runtime)?.record((Op::Copy, DType::I64), terms, &shape, DType::I64)
    }

    /// An array with a copy of these values, which are in C's order.
    pub fn from_slice<T: Element>(
        runtime: &Runtime,
        values: &[T],
        shape: &[usize],
    ) -> Result<Self> {
        Self::from_bytes(runtime, bytemuck::cast_slice(values), shape, T::DTYPE)
    }

    #[doc(hidden)]
    pub fn from_bytes(
        runtime: &Runtime,
        bytes: &[u8],
        shape: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        if layout::checked_len(shape)? * dtype.size() != bytes.len() {
            bail!(
                "{} values cannot fill an array of shape {}",
                bytes.len() / dtype.size(),
                format_shape(shape)
            );
        }
        let mut session = Session::open(runtime)?;
        let array = session.outside_capture(|session| session.uninitialized(shape, dtype))?;
        let (address, gpu, is_traced) =
            (session.evaluate(&array.node())?.address(), session.gpu, session.trace.is_some());
        drop(session);
        if !bytes.is_empty() {
            // SAFETY: the memory was just allocated for exactly these bytes, and only `array` has
            // it.
            #[allow(unsafe_code)]
            unsafe {
                match gpu {
                    Some(gpu) => gpu.upload(bytes, address)?,
                    None => strided::bytes_at_mut(address, bytes.len()).copy_from_slice(bytes),
                }
            }
        }
        // A captured function gets a copy, because it may write to the array, and each replay must
        // start from these values.
        if is_traced { array.copy() } else { Ok(array) }
    }

    /// Starts the work that the array needs, and returns its memory.
    pub(super) fn evaluate(&self, session: &mut Session) -> Result<Arc<Memory>> {
        if session.trace.is_some() {
            bail!(
                "an array's values cannot be read, shared or waited for while a function is captured"
            );
        }
        let node = session.node(self)?;
        session.evaluate(&node)
    }

    /// The address of the view's first value, given the array's memory.
    pub(super) fn address(&self, memory: &Memory) -> u64 {
        if self.size() == 0 {
            return memory.address();
        }
        memory
            .checked_base(&self.layout, self.dtype())
            .wrapping_add_signed((self.layout.offset * self.dtype().size() as isize) as i64)
    }

    /// Starts to compute the array into memory, and does not wait.
    pub fn start(&self) -> Result<()> {
        self.evaluate(&mut Session::open(self.runtime())?).map(drop)
    }

    /// Computes the array into memory, and waits for that and for all the work that was started
    /// before.
    pub fn wait(&self) -> Result<()> {
        self.start()?;
        let gpu = Session::open(self.runtime())?.gpu;
        gpu.map_or(Ok(()), |gpu| gpu.wait())
    }

    #[doc(hidden)]
    pub fn read_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.size() * self.dtype().size());
        let packed = self.packed()?;
        let mut session = Session::open(self.runtime())?;
        let memory = packed.evaluate(&mut session)?;
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the view is contiguous, `address` checks that it is within `memory`, and on the
        // host the session keeps writers out.
        #[allow(unsafe_code)]
        unsafe {
            match session.gpu {
                Some(gpu) => {
                    drop(session);
                    gpu.download(packed.address(&memory), bytes)?;
                }
                None => {
                    bytes.copy_from_slice(strided::bytes_at(packed.address(&memory), bytes.len()))
                }
            }
        }
        Ok(())
    }

    /// The values in C's order. `T` must be their type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype() {
            bail!(Type: "the array holds {}, but {} was asked for", self.dtype(), T::DTYPE);
        }
        let mut buffer = HostBuffer::new(self.size() * size_of::<T>())?;
        self.read_bytes(buffer.as_mut())?;
        if T::DTYPE == DType::Bool {
            buffer.as_mut().iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        host_memory::collect(self.size(), checked::cast_slice(buffer.as_ref()).iter().copied())
    }
}
