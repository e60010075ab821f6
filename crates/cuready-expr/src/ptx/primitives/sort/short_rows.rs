//! The kernels that sort rows no longer than a tile.

use super::super::order::{key, key_type};
use super::super::thread_in_grid;
use super::tile::{ITEMS, TILE, Tile, digit};
use crate::DType::{self, I64, U32, U64};
use crate::maths::Real;
use crate::ptx::code::{Code, Register};
use crate::ptx::warp::WARP;

/// A thread for each value, whose place is the number of values that precede it.
pub fn by_counting(code: &Code, dtype: DType) {
    let ([input, values_out, indexes_out, count, len, flip], at) =
        (code.words(), thread_in_grid(code));
    code.leave_if(count.le(at));
    let (index, bits) = (at % len, dtype.bits_type());
    let row = input.global(bits).at(at - index);
    let key_of = |value| key(value, dtype) ^ flip.to(key_type(dtype));
    let (value, place) = (row.at(index).load(), at - index);
    let (own, index) = (key_of(value), index.to(U32));
    code.count((code.constant(U32, 0), len), 1, |other_index| {
        let other = key_of(row.at(other_index).load());
        let precedes = other.lt(own) | other.eq(own) & other_index.lt(index);
        place.assign(place + precedes.to(I64));
    });
    values_out.global(bits).at(place).store_if(values_out.gt(0), value);
    indexes_out.global(I64).at(place).store_if(indexes_out.gt(0), index.to(I64));
}

/// A block for each tile of whole rows. The tile is sorted as if it were one row, and a last pass
/// orders it by the rows' numbers.
pub fn in_tile(code: &Code, dtype: DType) {
    let ([input, values_out, indexes_out, count, len, flip], bits) =
        (code.words(), dtype.bits_type());
    let len = len.to(U32);
    let filled = len.operand(TILE) / len * len;
    let start = code.block().to(I64) * filled;
    let tile = Tile::new(code, (count - start).min(filled), dtype, U32);
    let values = tile.load(input.global(bits).at(start));
    let origins = Vec::from_iter((0..ITEMS).map(|item| tile.first + item * WARP));
    // For numbers this small, the product with a rounded reciprocal is the exact quotient.
    let reciprocal = len.operand(u32::MAX as usize) / len + 1;
    let row_of = |origin| ((reciprocal.to(U64) * Register::to(origin, U64)) >> 32).to(U32);

    let key_bits = code.constant(U32, 8 * dtype.size() as u64);
    let end = key_bits + len.lt(tile.len).to(U32);
    code.count((code.constant(U32, 0), end), 8, |shift| {
        let ranks = tile.rank(|item| {
            digit(values[item], dtype, flip, shift)
                .unless(shift.eq(key_bits), row_of(origins[item]))
        });
        let (places, _) = tile.places(&ranks);
        for held in [&values, &origins] {
            let own = tile.send(held, &places).at(tile.first);
            code.barrier();
            (0..ITEMS).for_each(|item| held[item].assign(own.plus(item * WARP).load()));
            code.barrier();
        }
    });
    let [to_values, to_indexes] = [(values_out, bits), (indexes_out, I64)]
        .map(|(address, dtype)| address.global(dtype).at(start + tile.first));
    for (item, (&value, &origin)) in values.iter().zip(&origins).enumerate() {
        let (exists, index) = (tile.exists(item), origin - row_of(origin) * len);
        to_values.plus(item * WARP).store_if(exists & values_out.gt(0), value);
        to_indexes.plus(item * WARP).store_if(exists & indexes_out.gt(0), index.to(I64));
    }
}
