//! Keeps the values that a mask picks, in their order.
//!
//! The host must know how many there are before it can allocate the result. So one kernel counts
//! those in each run of the mask, the caller sums the counts, and a second kernel moves them.

use super::{Kernel, Launch, thread_in_grid};
use crate::DType::{self, I32, I64, U8, U32};
use crate::maths::Real;
use crate::ptx::code::Code;
use crate::ptx::warp::WARP;

const ITEMS: usize = 16;
/// The length of the run that each warp takes.
pub const RUN: usize = WARP * ITEMS;

/// What a kernel writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    /// For each run, the number of its picks, as an `I64`.
    Counts,
    /// The position of each pick, as an `I64`.
    Positions,
    /// The value at each pick, which has the bits of this unsigned type.
    Values(DType),
}

/// One of the two steps of a compaction.
#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    /// What is written.
    pub output: Output,
    /// The mask's address and its length, which is not zero.
    pub mask: (u64, usize),
    /// The address of the values, if they are the output.
    pub values: u64,
    /// The address of the running sum of the counts, unless they are the output.
    pub ends: u64,
    /// The address of the output.
    pub out: u64,
}

impl Compaction {
    /// The kernel that does it.
    pub fn launch(&self) -> Launch {
        let (mask, len) = self.mask;
        let words = [mask, len as u64, self.values, self.ends, self.out];
        Kernel::Compact(self.output).on_threads(len.div_ceil(RUN) * WARP, &words)
    }
}

pub(super) fn write(code: &Code, output: Output) {
    let [mask, len, values, ends, out] = code.words();
    let run = thread_in_grid(code) >> WARP.ilog2() as usize;
    code.leave_if(len.le(run * RUN));
    let first = run * RUN + code.lane();
    let (left, flags) = ((len - first).min(RUN).to(I32), mask.global(U8).at(first));
    let exists = |item| left.gt(item * WARP);
    let flags =
        Vec::from_iter((0..ITEMS).map(|item| flags.plus(item * WARP).load_if(exists(item))));
    let is_picked = |item: usize| flags[item].to(DType::Bool);
    let mut count = code.constant(U32, 0);
    let picks = match output {
        Output::Counts => {
            (0..ITEMS).for_each(|item| count = count + is_picked(item).ballot().count_ones());
            return out.global(I64).at(run).store_if(code.lane().eq(0), count.to(I64));
        }
        Output::Positions => Vec::from_iter((0..ITEMS).map(|item| first + item * WARP)),
        Output::Values(dtype) => {
            let from = values.global(dtype).at(first);
            (0..ITEMS).map(|item| from.plus(item * WARP).load_if(exists(item))).collect()
        }
    };
    let start = ends.global(I64).at(run - 1).load_if(run.gt(0));
    // The mask may have changed since it was counted, which must not lead to a stray write.
    let room = (ends.global(I64).at(run).load() - start).to(U32);
    let (to, earlier) = (out.global(picks[0].dtype).at(start), code.earlier_lanes());
    for (item, &pick) in picks.iter().enumerate() {
        let votes = is_picked(item).ballot();
        let place = count + (votes & earlier).count_ones();
        to.at(place).store_if(is_picked(item) & place.lt(room), pick);
        count = count + votes.count_ones();
    }
}
