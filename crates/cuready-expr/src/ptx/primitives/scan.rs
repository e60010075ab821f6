//! Running sums and products along one axis, each in a single pass over memory.

use super::{
    Kernel, Launch, THREADS, WARPS, join, scan_block, scan_warp, take_ticket, thread_in_grid,
};
use crate::DType::{self, Bool, I32, I64, U8, U32, U64};
use crate::Fold;
use crate::maths::Real;
use crate::ptx::code::{Code, Register, put};
use crate::ptx::pointer::Pointer;
use crate::ptx::warp::WARP;

/// The values that a thread of a tile holds. It is odd so that the threads' runs start in different
/// banks of shared memory.
const ITEMS: usize = 15;
const TILE: usize = THREADS * ITEMS;
/// How many loads a thread starts before it uses the first, where it walks along a line.
const UNROLL: usize = 8;
/// The flags beside each half of a tile's published total. The first says that the total is the
/// tile's own, and the second that it includes all the tiles before.
const IS_OWN: usize = 1 << 32;
const IS_RUNNING: usize = 2 << 32;

/// Who takes a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One thread.
    Thread,
    /// One warp.
    Warp,
    /// A block for each of its tiles.
    Tiles,
}

/// A scan along the middle of three axes.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    /// A sum or a product.
    pub fold: Fold,
    /// The values' type, and that of the result: `I64`, `F32` or `F64`. The first is the same or an
    /// integer.
    pub types: [DType; 2],
    /// The sizes of the axes. None is zero.
    pub sizes: [usize; 3],
}

impl Scan {
    /// Whether lines that lie across memory are too few and too long for a thread each. The caller
    /// should then transpose them.
    pub fn needs_contiguous_lines(&self) -> bool {
        let [before, len, after] = self.sizes;
        after > 1 && len > 256 && before * after < 16384
    }

    fn form(&self) -> Form {
        match self.sizes {
            [_, len, after] if len <= 16 || after > 1 => Form::Thread,
            [_, len, _] if len <= TILE / 2 => Form::Warp,
            _ => Form::Tiles,
        }
    }

    /// The bytes of zeros that the kernel needs.
    pub fn zeros_size(&self) -> usize {
        let [rows, len, _] = self.sizes;
        if self.form() == Form::Tiles { 16 * (1 + rows * len.div_ceil(TILE)) } else { 0 }
    }

    /// The kernel that does it, given the addresses of the values, the result and the zeros.
    pub fn launch(&self, input: u64, out: u64, zeros: u64) -> Launch {
        let ([before, len, after], kernel) =
            (self.sizes, Kernel::Scan(self.form(), self.fold, self.types));
        let words = [input, out, (before * after) as u64, len as u64, after as u64, zeros];
        match self.form() {
            Form::Thread => kernel.on_threads(before * after, &words),
            Form::Warp => kernel.on_threads(before * WARP, &words),
            Form::Tiles => kernel.on_blocks(before * len.div_ceil(TILE), &words),
        }
    }
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    code: &'a Code,
    fold: Fold,
    input: Pointer<'a>,
    out: Pointer<'a>,
    is_boolean: bool,
    lines: Register<'a>,
    len: Register<'a>,
}

pub(super) fn write(code: &Code, form: Form, fold: Fold, [from, to]: [DType; 2]) {
    let ([input, out, lines, len, after, zeros], is_boolean) = (code.words(), from == Bool);
    let (input, out) = (input.global(if is_boolean { U8 } else { from }), out.global(to));
    let writer = Writer { code, fold, input, out, is_boolean, lines, len };
    match form {
        Form::Thread => writer.by_threads(after),
        Form::Warp => writer.by_warps(),
        Form::Tiles => writer.by_tiles(zeros.global(U64)),
    }
}

impl<'a> Writer<'a> {
    fn neutral(self) -> Register<'a> {
        self.code.constant(self.out.dtype, self.fold.neutral(self.out.dtype))
    }

    /// Loads a value in the result's type, or gives the neutral one if it does not exist.
    fn load(self, from: Pointer<'a>, exists: Register<'a>) -> Register<'a> {
        let value = from.load_if(exists);
        let value = if self.is_boolean { value.to(Bool) } else { value };
        self.neutral().unless(exists, value.to(self.out.dtype))
    }

    fn by_threads(self, after: Register<'a>) {
        let (code, line) = (self.code, thread_in_grid(self.code));
        code.leave_if(self.lines.le(line));
        let (start, total) = (line / after * self.len * after + line % after, self.neutral());
        code.count((code.constant(I64, 0), self.len), UNROLL, |first| {
            let places = (0..UNROLL)
                .map(|step| (start + (first + step) * after, (first + step).lt(self.len)));
            let loaded =
                places.map(|(at, exists)| (at, exists, self.load(self.input.at(at), exists)));
            for (at, exists, value) in Vec::from_iter(loaded) {
                total.assign(join(self.fold, total, value));
                self.out.at(at).store_if(exists, total);
            }
        });
    }

    fn by_warps(self) {
        let (code, line) = (self.code, thread_in_grid(self.code) >> WARP.ilog2() as usize);
        code.leave_if(self.lines.le(line));
        let (total, last) = (self.neutral(), code.constant(U32, WARP as u64 - 1));
        code.count((code.constant(I64, 0), self.len), UNROLL * WARP, |first| {
            let (at, left) =
                (line * self.len + first + code.lane(), (self.len - first - code.lane()).to(I32));
            let (from, to, exists) =
                (self.input.at(at), self.out.at(at), |step| left.gt(step * WARP));
            let loaded = Vec::from_iter(
                (0..UNROLL).map(|step| self.load(from.plus(step * WARP), exists(step))),
            );
            for (step, value) in loaded.into_iter().enumerate() {
                let mut running = [value];
                scan_warp(self.fold, &mut running);
                to.plus(step * WARP).store_if(exists(step), join(self.fold, total, running[0]));
                total.assign(join(self.fold, total, running[0].in_lane(last)));
            }
        });
    }

    /// Each block scans its tile, publishes the total, and looks back at those of the tiles before.
    /// This is the "decoupled look-back" of Merrill and Garland.
    fn by_tiles(self, zeros: Pointer<'a>) {
        let (Self { code, fold, .. }, thread) = (self, self.code.thread());
        let (ticket, tiles) = (take_ticket(code, zeros.of(U32)), (self.len + (TILE - 1)) / TILE);
        let (number, status) = (ticket % tiles, zeros.plus(2).at(ticket.to(I64) * 2).volatile());
        let start = number.to(I64) * TILE;
        let (at, left) = (
            (ticket / tiles).to(I64) * self.len + start + thread,
            (self.len - start).min(TILE).to(U32),
        );
        let (from, exists) = (self.input.at(at), |item| (thread + item * THREADS).lt(left));
        let (tile, totals) = (code.shared(self.out.dtype, TILE), code.shared(U64, WARPS));
        let (spread, own) = (tile.at(thread), tile.at(thread * ITEMS));
        let loaded = Vec::from_iter(
            (0..ITEMS).map(|item| self.load(from.plus(item * THREADS), exists(item))),
        );
        loaded
            .iter()
            .enumerate()
            .for_each(|(item, &value)| spread.plus(item * THREADS).store(value));
        code.barrier();
        let mut running = vec![own.load()];
        (1..ITEMS)
            .for_each(|item| running.push(join(fold, running[item - 1], own.plus(item).load())));
        let total = scan_block(fold, &mut running, totals);
        let flag = code.constant(U64, IS_OWN as u64).unless(number.eq(0), IS_RUNNING);
        code.when(thread.eq(0), || publish(status, total, flag));
        running.iter().enumerate().for_each(|(item, &value)| own.plus(item).store(value));

        let before = code.shared(self.out.dtype, 1);
        before.store_if(thread.eq(0), self.neutral());
        code.when(number.gt(0), || {
            self.look_back(status, number, |earlier| {
                publish(status, join(fold, earlier, total), flag.operand(IS_RUNNING));
                before.store(earlier);
            });
        });
        code.barrier();
        let (before, to) = (before.load(), self.out.at(at));
        for item in 0..ITEMS {
            let value = join(fold, before, spread.plus(item * THREADS).load());
            to.plus(item * THREADS).store_if(exists(item), value);
        }
    }

    /// Finds the total of all the earlier tiles, and has the first thread pass it to `finish`.
    ///
    /// Each thread reads one tile, until some tile has a running total. From there the later tiles'
    /// totals are joined from first to last. So the rounding does not depend on which tile that was.
    fn look_back(
        self,
        status: Pointer<'a>,
        number: Register<'a>,
        finish: impl FnOnce(Register<'a>),
    ) {
        let (code, thread, dtype) = (self.code, self.code.thread(), self.out.dtype);
        let (seen, distances) = (code.shared(dtype, THREADS), code.shared(U32, WARPS));
        let earlier = status.at(-(thread + 1).min(number).to(I32) * 2);
        let nearest = code.constant(U32, THREADS as u64);
        code.repeat(
            || nearest.eq(THREADS),
            || {
                let (value, flag) = wait_for_total(earlier, dtype);
                let votes = flag.eq(IS_RUNNING).ballot();
                let first = (votes & (!votes + 1)).highest_bit() + thread;
                code.barrier();
                seen.at(thread).store(value);
                distances
                    .at(thread / WARP)
                    .store_if(code.lane().eq(0), first.unless(votes.eq(0), THREADS));
                code.barrier();
                (0..WARPS)
                    .for_each(|warp| nearest.assign(nearest.min(distances.plus(warp).load())));
            },
        );
        code.when(thread.eq(0), || {
            let (total, group) = (self.neutral(), (nearest / UNROLL * UNROLL).to(I32));
            code.repeat(
                || group.operand(0).le(group),
                || {
                    let values =
                        Vec::from_iter((0..UNROLL).map(|step| seen.at(group).plus(step).load()));
                    for (step, &value) in values.iter().enumerate().rev() {
                        let term = self.neutral().unless((group + step).le(nearest), value);
                        total.assign(join(self.fold, total, term));
                    }
                    group.assign(group - UNROLL);
                },
            );
            finish(total);
        });
    }
}

/// Stores a total as two words that each have a flag, since only one word is written atomically.
fn publish<'a>(status: Pointer<'a>, total: Register<'a>, flag: Register<'a>) {
    let halves = total.reinterpreted(total.dtype.bits_type()).to(U64).halves();
    status.store_vector(&halves.map(|half| flag | half));
}

/// Waits until a tile has published a total, and returns it with its flag.
fn wait_for_total(status: Pointer<'_>, dtype: DType) -> (Register<'_>, Register<'_>) {
    let code = status.code();
    let again = code.label();
    put!(code, "{again}:");
    let [low, high] = status.load_vector();
    let [flag, other_flag] = [low, high].map(|word| word & (IS_OWN | IS_RUNNING));
    put!(code, "@{} bra {again};", flag.eq(0) | !flag.eq(other_flag));
    (((low ^ flag) | (high << 32)).to(dtype.bits_type()).reinterpreted(dtype), flag)
}
