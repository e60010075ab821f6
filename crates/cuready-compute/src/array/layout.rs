//! How an index finds its value.

use cuready_expr::Dims;
use smallvec::smallvec;

use crate::Result;
use crate::error::refuse;

/// Any one operation's strides then fit in a kernel's parameters.
pub const MAX_AXES: usize = 32;

/// The position of index `i` is `offset + Σ i[axis] × strides[axis]`, in values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub shape: Dims,
    pub strides: Dims<isize>,
    pub offset: isize,
}

/// A shape as Python writes it.
pub fn shown<T: ToString>(shape: &[T]) -> String {
    let sizes: Vec<_> = shape.iter().map(T::to_string).collect();
    format!("({}{})", sizes.join(", "), if sizes.len() == 1 { "," } else { "" })
}

/// The number of values, if an array can have the shape. Its bytes and strides then cannot overflow.
pub fn checked(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_AXES {
        refuse!("an array can have {MAX_AXES} axes, not {}", shape.len());
    }
    match shape.iter().try_fold(1usize, |all, &size| all.checked_mul(size.max(1))) {
        Some(all) if all < 1 << 59 => Ok(shape.iter().product()),
        _ => refuse!("an array of shape {} is too large", shown(shape)),
    }
}

/// The shape that both stretch to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match *size {
            1 => *size = other,
            _ if other == 1 || other == *size => {}
            _ => refuse!("shapes {} and {} cannot be broadcast together", shown(a), shown(b)),
        }
    }
    Ok(shape)
}

/// Joins the neighbouring axes that every layout walks as one, and drops those of size 1. Gives each
/// group's size and its innermost axis.
pub fn merged<'a>(
    shape: &[usize],
    axes: std::ops::Range<usize>,
    layouts: impl Iterator<Item = &'a Layout> + Clone,
) -> Dims<(usize, usize)> {
    let mut groups = Dims::<(usize, usize)>::new();
    for axis in axes.filter(|&axis| shape[axis] != 1) {
        let follows = |outer: usize| {
            layouts.clone().all(|it| it.strides[outer] == it.strides[axis] * shape[axis] as isize)
        };
        match groups.last_mut() {
            Some((size, inner)) if follows(*inner) => (*size, *inner) = (*size * shape[axis], axis),
            _ => groups.push((shape[axis], axis)),
        }
    }
    groups
}

impl Layout {
    /// In C's order, without gaps.
    pub fn packed(shape: &[usize]) -> Self {
        let (mut strides, mut next): (Dims<isize>, _) = (smallvec![0; shape.len()], 1);
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            (*stride, next) = (next, next * size.max(1) as isize);
        }
        Self { shape: shape.into(), strides, offset: 0 }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size and the stride of each axis.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub fn of(axes: impl Iterator<Item = (usize, isize)>, offset: isize) -> Self {
        let (shape, strides) = axes.unzip();
        Self { shape, strides, offset }
    }

    pub fn push(&mut self, size: usize, stride: isize) {
        self.shape.push(size);
        self.strides.push(stride);
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self::of(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])), self.offset)
    }

    /// Its axes from the longest stride to the shortest. Those of size 1 stay where they are.
    pub fn order(&self) -> Dims {
        let mut long: Dims = (0..self.shape.len()).filter(|&axis| self.shape[axis] != 1).collect();
        long.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        let mut long = long.into_iter();
        let place = |axis: usize| if self.shape[axis] == 1 { Some(axis) } else { long.next() };
        (0..self.shape.len()).filter_map(place).collect()
    }

    /// The same walk in as few axes as it can have.
    pub fn merged(&self) -> Self {
        let groups = merged(&self.shape, 0..self.shape.len(), [self].into_iter());
        Self::of(groups.into_iter().map(|(size, axis)| (size, self.strides[axis])), self.offset)
    }

    /// Whether it is in C's order without gaps, from wherever it starts.
    pub fn is_packed(&self) -> bool {
        let mut next = 1;
        self.axes().rev().all(|(size, stride)| {
            size == 1 || stride == std::mem::replace(&mut next, stride * size as isize)
        })
    }

    /// Whether each index is sure to have a position of its own.
    pub fn is_one_to_one(&self) -> bool {
        let mut axes: Dims<_> =
            self.axes().filter(|it| it.0 > 1).map(|(size, it)| (it.unsigned_abs(), size)).collect();
        axes.sort_unstable();
        let mut reach = 0;
        axes.into_iter().all(|(stride, size)| {
            let is_clear = stride > reach;
            reach += stride * (size - 1);
            is_clear
        })
    }

    /// Whether both give each index the same position.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same = |((size, a), &b): ((usize, isize), &isize)| size == 1 || a == b;
        self.offset == other.offset
            && self.shape == other.shape
            && self.axes().zip(&other.strides).all(is_same)
    }

    /// From its first position to past its last.
    pub fn span(&self) -> std::ops::Range<isize> {
        self.axes().fold(self.offset..self.offset + 1, |span, (size, stride)| {
            let reach = stride * size.saturating_sub(1) as isize;
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if self.shape[..] == *shape {
            return Ok(self.clone());
        }
        if broadcast(&self.shape, shape).ok().as_deref() != Some(shape) {
            refuse!("shape {} cannot be broadcast to {}", shown(&self.shape), shown(shape));
        }
        let added = std::iter::repeat_n(0, shape.len() - self.shape.len());
        let strides =
            added.chain(self.axes().map(|(size, stride)| if size == 1 { 0 } else { stride }));
        Ok(Self { shape: shape.into(), strides: strides.collect(), offset: self.offset })
    }

    /// Takes its positions as counting the indexes of `inner` in C's order, and gives the layout that
    /// goes through both. There is none if a step on one of its axes can carry into another of `inner`.
    pub fn through(&self, inner: &Self) -> Option<Self> {
        if self.offset == 0 && self.shape == inner.shape && self.is_packed() {
            return Some(inner.clone());
        }
        let inner = inner.merged();
        let digits = |mut number: usize| {
            let digit = |&size: &usize| {
                let digit = number % size;
                number /= size;
                digit as isize
            };
            inner.shape.iter().rev().map(digit).collect::<Dims<_>>()
        };
        let distance = |digits: &[isize]| {
            digits.iter().zip(inner.strides.iter().rev()).map(|(a, b)| a * b).sum::<isize>()
        };
        let mut least = digits(self.offset.unsigned_abs());
        let (mut most, mut whole) =
            (least.clone(), Self { offset: inner.offset + distance(&least), ..Self::default() });
        for (size, stride) in self.axes() {
            let step = digits(if size == 1 { 0 } else { stride.unsigned_abs() });
            for (bound, digit) in
                (if stride < 0 { &mut least } else { &mut most }).iter_mut().zip(&step)
            {
                *bound += stride.signum() * digit * (size as isize - 1);
            }
            whole.push(size, stride.signum() * distance(&step));
        }
        let fits =
            most.iter().zip(inner.shape.iter().rev()).all(|(&most, &size)| most < size as isize);
        (fits && least.iter().all(|&it| it >= 0)).then_some(whole)
    }
}
