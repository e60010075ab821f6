//! Changing an array's values, and joining arrays.

use std::sync::Arc;

use cuready_expr::Dims;
use smallvec::smallvec;

use super::layout::{Layout, shown};
use super::memory::Memory;
use super::node::{Node, Op, Term};
use super::plan::{Job, Target};
use super::session::{Session, composite};
use super::{Array, Operand, axis_of, types};
use crate::error::refuse;
use crate::{DType, Result};

impl Session<'_> {
    /// A value that is to be stored. Its array is dropped first, so that a temporary one does not
    /// count as a reader of what it will overwrite.
    pub(super) fn stored(&mut self, value: Operand, shape: &[usize], dtype: DType) -> Result<Term> {
        match value {
            Operand::Scalar(number) => Ok(Term::Scalar(types::stored_bits(number, dtype)?, dtype)),
            Operand::Array(mut array) => {
                let ones = array.shape().iter().take_while(|&&size| size == 1).count();
                let spare = ones.min(array.ndim().saturating_sub(shape.len()));
                array.layout = Layout::of(array.layout.axes().skip(spare), array.layout.offset);
                self.term(&array, shape)
            }
        }
    }

    /// The node's memory, once nothing is left to read its old values.
    pub(super) fn vacate(&mut self, node: &Arc<Node>) -> Result<Arc<Memory>> {
        let memory = self.evaluate(node)?;
        if !memory.is_writable {
            refuse!("the array is read-only");
        }
        self.evaluate_readers(node)?;
        self.trace.iter_mut().for_each(|trace| trace.note_write(node));
        Ok(memory)
    }

    /// Stores a term of the array's shape in its memory. `node` is the array's.
    pub(super) fn overwrite(&mut self, array: &Array, node: &Arc<Node>, value: Term) -> Result<()> {
        let memory = self.vacate(node)?;
        let order = array.layout.order();
        let (layout, value) = (array.layout.permuted(&order), value.permuted(&order));
        let shape = layout.shape.clone();
        self.run(Job { shape, dtype: array.dtype(), value, target: Target::Into(memory, layout) })
    }
}

impl Array {
    pub(super) fn check_writable(&self) -> Result<()> {
        if self.is_broadcast {
            refuse!("the array is read-only, because it is a view of a broadcast");
        }
        if self.size() > 0 && !self.layout.is_one_to_one() {
            refuse!("the array is read-only, because it repeats its values");
        }
        Ok(())
    }

    /// Overwrites its values, and so those of its other views. The value is broadcast and converted.
    pub fn assign(&self, value: impl Into<Operand>) -> Result<()> {
        self.check_writable()?;
        let (mut session, dtype) = (Session::open(self.runtime())?, self.dtype());
        let (node, value) =
            (session.node(self)?, session.stored(value.into(), self.shape(), dtype)?);
        let is_itself = matches!(&value, Term::Node(it, layout) if Arc::ptr_eq(it, &node) && layout.is_like(&self.layout));
        if is_itself || self.size() == 0 {
            return Ok(());
        }
        if node.memory().is_some() || self.size() < node.len || !self.layout.is_packed() {
            return session.overwrite(self, &node, value);
        }
        let new = session.record((Op::Copy, dtype), smallvec![value], self.shape(), dtype)?.node();
        if new.recipe().is_some_and(|it| it.is_volatile) {
            session.evaluate(&new)?;
        }
        self.values.rename(new);
        Ok(())
    }

    /// Stores a result as NumPy's `out` does, which never turns it into a lower kind of number.
    #[doc(hidden)]
    pub fn receive(&self, result: impl FnOnce() -> Result<Self>) -> Result<()> {
        composite(|| {
            let result = result()?;
            if types::rank(result.dtype()) > types::rank(self.dtype()) {
                refuse!(Type: "a result of {} cannot be stored as {}", result.dtype(), self.dtype());
            }
            if result.layout.broadcast_to(self.shape()).is_err() {
                refuse!(
                    "a result of shape {} does not fit in {}",
                    shown(result.shape()),
                    shown(self.shape())
                );
            }
            self.assign(result)
        })
    }

    /// The arrays, one after another along an axis, in a type that holds them all.
    pub fn concatenate(arrays: &[Self], axis: isize) -> Result<Self> {
        let Some(first) = arrays.first() else { refuse!("there are no arrays to concatenate") };
        if first.ndim() == 0 {
            refuse!("arrays without axes cannot be concatenated");
        }
        let (axis, mut shape) = (axis_of(axis, first.ndim())?, Dims::from_slice(first.shape()));
        shape[axis] = 0;
        for other in arrays.iter().map(Self::shape) {
            if other.len() != shape.len()
                || (0..shape.len()).any(|it| it != axis && other[it] != shape[it])
            {
                refuse!(
                    "shapes {} and {} cannot be joined along axis {axis}",
                    shown(first.shape()),
                    shown(other)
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
