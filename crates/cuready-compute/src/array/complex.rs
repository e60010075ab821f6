//! Complex numbers, and other views that read an array's bytes as another type.

use super::ops::apply;
use super::session::fused;
use super::{Array, Operand};
use crate::error::bail;
use crate::graph::layout::Layout;
use crate::graph::node::Op;
use crate::{DType, Result};

/// A complex number is multiplied by itself for a whole power below this, as in NumPy. That is exact
/// where a logarithm is not.
const MAX_WHOLE_POWER: f64 = 100.0;

impl Array {
    /// The complex numbers with these real and imaginary parts.
    pub fn complex(real: impl Into<Operand>, imaginary: impl Into<Operand>) -> Result<Self> {
        apply(Op::Complex, &[real.into(), imaginary.into()])
    }

    fn part(&self, index: isize) -> Self {
        let axes = self.layout.axes().map(|(size, stride)| (size, 2 * stride));
        Self {
            dtype: self.dtype().part(),
            ..self.with_layout(Layout::of(axes, 2 * self.layout.offset + index))
        }
    }

    /// A view of the real parts.
    pub fn real(&self) -> Self {
        if self.dtype().is_complex() { self.part(0) } else { self.clone() }
    }

    /// A view of the imaginary parts or, if the array is real, zeros that cannot be written to.
    pub fn imag(&self) -> Result<Self> {
        match self.dtype().is_complex() {
            true => Ok(self.part(1)),
            false => Self::zeros(self.runtime(), &[], self.dtype())?.broadcast_to(self.shape()),
        }
    }

    /// The complex conjugate.
    pub fn conj(&self) -> Result<Self> {
        if self.dtype().is_complex() {
            fused(|| Self::complex(self.part(0), (-self.part(1))?))
        } else {
            self.copy()
        }
    }

    /// Applies a linear operation on real arrays to a complex one.
    pub(super) fn by_parts(&self, work: impl Fn(&Self) -> Result<Self>) -> Result<Self> {
        fused(|| Self::complex(work(&self.part(0))?, work(&self.part(1))?))
    }

    /// The power by repeated squaring, if it is a small whole one.
    pub(super) fn whole_power(&self, power: f64) -> Option<Result<Self>> {
        let raise = || {
            let count = power.abs() as u32;
            let step = |product: Self, bit: u32| {
                let square = (&product * &product)?;
                if count >> bit & 1 == 1 { square * self } else { Ok(square) }
            };
            let product = (0..count.ilog2()).rev().try_fold(self.clone(), step)?;
            if power < 0.0 {
                1.0 / product
            } else if count == 1 {
                product.copy()
            } else {
                Ok(product)
            }
        };
        (power.fract() == 0.0 && (1.0..MAX_WHOLE_POWER).contains(&power.abs()))
            .then(|| fused(raise))
    }

    /// A view that reads the same bytes as another type. If that has another size, the last axis must
    /// be contiguous, and changes its length.
    pub fn reinterpret(&self, dtype: DType) -> Result<Self> {
        let (old, new) = (self.dtype().size() as isize, dtype.size() as isize);
        if old == new {
            return Ok(Self { dtype, ..self.clone() });
        }
        let converted = |count: isize| (count * old % new == 0).then_some(count * old / new);
        let mut axes = self.layout.axes();
        let layout = axes.next_back().filter(|&(len, stride)| len <= 1 || stride == 1).and_then(
            |(len, _)| {
                let mut layout =
                    Layout { offset: converted(self.layout.offset)?, ..Layout::default() };
                for (size, stride) in axes {
                    layout.push(size, if size > 1 { converted(stride)? } else { 0 });
                }
                layout.push(converted(len as isize)? as usize, 1);
                Some(layout)
            },
        );
        let is_aligned =
            self.node().memory().is_none_or(|memory| memory.address().is_multiple_of(new as u64));
        match layout.filter(|_| is_aligned) {
            Some(layout) => Ok(Self { dtype, ..self.with_layout(layout) }),
            None => bail!(
                "{} can be viewed as {dtype} only if its last axis is contiguous, aligned and holds whole values of that type",
                self.dtype()
            ),
        }
    }
}
