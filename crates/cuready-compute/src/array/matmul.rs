//! Matrix products.

use cuready_expr::ptx::matmul::{Factor, Product};
use cuready_expr::{Dims, Fold, NumberKind};

use super::session::{Session, fused};
use super::{Array, Index, types};
use crate::command::Command;
use crate::error::bail;
use crate::graph::layout::{self, format_shape};
use crate::{DType, Result};

impl Array {
    /// NumPy's `matmul`: the last two axes are multiplied, and the others are broadcast.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        if self.ndim() == 1 && self.shape() == other.shape() && self.dtype().size() > 2 {
            return fused(|| summed(&(self * other)?, -1));
        }
        let mismatch = || {
            bail!(
                "shapes {} and {} cannot be multiplied as matrices",
                format_shape(self.shape()),
                format_shape(other.shape())
            )
        };
        let a = if self.ndim() == 1 { self.index(&[Index::NewAxis])? } else { self.clone() };
        let b = if other.ndim() == 1 {
            other.index(&[Index::Ellipsis, Index::NewAxis])?
        } else {
            other.clone()
        };
        let ([stack @ .., rows, inner], [other_stack @ .., other_inner, columns]) =
            (a.shape(), b.shape())
        else {
            return mismatch();
        };
        let (true, Ok(mut shape)) = (inner == other_inner, layout::broadcast(stack, other_stack))
        else {
            return mismatch();
        };
        let (dtype, sizes) = (types::common(a.dtype(), b.dtype()), [*rows, *columns, *inner]);
        // A stack of single rows times one matrix is one tall matrix.
        let is_tall = *rows == 1 && a.size() > *inner && b.size() == inner * columns;
        let is_tiled = (*rows > 1 || is_tall) && *columns > 1 && *inner > 1 && !shape.contains(&0);
        let product = match (is_tiled, dtype.kind()) {
            (true, NumberKind::Float) => tiled(&a, &b, dtype, &shape, sizes),
            (true, NumberKind::Complex) => by_parts(&a, &b, dtype),
            _ => fused(|| folded(&a, &b, dtype)),
        }?;
        shape.extend(
            [(self, sizes[0]), (other, sizes[1])]
                .into_iter()
                .filter(|(factor, _)| factor.ndim() > 1)
                .map(|(_, size)| size),
        );
        product.reshaped(&shape)
    }
}

/// Multiplies as a broadcast product followed by a sum. A product with a vector reads each value
/// only once, so tiles would not help it, and a sum can fuse with its neighbours. Integers have no
/// matrix kernel, so they also go this way.
fn folded(a: &Array, b: &Array, dtype: DType) -> Result<Array> {
    if dtype.is_float() && dtype != dtype.widened() {
        return folded(&a.cast(dtype.widened())?, b, dtype.widened())?.cast(dtype);
    }
    let (all, new, rest) = (Index::from(..), Index::NewAxis, Index::Ellipsis);
    let larger = if a.size() >= b.size() { a.clone() } else { b.swap_axes(-1, -2)? };
    let [outer, inner] =
        [2, 1].map(|from_end| larger.strides()[larger.ndim() - from_end].unsigned_abs());
    let (terms, axis) = match inner <= outer {
        true => {
            (a.index(&[rest, new, all])? * b.swap_axes(-1, -2)?.index(&[rest, new, all, all])?, -1)
        }
        false => (a.swap_axes(-1, -2)?.index(&[rest, new])? * b.index(&[rest, new, all])?, -3),
    };
    summed(&terms?, axis)
}

/// The sum along an axis, in the terms' own type.
fn summed(terms: &Array, axis: isize) -> Result<Array> {
    match terms.dtype().is_inexact() {
        true => terms.sum(axis),
        false => terms.fold(Fold::Sum, &axis.into(), DType::I64, terms.dtype()),
    }
}

/// Multiplies complex matrices as four real ones, which is no more arithmetic.
fn by_parts(a: &Array, b: &Array, dtype: DType) -> Result<Array> {
    let parts = |array: &Array| {
        let array = array.as_type(dtype)?;
        Ok::<_, crate::Error>([array.real().copy()?, array.imag()?.copy()?])
    };
    let ([p, q], [r, s]) = (parts(a)?, parts(b)?);
    Array::complex((p.matmul(&r)? - q.matmul(&s)?)?, (p.matmul(&s)? + q.matmul(&r)?)?)
}

/// Multiplies with a matrix kernel. `stack` is the broadcast shape of the axes before the last two.
fn tiled(
    a: &Array,
    b: &Array,
    dtype: DType,
    stack: &[usize],
    [rows, columns, inner]: [usize; 3],
) -> Result<Array> {
    let (a, b) = (a.as_type(dtype)?, b.as_type(dtype)?);
    let batch = layout::checked_len(stack)?;
    layout::checked_len(&[stack, &[rows, columns]].concat())?;
    // If the right factor is a single matrix, the left stack can be treated as one tall matrix.
    let tall =
        (b.size() == inner * columns).then(|| a.view_as(&[1, batch * rows, inner])).flatten();
    let flat = |array: &Array, sides: [usize; 2]| {
        array
            .broadcast_to(&stack.iter().copied().chain(sides).collect::<Dims>())?
            .reshaped(&[batch, sides[0], sides[1]])
    };
    let (a, b) = match tall {
        Some(a) => (a, b.reshaped(&[1, inner, columns])?),
        None => (flat(&a, [rows, inner])?, flat(&b, [inner, columns])?),
    };
    let (mut session, [batch, rows]) = (Session::open(a.runtime())?, [a.shape()[0], a.shape()[1]]);
    let mut memories = Vec::new();
    let mut factor = |array: &Array, [outer, inner]: [usize; 2]| {
        let node = session.node(array)?;
        let memory = session.evaluate(&node)?;
        let (start, strides) =
            (array.address(&memory), [0, outer, inner].map(|axis| array.strides()[axis] as i64));
        memories.push(memory);
        Ok::<_, crate::Error>(Factor { start, strides })
    };
    let factors = [factor(&a, [1, 2])?, factor(&b, [2, 1])?];
    let whole = Product { dtype, batch, sizes: [rows, columns, inner], factors, out: 0 };
    if dtype != dtype.widened()
        && !session.gpu.map_or(Ok(false), |gpu| gpu.has_cublas_for(&whole))?
    {
        drop(session);
        return a.cast(dtype.widened())?.matmul(&b)?.cast(dtype);
    }
    let parts = whole.parts();
    let result = session
        .uninitialized(&[parts.iter().map(|part| part.batch).sum(), rows, columns], dtype)?;
    let address = session.evaluate(&result.node())?.address();
    for part in parts {
        let command = Command::Product(Product { out: address + part.out, ..part });
        // SAFETY: `Array::address` has checked both factors against their memory, and the result
        // was just allocated with a matrix for each product of each part.
        #[allow(unsafe_code)]
        unsafe { session.submit(command, memories.clone(), true) }?;
    }
    drop(session);
    a.runtime().client().deliver()?;
    if result.shape()[0] > batch { result.sum(0) } else { Ok(result) }
}
