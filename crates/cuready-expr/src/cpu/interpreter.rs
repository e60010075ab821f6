//! Runs a program on one block of rows, with a loop over the block for each node.

use std::cell::RefCell;
use std::mem::take;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::loops::{self, fill};
use crate::program::Node;
use crate::{Binary, Fold, Id, Program};

/// The most rows in a block.
pub const BLOCK: usize = 1024;
/// Inputs are prefetched this many bytes ahead of the current block, in pieces of `PIECE` bytes.
const PREFETCH_DISTANCE: usize = 8192;
const PIECE: usize = 1024;

/// A cache line. A vector that straddles two is twice the work to load.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// The values of one node for a block.
type Register = Vec<CacheLine>;

/// A thread keeps at most this many registers for its next program.
const SPARE_REGISTERS: usize = 32;

thread_local! {
    /// Allocating and clearing new registers would take longer than a small program does.
    static SPARE: RefCell<Vec<Register>> = const { RefCell::new(Vec::new()) };
}

/// Evaluates a program for one block after another.
pub struct Interpreter<'a> {
    program: &'a Program,
    scalars: &'a [u64],
    /// The register of each node.
    register_of: Vec<usize>,
    registers: Vec<Register>,
    block: Range<usize>,
    /// The pieces to prefetch for each block: an input's index, the size of its values, and an
    /// offset in bytes.
    pieces: Vec<(usize, usize, usize)>,
    /// How many nodes are computed for each block.
    computed_nodes: usize,
}

impl Drop for Interpreter<'_> {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| {
            self.registers.truncate(SPARE_REGISTERS);
            spare.borrow_mut().append(&mut self.registers);
        });
    }
}

fn prefetch(byte: *const u8) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has the instruction, which is only a hint, for any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(byte.cast());
    }
    let _ = byte;
}

/// Gives each node a register, reusing those whose values have been read for the last time.
/// The first few scalars keep theirs, so that they are filled only once.
fn allocate_registers(program: &Program) -> (Vec<usize>, usize) {
    let mut last_use = vec![0; program.nodes.len()];
    for (index, (node, _)) in program.nodes.iter().enumerate() {
        let until = if matches!(node, Node::Fold(..)) { usize::MAX } else { index };
        node.for_operands(|id| last_use[id.0] = until.max(last_use[id.0]));
    }
    program.outputs.iter().for_each(|id| last_use[id.0] = usize::MAX);
    let (mut register_of, mut free, mut count) = (Vec::<usize>::new(), Vec::new(), 0);
    for (index, &(node, _)) in program.nodes.iter().enumerate() {
        let register = if let Node::Input(_) = node {
            usize::MAX
        } else {
            free.pop_if(|_| !is_preloaded(node)).unwrap_or(count)
        };
        count += usize::from(register == count);
        register_of.push(register);
        node.for_operands(|id| {
            // The last use is cleared so that an operand that is used twice, as in `x * x`, is
            // freed only once.
            if last_use[id.0] == index && !is_preloaded(program.nodes[id.0].0) {
                last_use[id.0] = 0;
                free.push(register_of[id.0]);
            }
        });
    }
    (register_of, count)
}

/// Whether the node needs no work for each block, being an input or one of the first few scalars.
fn is_preloaded(node: Node) -> bool {
    matches!(node, Node::Input(_) | Node::Scalar(..16))
}

impl<'a> Interpreter<'a> {
    /// Allocates the registers for blocks of at most `rows` rows. An input for which `is_streamed`
    /// holds is too large for the cache, and each block of it follows the one before in memory.
    pub fn new(
        program: &'a Program,
        scalars: &'a [u64],
        rows: usize,
        is_streamed: impl Fn(usize) -> bool,
    ) -> Self {
        let (register_of, count) = allocate_registers(program);
        let (mut registers, rows) =
            (SPARE.try_with(RefCell::take).unwrap_or_default(), rows.min(BLOCK));
        registers.resize_with(count.max(registers.len()), Vec::new);
        for register in &mut registers[..count] {
            register.resize(register.len().max(rows.div_ceil(8)), CacheLine::zeroed());
        }
        for (&(node, dtype), &register) in program.nodes.iter().zip(&register_of) {
            if let (Node::Scalar(index), true) = (node, is_preloaded(node)) {
                let values = &mut cast_slice_mut(&mut registers[register])[..rows * dtype.size()];
                fill(values, scalars[index], dtype.width());
            }
        }
        let nodes = program.nodes.iter();
        let pieces = nodes.clone().flat_map(|&(node, dtype)| {
            let input = if let Node::Input(index) = node { Some(index) } else { None };
            input.filter(|&index| is_streamed(index)).into_iter().flat_map(move |index| {
                (0..BLOCK * dtype.size())
                    .step_by(PIECE)
                    .map(move |offset| (index, dtype.size(), offset))
            })
        });
        let computed_nodes = nodes.filter(|(node, _)| !is_preloaded(*node)).count();
        Self {
            program,
            scalars,
            register_of,
            registers,
            block: 0..0,
            pieces: pieces.collect(),
            computed_nodes,
        }
    }

    /// The bytes of a value for the block that was run last. For a fold they are the terms to be
    /// folded.
    pub fn value<'b>(&'b self, inputs: &[&'b [u8]], id: Id) -> &'b [u8] {
        let (node, dtype) = self.program.nodes[id.0];
        let (Range { start, end }, size) = (&self.block, dtype.size());
        match node {
            Node::Input(index) => &inputs[index][start * size..end * size],
            Node::Fold(_, terms) => self.value(inputs, terms),
            Node::Scalar(_)
            | Node::Cast(_)
            | Node::Reinterpret(_)
            | Node::Unary(..)
            | Node::Binary(..)
            | Node::Compare(..)
            | Node::Select(..)
            | Node::Gather(..) => {
                &cast_slice(&self.registers[self.register_of[id.0]])[..(end - start) * size]
            }
        }
    }

    /// Prefetches a share of the coming input before each node, so that the memory bus is not idle
    /// while a block is computed.
    fn prefetch(&self, inputs: &[&[u8]], step: usize) {
        if self.pieces.is_empty() {
            return;
        }
        let share = self.pieces.len().div_ceil(self.computed_nodes);
        for &(input, size, offset) in self.pieces.iter().skip(step * share).take(share) {
            let first = self.block.start * size + PREFETCH_DISTANCE + offset;
            for byte in (first..first + PIECE).step_by(size_of::<CacheLine>()) {
                prefetch(inputs[input].as_ptr().wrapping_add(byte));
            }
        }
    }

    /// Whether a value is the last that is computed, so that [`Interpreter::run_into`] can store it.
    pub fn is_last(&self, id: Id) -> bool {
        let (node, _) = self.program.nodes[id.0];
        id.0 + 1 == self.program.nodes.len()
            && !is_preloaded(node)
            && !matches!(node, Node::Fold(..))
    }

    /// Computes these rows of the inputs.
    pub fn run(&mut self, inputs: &[&[u8]], block: Range<usize>) {
        self.compute(inputs, block, self.program.nodes.len(), None);
    }

    /// Like [`Interpreter::run`], but the last node's values go to `last` and not to a register.
    pub fn run_into(&mut self, inputs: &[&[u8]], block: Range<usize>, last: &mut [u8]) {
        self.compute(inputs, block, self.program.nodes.len(), Some(last));
    }

    /// If the program's only output is a sum of products of floats, this computes just their factors.
    /// One loop can then multiply and add while it waits for memory.
    pub fn run_to_factors<'b>(
        &'b mut self,
        inputs: &[&'b [u8]],
        block: Range<usize>,
    ) -> Option<[&'b [u8]; 2]> {
        let Program { nodes, outputs, .. } = self.program;
        let &[.., (Node::Binary(Binary::Mul, a, b), dtype), (Node::Fold(Fold::Sum, terms), _)] =
            &nodes[..]
        else {
            return None;
        };
        let product = nodes.len() - 2;
        if terms.0 != product || outputs[..] != [Id(product + 1)] || !dtype.is_float() {
            return None;
        }
        self.compute(inputs, block, product, None);
        Some([a, b].map(|id| self.value(inputs, id)))
    }

    fn compute(
        &mut self,
        inputs: &[&[u8]],
        block: Range<usize>,
        count: usize,
        mut last: Option<&mut [u8]>,
    ) {
        let (program, rows) = (self.program, block.len());
        self.block = block;
        let mut step = 0;
        for (index, &(node, dtype)) in program.nodes[..count].iter().enumerate() {
            if is_preloaded(node) {
                continue;
            }
            self.prefetch(inputs, step);
            step += 1;
            let mut register = take(&mut self.registers[self.register_of[index]]);
            let out = last
                .take_if(|_| index + 1 == count)
                .unwrap_or(&mut cast_slice_mut(&mut register)[..rows * dtype.size()]);
            let get = |id| self.value(inputs, id);
            match node {
                Node::Input(_) | Node::Fold(..) => {}
                Node::Gather(table, at) => loops::gather(dtype, inputs[table], get(at), out),
                Node::Scalar(index) => fill(out, self.scalars[index], dtype.width()),
                Node::Cast(a) => loops::cast(program.dtype(a), dtype, get(a), out),
                Node::Reinterpret(a) => out.copy_from_slice(get(a)),
                Node::Unary(op, a) => loops::unary(op, dtype, get(a), out),
                Node::Binary(op, a, b) => loops::binary(op, dtype, get(a), get(b), out),
                Node::Compare(op, a, b) => {
                    loops::compare(op, program.dtype(a), get(a), get(b), out)
                }
                Node::Select(c, a, b) => loops::select(dtype, get(c), get(a), get(b), out),
            }
            self.registers[self.register_of[index]] = register;
        }
    }
}
