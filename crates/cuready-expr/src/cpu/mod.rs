//! Evaluates a program on one thread, a block of rows at a time. A block's intermediate values stay
//! in the first-level cache, so memory is read once, as in a fused kernel.

mod interpreter;
mod loops;
mod number;

pub use self::interpreter::{BLOCK, Interpreter};
pub use self::loops::{
    binary, cast, compare, fill, fold, fold_runs, gather, select, sum_products,
    sum_runs_of_products, unary,
};
pub(crate) use self::number::{CpuFloat, Integer, to_f16};
use crate::fold::{ACCUMULATORS, total_type};
use crate::{Fold, Fused, TILE, cut};

/// Roughly how many bytes [`map`] and [`reduce`] allocate. Each output has a register of its own.
pub fn working_size(fused: &Fused, rows: usize) -> usize {
    let program = &fused.program;
    (program.outputs.len() * rows.min(BLOCK) + 4 * program.nodes.len()) * size_of::<u64>()
}

/// Computes the program's outputs. Every slice holds `rows` values, and is aligned for their type.
pub fn map(fused: &Fused, rows: usize, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
    let mut interpreter = Interpreter::new(&fused.program, &fused.scalars, rows, |_| true);
    for block in cut(0..rows, BLOCK) {
        interpreter.run(inputs, block.clone());
        for (&id, output) in fused.program.outputs.iter().zip(&mut *outputs) {
            let size = fused.program.dtype(id).size();
            output[block.start * size..block.end * size]
                .copy_from_slice(interpreter.value(inputs, id));
        }
    }
}

/// Reduces each output of the program with the fold at the same index. The result has the bits of
/// each fold's total for the first tile, then those for the second tile, and so on.
pub fn reduce(fused: &Fused, folds: &[Fold], rows: usize, inputs: &[&[u8]]) -> Vec<u64> {
    let program = &fused.program;
    let outputs = || folds.iter().zip(&program.outputs).map(|(&f, &id)| (f, id, program.dtype(id)));
    let mut interpreter = Interpreter::new(&fused.program, &fused.scalars, rows, |_| true);
    let mut accumulators = vec![[0; ACCUMULATORS]; folds.len()];
    let mut results = Vec::with_capacity(rows.div_ceil(TILE) * folds.len());
    for tile in cut(0..rows, TILE) {
        for ((fold, _, dtype), accumulators) in outputs().zip(&mut accumulators) {
            accumulators.fill(fold.neutral(total_type(dtype)));
        }
        for block in cut(tile, BLOCK) {
            interpreter.run(inputs, block);
            for ((fold, id, dtype), accumulators) in outputs().zip(&mut accumulators) {
                loops::fold(fold, dtype, interpreter.value(inputs, id), accumulators);
            }
        }
        let combined = outputs().zip(&mut accumulators);
        results
            .extend(combined.map(|((fold, _, dtype), totals)| loops::combine(fold, dtype, totals)));
    }
    results
}
