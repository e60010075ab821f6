//! Views: other arrays over the same values.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use cuready_expr::Dims;

use super::handle::{Array, axis_of};
use crate::Result;
use crate::error::bail;
use crate::graph::layout::{self, Layout, format_shape};

/// One entry between Python's square brackets. Negative numbers count from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// One index, which drops the axis.
    At(isize),
    /// A start, a stop and a step.
    Slice(Option<isize>, Option<isize>, isize),
    /// Adds an axis of size 1.
    NewAxis,
    /// Python's `...`, which keeps all the axes that the other entries do not use.
    Ellipsis,
}

macro_rules! indexes {
    ($($type:ty: $value:pat => $index:expr,)*) => {$(
        impl From<$type> for Index {
            fn from($value: $type) -> Self {
                $index
            }
        }
    )*};
}
indexes! {
    isize: index => Self::At(index),
    Range<isize>: range => Self::Slice(Some(range.start), Some(range.end), 1),
    RangeFrom<isize>: range => Self::Slice(Some(range.start), None, 1),
    RangeTo<isize>: range => Self::Slice(None, Some(range.end), 1),
    RangeFull: _ => Self::Slice(None, None, 1),
}

/// The first index of a slice, and its length.
fn sliced(size: isize, start: Option<isize>, stop: Option<isize>, step: isize) -> (isize, usize) {
    let (least, most) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let within = |bound: isize| if bound < 0 { bound + size } else { bound }.clamp(least, most);
    let (first, last) = if step > 0 { (least, most) } else { (most, least) };
    let (start, stop) = (start.map_or(first, within), stop.map_or(last, within));
    (start, ((stop - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs()))
}

impl Array {
    /// A view of part of the array.
    pub fn index(&self, indexes: &[Index]) -> Result<Self> {
        let count =
            indexes.iter().filter(|index| matches!(index, Index::At(_) | Index::Slice(..))).count();
        let Some(spare) = self.ndim().checked_sub(count) else {
            bail!(Index: "{count} indexes are too many for an array of {} axes", self.ndim());
        };
        if indexes.iter().filter(|index| **index == Index::Ellipsis).count() > 1 {
            bail!(Index: "an index can have only one ellipsis");
        }
        let (mut axes, mut view) = (
            self.layout.axes().enumerate(),
            Layout { offset: self.layout.offset, ..Layout::default() },
        );
        for &index in indexes {
            let mut next = || axes.next().expect("they were counted");
            match index {
                Index::NewAxis => view.push(1, 0),
                Index::Ellipsis => {
                    (0..spare).map(|_| next().1).for_each(|(size, stride)| view.push(size, stride))
                }
                Index::At(at) => {
                    let (axis, (size, stride)) = next();
                    view.offset += stride * resolve_index(at, axis, size)? as isize;
                }
                Index::Slice(_, _, 0) => bail!("a slice's step cannot be zero"),
                Index::Slice(start, stop, step) => {
                    let (_, (size, stride)) = next();
                    let (first, len) = sliced(size as isize, start, stop, step);
                    view.offset += if len > 0 { first * stride } else { 0 };
                    view.push(len, if len > 1 { stride * step } else { stride });
                }
            }
        }
        axes.for_each(|(_, (size, stride))| view.push(size, stride));
        layout::checked_len(&view.shape)?;
        Ok(self.with_layout(view))
    }

    /// A view of a range on one axis.
    pub(super) fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        let mut view = self.layout.clone();
        view.shape[axis] = range.len();
        view.offset += if range.is_empty() { 0 } else { range.start as isize * view.strides[axis] };
        self.with_layout(view)
    }

    /// A view with its axes in this order.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        let order =
            axes.iter().map(|&axis| axis_of(axis, self.ndim())).collect::<Result<Dims>>()?;
        if order.len() != self.ndim() || (0..order.len()).any(|axis| !order.contains(&axis)) {
            bail!(
                "the axes {} are not a permutation of the array's {} axes",
                format_shape(axes),
                self.ndim()
            );
        }
        Ok(self.with_layout(self.layout.permuted(&order)))
    }

    /// A view with its axes reversed.
    pub fn transpose(&self) -> Self {
        self.with_layout(Layout::of(self.layout.axes().rev(), self.layout.offset))
    }

    /// A view with two axes exchanged.
    pub fn swap_axes(&self, a: isize, b: isize) -> Result<Self> {
        let mut order: Dims = (0..self.ndim()).collect();
        order.swap(axis_of(a, self.ndim())?, axis_of(b, self.ndim())?);
        Ok(self.with_layout(self.layout.permuted(&order)))
    }

    /// A view of the diagonal of the last two axes.
    pub fn diagonal(&self) -> Result<Self> {
        let mut axes = self.layout.axes();
        let (Some((columns, along)), Some((rows, down))) = (axes.next_back(), axes.next_back())
        else {
            bail!(
                "an array of shape {} has no diagonal; it needs at least 2 axes",
                format_shape(self.shape())
            );
        };
        Ok(self.with_layout(Layout::of(
            axes.chain([(rows.min(columns), down + along)]),
            self.layout.offset,
        )))
    }

    /// A view that repeats the values. Neither it nor any view of it can be written to.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        layout::checked_len(shape)?;
        self.layout
            .broadcast_to(shape)
            .map(|view| Self { is_broadcast: true, ..self.with_layout(view) })
    }

    /// The same values in another shape, one size of which may be -1. The result is a view if the
    /// strides allow that, and otherwise a copy.
    pub fn reshape(&self, shape: &[isize]) -> Result<Self> {
        self.reshaped(&self.resolve_shape(shape)?)
    }

    #[doc(hidden)]
    pub fn reshape_view(&self, shape: &[isize]) -> Result<Option<Self>> {
        Ok(self.view_as(&self.resolve_shape(shape)?))
    }

    fn resolve_shape(&self, wanted: &[isize]) -> Result<Dims> {
        let mut shape: Dims = wanted.iter().map(|size| size.unsigned_abs()).collect();
        let known = layout::checked_len(&shape)?;
        let mut unknown = (0..wanted.len()).filter(|&axis| wanted[axis] < 0);
        let is_right = match (unknown.next(), unknown.next()) {
            (None, _) => known == self.size(),
            (Some(axis), None) if wanted[axis] == -1 && known > 0 => {
                shape[axis] = self.size() / known;
                self.size().is_multiple_of(known)
            }
            _ => false,
        };
        if !is_right {
            bail!(
                "an array of shape {} cannot be reshaped to {}",
                format_shape(self.shape()),
                format_shape(wanted)
            );
        }
        Ok(shape)
    }

    pub(super) fn view_as(&self, shape: &[usize]) -> Option<Self> {
        let packed = Layout::packed(shape);
        let view = match self.size() == 0 || self.layout.is_packed() {
            true => Some(Layout { offset: self.layout.offset, ..packed }),
            false => packed.compose(&self.layout),
        };
        view.map(|view| self.with_layout(view))
    }

    /// Like [`Array::reshape`], for a shape that is known to have the right number of values.
    pub(super) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        layout::checked_len(shape)?;
        self.view_as(shape).map_or_else(|| Ok(self.copy()?.with_layout(Layout::packed(shape))), Ok)
    }

    /// The array itself if it is contiguous in C's order, and otherwise a copy that is.
    pub fn packed(&self) -> Result<Self> {
        if self.layout.is_packed() { Ok(self.clone()) } else { self.copy() }
    }

    /// Views of the parts between these indexes on an axis.
    pub fn split(&self, at: &[isize], axis: isize) -> Result<Vec<Self>> {
        let axis = axis_of(axis, self.ndim())?;
        let bounds: Vec<_> =
            [None].into_iter().chain(at.iter().copied().map(Some)).chain([None]).collect();
        let part = |pair: &[Option<isize>]| {
            let (first, len) = sliced(self.shape()[axis] as isize, pair[0], pair[1], 1);
            self.narrow(axis, first as usize..first as usize + len)
        };
        Ok(bounds.windows(2).map(part).collect())
    }
}

pub(super) fn resolve_index(index: isize, axis: usize, size: usize) -> Result<usize> {
    match axis_of(index, size) {
        Ok(index) => Ok(index),
        Err(_) => {
            bail!(Index: "index {index} is out of bounds for axis {axis}, whose size is {size}")
        }
    }
}
