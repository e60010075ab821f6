//! The instructions by which the 32 threads of a warp exchange values. All 32 must reach each one.

use super::code::{Code, Generation, Register, emit, put};
use crate::DType::{U32, U64};

/// The threads in a warp.
pub const WARP: usize = 32;

impl Code {
    /// The thread's index in its block, along x.
    pub fn thread(&self) -> Register<'_> {
        emit!(self, U32, "mov.u32"; "%tid.x")
    }

    /// The block's index in the grid, along x.
    pub fn block(&self) -> Register<'_> {
        emit!(self, U32, "mov.u32"; "%ctaid.x")
    }

    /// The thread's index in its warp, which is its lane.
    pub fn lane(&self) -> Register<'_> {
        self.thread() & (WARP - 1)
    }

    /// A bit for each lane before this thread's.
    pub fn earlier_lanes(&self) -> Register<'_> {
        (self.constant(U32, 1) << self.lane()) - 1
    }

    /// What a warp instruction needs after its name and after its operands.
    fn synchronising(&self) -> (&'static str, &'static str) {
        match self.generation {
            Generation::Kepler => ("", ""),
            Generation::Volta => (".sync", ", 0xffffffff"),
        }
    }
}

impl Register<'_> {
    /// A bit for each lane in which this predicate holds.
    pub fn ballot(self) -> Self {
        let ((sync, lanes), votes) = (self.code.synchronising(), self.code.register(U32));
        put!(self.code, "vote{sync}.ballot.b32 {votes}, {self}{lanes};");
        votes
    }

    /// The value that this register has in another lane.
    pub fn in_lane(self, lane: Self) -> Self {
        let (code, (sync, lanes)) = (self.code, self.code.synchronising());
        if self.dtype.size() == 8 {
            let [low, high] = self.halves().map(|half| half.in_lane(lane));
            return emit!(code, self.dtype, "mov.b64"; "{{{low}, {high}}}");
        }
        let value = code.register(self.dtype);
        put!(code, "shfl{sync}.idx.b32 {value}, {self}, {lane}, 31{lanes};");
        value
    }

    /// The low and the high 32 bits of a wide register.
    pub fn halves(self) -> [Self; 2] {
        let word = self.reinterpreted(U64);
        [word.to(U32), (word >> 32).to(U32)]
    }

    /// The number of bits that are set.
    pub fn count_ones(self) -> Self {
        emit!(self.code, U32, "popc.b32"; "{self}")
    }

    /// The index of the highest bit that is set.
    pub fn highest_bit(self) -> Self {
        emit!(self.code, U32, "bfind.u32"; "{self}")
    }
}
