//! The kernels that sort rows of several tiles.

use super::super::order::key;
use super::super::{THREADS, take_ticket};
use super::tile::{DIGITS, ITEMS, TILE, Tile, digit};
use crate::DType::{self, I64, U32};
use crate::maths::Real;
use crate::ptx::code::{Code, Register};
use crate::ptx::pointer::Pointer;
use crate::ptx::warp::WARP;

/// How many earlier tiles' counts are loaded at once, since each load takes long.
const LOOK_BACK: usize = 4;

/// Counts, for each row and each pass, the values that have each digit. Several blocks share a row.
pub fn count_digits(code: &Code, dtype: DType, counter: DType) {
    let ([input, len, blocks, flip, totals, stride], passes) = (code.words(), dtype.size());
    let (counts, one) = (code.shared(U32, passes * DIGITS), code.constant(U32, 1));
    let own = |pass| counts.at(code.thread()).plus(pass * DIGITS);
    (0..passes).for_each(|pass| own(pass).store(code.constant(U32, 0)));
    code.barrier();
    let (row, part) = ((code.block() / blocks).to(I64), (code.block() % blocks).to(I64));
    let values = input.global(dtype.bits_type()).at(row * len);
    code.count((part * TILE + code.thread(), len), blocks * TILE, |first| {
        let (left, from) = ((len - first).min(TILE).to(U32), values.at(first));
        let exists = |item| left.gt(item * THREADS);
        let loaded =
            Vec::from_iter((0..ITEMS).map(|item| from.plus(item * THREADS).load_if(exists(item))));
        for (item, value) in loaded.into_iter().enumerate() {
            let key = key(value, dtype) ^ flip;
            for pass in 0..passes {
                let digit = (key >> (8 * pass)).to(U32) & (DIGITS - 1);
                counts.at(digit).plus(pass * DIGITS).add_if(exists(item), one);
            }
        }
    });
    code.barrier();
    for pass in 0..passes {
        let (count, of_pass) = (own(pass).load(), (totals + stride * pass).global(counter));
        of_pass.at(row * DIGITS + code.thread()).add_if(count.gt(0), count.to(counter));
    }
}

/// The flags in a tile's counter, which is zero until the tile has set one of them. With the first
/// it counts the tile's own values. With the second it holds the place in the row at which the next
/// tile's values with this digit go.
fn flags(counter: DType) -> [usize; 2] {
    [2, 1].map(|from_top| 1 << (8 * counter.size() - from_top))
}

/// Adds up the counters of the tiles before this one, back to the nearest that holds a place. The
/// row's first tile always does.
fn look_back<'a>(own: Pointer<'a>, tile: Register<'a>) -> Register<'a> {
    let (code, [is_count, is_place]) = (tile.code, flags(own.dtype));
    let (sum, distance, word) =
        (code.constant(own.dtype, 0), code.constant(DType::I32, 1), code.constant(own.dtype, 0));
    code.repeat(
        || word.lt(is_place),
        || {
            let earlier = |ahead| own.at(-(distance + ahead).min(tile) * DIGITS).load();
            let mut may_go_on = word.lt(is_place);
            for next in Vec::from_iter((0..LOOK_BACK).map(earlier)) {
                let is_taken = may_go_on & next.gt(0);
                sum.assign(sum.unless(is_taken, sum + (next & (is_count - 1))));
                word.assign(word.unless(is_taken, next));
                distance.assign(distance + is_taken.to(DType::I32));
                may_go_on = is_taken & next.lt(is_place);
            }
        },
    );
    sum
}

/// Moves each value to its place in the order of one digit. A block takes a tile, orders it in
/// shared memory so that its stores are contiguous, and learns from the tiles before it where they go.
pub fn pass(code: &Code, dtype: DType, counter: DType, has_indexes: bool) {
    let [
        source,
        source_indexes,
        flip,
        values_out,
        indexes_out,
        len,
        tiles,
        shift,
        ticket,
        totals,
        counters,
    ] = code.words();
    let (bits, [is_count, is_place], thread) = (dtype.bits_type(), flags(counter), code.thread());
    let ticket = take_ticket(code, ticket.global(U32));
    let (row, number) = ((ticket / tiles).to(I64), ticket % tiles);
    let (row_start, start) = (row * len, number.to(I64) * TILE);
    let tile = Tile::new(code, len - start, dtype, if has_indexes { counter } else { U32 });
    let values = tile.load(source.global(bits).at(row_start + start));
    let ranks = tile.rank(|item| digit(values[item], dtype, flip, shift));

    let own = counters.global(counter).at(ticket.to(I64) * DIGITS + thread).volatile();
    let (count, first_place) = (ranks.count.to(counter), code.constant(counter, 0));
    own.store_if(number.gt(0), count | is_count);
    code.when(number.eq(0), || {
        first_place
            .assign(tile.sum_before(totals.global(counter).at(row * DIGITS + thread).load()));
        own.store((first_place + count) | is_place);
        code.barrier();
    });
    let (places, start_in_tile) = tile.places(&ranks);
    let ordered = tile.send(&values, &places).at(thread);
    let indexes = has_indexes.then(|| {
        let indexes =
            Vec::from_iter((0..ITEMS).map(|item| (start.to(counter) + tile.first) + item * WARP));
        code.when(source_indexes.gt(0), || {
            let loaded = tile.load(source_indexes.global(counter).at(row_start + start));
            indexes.iter().zip(loaded).for_each(|(index, loaded)| index.assign(loaded));
        });
        indexes
    });
    code.when(number.gt(0), || {
        first_place.assign(look_back(own, number));
        own.store((first_place + count) | is_place);
    });
    let shifts = code.shared(counter, DIGITS);
    shifts.at(thread).store(first_place - start_in_tile);
    code.barrier();

    let exists = |item| (thread + item * THREADS).lt(tile.len);
    let to_values = values_out.global(bits).at(row_start);
    let targets = Vec::from_iter((0..ITEMS).map(|item| {
        let value = ordered.plus(item * THREADS).load();
        let target = shifts.at(digit(value, dtype, flip, shift)).load() + thread + item * THREADS;
        to_values.at(target).store_if(exists(item) & values_out.gt(0), value);
        target
    }));
    let Some(indexes) = indexes else { return };
    code.barrier();
    let ordered = tile.send(&indexes, &places).at(thread);
    code.barrier();
    // The last pass drops the values, and writes the indexes as the result's type.
    for (is_taken, stored) in [(values_out.gt(0), counter), (values_out.eq(0), I64)] {
        code.when(is_taken, || {
            let to = indexes_out.global(stored).at(row_start);
            for (item, &target) in targets.iter().enumerate() {
                to.at(target)
                    .store_if(exists(item), ordered.plus(item * THREADS).load().to(stored));
            }
        });
    }
}
