//! Computes operations on small arrays of the host at once. Planning a loop nest would take several
//! times as long as the work. The same loops do the arithmetic, so the bits are the same too.

#![allow(unsafe_code)]

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};
use cuready_expr::cpu::{self, BLOCK};
use cuready_expr::total_type;

use super::layout::Layout;
use super::memory::Memory;
use super::node::{Op, Term};
use super::strided::{self, bytes_at};
use crate::DType;

type Block = [u64; BLOCK];

thread_local! {
    /// Two blocks for each of three operands and for the result.
    static BLOCKS: RefCell<Vec<[Block; 2]>> = RefCell::new(vec![[[0; BLOCK]; 2]; 4]);
}

/// Whether a term is real, small and not waiting to be computed.
pub fn can_read(term: &Term) -> bool {
    !term.dtype().is_complex()
        && term.layout().is_none_or(|layout| layout.len() <= BLOCK)
        && term.node().is_none_or(|node| node.memory().is_some())
}

/// Whether [`compute`] can do an operation that gives `len` values.
pub fn can_compute(op: Op, operand_type: DType, terms: &[Term], len: usize) -> bool {
    let is_simple = !matches!(op, Op::Complex | Op::Fold { is_across: true, .. });
    is_simple && len <= BLOCK && !operand_type.is_complex() && terms.iter().all(can_read)
}

/// Some values, which are either in an array's memory or in the first of two blocks.
struct Values<'a> {
    in_place: Option<&'a [u8]>,
    blocks: [&'a mut Block; 2],
    dtype: DType,
    len: usize,
}

impl<'a> Values<'a> {
    fn new(blocks: &'a mut [Block; 2], dtype: DType, len: usize) -> Self {
        Self { in_place: None, blocks: blocks.each_mut(), dtype, len }
    }

    fn bytes(&self) -> &[u8] {
        self.in_place.unwrap_or(&cast_slice(self.blocks[0])[..self.len * self.dtype.size()])
    }

    fn block(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(self.blocks[0])[..self.len * self.dtype.size()]
    }

    fn cast(&mut self, to: DType) {
        while self.dtype != to {
            let (next, [own, other]) = (self.dtype.step_to(to), &mut self.blocks);
            let from =
                self.in_place.take().unwrap_or(&cast_slice(*own)[..self.len * self.dtype.size()]);
            cpu::cast(
                self.dtype,
                next,
                from,
                &mut cast_slice_mut(*other)[..self.len * next.size()],
            );
            self.blocks.reverse();
            self.dtype = next;
        }
    }

    /// Reads `len` values of a term for which [`can_read`] holds.
    ///
    /// # Safety
    /// The term's memory must be on the host, and nothing may write to it while the result is used.
    unsafe fn read(term: &'a Term, len: usize, blocks: &'a mut [Block; 2]) -> Self {
        // Another library can leave any byte in a boolean array, so it is read as `U8` and cast.
        let dtype = term.dtype();
        let mut values =
            Self::new(blocks, if dtype == DType::Bool { DType::U8 } else { dtype }, len);
        match (term, term.node().and_then(|node| node.memory()).zip(term.layout())) {
            (&Term::Scalar(bits, _), _) => cpu::fill(values.block(), bits, dtype.width()),
            (Term::Position(layout), _) => strided::positions(layout, 0..len, values.blocks[0]),
            (_, None) => unreachable!("the term is real and in memory"),
            (_, Some((memory, layout))) => {
                let (base, size) =
                    (memory.checked_base(layout, dtype) as isize, dtype.size() as isize);
                if layout.is_packed() {
                    let start = base + layout.offset * size;
                    // SAFETY: the layout is contiguous and within the memory.
                    values.in_place = Some(unsafe { bytes_at(start as u64, len * dtype.size()) });
                } else {
                    // SAFETY: the layout is within the memory.
                    unsafe {
                        strided::pack(layout, 0..len, (base, size), dtype.width(), values.block())
                    }
                }
            }
        }
        values.cast(dtype);
        values
    }
}

/// Does an operation for which [`can_compute`] holds, and leaves its values of `dtype` in `out`.
///
/// # Safety
/// The terms' memory must be on the host, and no other thread may write to it meanwhile.
pub unsafe fn compute(
    (op, operand_type): (Op, DType),
    terms: &[Term],
    dtype: DType,
    out: &mut [u8],
) {
    let (len, wide) = (out.len() / dtype.size(), operand_type.widened());
    BLOCKS.with_borrow_mut(|blocks| {
        let (for_result, for_operands) = blocks.split_first_mut().expect("there are four");
        let mut for_operands = for_operands.iter_mut();
        let mut operand = |index: usize| {
            let (term, blocks) = (&terms[index], for_operands.next().expect("there are three"));
            // SAFETY: the caller guarantees the memory.
            let mut values =
                unsafe { Values::read(term, term.layout().map_or(len, Layout::len), blocks) };
            op.operand_types(index, operand_type).into_iter().for_each(|dtype| values.cast(dtype));
            values
        };
        let own_type = match op {
            Op::Copy | Op::Gather => dtype,
            Op::Compare(_) => DType::Bool,
            Op::Fold { .. } => total_type(wide),
            Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Complex => wide,
        };
        let mut result = Values::new(for_result, own_type, len);
        let to = if own_type == dtype { &mut *out } else { result.block() };
        match op {
            Op::Copy => {
                let mut values = operand(0);
                values.cast(dtype);
                to.copy_from_slice(values.bytes());
            }
            Op::Unary(op) => cpu::unary(op, wide, operand(0).bytes(), to),
            Op::Binary(op) => cpu::binary(op, wide, operand(0).bytes(), operand(1).bytes(), to),
            Op::Compare(op) => cpu::compare(op, wide, operand(0).bytes(), operand(1).bytes(), to),
            Op::Select => {
                cpu::select(wide, operand(0).bytes(), operand(1).bytes(), operand(2).bytes(), to)
            }
            Op::Gather => {
                let table =
                    terms[0].node().and_then(|node| node.memory()).expect("it is in memory");
                let size = table.size() / dtype.size() * dtype.size();
                // SAFETY: the caller guarantees the memory.
                cpu::gather(
                    dtype,
                    unsafe { bytes_at(table.address(), size) },
                    operand(1).bytes(),
                    to,
                );
            }
            Op::Fold { fold, .. } => {
                let terms = operand(0);
                cpu::fill(to, fold.neutral(own_type), own_type.width());
                cpu::fold_runs(fold, wide, terms.bytes(), terms.len / len, cast_slice_mut(to));
            }
            Op::Complex => unreachable!("complex numbers are left to the planner"),
        }
        if own_type != dtype {
            result.cast(dtype);
            out.copy_from_slice(result.bytes());
        }
    });
}

/// Stores a term for which [`can_read`] holds into a view of the same shape, which it may overlap.
///
/// # Safety
/// Both memories must be on the host, and no other thread may access them meanwhile.
pub unsafe fn store(value: &Term, memory: &Memory, layout: &Layout, dtype: DType) {
    BLOCKS.with_borrow_mut(|blocks| {
        // SAFETY: the caller guarantees the memory, and the values are copied before any is written.
        let mut values = unsafe { Values::read(value, layout.len(), &mut blocks[0]) };
        values.cast(dtype);
        if let Some(in_place) = values.in_place.take() {
            values.block().copy_from_slice(in_place);
        }
        let (base, size) = (memory.checked_base(layout, dtype) as isize, dtype.size() as isize);
        // SAFETY: the layout is within the memory.
        unsafe {
            strided::unpack(layout, 0..values.len, (base, size), dtype.width(), values.bytes())
        }
    });
}
