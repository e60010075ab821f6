//! Reductions over any axes.

use std::ops::RangeFull;

use cuready_expr::ptx::nest::MAX_RESIDENT;
use cuready_expr::{Dims, ElementType, Fold, NumberKind};
use smallvec::smallvec;

use super::handle::{Array, axis_of};
use super::session::{Session, fused};
use crate::DType::{self, *};
use crate::Result;
use crate::error::bail;
use crate::graph::layout::Layout;
use crate::graph::node::{Op, Term};

/// The axes to reduce: one, several, or all, which is written `..`.
#[derive(Clone, Debug)]
pub struct Axes {
    chosen: Option<Dims<isize>>,
    are_kept: bool,
}

impl Axes {
    /// Keeps the reduced axes in the result, each with size 1.
    pub fn kept(axes: impl Into<Self>) -> Self {
        Self { are_kept: true, ..axes.into() }
    }

    /// For each of an array's axes, whether it is one of these.
    fn flags(&self, count: usize) -> Result<Dims<bool>> {
        let mut flags: Dims<_> = smallvec![self.chosen.is_none(); count];
        for &axis in self.chosen.iter().flatten() {
            if std::mem::replace(&mut flags[axis_of(axis, count)?], true) {
                bail!("axis {axis} is named twice");
            }
        }
        Ok(flags)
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

const MAX_WINDOW: usize = 32;

/// Moves the flagged axes last. It returns that layout, the number of axes before them, and whether
/// memory runs across the rows. The order in which a fold adds its terms follows from these alone,
/// so fusing it does not change its rounding.
fn arranged(layout: &Layout, flags: &[bool]) -> (Layout, usize, bool) {
    let (kept, mut folded): (Dims, Dims) = (0..flags.len()).partition(|&axis| !flags[axis]);
    folded.sort_by_key(|&axis| std::cmp::Reverse(layout.strides[axis].unsigned_abs()));
    let smallest_stride = |axes: &Dims| {
        let steps = axes
            .iter()
            .filter(|&&axis| layout.shape[axis] > 1)
            .map(|&axis| layout.strides[axis].unsigned_abs());
        steps.filter(|&stride| stride > 0).min().unwrap_or(usize::MAX)
    };
    let terms = layout.permuted(&folded);
    // The windows of a pooling layer are too small to share among threads.
    let are_windows = terms.len() < MAX_WINDOW && terms.merged().shape.len() > 1;
    (
        layout.permuted(&[&kept[..], &folded].concat()),
        kept.len(),
        smallest_stride(&kept) < smallest_stride(&folded) || are_windows,
    )
}

impl Array {
    /// Folds the values as `operand_type`, which is a signed integer or a float, and converts the
    /// result to `dtype`.
    pub(super) fn fold(
        &self,
        fold: Fold,
        axes: &Axes,
        operand_type: DType,
        dtype: DType,
    ) -> Result<Self> {
        let flags = axes.flags(self.ndim())?;
        let sizes =
            self.shape().iter().zip(&flags).filter(|(_, is_folded)| axes.are_kept || !**is_folded);
        let shape: Dims =
            sizes.map(|(&size, &is_folded)| if is_folded { 1 } else { size }).collect();
        let (layout, kept, is_across) = arranged(&self.layout, &flags);
        let mut session = Session::open(self.runtime())?;
        let node = session.node(self)?;
        let (op, term) = match (layout.shape[kept..].iter().product(), fold) {
            (0, Fold::Min | Fold::Max) => bail!("an axis of size 0 has no minimum or maximum"),
            (0, _) => (Op::Copy, Term::Scalar(fold.neutral(operand_type), operand_type)),
            (1, _) => (Op::Copy, self.term(node, layout)),
            _ => (Op::Fold { fold, kept, is_across }, self.term(node, layout)),
        };
        let total = session.record((op, operand_type), smallvec![term], &shape, operand_type)?;
        drop(session);
        total.as_type(dtype)
    }

    fn total(&self, fold: Fold, axes: &Axes) -> Result<Self> {
        match self.dtype().kind() {
            NumberKind::Float => self.fold(fold, axes, self.dtype().widened(), self.dtype()),
            NumberKind::Complex if fold == Fold::Sum => {
                self.by_parts(|part| part.total(fold, axes))
            }
            NumberKind::Complex => fused(|| self.complex_product(axes)),
            NumberKind::Unsigned => self.fold(fold, axes, I64, U64),
            NumberKind::Bool | NumberKind::Signed => self.fold(fold, axes, I64, I64),
        }
    }

    /// A kernel folds only real numbers, so each axis is halved again and again.
    fn complex_product(&self, axes: &Axes) -> Result<Self> {
        let (flags, mut product) = (axes.flags(self.ndim())?, self.clone());
        for axis in (0..flags.len()).filter(|&axis| flags[axis]) {
            if product.shape()[axis] == 0 {
                let mut shape = Dims::from_slice(product.shape());
                shape[axis] = 1;
                product = Self::full(self.runtime(), &shape, 1, self.dtype())?;
            }
            while let len @ 2.. = product.shape()[axis] {
                let pairs = (product.narrow(axis, 0..len / 2)
                    * product.narrow(axis, len / 2..len / 2 * 2))?;
                product = Self::concatenate(
                    &[pairs, product.narrow(axis, len / 2 * 2..len)],
                    axis as isize,
                )?;
            }
        }
        product.sum(axes.clone())
    }

    fn extreme(&self, fold: Fold, axes: &Axes) -> Result<Self> {
        use ElementType as E;
        let dtype = self.dtype();
        match dtype.exhaustive() {
            // Folds are signed, and flipping the top bit maps `U64` to `I64` in the same order.
            E::U64 => {
                fused(|| ((self.cast(I64)? ^ i64::MIN)?.extreme(fold, axes)? ^ i64::MIN)?.cast(U64))
            }
            E::Bool => self.fold(fold, axes, I32, Bool),
            E::U8
            | E::U16
            | E::U32
            | E::I8
            | E::I16
            | E::I32
            | E::I64
            | E::F16
            | E::BF16
            | E::F32
            | E::F64 => self.fold(fold, axes, dtype.widened(), dtype),
            E::C64 | E::C128 => {
                bail!(Type: "the minimum and the maximum are not defined for {dtype}")
            }
        }
    }

    fn first_extreme(&self, fold: Fold, axes: Axes) -> Result<Self> {
        let flags = axes.flags(self.ndim())?;
        let sizes: Dims = self
            .shape()
            .iter()
            .zip(flags)
            .map(|(&size, is_folded)| if is_folded { size } else { 1 })
            .collect();
        let count = sizes.iter().product::<usize>();
        let needs_two_passes =
            count > MAX_RESIDENT || arranged(&self.layout, &axes.flags(self.ndim())?).2;
        if needs_two_passes
            && self.dtype().size() <= 4
            && u32::try_from(count).is_ok()
            && Session::open(self.runtime())?.gpu.is_some()
        {
            return fused(|| self.first_extreme_in_one_pass(fold, axes, &sizes));
        }
        fused(|| {
            let mut is_extreme = self.eq(self.extreme(fold, &Axes::kept(axes.clone()))?)?;
            if self.dtype().is_float() {
                is_extreme = (is_extreme | self.ne(self)?)?;
            }
            is_extreme.select(Self::arange(self.runtime(), &sizes)?, i64::MAX)?.min(axes)
        })
    }

    /// Puts a key of each value above its index in one `I64`, so that one maximum finds both.
    fn first_extreme_in_one_pass(&self, fold: Fold, axes: Axes, sizes: &[usize]) -> Result<Self> {
        let oriented = |key: Self| if fold == Fold::Min { !key } else { Ok(key) };
        let key = if self.dtype().is_float() {
            // Adding zero turns -0 into 0.
            let bits = (self.as_type(F32)? + 0.0)?.reinterpret(I32)?;
            self.ne(self)?.select(i32::MAX, oriented((&bits ^ ((&bits >> 31)? & i32::MAX)?)?)?)?
        } else {
            oriented((self.cast(I64)? + if self.dtype() == U32 { i32::MIN } else { 0 })?)?
        };
        let packed = ((key.as_type(I64)? << 32)?
            + (i64::from(u32::MAX) - Self::arange(self.runtime(), sizes)?)?)?;
        (!packed.max(axes)?)? & i64::from(u32::MAX)
    }

    /// The sum. Integers and booleans are summed in 64 bits.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.total(Fold::Sum, &axes.into())
    }

    /// The product, which has the type that a sum would have.
    pub fn prod(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.total(Fold::Product, &axes.into())
    }

    /// The mean, which has the array's type, or is `F64` for integers and booleans.
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Self> {
        let (axes, dtype) =
            (axes.into(), if self.dtype().is_inexact() { self.dtype() } else { F64 });
        if dtype.is_complex() {
            return self.by_parts(|part| part.mean(axes.clone()));
        }
        let sizes =
            self.shape().iter().zip(axes.flags(self.ndim())?).filter(|(_, is_folded)| *is_folded);
        let count = sizes.map(|(size, _)| size).product::<usize>() as f64;
        fused(|| {
            (self.fold(Fold::Sum, &axes, dtype.widened(), dtype.widened())? / count)?.as_type(dtype)
        })
    }

    /// The least value, or NaN if there is one.
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme(Fold::Min, &axes.into())
    }

    /// The greatest value, or NaN if there is one.
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.extreme(Fold::Max, &axes.into())
    }

    /// The index of the first minimum. Several axes are counted as one, in C's order.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.first_extreme(Fold::Min, axes.into())
    }

    /// The index of the first maximum. Several axes are counted as one, in C's order.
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
