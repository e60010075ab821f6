//! Reductions over any axes.

use std::ops::RangeFull;

use cuready_expr::{Dims, Fold};
use smallvec::smallvec;

use super::layout::Layout;
use super::node::{Op, Term};
use super::session::{Session, fused};
use super::{Array, axis_of, types};
use crate::DType::{self, *};
use crate::Result;
use crate::error::refuse;

/// The axes to reduce: one, several, or all, which is written `..`.
#[derive(Clone, Debug)]
pub struct Axes {
    chosen: Option<Dims<isize>>,
    are_kept: bool,
}

impl Axes {
    /// Leaves them in the result, each of size 1.
    pub fn kept(axes: impl Into<Self>) -> Self {
        Self { are_kept: true, ..axes.into() }
    }

    /// For each of an array's axes, whether it is one of these.
    fn marks(&self, count: usize) -> Result<Dims<bool>> {
        let mut marks: Dims<_> = smallvec![self.chosen.is_none(); count];
        for &axis in self.chosen.iter().flatten() {
            if std::mem::replace(&mut marks[axis_of(axis, count)?], true) {
                refuse!("axis {axis} is named twice");
            }
        }
        Ok(marks)
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { chosen: None, are_kept: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self { chosen: Some(axes.into()), are_kept: false }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes[..].into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

const SMALL: usize = 32;

/// The layout with the marked axes last, how many come before them, and whether memory runs across
/// those. A fold's order of terms follows from this, so it is the same however the fold is fused.
fn arranged(layout: &Layout, marks: &[bool]) -> (Layout, usize, bool) {
    let (kept, mut folded): (Dims, Dims) = (0..marks.len()).partition(|&axis| !marks[axis]);
    folded.sort_by_key(|&axis| std::cmp::Reverse(layout.strides[axis].unsigned_abs()));
    let closest = |axes: &Dims| {
        let steps = axes
            .iter()
            .filter(|&&it| layout.shape[it] > 1)
            .map(|&it| layout.strides[it].unsigned_abs());
        steps.filter(|&it| it > 0).min().unwrap_or(usize::MAX)
    };
    let terms = layout.permuted(&folded);
    // A pool's windows are too small to share out.
    let are_windows = terms.len() < SMALL && terms.merged().shape.len() > 1;
    (
        layout.permuted(&[&kept[..], &folded].concat()),
        kept.len(),
        closest(&kept) < closest(&folded) || are_windows,
    )
}

impl Array {
    /// Folds its values in a signed type or a float, and gives the result as `dtype`.
    pub(super) fn fold(&self, fold: Fold, axes: &Axes, taken: DType, dtype: DType) -> Result<Self> {
        let marks = axes.marks(self.ndim())?;
        let sizes =
            self.shape().iter().zip(&marks).filter(|(_, is_folded)| axes.are_kept || !**is_folded);
        let shape: Dims =
            sizes.map(|(&size, &is_folded)| if is_folded { 1 } else { size }).collect();
        let (layout, kept, is_across) = arranged(&self.layout, &marks);
        let mut session = Session::open(self.runtime())?;
        let node = session.node(self)?;
        let (op, term) = match (layout.shape[kept..].iter().product(), fold) {
            (0, Fold::Min | Fold::Max) => refuse!("an empty axis has no least or greatest value"),
            (0, _) => (Op::Copy, Term::Scalar(fold.neutral(taken), taken)),
            (1, _) => (Op::Copy, Term::Node(node, layout)),
            _ => (Op::Fold { fold, kept, is_across }, Term::Node(node, layout)),
        };
        let total = session.record((op, taken), smallvec![term], &shape, taken)?;
        drop(session);
        total.as_type(dtype)
    }

    fn total(&self, fold: Fold, axes: &Axes) -> Result<Self> {
        match self.dtype() {
            float @ (F32 | F64) => self.fold(fold, axes, float, float),
            whole => self.fold(fold, axes, I64, if types::is_unsigned(whole) { U64 } else { I64 }),
        }
    }

    fn extreme(&self, fold: Fold, axes: &Axes) -> Result<Self> {
        match self.dtype() {
            // Turning the top bit over gives signed numbers in the same order.
            U64 => {
                fused(|| ((self.cast(I64)? ^ i64::MIN)?.extreme(fold, axes)? ^ i64::MIN)?.cast(U64))
            }
            Bool => self.fold(fold, axes, I32, Bool),
            dtype => self.fold(fold, axes, dtype.widened(), dtype),
        }
    }

    fn first_extreme(&self, fold: Fold, axes: Axes) -> Result<Self> {
        let marks = axes.marks(self.ndim())?;
        let sizes: Dims = self
            .shape()
            .iter()
            .zip(marks)
            .map(|(&size, is_folded)| if is_folded { size } else { 1 })
            .collect();
        fused(|| {
            let mut is_it = self.eq(self.extreme(fold, &Axes::kept(axes.clone()))?)?;
            if self.dtype().is_float() {
                is_it = (is_it | self.ne(self)?)?;
            }
            is_it.select(Self::arange(self.runtime(), &sizes)?, i64::MAX)?.min(axes)
        })
    }

    /// Integers and truth values are summed in 64 bits.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.total(Fold::Sum, &axes.into())
    }

    /// The product, in the type of a sum.
    pub fn prod(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.total(Fold::Product, &axes.into())
    }

    /// The mean, which for all but `F32` is an `F64`.
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Self> {
        let (axes, dtype) = (axes.into(), if self.dtype() == F32 { F32 } else { F64 });
        let sizes = self.shape().iter().zip(axes.marks(self.ndim())?).filter(|it| it.1);
        let count = sizes.map(|it| *it.0).product::<usize>() as f64;
        fused(|| self.fold(Fold::Sum, &axes, dtype, dtype)? / count)
    }

    /// The least value, or NaN if there is one.
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme(Fold::Min, &axes.into())
    }

    /// The greatest value, or NaN if there is one.
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme(Fold::Max, &axes.into())
    }

    /// Where [`Array::min`] first is, counted over those axes in C's order.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.first_extreme(Fold::Min, axes.into())
    }

    /// Where [`Array::max`] first is, counted over those axes in C's order.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.first_extreme(Fold::Max, axes.into())
    }

    /// Whether any value is not zero.
    pub fn any(&self, axes: impl Into<Axes>) -> Result<Self> {
        fused(|| self.as_type(Bool)?.fold(Fold::Sum, &axes.into(), I64, Bool))
    }

    /// Whether no value is zero.
    pub fn all(&self, axes: impl Into<Axes>) -> Result<Self> {
        fused(|| self.as_type(Bool)?.fold(Fold::Product, &axes.into(), I32, Bool))
    }
}
