//! Stable sorts of the rows of a matrix, in one of three ways by the rows' length.
//!
//! - In a very short row, each value counts those that precede it.
//! - Rows that fit in a tile get a radix sort within one block.
//! - Longer rows get the radix sort of Adinets and Merrill's paper "Onesweep". One kernel counts the
//!   digits for all passes, and each pass then reads and writes the values only once.

mod long_rows;
mod short_rows;
mod tile;

use self::tile::{DIGITS, TILE};
use super::{Kernel, Launch};
use crate::DType::{self, U32, U64};
use crate::ptx::code::Code;

/// The longest row that is sorted by counting.
const SHORT: usize = 32;
/// About how many blocks count digits. Each ends by adding its counts to global memory.
const COUNTING_BLOCKS: usize = 512;

/// One of the kernels of a sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Sorts very short rows.
    ByCounting,
    /// Sorts rows that fit in a tile.
    InTile,
    /// Counts the digits of longer rows, in counters of this type.
    CountDigits(DType),
    /// Orders longer rows by one digit, with counters of this type and perhaps with their indexes.
    Pass(DType, bool),
}

/// A sort of each row.
#[derive(Clone, Copy, Debug)]
pub struct Sort {
    /// The type of the values, which is real.
    pub dtype: DType,
    /// The number of rows, and their length. Neither is zero.
    pub sizes: [usize; 2],
    /// Whether the greatest value comes first. Equal values keep their order either way.
    pub is_descending: bool,
    /// Whether the result is the values' indexes in their row, as `I64`, and not the values.
    pub gives_indexes: bool,
}

/// The memory of a sort.
#[derive(Clone, Copy, Debug)]
pub struct SortMemory {
    /// The values' address. If [`Sort::may_start_in_output`], it can be that of the result.
    pub input: u64,
    /// The result's address.
    pub out: u64,
    /// The address of [`Sort::spare_size`] bytes.
    pub spare: u64,
    /// The address of [`Sort::zeros_size`] bytes that are zero.
    pub zeros: u64,
}

impl Sort {
    fn passes(&self) -> usize {
        if self.sizes[1] > TILE { self.dtype.size() } else { 0 }
    }

    /// The type of the counters and of the indexes. Two of a counter's bits are flags.
    fn counter(&self) -> DType {
        if self.sizes[1] < (1 << 30) - TILE { U32 } else { U64 }
    }

    /// The bytes of one copy of the values, and of one of their indexes if those are wanted.
    fn copy_sizes(&self) -> [usize; 2] {
        let index = usize::from(self.gives_indexes) * self.counter().size();
        [self.dtype.size(), index]
            .map(|size| (size * self.sizes[0] * self.sizes[1]).next_multiple_of(8))
    }

    /// Whether the result's memory is too small to hold the values and indexes between two passes.
    fn needs_second_copy(&self) -> bool {
        let room = 8 * self.sizes[0] * self.sizes[1];
        self.gives_indexes && self.passes() > 2 && self.copy_sizes().iter().sum::<usize>() > room
    }

    /// Whether the first pass may read the values from the memory of the result.
    pub fn may_start_in_output(&self) -> bool {
        self.passes() > 1
    }

    /// The bytes that hold the values between passes.
    pub fn spare_size(&self) -> usize {
        let [values, indexes] = self.copy_sizes();
        match self.passes() {
            0 | 1 => 0,
            _ => values + indexes + if self.needs_second_copy() { values } else { 0 },
        }
    }

    /// The bytes of each pass's counters: the ticket, those for each row and those for each tile.
    fn counter_sizes(&self) -> [usize; 3] {
        let ([rows, len], each) = (self.sizes, DIGITS * self.counter().size());
        [128, rows * each, rows * len.div_ceil(TILE) * each]
    }

    /// The bytes of all the counters.
    pub fn zeros_size(&self) -> usize {
        self.passes() * self.counter_sizes().iter().sum::<usize>()
    }

    /// The kernels that do it, in order.
    pub fn launches(&self, memory: SortMemory) -> Vec<Launch> {
        let (Self { dtype, sizes: [rows, len], .. }, SortMemory { input, out, .. }) =
            (*self, memory);
        let flip = if self.is_descending { u64::MAX } else { 0 };
        let [values_out, indexes_out] = if self.gives_indexes { [0, out] } else { [out, 0] };
        if len <= TILE {
            let words = [input, values_out, indexes_out, (rows * len) as u64, len as u64, flip];
            return vec![match len <= SHORT {
                true => Kernel::Sort(Step::ByCounting, dtype).on_threads(rows * len, &words),
                false => {
                    Kernel::Sort(Step::InTile, dtype).on_blocks(rows.div_ceil(TILE / len), &words)
                }
            }];
        }
        let ([ticket, of_rows, of_tiles], tiles) =
            (self.counter_sizes().map(|size| size as u64), len.div_ceil(TILE));
        let (stride, blocks) =
            (ticket + of_rows + of_tiles, COUNTING_BLOCKS.div_ceil(rows).min(tiles));
        let words = [input, len as u64, blocks as u64, flip, memory.zeros + ticket, stride];
        let count =
            Kernel::Sort(Step::CountDigits(self.counter()), dtype).on_blocks(rows * blocks, &words);

        // The passes write in turn to the spare memory and to that of the result.
        let [values, indexes] = self.copy_sizes().map(|size| size as u64);
        let in_spare = [memory.spare, memory.spare + values];
        let in_result = match self.needs_second_copy() {
            true => [memory.spare + values + indexes, out],
            false => [out, out + values],
        };
        let (mut from, kernel) =
            ([input, 0], Kernel::Sort(Step::Pass(self.counter(), self.gives_indexes), dtype));
        let passes = (0..self.passes()).map(|pass| {
            let is_last = pass + 1 == self.passes();
            let to =
                if is_last { [values_out, indexes_out] } else { [in_spare, in_result][pass % 2] };
            let ([source, source_indexes], zeros) =
                (std::mem::replace(&mut from, to), memory.zeros + pass as u64 * stride);
            let sizes = [len, tiles, 8 * pass].map(|number| number as u64);
            let counters = [zeros, zeros + ticket, zeros + ticket + of_rows];
            let words = [&[source, source_indexes, flip][..], &to, &sizes, &counters].concat();
            kernel.on_blocks(rows * tiles, &words)
        });
        [count].into_iter().chain(passes).collect()
    }
}

pub(super) fn write(code: &Code, step: Step, dtype: DType) {
    match step {
        Step::ByCounting => short_rows::by_counting(code, dtype),
        Step::InTile => short_rows::in_tile(code, dtype),
        Step::CountDigits(counter) => long_rows::count_digits(code, dtype, counter),
        Step::Pass(counter, has_indexes) => long_rows::pass(code, dtype, counter, has_indexes),
    }
}
