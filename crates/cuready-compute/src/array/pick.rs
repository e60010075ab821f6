//! Reading and writing at the indexes that other arrays hold.

use smallvec::smallvec;

use super::session::{Session, TRACE, fused};
use super::{Array, Operand, view};
use crate::DType::{I64, U64};
use crate::Result;
use crate::error::bail;
use crate::graph::assignment::{Assignment, Destination};
use crate::graph::layout::{self, Layout};
use crate::graph::node::Op;

impl Array {
    /// Converts indexes to `I64`. A plain cast would make the largest unsigned ones negative, so
    /// that they counted from the end.
    pub(super) fn as_index(&self) -> Result<Self> {
        if self.dtype() == U64 { self.minimum(i64::MAX)?.as_type(I64) } else { self.as_type(I64) }
    }

    /// Whether the values are known, without a look at them, to be from 0 up to but without `size`.
    fn is_known_to_be_within(&self, size: usize) -> bool {
        let node = self.node();
        node.dtype == self.dtype() && node.index_bound.is_within(size)
    }

    /// Notes that every value of a new array is from 0 up to, but not including, `size`.
    pub(super) fn known_to_be_within(self, size: usize) -> Self {
        let node = self.node();
        node.index_bound.set(size as u64, node.index_bound.version());
        self
    }

    /// Checks that these indexes for an axis are in bounds, which may wait for them. It returns
    /// whether none is negative.
    fn check_as_indexes(&self, axis: usize, size: usize) -> Result<bool> {
        if self.is_known_to_be_within(size) {
            return Ok(true);
        }
        let (node, index) = (self.node(), self.as_index()?);
        let version = node.index_bound.version();
        let greatest =
            index.lt(0)?.select(i64::MAX, &index)?.max(..)?.to_vec::<i64>()?[0].cast_unsigned();
        if greatest >= size as u64 {
            for end in [index.min(..)?, index.max(..)?] {
                view::resolve_index(end.to_vec::<i64>()?[0] as isize, axis, size)?;
            }
            return Ok(false);
        }
        let _session = Session::open(self.runtime())?;
        let is_whole =
            node.dtype == self.dtype() && node.len == self.size() && self.layout.is_one_to_one();
        if is_whole && node.memory().is_none_or(|memory| !memory.is_shared()) {
            node.index_bound.set(greatest + 1, version);
        }
        Ok(true)
    }

    /// The position in the array's memory of each value that the indexes pick. During a capture
    /// their values are not known, so they are not checked.
    pub(super) fn picked_positions(&self, indexes: &[Self], are_checked: bool) -> Result<Self> {
        if indexes.len() > self.ndim() {
            bail!(Index: "{} indexes are too many for an array of {} axes", indexes.len(), self.ndim());
        }
        let mut common = layout::broadcast(&[], &[])?;
        for index in indexes {
            if !index.dtype().is_integer() {
                bail!(Index: "an index must be an integer, not {}", index.dtype());
            }
            common = layout::broadcast(&common, index.shape())
                .map_err(|error| crate::Error::Index(error.to_string()))?;
        }
        let (is_empty, is_tracing) = (common.contains(&0), TRACE.with_borrow(Option::is_some));
        let rest = Layout::of(self.layout.axes().skip(indexes.len()), self.layout.offset);
        let is_origin = rest.shape.is_empty() && rest.offset == 0 && !indexes.is_empty();
        let mut positions =
            (!is_origin).then(|| Self::positions(self.runtime(), rest.clone())).transpose()?;
        for (axis, (index, (size, stride))) in indexes.iter().zip(self.layout.axes()).enumerate() {
            if size == 0 && !is_empty {
                bail!(Index: "axis {axis} has size 0, so every index is out of bounds");
            }
            let is_plain = is_empty
                || !is_tracing
                    && if are_checked {
                        index.check_as_indexes(axis, size)?
                    } else {
                        index.is_known_to_be_within(size)
                    };
            let (mut index, size) = (index.as_index()?, size as i64);
            rest.shape.iter().for_each(|_| index.layout.push(1, 0));
            if !is_plain {
                index = index.lt(0)?.select((&index + size)?, &index)?.clip(0, size - 1)?;
            }
            let steps = if stride == 1 { index } else { (index * stride as i64)? };
            positions = Some(positions.map_or(Ok(steps.clone()), |earlier| earlier + steps)?);
        }
        Ok(positions.expect("there is an index, or else the positions of the rest"))
    }

    fn gather(&self, indexes: &[Self], are_checked: bool) -> Result<Self> {
        fused(|| {
            let positions = self.picked_positions(indexes, are_checked)?;
            let mut session = Session::open(self.runtime())?;
            let table = self.term(session.node(self)?, Layout::default());
            let terms = smallvec![table, session.term(&positions, positions.shape())?];
            session.record((Op::Gather, I64), terms, positions.shape(), self.dtype())
        })
    }

    fn scatter(&self, indexes: &[Self], value: Operand, are_checked: bool) -> Result<()> {
        self.check_writable()?;
        let (positions, dtype) = (self.picked_positions(indexes, are_checked)?, self.dtype());
        let (mut session, shape) = (Session::open(self.runtime())?, positions.layout.shape.clone());
        let (node, value) = (session.node(self)?, session.term_to_store(value, &shape, dtype)?);
        let positions = session.term_to_store(positions.into(), &shape, I64)?;
        if shape.contains(&0) {
            return Ok(());
        }
        let destination = Destination::Scatter(session.prepare_write(&node)?, positions);
        session.run(Assignment { shape, dtype, value, destination })
    }

    /// NumPy's `a[i, j, …]`, with an array of indexes for each of the first axes.
    pub fn take(&self, indexes: &[Self]) -> Result<Self> {
        self.gather(indexes, true)
    }

    /// Like [`Array::take`], but an index that is out of bounds is clamped.
    #[doc(hidden)]
    pub fn take_unchecked(&self, indexes: &[Self]) -> Result<Self> {
        self.gather(indexes, false)
    }

    /// NumPy's `a[i, j, …] = value`. If an element is named several times, a GPU may keep any of
    /// the values.
    pub fn put(&self, indexes: &[Self], value: impl Into<Operand>) -> Result<()> {
        self.scatter(indexes, value.into(), true)
    }

    #[doc(hidden)]
    pub fn put_unchecked(&self, indexes: &[Self], value: Operand) -> Result<()> {
        self.scatter(indexes, value, false)
    }
}
