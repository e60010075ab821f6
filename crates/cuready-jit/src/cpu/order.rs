//! Chooses the order of the threads of a kernel that never waits. A GPU wants a block's threads to
//! touch a compact tile, but a core wants one long run of memory.

use cuready_expr::Binary::{Add, Mul, Sub};

use crate::ir::{Id, Kernel, Op, Position, Space};

/// How many operations back from an address a thread's position is looked for.
const DEPTH: usize = 12;

/// The axis along which neighbouring threads most often touch neighbouring items.
pub fn fastest_axis(kernel: &Kernel) -> usize {
    let mut votes = [0; 3];
    for &id in kernel.blocks.iter().flat_map(|block| &block.instructions) {
        if let Op::Load(Space::Global) | Op::Store(Space::Global) = kernel[id].op {
            vote(kernel, kernel[id].operands[0], DEPTH, &mut votes);
        }
    }
    (0..3).rev().max_by_key(|&axis| votes[axis]).unwrap_or(0)
}

/// Counts the positions that are part of a sum, and that no stride multiplies.
fn vote(kernel: &Kernel, id: Id, depth: usize, votes: &mut [usize; 3]) {
    let operands = &kernel[id].operands;
    match kernel[id].op {
        Op::Position(Position::Thread, axis) => votes[axis] += 1,
        Op::Binary(Mul) if !matches!(kernel[operands[1]].op, Op::Constant(..=16)) => {}
        Op::Cast | Op::Binary(Add | Sub | Mul) if depth > 0 => {
            operands.iter().for_each(|&operand| vote(kernel, operand, depth - 1, votes));
        }
        _ => {}
    }
}
