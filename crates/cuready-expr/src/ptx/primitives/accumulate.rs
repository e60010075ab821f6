//! Folds values into the entries of a table that an array of positions names, as in a histogram.

use super::{Kernel, Launch, THREADS, join, thread_in_grid};
use crate::DType::{self, F64, I32, I64, U32, U64};
use crate::Fold;
use crate::maths::Real;
use crate::ptx::code::{Code, Generation, Register};
use crate::ptx::pointer::Pointer;

/// The bytes of shared memory in which each block can keep a table of its own. Atomic operations
/// there are much quicker when many threads name the same entry.
const PRIVATE_BYTES: usize = 32 << 10;
const UNROLL: usize = 8;
/// This many blocks fill the largest GPUs once.
const BLOCKS: usize = 768;

/// The key of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    /// How a value is joined with an entry.
    pub fold: Fold,
    /// The type of the table and of the values, which is one that operations work in.
    pub dtype: DType,
    /// The type of the positions, which is an integer.
    pub position: DType,
    /// Whether there are no values, and each position adds 1 to a table of `I64`.
    pub is_counting: bool,
    /// Whether each block first folds into a table of its own.
    pub is_private: bool,
}

impl Form {
    /// The type of the entries of a block's own table.
    fn private_type(self) -> DType {
        if self.is_counting { I32 } else { self.dtype }
    }
}

/// The work. A position outside the table is skipped.
#[derive(Clone, Copy, Debug)]
pub struct Accumulation {
    /// How a value is joined with an entry.
    pub fold: Fold,
    /// The type of the table and the values, and that of the positions.
    pub types: [DType; 2],
    /// The table's address and its length.
    pub table: (u64, usize),
    /// The positions' address and their number, which is not zero.
    pub positions: (u64, usize),
    /// The values' address, or `None` to count the positions.
    pub values: Option<u64>,
}

impl Accumulation {
    /// The kernel that does it.
    pub fn launch(&self) -> Launch {
        let (Self { fold, types: [dtype, position], .. }, (table, len), (positions, count)) =
            (*self, self.table, self.positions);
        let mut form =
            Form { fold, dtype, position, is_counting: self.values.is_none(), is_private: false };
        form.is_private = len * form.private_type().size() <= PRIVATE_BYTES && dtype != U64;
        let blocks = count.div_ceil(THREADS * UNROLL).min(BLOCKS);
        let words =
            [table, len as u64, positions, count as u64, self.values.unwrap_or(0), blocks as u64];
        Kernel::Accumulate(form).on_blocks(blocks, &words)
    }
}

fn fold_into<'a>(fold: Fold, entry: Pointer<'a>, condition: Register<'a>, value: Register<'a>) {
    let code = value.code;
    if fold == Fold::Sum && (entry.dtype != F64 || code.generation == Generation::Volta) {
        entry.add_if(condition, value);
    } else {
        code.when(condition, || entry.update(|old| join(fold, old, value)));
    }
}

pub(super) fn write(code: &Code, form: Form) {
    let ([table, len, positions, count, values, blocks], Form { fold, dtype, .. }) =
        (code.words(), form);
    let (table, own_type) = (table.global(dtype), form.private_type());
    let private = form.is_private.then(|| code.shared(own_type, PRIVATE_BYTES / own_type.size()));
    let neutral = || code.constant(own_type, fold.neutral(own_type));
    let entries = (code.thread(), len.to(U32));
    if let Some(private) = private {
        code.count(entries, THREADS, |entry| private.at(entry).store(neutral()));
        code.barrier();
    }
    let (target, threads) = (private.unwrap_or(table), blocks * THREADS);
    code.count((thread_in_grid(code), count), threads * UNROLL, |first| {
        let load = |step| {
            let at = first + threads * step;
            let exists = at.lt(count);
            let value = match form.is_counting {
                true => code.constant(target.dtype, 1),
                false => values.global(dtype).at(at).load_if(exists),
            };
            (exists, positions.global(form.position).at(at).load_if(exists), value)
        };
        for (exists, position, value) in Vec::from_iter((0..UNROLL).map(load)) {
            let position = position.to(I64);
            fold_into(fold, target.at(position), exists & position.to(U64).lt(len), value);
        }
    });
    if let Some(private) = private {
        code.barrier();
        code.count(entries, THREADS, |entry| {
            let total = private.at(entry).load();
            fold_into(fold, table.at(entry), !total.eq(neutral()), total.to(dtype));
        });
    }
}
