//! Matrix products.

use cuready_expr::ptx::matmul::{Factor, Product};
use cuready_expr::{Dims, Fold};

use super::layout::{self, shown};
use super::session::{Session, Step, fused};
use super::{Array, Index, types};
use crate::error::refuse;
use crate::{DType, Result};

impl Array {
    /// NumPy's `matmul`: the last two axes are multiplied, and the others are broadcast.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let mismatch = || {
            refuse!(
                "shapes {} and {} cannot be multiplied as matrices",
                shown(self.shape()),
                shown(other.shape())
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
        let product =
            match dtype.is_float() && sizes.iter().all(|&it| it > 1) && !shape.contains(&0) {
                true => tiled(a.as_type(dtype)?, b.as_type(dtype)?, &shape, sizes),
                false => fused(|| folded(&a, &b, dtype)),
            }?;
        shape.extend(
            [(self, sizes[0]), (other, sizes[1])]
                .into_iter()
                .filter(|it| it.0.ndim() > 1)
                .map(|it| it.1),
        );
        product.shaped(&shape)
    }
}

/// A product with a vector reads each value once, so it is best as a sum that fuses with its
/// neighbours. Integers go the same way.
fn folded(a: &Array, b: &Array, dtype: DType) -> Result<Array> {
    let (all, new, rest) = (Index::from(..), Index::NewAxis, Index::Ellipsis);
    let larger = if a.size() >= b.size() { a.clone() } else { b.swap_axes(-1, -2)? };
    let [outer, inner] = [2, 1].map(|it| larger.strides()[larger.ndim() - it].unsigned_abs());
    let (terms, axis) = match inner <= outer {
        true => {
            (a.index(&[rest, new, all])? * b.swap_axes(-1, -2)?.index(&[rest, new, all, all])?, -1)
        }
        false => (a.swap_axes(-1, -2)?.index(&[rest, new])? * b.index(&[rest, new, all])?, -3),
    };
    terms?.fold(Fold::Sum, &axis.into(), if dtype.is_float() { dtype } else { DType::I64 }, dtype)
}

fn tiled(a: Array, b: Array, stack: &[usize], [rows, columns, inner]: [usize; 3]) -> Result<Array> {
    let batch = layout::checked(stack)?;
    layout::checked(&[stack, &[rows, columns]].concat())?;
    // Against one matrix, a stack is one tall matrix.
    let tall =
        (b.size() == inner * columns).then(|| a.view_as(&[1, batch * rows, inner])).flatten();
    let flat = |array: &Array, sides: [usize; 2]| {
        array
            .broadcast_to(&stack.iter().copied().chain(sides).collect::<Dims>())?
            .shaped(&[batch, sides[0], sides[1]])
    };
    let (a, b) = match tall {
        Some(a) => (a, b.shaped(&[1, inner, columns])?),
        None => (flat(&a, [rows, inner])?, flat(&b, [inner, columns])?),
    };
    let (mut session, [batch, rows]) = (Session::open(a.runtime())?, [a.shape()[0], a.shape()[1]]);
    let mut memories = Vec::new();
    let mut factor = |array: &Array, [outer, inner]: [usize; 2]| {
        let node = session.node(array)?;
        let memory = session.evaluate(&node)?;
        let (start, strides) =
            (array.address(&memory), [0, outer, inner].map(|it| array.strides()[it] as i64));
        memories.push(memory);
        Ok::<_, crate::Error>(Factor { start, strides })
    };
    let (factors, dtype) = ([factor(&a, [1, 2])?, factor(&b, [2, 1])?], a.dtype());
    let whole = Product { dtype, batch, sizes: [rows, columns, inner], factors, out: 0 };
    let parts = whole.parts();
    let result =
        session.uninitialized(&[parts.iter().map(|it| it.batch).sum(), rows, columns], dtype)?;
    let address = session.evaluate(&result.node())?.address;
    for part in parts {
        session.start(
            Step::Product(Product { out: address + part.out, ..part }),
            memories.clone(),
            true,
        )?;
    }
    drop(session);
    a.runtime().deliver()?;
    if result.shape()[0] > batch { result.sum(0) } else { Ok(result) }
}
