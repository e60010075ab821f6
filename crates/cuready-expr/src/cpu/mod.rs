//! Evaluates a program on one thread, a block of rows at a time. A block's intermediate values stay
//! in the first-level cache, so memory is read once, as in a fused kernel.

mod loops;
mod machine;
mod number;

pub use self::loops::{cast, fold, fold_runs};
pub use self::machine::{BLOCK, Machine};
pub(crate) use self::number::{Integer, Lane};
use crate::fold::{STRANDS, total_type};
use crate::{Fold, Fused, TILE, cut};

/// About how many bytes [`map`] and [`reduce`] work in. Each output keeps a register of its own.
pub fn working_size(fused: &Fused, rows: usize) -> usize {
    let program = &fused.program;
    (program.outputs.len() * rows.min(BLOCK) + 4 * program.nodes.len()) * size_of::<u64>()
}

/// Fills the outputs. Every slice holds `rows` values, and is aligned for them.
pub fn map(fused: &Fused, rows: usize, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
    let mut machine = Machine::new(&fused.program, &fused.scalars, rows);
    for block in cut(0..rows, BLOCK) {
        machine.run(inputs, block.clone());
        for (&id, output) in fused.program.outputs.iter().zip(&mut *outputs) {
            let size = fused.program.dtype(id).size();
            output[block.start * size..block.end * size].copy_from_slice(machine.value(inputs, id));
        }
    }
}

/// Folds each output in its own way. For each tile in turn, gives the bits of each result.
pub fn reduce(fused: &Fused, folds: &[Fold], rows: usize, inputs: &[&[u8]]) -> Vec<u64> {
    let program = &fused.program;
    let outputs = || folds.iter().zip(&program.outputs).map(|(&f, &id)| (f, id, program.dtype(id)));
    let mut machine = Machine::new(&fused.program, &fused.scalars, rows);
    let mut strands = vec![[0; STRANDS]; folds.len()];
    let mut results = Vec::with_capacity(rows.div_ceil(TILE) * folds.len());
    for tile in cut(0..rows, TILE) {
        for ((fold, _, dtype), strands) in outputs().zip(&mut strands) {
            strands.fill(fold.neutral(total_type(dtype)));
        }
        for block in cut(tile, BLOCK) {
            machine.run(inputs, block);
            for ((fold, id, dtype), strands) in outputs().zip(&mut strands) {
                loops::fold(fold, dtype, machine.value(inputs, id), strands);
            }
        }
        let halved = outputs().zip(&mut strands);
        results.extend(halved.map(|((fold, _, dtype), it)| loops::halve(fold, dtype, it)));
    }
    results
}
