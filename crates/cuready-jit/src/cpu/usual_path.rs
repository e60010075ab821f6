//! A second form of a kernel, without the guards and the checks of indexes that a whole row of threads
//! passes. Those are most of a simple kernel's instructions.
//!
//! A test such as `i + 1 < n` changes its outcome at most once along a row. So if it has its usual
//! outcome for a block's first and last thread, it has that for all between.

use cuready_expr::{Binary, Compare};

use crate::ir::{BlockId, Bounds, Exit, Id, Kernel, Op, Position};

/// A larger kernel would gain little, and take twice as long to compile.
const MAX_INSTRUCTIONS: usize = 600;
const DEPTH: usize = 12;

pub struct UsualPath {
    pub kernel: Kernel,
    /// The conditions that it leaves out, and the outcome that each must have.
    pub assumed: Vec<(Id, bool)>,
}

impl UsualPath {
    /// It is for the rows along this axis. There is none if nothing can be left out.
    pub fn of(original: &Kernel, axis: usize) -> Option<Self> {
        if original.ops().count() > MAX_INSTRUCTIONS {
            return None;
        }
        let (mut kernel, mut assumed) = (original.clone(), Vec::new());
        let work_after = |block: BlockId| {
            let later = original
                .reachable_from(block)
                .into_iter()
                .map(|block| original.blocks[block].instructions.len());
            (!original.blocks[block].is_rare).then(|| later.sum::<usize>())
        };
        for block in 0..kernel.blocks.len() {
            if let Exit::Branch(condition, [yes, no]) = kernel.blocks[block].exit
                && !kernel.blocks[block].is_rare
                && kernel.reachable_from(0).contains(&block)
                && changes_at_most_once(original, condition, axis)
            {
                let outcome = work_after(yes) >= work_after(no);
                kernel.blocks[block].exit = Exit::Jump(if outcome { yes } else { no }, Vec::new());
                assumed.push((condition, outcome));
            }
        }
        kernel.remove_unused();
        (!assumed.is_empty()).then_some(Self { kernel, assumed })
    }
}

fn changes_at_most_once(kernel: &Kernel, condition: Id, axis: usize) -> bool {
    let (Op::Compare(op), &[a, b]) = (kernel[condition].op, &kernel[condition].operands[..]) else {
        return false;
    };
    // An index is checked as an unsigned number. It changes twice, but is usually within its bounds,
    // and then is so everywhere between two places where it is.
    let is_check = op == Compare::Ge && kernel.blocks.iter().any(|block| {
        matches!(block.exit, Exit::Branch(tested, [outside, _]) if tested == condition && kernel.blocks[outside].is_rare)
    });
    let index = if is_check && kernel[a].op == Op::Cast { kernel[a].operands[0] } else { a };
    match [index, b].map(|id| degree(kernel, id, axis, DEPTH)) {
        [Some(0), Some(0)] => true,
        [Some(_), Some(0)] | [Some(0), Some(_)] => !matches!(op, Compare::Eq | Compare::Ne),
        _ => false,
    }
}

/// 0 if an integer is the same along a row, and 1 if it changes by equal steps. It must depend on
/// nothing but the arguments and the thread's position.
fn degree(kernel: &Kernel, id: Id, axis: usize, depth: usize) -> Option<usize> {
    let (instruction, depth) = (&kernel[id], depth.checked_sub(1)?);
    let of = |place: usize| degree(kernel, instruction.operands[place], axis, depth);
    let bounds = |place: usize| kernel[instruction.operands[place]].bounds;
    let (degree, exact) = match instruction.op {
        _ if !instruction.dtype.is_integer() => return None,
        Op::Position(of, along) => {
            return Some(usize::from(of == Position::Thread && along == axis));
        }
        Op::Constant(_) | Op::Word(_) => return Some(0),
        Op::Cast => (of(0)?, Some(bounds(0))),
        Op::Binary(op @ (Binary::Add | Binary::Sub)) => {
            (of(0)?.max(of(1)?), Bounds::after(op, bounds(0), bounds(1)))
        }
        Op::Binary(Binary::Mul) => {
            (of(0)? + of(1)?, Bounds::after(Binary::Mul, bounds(0), bounds(1)))
        }
        _ => return None,
    };
    let never_wraps = exact.is_some_and(|exact| exact.fits(instruction.dtype));
    (degree == 0 || degree == 1 && never_wraps).then_some(degree)
}
