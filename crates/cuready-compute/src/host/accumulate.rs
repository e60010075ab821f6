//! Folds values into the entries of a table that an array of positions names, as in a histogram.

use std::ops::{Add, Mul, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cuready_expr::{ElementType, Fold, cut};

use super::TASK;
use crate::parallel::{self, Poll};
use crate::{DType, Result, host_memory};

/// A task has a table of its own, and takes at least this many values for each of its entries.
const VALUES_PER_ENTRY: usize = 64;

trait Entry: Pod + Send + Sync + PartialOrd {
    const ONE: Self;
    const LEAST: Self;
    const GREATEST: Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    fn neutral(fold: Fold) -> Self {
        match fold {
            Fold::Sum => Self::zeroed(),
            Fold::Product => Self::ONE,
            Fold::Min => Self::GREATEST,
            Fold::Max => Self::LEAST,
        }
    }

    #[inline(always)]
    fn join(self, fold: Fold, other: Self) -> Self {
        let is_nan = self.partial_cmp(&self).is_none();
        match fold {
            Fold::Sum => self.plus(other),
            Fold::Product => self.times(other),
            Fold::Min if self < other || is_nan => self,
            Fold::Max if self > other || is_nan => self,
            Fold::Min | Fold::Max => other,
        }
    }
}

macro_rules! entries {
    ($($($type:ty),*: $least:ident $greatest:ident $plus:ident $times:ident;)*) => {$($(
        impl Entry for $type {
            const ONE: Self = 1 as Self;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;
            fn plus(self, other: Self) -> Self { self.$plus(other) }
            fn times(self, other: Self) -> Self { self.$times(other) }
        }
    )*)*};
}
entries! {
    i32, i64, u64: MIN MAX wrapping_add wrapping_mul;
    f32, f64: NEG_INFINITY INFINITY add mul;
}

fn fold_into<P: Pod + Into<i64> + Sync, T: Entry>(
    poll: Poll,
    fold: Fold,
    positions: &[P],
    values: Option<&[T]>,
    table: &mut [T],
) -> Result<()> {
    let fold_part = |part: Range<usize>, table: &mut [T]| {
        for (index, &position) in part.clone().zip(&positions[part]) {
            if let Some(entry) = table.get_mut(position.into() as usize) {
                *entry = entry.join(fold, values.map_or(T::ONE, |values| values[index]));
            }
        }
    };
    let (len, share) = (table.len(), TASK.max(table.len().saturating_mul(VALUES_PER_ENTRY)));
    if positions.len() <= share {
        fold_part(0..positions.len(), table);
        return Ok(());
    }
    let own_tables = parallel::for_each(poll, cut(0..positions.len(), share), |part| {
        let mut own = host_memory::collect(len, std::iter::repeat_n(T::neutral(fold), len))?;
        fold_part(part, &mut own);
        Ok(own)
    })?;
    for own in own_tables {
        table.iter_mut().zip(own).for_each(|(entry, total)| *entry = entry.join(fold, total));
    }
    Ok(())
}

/// `types` are that of the table and the values, which operations work in, and that of the
/// positions: `I32` or `I64`. Without values each position adds 1. One outside the table is skipped.
pub fn accumulate(
    poll: Poll,
    fold: Fold,
    [dtype, position]: [DType; 2],
    (positions, values): (&[u8], Option<&[u8]>),
    table: &mut [u8],
) -> Result<()> {
    macro_rules! of {
        ($type:ty) => {{
            let (values, table) = (values.map(cast_slice), cast_slice_mut(table));
            match position == DType::I32 {
                true => fold_into::<i32, $type>(poll, fold, cast_slice(positions), values, table),
                false => fold_into::<i64, $type>(poll, fold, cast_slice(positions), values, table),
            }
        }};
    }
    use ElementType::*;
    match dtype.exhaustive() {
        I32 => of!(i32),
        I64 => of!(i64),
        U64 => of!(u64),
        F32 => of!(f32),
        F64 => of!(f64),
        Bool | U8 | I8 | U16 | I16 | U32 | F16 | BF16 | C64 | C128 => {
            unreachable!("{dtype} is widened or taken apart first")
        }
    }
}
