//! Takes columns apart into the arrays that programs read, and puts them together again.

use bytemuck::{cast_slice, cast_slice_mut};
use cuready_expr::{ColumnId, Part, PartKind, ValueType};

use crate::bytes::{HostBuffer, Rope};
use crate::error::bail;
use crate::validity::{NAT, Validity, all_valid};
use crate::{Column, Field, Result};

/// The size of a row of one of a column's parts.
pub fn row_size(field: &Field, kind: PartKind) -> usize {
    match kind {
        PartKind::Values if !field.value_type.is_decimal() => field.row_size(),
        PartKind::Values | PartKind::High => size_of::<i64>(),
        PartKind::Valid => 1,
    }
}

fn column_id(name: &str, field: &Field) -> ColumnId {
    if field.carried.is_some() { ColumnId::RowNumber } else { ColumnId::Named(name.to_owned()) }
}

/// The parts of a column, each with the size of its rows.
pub fn of(name: &str, field: &Field) -> impl Iterator<Item = (Part, usize)> {
    let high = field.value_type.is_wide().then_some(PartKind::High);
    let kinds = [Some(PartKind::Values), high, field.is_nullable.then_some(PartKind::Valid)];
    let column = column_id(name, field);
    kinds.into_iter().flatten().map(move |kind| (column.part(kind), row_size(field, kind)))
}

/// One part of a column. The values are copied only if they are decimals or NumPy's dates.
pub fn split<'a>(column: &Column<'a>, part: &Part) -> Result<Rope<'a>> {
    match (part.kind, &column.field.value_type) {
        (PartKind::Valid, _) => valid_bytes(column),
        (_, ValueType::Date) if column.is_numpy_times() => narrow_dates(column, &part.column),
        (kind, &ValueType::Decimal { precision, .. }) => {
            let (half, is_in_range) = decimal_half(column, kind, precision)?;
            if !is_in_range {
                check_digits(column, &part.column, precision)?;
            }
            Ok(half)
        }
        (PartKind::Values | PartKind::High, _) => Ok(column.bytes.clone()),
    }
}

fn valid_bytes<'a>(column: &Column<'a>) -> Result<Rope<'a>> {
    column
        .valid
        .as_ref()
        .map_or_else(|| all_valid(column.rows), |valid| valid.to_bytes(&column.bytes))
}

fn name_of(column: &ColumnId) -> &str {
    column.names().first().map_or("", |name| name.as_str())
}

fn narrow_dates(column: &Column, id: &ColumnId) -> Result<Rope<'static>> {
    let (wide, mut fits) = (column.bytes.in_one_piece()?, true);
    let wide: &[i64] = cast_slice(wide.whole().unwrap_or_default());
    let mut narrow = HostBuffer::new(column.rows * size_of::<i32>())?;
    for (to, &days) in cast_slice_mut::<u8, i32>(narrow.as_mut()).iter_mut().zip(wide) {
        *to = days as i32;
        fits &= (i64::from(*to) == days) | (days == NAT);
    }
    if !fits {
        bail!("column {:?} has a date too far from 1970 to be read", name_of(id));
    }
    Ok(Rope::of(narrow))
}

/// Each decimal as its low and its high word. Arrow does not align them as Rust does an `i128`.
fn words(bytes: &[u8]) -> &[[i64; 2]] {
    cast_slice(bytes)
}

/// One half of each decimal, and whether they are all sure to have at most `precision` digits.
fn decimal_half(column: &Column, kind: PartKind, precision: u8) -> Result<(Rope<'static>, bool)> {
    let (index, limit) =
        (usize::from(kind == PartKind::High), 10u64.saturating_pow(precision.into()));
    let (mut half, mut is_in_range) = (HostBuffer::new(column.rows * size_of::<i64>())?, true);
    let mut rest: &mut [i64] = cast_slice_mut(half.as_mut());
    for decimals in column.bytes.parts().map(words) {
        let here;
        (here, rest) = rest.split_at_mut(decimals.len());
        for (to, words @ [low, high]) in here.iter_mut().zip(decimals) {
            *to = words[index];
            is_in_range &= (*high == low >> 63) & (low.unsigned_abs() < limit);
        }
    }
    Ok((Rope::of(half), is_in_range))
}

/// Programs leave out the checks that a type's precision makes needless, and Arrow does not enforce
/// it. What lies under a null does not matter.
fn check_digits(column: &Column, id: &ColumnId, precision: u8) -> Result<()> {
    let valid = valid_bytes(column)?;
    let mut valid = valid.parts().flatten();
    let limit = 10u128.pow(precision.into());
    for &[low, high] in column.bytes.parts().flat_map(words) {
        let units = i128::from(high) << 64 | i128::from(low as u64);
        if valid.next() != Some(&0) && units.unsigned_abs() >= limit {
            let name = name_of(id);
            bail!(
                "column {name:?} has a value with more digits than its type {} allows",
                column.field
            );
        }
    }
    Ok(())
}

/// A column from its parts.
pub fn join(
    name: &str,
    field: &Field,
    rows: usize,
    array: impl Fn(&Part) -> Rope<'static>,
) -> Result<Column<'static>> {
    let part = |kind| array(&column_id(name, field).part(kind));
    let mut bytes = part(PartKind::Values);
    if field.value_type.is_decimal() {
        let highs = field.value_type.is_wide().then(|| part(PartKind::High));
        let mut highs = highs.iter().flat_map(Rope::parts).flat_map(cast_slice::<u8, i64>);
        let mut decimals = HostBuffer::new(rows * field.row_size())?;
        let lows = bytes.parts().flat_map(cast_slice::<u8, i64>);
        for (to, &low) in cast_slice_mut::<u8, [i64; 2]>(decimals.as_mut()).iter_mut().zip(lows) {
            *to = [low, highs.next().map_or(low >> 63, |&high| high)];
        }
        drop(highs);
        bytes = Rope::own(decimals);
    }
    let valid = field.is_nullable.then(|| Validity::Bytes(part(PartKind::Valid)));
    Ok(Column { field: field.clone(), rows, bytes, valid })
}
