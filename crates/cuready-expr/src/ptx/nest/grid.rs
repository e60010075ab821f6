//! How a call is spread over threads, and the words that tell the kernel so.
//!
//! A team of threads shares each row, and a long row is also split between blocks. All of that
//! follows from the sizes alone, so a fold's rounding is the same on every GPU.

use crate::{Call, Nest};

/// The neighbours in memory that a thread takes at once.
pub(super) const LANES: usize = 4;
/// How often it does so before it computes, which is what keeps enough loads in flight.
pub(super) const UNROLL: usize = 4;
const THREADS: usize = 256;
/// The threads of a block that are side by side, where a team is across them: 256 bytes of floats.
const WIDTH: usize = 16;
pub(super) const MAX_THREADS: usize = 512;
/// The longest row that can stay in a team's registers.
pub const MAX_RESIDENT: usize = MAX_THREADS * UNROLL * LANES;
/// A fold's rows are split until there are this many blocks, which about fill the largest GPUs once.
const BLOCKS: usize = 512;
/// The blocks that share some rows have a 32-bit counter.
pub const COUNTERS: usize = 4096;
pub(super) const MAX_SPAN: usize = 1 << 30;
const MAX_SPLITS: usize = 65535;
/// Each split of a fold costs a fence and a partial result.
const MIN_TURNS: usize = 4;
/// A longer run of additions would lose accuracy.
const MAX_TURNS: usize = 64;

pub(super) const ROWS: usize = 0;
pub(super) const COLUMNS: usize = 1;
pub(super) const SPAN: usize = 2;
pub(super) const PARTIALS: usize = 3;
pub(super) const COUNTER: usize = 4;
const DIVISORS: usize = 5;

/// The size of an axis that is not the first of the rows' or the columns'. Its inverse follows.
pub(super) fn divisor(nest: &Nest, axis: usize) -> usize {
    DIVISORS + 2 * (axis - 1 - usize::from(axis > nest.ranks[0]))
}

/// An operand's start, which its strides follow. The scalars follow the last operand.
pub(super) fn place(nest: &Nest, operand: usize) -> usize {
    let axes = nest.ranks[0] + nest.ranks[1];
    DIVISORS + 2 * (axes - 2) + operand * (1 + axes)
}

/// How many words its kernel takes.
pub fn word_count(nest: &Nest) -> usize {
    place(nest, nest.operands.len()) + nest.program.scalars
}

/// The shape of a launch. Threads that are neighbours in x take neighbours in memory.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Along x the blocks take different rows, and along y different spans of them.
    pub blocks: [usize; 2],
    /// The threads of each.
    pub threads: [usize; 2],
    /// The bytes that the splits of its folds need for their results.
    pub scratch: usize,
    span: usize,
}

impl Grid {
    /// The one for this call.
    pub fn of(call: &Call) -> Self {
        let (nest, [rows, columns]) = (&call.nest, call.extent());
        let enough = |items: usize, each| items.div_ceil(each).next_power_of_two();
        let folds = (nest.program.nodes.iter().zip(0..))
            .filter(|(_, id)| nest.fold_of(crate::Id(*id)).is_some())
            .count();
        let (threads, rows_in_block, turn) = if nest.is_across {
            let team = enough(columns, UNROLL).min(THREADS / enough(rows, LANES).min(WIDTH));
            ([THREADS / team, team], THREADS / team * LANES, team * UNROLL)
        } else {
            let most = if folds > 0 && columns <= MAX_RESIDENT { MAX_THREADS } else { THREADS };
            // A small map is quickest with the least to do in each thread.
            let is_small = folds == 0 && rows * columns <= COUNTERS * 32 * LANES;
            let each = if is_small { LANES } else { UNROLL * LANES };
            let team = enough(columns, each).min(most);
            let teams = (THREADS / team).clamp(1, rows.next_power_of_two());
            ([team, teams], teams, team * each)
        };
        let (across, turns) = (rows.div_ceil(rows_in_block), columns.div_ceil(turn));
        let splits = match folds {
            0 => turns.min(MAX_SPLITS),
            _ if across > COUNTERS => 1,
            _ => {
                (turns / MIN_TURNS).min(BLOCKS / across).max(turns / MAX_TURNS).clamp(1, MAX_SPLITS)
            }
        };
        let span = turns.div_ceil(splits) * turn;
        let splits = columns.div_ceil(span);
        let scratch = if splits > 1 { folds * splits * rows * 8 } else { 0 };
        Self { blocks: [across, splits], threads, scratch, span }
    }

    /// Whether a GPU can launch it.
    pub fn is_possible(&self) -> bool {
        i32::try_from(self.blocks[0]).is_ok() && self.span <= MAX_SPAN
    }

    /// The kernel's parameter. The [`COUNTERS`] are zero, and the kernel leaves them so.
    pub fn words(&self, call: &Call, scratch: u64, counters: u64) -> Vec<u64> {
        let [rows, columns] = call.extent();
        let mut words = Vec::with_capacity(word_count(&call.nest));
        words.extend([rows as u64, columns as u64, self.span as u64, scratch, counters]);
        let (rows, columns) = call.dims.split_at(call.nest.ranks[0]);
        for &size in rows[1..].iter().chain(&columns[1..]) {
            words.extend([size as u64, u64::MAX / size as u64]);
        }
        for place in &call.places {
            words.push(place.start);
            words.extend(place.strides.iter().map(|it| it.cast_unsigned()));
        }
        words.extend(&call.scalars);
        words
    }
}
