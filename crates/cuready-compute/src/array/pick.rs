//! Reading and writing at the indexes that other arrays hold.

use smallvec::smallvec;

use super::layout::{self, Layout};
use super::node::{Op, Term};
use super::plan::{Job, Target};
use super::session::{Session, fused};
use super::{Array, Operand, types, view};
use crate::DType::{I64, U64};
use crate::Result;
use crate::error::refuse;

impl Array {
    /// A plain cast would make the largest unsigned numbers count from the end.
    fn as_index(&self) -> Result<Self> {
        if self.dtype() == U64 { self.minimum(i64::MAX)?.as_type(I64) } else { self.as_type(I64) }
    }

    /// Waits for the indexes, to check them. In a captured function that cannot be done.
    fn check_indexes(&self, indexes: &[Self]) -> Result<()> {
        if Session::open(self.runtime())?.trace.is_some() {
            return Ok(());
        }
        let axes = indexes.iter().zip(self.shape()).enumerate();
        for (axis, (index, &size)) in
            axes.filter(|it| indexes.iter().all(|it| it.size() > 0) && !it.1.0.dtype().is_float())
        {
            let index = index.as_index()?;
            let ends = Self::concatenate(
                &[index.min(..)?.shaped(&[1])?, index.max(..)?.shaped(&[1])?],
                0,
            )?;
            ends.to_vec::<i64>()?
                .into_iter()
                .try_for_each(|it| view::inside(it as isize, axis, size).map(drop))?;
        }
        Ok(())
    }

    /// The position in its memory of each value that is picked.
    fn picked(&self, indexes: &[Self]) -> Result<Self> {
        if indexes.len() > self.ndim() {
            refuse!(Index: "{} indexes are too many for an array of {} axes", indexes.len(), self.ndim());
        }
        let mut common = layout::broadcast(&[], &[])?;
        for index in indexes {
            if !(1..=2).contains(&types::rank(index.dtype())) {
                refuse!(Index: "an index must be an integer, and not {}", index.dtype());
            }
            common = layout::broadcast(&common, index.shape())
                .map_err(|it| crate::Error::Index(it.to_string()))?;
        }
        let rest = Layout::of(self.layout.axes().skip(indexes.len()), self.layout.offset);
        let mut positions = Self::positions(self.runtime(), rest.clone())?;
        for (axis, (index, (size, stride))) in indexes.iter().zip(self.layout.axes()).enumerate() {
            if size == 0 && !common.contains(&0) {
                refuse!(Index: "axis {axis} is empty, so no index is inside it");
            }
            let (mut index, size) = (index.as_index()?, size as i64);
            rest.shape.iter().for_each(|_| index.layout.push(1, 0));
            let index = index.lt(0)?.select((&index + size)?, &index)?.clip(0, size - 1)?;
            positions = (positions + (index * stride as i64)?)?;
        }
        Ok(positions)
    }

    /// NumPy's `a[i, j, …]`, with an array of indexes for each of the first axes.
    pub fn take(&self, indexes: &[Self]) -> Result<Self> {
        self.check_indexes(indexes)?;
        self.take_unchecked(indexes)
    }

    /// An index that is out of bounds reads the nearer end.
    #[doc(hidden)]
    pub fn take_unchecked(&self, indexes: &[Self]) -> Result<Self> {
        fused(|| {
            let positions = self.picked(indexes)?;
            let mut session = Session::open(self.runtime())?;
            let table = Term::Node(session.node(self)?, Layout::default());
            let terms = smallvec![table, session.term(&positions, positions.shape())?];
            session.record((Op::Gather, I64), terms, positions.shape(), self.dtype())
        })
    }

    /// NumPy's `a[i, j, …] = value`. Of several values for one place, a GPU may keep any.
    pub fn put(&self, indexes: &[Self], value: impl Into<Operand>) -> Result<()> {
        self.check_indexes(indexes)?;
        self.put_unchecked(indexes, value.into())
    }

    #[doc(hidden)]
    pub fn put_unchecked(&self, indexes: &[Self], value: Operand) -> Result<()> {
        self.check_writable()?;
        let (positions, dtype) = (self.picked(indexes)?, self.dtype());
        let (mut session, shape) = (Session::open(self.runtime())?, positions.layout.shape.clone());
        let (node, value) = (session.node(self)?, session.stored(value, &shape, dtype)?);
        let positions = session.stored(positions.into(), &shape, I64)?;
        if shape.contains(&0) {
            return Ok(());
        }
        let target = Target::Scatter(session.vacate(&node)?, positions);
        session.run(Job { shape, dtype, value, target })
    }
}
