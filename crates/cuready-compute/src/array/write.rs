//! Changing an array's values, and joining arrays.

use std::sync::Arc;

use cuready_expr::Dims;
use cuready_expr::cpu::BLOCK;
use smallvec::smallvec;

use super::handle::{Array, axis_of};
use super::session::{Session, composite};
use super::{Operand, types};
use crate::error::bail;
use crate::graph::assignment::{Assignment, Destination};
use crate::graph::eager;
use crate::graph::layout::{Layout, format_shape};
use crate::graph::memory::Memory;
use crate::graph::node::{ArrayNode, Op, Term};
use crate::{DType, Result};

impl Session<'_> {
    /// The term for a value that is to be stored. The operand is consumed, so that a temporary
    /// array does not count as a reader of the memory that it will overwrite.
    pub(super) fn term_to_store(
        &mut self,
        value: Operand,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Term> {
        let is_complex = value
            .array()
            .map_or(matches!(value, Operand::Complex(_)), |array| array.dtype().is_complex());
        if is_complex && !dtype.is_complex() && dtype != DType::Bool {
            bail!(Type: "a complex number cannot be stored as {dtype}; take its real part first");
        }
        match value {
            Operand::Scalar(number) => {
                Ok(Term::Scalar(types::stored_bits(number, dtype)?, dtype.part()))
            }
            Operand::Complex(number) => types::complex_term(number, types::complex(dtype)),
            Operand::Array(mut array) => {
                let ones = array.shape().iter().take_while(|&&size| size == 1).count();
                let spare = ones.min(array.ndim().saturating_sub(shape.len()));
                if spare > 0 {
                    array.layout = Layout::of(array.layout.axes().skip(spare), array.layout.offset);
                }
                self.term(&array, shape)
            }
        }
    }

    /// Evaluates everything that reads the node's current values, and returns its memory, which may
    /// then be overwritten.
    pub(super) fn prepare_write(&mut self, node: &Arc<ArrayNode>) -> Result<Arc<Memory>> {
        let memory = self.evaluate(node)?;
        if !memory.is_writable {
            bail!("the array is read-only");
        }
        self.evaluate_readers(node)?;
        self.trace.iter_mut().for_each(|trace| trace.note_write(node));
        Ok(memory)
    }

    /// Stores a term of the array's shape into the array's memory. `node` is the array's node.
    pub(super) fn overwrite(
        &mut self,
        array: &Array,
        node: &Arc<ArrayNode>,
        value: Term,
    ) -> Result<()> {
        let memory = self.prepare_write(node)?;
        let is_small = array.size() <= BLOCK && !array.dtype().is_complex();
        if self.is_eager() && is_small && eager::can_read(&value) {
            // SAFETY: both are on the host, where the session keeps other threads out.
            #[allow(unsafe_code)]
            unsafe {
                eager::store(&value, &memory, &array.layout, array.dtype())
            };
            return Ok(());
        }
        let order = array.layout.order();
        let (layout, value) = (array.layout.permuted(&order), value.permuted(&order));
        let shape = layout.shape.clone();
        self.run(Assignment {
            shape,
            dtype: array.dtype(),
            value,
            destination: Destination::View(memory, layout),
        })
    }
}

impl Array {
    pub(super) fn check_writable(&self) -> Result<()> {
        if self.is_broadcast {
            bail!("the array is read-only, because it is a view of a broadcast");
        }
        if self.size() > 0 && !self.layout.is_one_to_one() {
            bail!("the array is read-only, because it repeats its values");
        }
        Ok(())
    }

    pub(super) fn is_writable(&self) -> bool {
        self.check_writable().is_ok()
            && self.node().memory().is_none_or(|memory| memory.is_writable)
    }

    /// Overwrites the array's values, which its other views see too. The value is broadcast and
    /// converted.
    pub fn assign(&self, value: impl Into<Operand>) -> Result<()> {
        self.check_writable()?;
        let (mut session, dtype) = (Session::open(self.runtime())?, self.dtype());
        let (node, value) =
            (session.node(self)?, session.term_to_store(value.into(), self.shape(), dtype)?);
        let is_itself = matches!(&value, Term::Node(source, layout) if Arc::ptr_eq(source, &node) && node.dtype == dtype && layout.is_equivalent(&self.layout));
        if is_itself || self.size() == 0 {
            return Ok(());
        }
        if node.memory().is_some()
            || node.dtype != dtype
            || self.size() < node.len
            || !self.layout.is_packed()
        {
            return session.overwrite(self, &node, value);
        }
        let new = session.record((Op::Copy, dtype), smallvec![value], self.shape(), dtype)?.node();
        if new.recipe().is_some_and(|recipe| recipe.reads_shared_memory) {
            session.evaluate(&new)?;
        }
        self.values.replace_node(new);
        Ok(())
    }

    /// Stores a result as NumPy's `out` argument does, which refuses to convert it to a lower kind
    /// of number.
    #[doc(hidden)]
    pub fn assign_result(&self, result: impl FnOnce() -> Result<Self>) -> Result<()> {
        composite(|| {
            let result = result()?;
            if result.dtype().kind() > self.dtype().kind() {
                bail!(Type: "a result of {} cannot be stored as {}", result.dtype(), self.dtype());
            }
            if result.layout.broadcast_to(self.shape()).is_err() {
                bail!(
                    "a result of shape {} cannot be stored in an array of shape {}",
                    format_shape(result.shape()),
                    format_shape(self.shape())
                );
            }
            self.assign(result)
        })
    }

    /// The arrays, one after another along an axis, in a type that holds them all.
    pub fn concatenate(arrays: &[Self], axis: isize) -> Result<Self> {
        let Some(first) = arrays.first() else { bail!("there are no arrays to concatenate") };
        if first.ndim() == 0 {
            bail!("0-dimensional arrays cannot be concatenated");
        }
        let (axis, mut shape) = (axis_of(axis, first.ndim())?, Dims::from_slice(first.shape()));
        shape[axis] = 0;
        for other in arrays.iter().map(Self::shape) {
            if other.len() != shape.len()
                || (0..shape.len()).any(|index| index != axis && other[index] != shape[index])
            {
                bail!(
                    "shapes {} and {} cannot be joined along axis {axis}",
                    format_shape(first.shape()),
                    format_shape(other)
                );
            }
            shape[axis] = shape[axis].saturating_add(other[axis]);
        }
        let dtype = arrays.iter().map(Self::dtype).fold(DType::Bool, types::common);
        let (whole, mut start) = (Session::open(first.runtime())?.uninitialized(&shape, dtype)?, 0);
        for array in arrays {
            whole.narrow(axis, start..start + array.shape()[axis]).assign(array)?;
            start += array.shape()[axis];
        }
        Ok(whole)
    }
}
