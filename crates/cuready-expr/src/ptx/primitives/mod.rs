//! The kernels that are no [loop nest](crate::LoopNest), because their threads must work together
//! or follow the data: sorts, scans and the like.
//!
//! Each file describes a piece of work on contiguous memory, gives the [`Launch`]es that do it, and
//! writes their kernels. No kernel holds a size, so each is compiled once for each type.

pub mod accumulate;
pub mod compact;
pub mod convolution;
pub mod fourier;
pub mod matrices;
mod number;
mod order;
pub mod scan;
pub mod search;
pub mod sort;

use super::KERNEL;
use super::code::{Code, Generation, Register};
use super::pointer::Pointer;
use super::warp::WARP;
use crate::DType::{self, I64, U32};
use crate::maths::Real;
use crate::{Fold, ptx};

/// The threads in each block, unless a launch says otherwise.
const THREADS: usize = 256;
const WARPS: usize = THREADS / WARP;
/// The words in every kernel's parameter.
const WORDS: usize = 16;

/// The key by which a kernel is written and cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Kernel {
    Sort(sort::Step, DType),
    Search(DType),
    Scan(scan::Form, Fold, [DType; 2]),
    Compact(compact::Output),
    Accumulate(accumulate::Form),
    Fourier(usize, DType),
    Matrices(matrices::Step, DType),
    Convolution,
}

/// A kernel with its sizes and its parameter.
#[derive(Clone, Debug)]
pub struct Launch {
    /// What is run.
    pub kernel: Kernel,
    /// The number of blocks.
    pub blocks: usize,
    /// The number of threads in each.
    pub threads: usize,
    /// The kernel's parameter.
    pub words: [u64; WORDS],
}

impl Kernel {
    /// The PTX module, whose one kernel is called [`ptx::KERNEL`].
    pub fn text(self, generation: Generation) -> String {
        let code = Code::new(generation);
        match self {
            Self::Sort(step, dtype) => sort::write(&code, step, dtype),
            Self::Search(dtype) => search::write(&code, dtype),
            Self::Scan(form, fold, types) => scan::write(&code, form, fold, types),
            Self::Compact(output) => compact::write(&code, output),
            Self::Accumulate(form) => accumulate::write(&code, form),
            Self::Fourier(radix, dtype) => fourier::write(&code, radix, dtype),
            Self::Matrices(step, dtype) => matrices::write(&code, step, dtype),
            Self::Convolution => convolution::write(&code),
        }
        let bounds = format!(".maxntid {THREADS}, 1, 1\n.minnctapersm {}", self.resident_blocks());
        generation.header().to_owned() + &code.entry(KERNEL, WORDS, &bounds)
    }

    /// How many blocks must fit on a multiprocessor, which limits each thread's registers.
    fn resident_blocks(self) -> usize {
        match self {
            Self::Sort(..) => 3,
            Self::Scan(..) | Self::Search(_) | Self::Compact(_) | Self::Accumulate(_) => 4,
            Self::Fourier(..) | Self::Matrices(..) | Self::Convolution => 2,
        }
    }

    fn on_blocks(self, blocks: usize, given: &[u64]) -> Launch {
        let mut words = [0; WORDS];
        words[..given.len()].copy_from_slice(given);
        Launch { kernel: self, blocks, threads: THREADS, words }
    }

    /// A launch with at least `count` threads, each of which finds its work with [`thread_in_grid`].
    fn on_threads(self, count: usize, words: &[u64]) -> Launch {
        self.on_blocks(count.div_ceil(THREADS), words)
    }
}

fn thread_in_grid(code: &Code) -> Register<'_> {
    code.block().to(I64) * THREADS + code.thread()
}

/// Numbers the blocks in the order in which they start, with a counter that begins at zero. A block
/// may then wait for one with a lower number, which is sure to be running. The threads meet at a
/// barrier here.
fn take_ticket<'a>(code: &'a Code, counter: Pointer<'a>) -> Register<'a> {
    let (ticket, is_first) = (code.shared(U32, 1), code.thread().eq(0));
    ticket.store_if(is_first, counter.fetch_add_if(is_first, code.constant(U32, 1)));
    code.barrier();
    ticket.load()
}

fn join<'a>(fold: Fold, a: Register<'a>, b: Register<'a>) -> Register<'a> {
    ptx::operations::binary(fold.op(), a, b)
}

/// Turns each lane's running totals into the warp's. Neighbouring runs of 1, 2, 4 and more lanes are
/// joined, which is Sklansky's order. In it, rounding never makes a sum of positive values fall.
fn scan_warp(fold: Fold, values: &mut [Register]) {
    let lane = values[0].code.lane();
    for run in (0..WARP.ilog2()).map(|level| 1usize << level) {
        let before = values[values.len() - 1].in_lane((lane & (WARP - 2 * run)) + (run - 1));
        let is_second = (lane & run).gt(0);
        for value in &mut *values {
            *value = value.unless(is_second, join(fold, before, *value));
        }
    }
}

/// Turns each thread's running totals into the block's, and returns the last of all. `totals` has
/// room for a value from each warp. The threads meet at a barrier here.
fn scan_block<'a>(fold: Fold, values: &mut [Register<'a>], totals: Pointer<'a>) -> Register<'a> {
    let (code, dtype) = (values[0].code, values[0].dtype);
    let (warp, totals) = (code.thread() / WARP, totals.of(dtype));
    scan_warp(fold, values);
    totals.at(warp).store_if(code.lane().eq(WARP - 1), values[values.len() - 1]);
    code.barrier();
    let mut total = totals.load();
    let mut before = total;
    for next in 1..WARPS {
        before = before.unless(warp.eq(next), total);
        total = join(fold, total, totals.plus(next).load());
    }
    let is_later = warp.gt(0);
    values.iter_mut().for_each(|value| *value = value.unless(is_later, join(fold, before, *value)));
    total
}
