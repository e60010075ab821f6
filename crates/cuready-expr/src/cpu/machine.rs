//! The registers of a program, and the step from one block's inputs to its values.

use std::mem::take;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::loops;
use crate::program::Node;
use crate::{Id, Program};

/// The most rows in a block.
pub const BLOCK: usize = 1024;
/// How many bytes ahead of a block its inputs are fetched, and how many at a time.
const AHEAD: usize = 8192;
const PIECE: usize = 1024;

/// A cache line. A vector that straddles two is twice the work to load.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Evaluates a program for one block after another.
pub struct Machine<'a> {
    program: &'a Program,
    scalars: &'a [u64],
    /// The register of each node.
    places: Vec<usize>,
    registers: Vec<Vec<Line>>,
    block: Range<usize>,
    /// What is fetched for a block: an input, the size of its values, and an offset in the block.
    pieces: Vec<(usize, usize, usize)>,
    /// How many nodes are computed for a block.
    steps: usize,
}

fn prefetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has the instruction, which is only a hint.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast());
    }
    let _ = byte;
}

/// Gives each node a register, reusing those whose values have been read for the last time.
/// The first few scalars keep theirs, so that they are filled only once.
fn allocate(program: &Program) -> (Vec<usize>, usize) {
    let mut last_use = vec![0; program.nodes.len()];
    for (index, (node, _)) in program.nodes.iter().enumerate() {
        let until = if matches!(node, Node::Fold(..)) { usize::MAX } else { index };
        node.for_operands(|id| last_use[id.0] = until.max(last_use[id.0]));
    }
    program.outputs.iter().for_each(|id| last_use[id.0] = usize::MAX);
    let (mut places, mut free, mut count) = (Vec::<usize>::new(), Vec::new(), 0);
    for (index, &(node, _)) in program.nodes.iter().enumerate() {
        let place = match node {
            Node::Input(_) => usize::MAX,
            _ => free.pop_if(|_| !is_resident(node)).unwrap_or(count),
        };
        count += usize::from(place == count);
        places.push(place);
        node.for_operands(|id| {
            // Clearing the mark frees an operand that is used twice only once.
            if last_use[id.0] == index && !is_resident(program.nodes[id.0].0) {
                last_use[id.0] = 0;
                free.push(places[id.0]);
            }
        });
    }
    (places, count)
}

/// Whether the node's values are in place before a block is run.
fn is_resident(node: Node) -> bool {
    matches!(node, Node::Input(_) | Node::Scalar(..16))
}

fn fill(register: &mut [u8], bits: u64, size: usize) {
    match size {
        1 => register.fill(bits as u8),
        2 => cast_slice_mut(register).fill(bits as u16),
        4 => cast_slice_mut(register).fill(bits as u32),
        _ => cast_slice_mut(register).fill(bits),
    }
}

impl<'a> Machine<'a> {
    /// One for blocks of at most `rows`.
    pub fn new(program: &'a Program, scalars: &'a [u64], rows: usize) -> Self {
        let (places, count) = allocate(program);
        let mut registers = vec![vec![Line::zeroed(); rows.min(BLOCK).div_ceil(8)]; count];
        for (&(node, dtype), &place) in program.nodes.iter().zip(&places) {
            if let (Node::Scalar(index), true) = (node, is_resident(node)) {
                fill(cast_slice_mut(&mut registers[place]), scalars[index], dtype.size());
            }
        }
        let nodes = program.nodes.iter();
        let pieces = nodes.clone().flat_map(|&(node, dtype)| {
            let offsets = (0..BLOCK * dtype.size()).step_by(PIECE);
            offsets.map_while(move |offset| match node {
                Node::Input(index) => Some((index, dtype.size(), offset)),
                _ => None,
            })
        });
        let steps = nodes.filter(|(node, _)| !is_resident(*node)).count();
        Self { program, scalars, places, registers, block: 0..0, pieces: pieces.collect(), steps }
    }

    /// A value's bytes for the last block. Those of a fold are its terms.
    pub fn value<'b>(&'b self, inputs: &[&'b [u8]], id: Id) -> &'b [u8] {
        let (node, dtype) = self.program.nodes[id.0];
        let (Range { start, end }, size) = (&self.block, dtype.size());
        match node {
            Node::Input(index) => &inputs[index][start * size..end * size],
            Node::Fold(_, terms) => self.value(inputs, terms),
            _ => &cast_slice(&self.registers[self.places[id.0]])[..(end - start) * size],
        }
    }

    /// Memory would lie idle while a block is computed, so each step asks for a share of the next.
    fn prefetch(&self, inputs: &[&[u8]], step: usize) {
        let share = self.pieces.len().div_ceil(self.steps);
        for &(input, size, offset) in self.pieces.iter().skip(step * share).take(share) {
            let ahead =
                inputs[input].get(self.block.start * size + AHEAD + offset..).unwrap_or_default();
            ahead[..PIECE.min(ahead.len())].iter().step_by(size_of::<Line>()).for_each(prefetch);
        }
    }

    /// Computes these rows of the inputs.
    pub fn run(&mut self, inputs: &[&[u8]], block: Range<usize>) {
        let (program, rows) = (self.program, block.len());
        self.block = block;
        let mut step = 0;
        for (index, &(node, dtype)) in program.nodes.iter().enumerate() {
            if is_resident(node) {
                continue;
            }
            self.prefetch(inputs, step);
            step += 1;
            let mut register = take(&mut self.registers[self.places[index]]);
            let out = &mut cast_slice_mut(&mut register)[..rows * dtype.size()];
            let get = |id| self.value(inputs, id);
            match node {
                Node::Input(_) | Node::Fold(..) => {}
                Node::Gather(table, at) => loops::gather(dtype, inputs[table], get(at), out),
                Node::Scalar(index) => fill(out, self.scalars[index], dtype.size()),
                Node::Cast(a) => loops::cast(program.dtype(a), dtype, get(a), out),
                Node::Unary(op, a) => loops::unary(op, dtype, get(a), out),
                Node::Binary(op, a, b) => loops::binary(op, dtype, get(a), get(b), out),
                Node::Compare(op, a, b) => {
                    loops::compare(op, program.dtype(a), get(a), get(b), out)
                }
                Node::Select(c, a, b) => loops::select(dtype, get(c), get(a), get(b), out),
            }
            self.registers[self.places[index]] = register;
        }
    }
}
