//! Orders one tile of values by a digit of eight bits, within a block.
//!
//! Each warp holds a run of the tile, and its lanes take the run's values in turn. When the digits
//! are counted, each thread looks after the digit that is its index.

use super::super::order::{key, key_type};
use super::super::{THREADS, WARPS, scan_block};
use crate::DType::{self, I32, U32};
use crate::Fold;
use crate::maths::Real;
use crate::ptx::code::{Code, Register};
use crate::ptx::pointer::Pointer;
use crate::ptx::warp::WARP;

pub const DIGITS: usize = THREADS;
/// The values that each thread holds.
pub const ITEMS: usize = 16;
pub const TILE: usize = THREADS * ITEMS;

/// The digit of a value's key that starts at bit `shift`. `flip` is all ones to reverse the order.
pub fn digit<'a>(
    bits: Register<'a>,
    dtype: DType,
    flip: Register<'a>,
    shift: Register<'a>,
) -> Register<'a> {
    ((key(bits, dtype) >> shift).to(U32) ^ flip) & (DIGITS - 1)
}

pub struct Tile<'a> {
    code: &'a Code,
    /// How many of the tile's places hold a value.
    pub len: Register<'a>,
    /// The place of the thread's first value. Each later one is a warp's width further on.
    pub first: Register<'a>,
    /// For each warp and then each digit, a count and later a place.
    counts: Pointer<'a>,
    totals: Pointer<'a>,
    /// Room for the tile's values or their indexes, on their way from one thread to another.
    exchange: Pointer<'a>,
}

/// What one thread knows after ranking.
pub struct Ranks<'a> {
    /// For each of its values, the counter of its digit and how many equal digits precede it in the warp.
    in_warp: Vec<(Pointer<'a>, Register<'a>)>,
    /// For each warp, how many of the earlier warps' values have the thread's digit.
    before_warps: Vec<Register<'a>>,
    /// How many of the tile's values have the thread's digit.
    pub count: Register<'a>,
}

impl<'a> Tile<'a> {
    /// Declares the shared memory, with room for values of `dtype` and indexes of type `index`.
    pub fn new(code: &'a Code, len: Register<'a>, dtype: DType, index: DType) -> Self {
        let widest = if index.size() > dtype.size() { index } else { key_type(dtype) };
        Self {
            code,
            len: len.min(TILE).to(U32),
            first: code.thread() / WARP * (WARP * ITEMS) + code.lane(),
            counts: code.shared(U32, WARPS * DIGITS),
            totals: code.shared(DType::U64, WARPS),
            exchange: code.shared(widest, TILE),
        }
    }

    pub fn exists(&self, item: usize) -> Register<'a> {
        (self.first + item * WARP).lt(self.len)
    }

    /// Loads the thread's values, given where the tile starts.
    pub fn load(&self, start: Pointer<'a>) -> Vec<Register<'a>> {
        let own = start.at(self.first);
        (0..ITEMS).map(|item| own.plus(item * WARP).load_if(self.exists(item))).collect()
    }

    /// A bit for each lane that has the same digit as this one. One vote for each of the digit's
    /// bits is quicker than the instruction `match.any`, which loops over the distinct digits.
    fn peers(digit: Register<'a>) -> Register<'a> {
        let agree = |bit| {
            let is_set = (digit & (1usize << bit)).gt(0);
            let votes = is_set.ballot();
            (!votes).unless(is_set, votes)
        };
        (1..DIGITS.ilog2()).fold(agree(0), |peers, bit| peers & agree(bit))
    }

    /// Counts the digits. An empty place gets the last digit, and so stays at the end.
    pub fn rank(&self, digit_of: impl Fn(usize) -> Register<'a>) -> Ranks<'a> {
        let (code, of_digit) = (self.code, self.counts.at(self.code.thread()));
        (0..WARPS).for_each(|warp| of_digit.plus(warp * DIGITS).store(code.constant(U32, 0)));
        code.barrier();
        let (of_warp, earlier) =
            (self.counts.at(code.thread() / WARP * DIGITS), code.earlier_lanes());
        let in_warp = Vec::from_iter((0..ITEMS).map(|item| {
            let digit = digit_of(item).unless(!self.exists(item), DIGITS - 1);
            let (peers, counter) = (Self::peers(digit), of_warp.at(digit));
            let (leader, ahead) = (peers.highest_bit(), (peers & earlier).count_ones());
            let before = counter.fetch_add_if(code.lane().eq(leader), ahead + 1);
            (counter, before.in_lane(leader) + ahead)
        }));
        code.barrier();
        let mut count = code.constant(U32, 0);
        let add = |warp| {
            let next = count + of_digit.plus(warp * DIGITS).load();
            std::mem::replace(&mut count, next)
        };
        let before_warps = (0..WARPS).map(add).collect();
        Ranks { in_warp, before_warps, count }
    }

    /// The sum of the earlier threads' numbers. The threads meet at a barrier here.
    pub fn sum_before(&self, own: Register<'a>) -> Register<'a> {
        let mut running = [own.to(if own.dtype.size() == 8 { DType::I64 } else { I32 })];
        scan_block(Fold::Sum, &mut running, self.totals);
        running[0].to(own.dtype) - own
    }

    /// The place in the ordered tile of each of the thread's values, and that of the first value
    /// with the thread's digit.
    pub fn places(&self, ranks: &Ranks<'a>) -> (Vec<Register<'a>>, Register<'a>) {
        let (start, of_digit) = (self.sum_before(ranks.count), self.counts.at(self.code.thread()));
        for (warp, &before) in ranks.before_warps.iter().enumerate() {
            of_digit.plus(warp * DIGITS).store(start + before);
        }
        self.code.barrier();
        (ranks.in_warp.iter().map(|&(counter, rank)| counter.load() + rank).collect(), start)
    }

    /// Stores values at their places in shared memory, and returns where the first place is.
    pub fn send(&self, values: &[Register<'a>], places: &[Register<'a>]) -> Pointer<'a> {
        let exchange = self.exchange.of(values[0].dtype);
        values.iter().zip(places).for_each(|(&value, &place)| exchange.at(place).store(value));
        exchange
    }
}
