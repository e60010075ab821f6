//! New arrays, and copies between arrays and the host.

use std::sync::Arc;

use bytemuck::checked;
use smallvec::smallvec;

use super::layout::{self, Layout, shown};
use super::memory::Memory;
use super::node::{Op, Term};
use super::session::Session;
use super::{Array, cpu, types};
use crate::bytes::HostBuffer;
use crate::error::refuse;
use crate::{DType, Element, Result, Runtime, Scalar, room};

impl Array {
    /// The same value everywhere.
    pub fn full(
        runtime: &Runtime,
        shape: &[usize],
        value: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        let value = Term::Scalar(types::stored_bits(value.into(), dtype)?, dtype);
        Session::open(runtime)?.record((Op::Copy, dtype), smallvec![value], shape, dtype)
    }

    /// Zeros, which cost nothing if they are all overwritten.
    pub fn zeros(runtime: &Runtime, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(runtime, shape, 0, dtype)
    }

    /// The `I64` numbers from 0, in C's order.
    pub fn arange(runtime: &Runtime, shape: &[usize]) -> Result<Self> {
        layout::checked(shape)?;
        Self::positions(runtime, Layout::packed(shape))
    }

    pub(super) fn positions(runtime: &Runtime, layout: Layout) -> Result<Self> {
        let (shape, terms) = (layout.shape.clone(), smallvec![Term::Position(layout)]);
        Session::open(runtime)?.record((Op::Copy, DType::I64), terms, &shape, DType::I64)
    }

    /// A copy of these values, which are in C's order.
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
        if layout::checked(shape)? * dtype.size() != bytes.len() {
            refuse!("{} values do not have the shape {}", bytes.len() / dtype.size(), shown(shape));
        }
        let mut session = Session::open(runtime)?;
        let array = session.untraced(|session| session.uninitialized(shape, dtype))?;
        let (address, gpu, is_traced) =
            (session.evaluate(&array.node())?.address, session.gpu, session.trace.is_some());
        drop(session);
        let from = (bytes.as_ptr().expose_provenance() as isize, 1);
        // SAFETY: the memory is new, and has room for the bytes.
        #[allow(unsafe_code)]
        unsafe {
            match gpu {
                _ if bytes.is_empty() => {}
                Some(gpu) => gpu.upload(bytes, address)?,
                None => cpu::copy(bytes.len(), 1, from, (address as isize, 1)),
            }
        }
        // A captured function may write to it, and each replay must start from these values.
        if is_traced { array.copy() } else { Ok(array) }
    }

    /// Starts what it needs, and gives its memory.
    pub(super) fn settle(&self, session: &mut Session) -> Result<Arc<Memory>> {
        if session.trace.is_some() {
            refuse!(
                "an array's values cannot be read, shared or waited for while a function is captured"
            );
        }
        let node = session.node(self)?;
        session.evaluate(&node)
    }

    pub(super) fn address(&self, memory: &Memory) -> u64 {
        memory
            .address
            .wrapping_add_signed((self.layout.offset * self.dtype().size() as isize) as i64)
    }

    /// Starts to compute it into memory, and does not wait.
    pub fn start(&self) -> Result<()> {
        self.settle(&mut Session::open(self.runtime())?).map(drop)
    }

    /// Computes it into memory, and waits for that and all that was started before.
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
        let memory = packed.settle(&mut session)?;
        // SAFETY: the values lie there in a row. On the host the session keeps writers away.
        #[allow(unsafe_code)]
        unsafe {
            match session.gpu {
                _ if bytes.is_empty() => {}
                Some(gpu) => {
                    drop(session);
                    gpu.download(packed.address(&memory), bytes)?;
                }
                None => bytes.copy_from_slice(cpu::bytes_at(packed.address(&memory), bytes.len())),
            }
        }
        Ok(())
    }

    /// Its values in C's order. `T` must be their type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype() {
            refuse!(Type: "the array holds {}, and not {}", self.dtype(), T::DTYPE);
        }
        let mut buffer = HostBuffer::new(self.size() * size_of::<T>())?;
        self.read_bytes(buffer.as_mut())?;
        if T::DTYPE == DType::Bool {
            buffer.as_mut().iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        room::collect(self.size(), checked::cast_slice(buffer.as_ref()).iter().copied())
    }
}
