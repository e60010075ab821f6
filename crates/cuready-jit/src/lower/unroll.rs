//! Unrolls loops over ranges, which the GPU's assembler does only by chance. It works on a loop that
//! has been compiled, so it changes no variable's type.
//!
//! Copies of the body are put before the loop, which always keeps the last round. The code after it
//! can therefore go on using the loop's own values.

use std::collections::HashMap;

use cuready_expr::{Binary, Compare};

use super::{Lowering, Target};
use crate::ir::{BlockId, Bounds, Exit, Id, Op};

/// A loop with a constant number of rounds is unrolled whole if they have no more instructions.
const WHOLE_LIMIT: usize = 1200;
/// On a GPU, any other loop of no more instructions gets [`COPIES`] rounds at a time, so that their
/// loads overlap.
const PART_LIMIT: usize = 100;
const COPIES: i64 = 4;

/// A loop that is left only at the end of a round.
pub struct CountedLoop {
    /// The block that jumps to the first round.
    pub entry: BlockId,
    pub top: BlockId,
    /// The two blocks that the end of a round branches to.
    pub again: BlockId,
    pub done: BlockId,
    /// The parameter of `top` that counts.
    pub counter: Id,
    pub range: [Id; 3],
}

impl Lowering<'_> {
    pub(super) fn unroll(&mut self, counted: &CountedLoop) {
        let kernel = &self.code.kernel;
        let mut body = kernel.reachable_from(counted.top);
        body.retain(|&block| block != counted.done);
        let Exit::Jump(_, arguments) = kernel.blocks[counted.entry].exit.clone() else { return };
        let ops: Vec<_> = body
            .iter()
            .flat_map(|&block| &kernel.blocks[block].instructions)
            .map(|&id| kernel[id].op)
            .collect();
        let goes_back = |(place, &block): (usize, &BlockId)| {
            kernel.blocks[block]
                .exit
                .targets()
                .iter()
                .any(|target| *target != counted.top && body[..=place].contains(target))
        };
        if ops.len() > WHOLE_LIMIT
            || ops.iter().any(|op| matches!(op, Op::Wait(..)))
            || body.iter().enumerate().any(goes_back)
        {
            return;
        }
        self.code.current = Some(counted.entry);
        let rounds = counted
            .range
            .iter()
            .all(|&id| self.code.bits_of(id).is_some())
            .then(|| self.range_length(counted.range));
        match rounds.and_then(|rounds| self.code.integer_of(rounds)) {
            Some(rounds) if rounds * ops.len() as i128 <= WHOLE_LIMIT as i128 => {
                let last = (1..rounds)
                    .fold(arguments, |arguments, _| self.copy_round(counted, &body, arguments));
                self.code.end(Exit::Jump(counted.top, last));
                for block in body {
                    let exit = &mut self.code.kernel.blocks[block].exit;
                    if exit.targets().contains(&counted.again) {
                        *exit = Exit::Jump(counted.done, Vec::new());
                    }
                }
            }
            _ if self.target != Target::Cpu
                && ops.len() <= PART_LIMIT
                && ops.iter().any(|op| matches!(op, Op::Load(_))) =>
            {
                self.add_loop_of_copies(counted, &body, arguments);
            }
            _ => {}
        }
        self.code.current = None;
    }

    /// Puts a loop of several rounds before the loop, which runs while more than those are left.
    fn add_loop_of_copies(&mut self, counted: &CountedLoop, body: &[BlockId], arguments: Vec<Id>) {
        let ([_, stop, step], code) = (counted.range, &mut self.code);
        if !code.bounds(step).is_within(Bounds::new(1, 1i64 << 60)) {
            return;
        }
        let (top, originals) =
            (code.new_block(), code.kernel.blocks[counted.top].parameters.clone());
        let copy = |&original: &Id| {
            let parameter = code.parameter(top, code.dtype(original));
            code.assume(parameter, code.bounds(original))
        };
        let parameters: Vec<_> = originals.iter().map(copy).collect();
        code.end(Exit::Jump(top, arguments));
        code.current = Some(top);
        let counter = parameters[originals.iter().take_while(|&&id| id != counted.counter).count()];
        let (left, reach) =
            (code.binary(Binary::Sub, stop, counter), code.with(Binary::Mul, step, COPIES));
        let has_many = code.compare(Compare::Gt, left, reach);
        let [many, few] = code.branch(has_many);
        code.kernel.blocks[few].exit = Exit::Jump(counted.top, parameters.clone());
        code.current = Some(many);
        let next =
            (0..COPIES).fold(parameters, |arguments, _| self.copy_round(counted, body, arguments));
        self.code.end(Exit::Jump(top, next));
    }

    /// Appends one round that is known not to be the last, and returns the arguments of the next.
    fn copy_round(
        &mut self,
        counted: &CountedLoop,
        body: &[BlockId],
        arguments: Vec<Id>,
    ) -> Vec<Id> {
        let code = &mut self.code;
        let mut values: HashMap<_, _> =
            code.kernel.blocks[counted.top].parameters.iter().copied().zip(arguments).collect();
        let blocks: HashMap<_, _> = body.iter().map(|&block| (block, code.new_block())).collect();
        code.end(Exit::Jump(blocks[&counted.top], Vec::new()));
        let mut next = Vec::new();
        for &index in body {
            let (block, copy) = (code.kernel.blocks[index].clone(), blocks[&index]);
            code.current = Some(copy);
            code.kernel.blocks[copy].is_rare = block.is_rare;
            for &original in block.parameters.iter().filter(|_| index != counted.top) {
                let parameter = code.parameter(copy, code.dtype(original));
                values.insert(original, code.assume(parameter, code.bounds(original)));
            }
            for original in block.instructions {
                let operands: Vec<_> = code.kernel[original]
                    .operands
                    .iter()
                    .map(|id| *values.get(id).unwrap_or(id))
                    .collect();
                values.insert(original, code.repeat(original, &operands));
            }
            let copied = |id: &Id| *values.get(id).unwrap_or(id);
            code.end(match block.exit {
                Exit::Jump(_, arguments) if index == counted.again => {
                    next = arguments.iter().map(copied).collect();
                    Exit::Return
                }
                Exit::Jump(target, arguments) => {
                    Exit::Jump(blocks[&target], arguments.iter().map(copied).collect())
                }
                Exit::Branch(condition, [yes, no]) => match code.bits_of(copied(&condition)) {
                    _ if yes == counted.again => Exit::Jump(blocks[&yes], Vec::new()),
                    Some(bits) => {
                        Exit::Jump(blocks[if bits == 0 { &no } else { &yes }], Vec::new())
                    }
                    None => Exit::Branch(copied(&condition), [blocks[&yes], blocks[&no]]),
                },
                end => end,
            });
        }
        code.current = Some(blocks[&counted.again]);

        let copied = |id: Id| *values.get(&id).unwrap_or(&id);
        let failures = self
            .failures
            .iter()
            .filter_map(|(block, values)| Some((*blocks.get(block)?, values.map(copied))));
        self.failures.extend(failures.collect::<Vec<_>>());
        let additions = self
            .additions
            .iter()
            .filter_map(|&(array, dtype, old)| Some((array, dtype, *values.get(&old)?)));
        self.additions.extend(additions.collect::<Vec<_>>());
        next
    }
}
