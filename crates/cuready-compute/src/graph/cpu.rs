//! Runs array commands on the host's cores. Operands have arbitrary strides and an input can also
//! be the output, so memory is accessed through raw addresses and not through slices.

#![allow(unsafe_code)]

use std::iter;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use cuready_expr::cpu::{self, BLOCK, Interpreter};
use cuready_expr::ptx::matmul::Product;
use cuready_expr::{Call, Dims, FloatType, Fold, Source, cut, total_type};

use super::layout::Layout;
use super::strided::{bytes_at, bytes_at_mut, copy, for_each_run, pointer};
use crate::command::Command;
use crate::parallel::{self, Poll};
use crate::{DType, Result, host_memory};

/// The number of values in a task, which is enough to be worth a thread.
const TASK: usize = 1 << 17;
/// The number of tasks in a round, for each core.
const ROUND: usize = 1 << 10;
/// When memory runs across the rows, a task keeps at most `TOTALS` totals and folds at least
/// `TERMS` values into each.
const TOTALS: usize = 1 << 12;
const TERMS: usize = 64;
/// The size of one task of a matrix product: this many multiplications, but at least this many
/// rows.
const PRODUCT_TASK: (usize, usize) = (1 << 23, 128);

/// Runs a command to its end. If `poll` fails, the work stops with its output partly written.
///
/// # Safety
/// The [`Command`] must be valid for the host.
pub unsafe fn run(command: &Command, poll: Poll) -> Result<()> {
    // SAFETY: the caller guarantees the command.
    unsafe {
        match command {
            Command::Loops(call, _) => Loops::new(call).run(poll),
            Command::Product(product) => multiply(product, poll),
            Command::OnHost(work) => work(poll),
            Command::Primitive(_) | Command::Clear(..) => unreachable!("only a GPU is given these"),
        }
    }
}

/// Runs tasks in parallel, a round at a time, because a huge broadcast can have more tasks than
/// would fit in memory. `take` is given their results in order.
fn in_rounds<T: Sync, R: Send + Sync>(
    poll: Poll,
    tasks: impl Iterator<Item = T>,
    work: impl Fn(&T) -> Result<R> + Sync,
    mut take: impl FnMut(&T, R),
) -> Result<()> {
    let mut tasks = tasks.peekable();
    loop {
        let round: Vec<_> = tasks.by_ref().take(ROUND * parallel::cores()).collect();
        let results = parallel::on_host(poll, round.len(), |index| work(&round[index]))?;
        round.iter().zip(results).for_each(|(task, result)| take(task, result));
        if tasks.peek().is_none() {
            return Ok(());
        }
        // A round can end before `on_host` polls for the first time.
        poll()?;
    }
}

/// A loop nest as two loops, of which the inner one follows the order of memory.
struct Loops<'a> {
    call: &'a Call,
    sizes: [usize; 2],
    /// Each operand's layout, with strides in bytes and its address as the offset.
    layouts: Vec<Layout>,
    fold: Option<(Fold, DType)>,
}

impl<'a> Loops<'a> {
    /// # Safety
    /// The call must be a valid [`Command`] for the host for as long as the result lives. The other
    /// methods rely on that.
    unsafe fn new(call: &'a Call) -> Self {
        let (nest, mut sizes) = (&call.nest, call.extent());
        let mut order: Dims = (0..call.dims.len()).collect();
        if nest.is_across {
            order.rotate_left(nest.ranks[0]);
            sizes.reverse();
        }
        let layouts = call.places.iter().map(|place| {
            Layout::of(
                order.iter().map(|&axis| (call.dims[axis], place.strides[axis] as isize)),
                place.start as isize,
            )
            .merged()
        });
        let fold = nest.outputs().last().and_then(|&id| Some((nest.fold_of(id)?, nest.dtype(id))));
        Self { call, sizes, layouts: layouts.collect(), fold }
    }

    fn run(&self, poll: Poll) -> Result<()> {
        let ([outer, inner], is_across) = (self.sizes, self.call.nest.is_across);
        let Some((fold, dtype)) = self.fold else {
            // A scatter is one task, so that the last of several writes to a position wins.
            let task = if self.call.nest.scatter.is_some() { usize::MAX } else { TASK };
            let compute = |values: &Range<usize>| {
                self.compute([values.clone()].into_iter(), |_, _| ());
                Ok(())
            };
            return in_rounds(poll, cut(0..outer * inner, task), compute, |_, ()| ());
        };
        let width = inner.min(if is_across { TOTALS } else { TASK });
        let height = (TASK / width).max(if is_across { TERMS } else { 1 });
        let tasks = cut(0..outer, height)
            .flat_map(|lines| cut(0..inner, width).map(move |part| [lines.clone(), part]));
        let total_type = total_type(dtype);
        let kept = usize::from(is_across);
        let neutrals =
            |count| host_memory::collect(count, iter::repeat_n(fold.neutral(total_type), count));
        let mut totals = neutrals(self.sizes[kept])?;
        let part = |task: &[Range<usize>; 2]| {
            let mut totals = neutrals(task[kept].len())?;
            self.fold(task, (fold, dtype), &mut totals);
            Ok(totals)
        };
        in_rounds(poll, tasks, part, |task, part| {
            cpu::fold(fold, total_type, cast_slice(&part), &mut totals[task[kept].clone()]);
        })?;
        let out = self.call.places.last().map_or(0, |place| place.start);
        // SAFETY: a fold is stored in new memory of its own, which has a value for each row.
        let out = unsafe { bytes_at_mut(out, totals.len() * dtype.size()) };
        cpu::cast(total_type, dtype, cast_slice(&totals), out);
        Ok(())
    }

    fn fold(
        &self,
        [lines, part]: &[Range<usize>; 2],
        (fold, dtype): (Fold, DType),
        totals: &mut [u64],
    ) {
        let (inner, size) = (self.sizes[1], dtype.size());
        // Whole short lines go into one block, so that no block starts inside one of them.
        let together = if part.len() == inner { (BLOCK / inner).max(1) } else { 1 };
        let ranges = cut(lines.clone(), together)
            .map(|group| group.start * inner + part.start..(group.end - 1) * inner + part.end);
        self.compute(ranges, |first, terms| {
            let run = (terms.len() / size).min(inner);
            match self.call.nest.is_across {
                true => {
                    cpu::fold(fold, dtype, terms, &mut totals[first % inner - part.start..][..run])
                }
                false => cpu::fold_runs(
                    fold,
                    dtype,
                    terms,
                    run,
                    &mut totals[first / inner - lines.start..],
                ),
            }
        });
    }

    /// Computes and stores these elements, a block at a time. The values to be folded are passed to
    /// `terms` instead, with the index of the first.
    fn compute(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        mut terms: impl FnMut(usize, &[u8]),
    ) {
        let (nest, most) = (&self.call.nest, BLOCK.min(self.sizes[0] * self.sizes[1]));
        let mut interpreter = Interpreter::new(&nest.program, &self.call.scalars, most);
        let mut buffers = vec![Vec::new(); nest.inputs()];
        for block in ranges.flat_map(|range| cut(range, BLOCK)) {
            let inputs: Dims<_> = buffers
                .iter_mut()
                .enumerate()
                .map(|(operand, buffer)| self.read(operand, block.clone(), buffer))
                .collect();
            interpreter.run(&inputs, 0..block.len());
            for (operand, &id) in (nest.inputs()..).zip(nest.outputs()) {
                let values = interpreter.value(&inputs, id);
                match (nest.fold_of(id), nest.scatter) {
                    (Some(_), _) => terms(block.start, values),
                    (None, Some(at)) => {
                        self.scatter(operand, cast_slice(interpreter.value(&inputs, at)), values)
                    }
                    (None, None) => self.write(operand, block.clone(), values),
                }
            }
        }
    }

    /// An input's values for a block. They are borrowed in place if they are contiguous, and
    /// otherwise gathered into the buffer.
    fn read<'b>(&self, operand: usize, block: Range<usize>, buffer: &'b mut Vec<u64>) -> &'b [u8] {
        let ((source, dtype), place) =
            (self.call.nest.operands[operand], &self.call.places[operand]);
        let (size, mut whole) = (dtype.size(), None);
        if source == Source::Table {
            // SAFETY: the call is valid, so the table is allocated and overlaps no output.
            return unsafe { bytes_at(place.start, place.strides[0] as usize * size) };
        }
        buffer.resize(block.len(), 0);
        for_each_run(
            &self.layouts[operand],
            block.clone(),
            |done, count, from @ (start, stride)| {
                match source {
                    Source::Table => unreachable!("a table was returned above"),
                    Source::Position => (0..count).for_each(|index| {
                        buffer[done + index] = (start + index as isize * stride) as u64
                    }),
                    Source::Memory if count == block.len() && stride == size as isize => {
                        whole = Some(start as u64)
                    }
                    Source::Memory | Source::Imaginary => {
                        let to = cast_slice_mut::<u64, u8>(buffer)[done * size..]
                            .as_mut_ptr()
                            .expose_provenance();
                        // SAFETY: the call is valid, so the run is allocated. The buffer holds a
                        // whole block.
                        unsafe { copy(count, dtype.width(), from, (to as isize, size as isize)) }
                    }
                }
            },
        );
        // SAFETY: the call is valid, so the run is allocated. If the output overwrites it, that is
        // the last thing done with this block.
        whole.map_or(cast_slice(buffer), |start| unsafe { bytes_at(start, block.len() * size) })
    }

    fn write(&self, operand: usize, block: Range<usize>, values: &[u8]) {
        let (_, dtype) = self.call.nest.operands[operand];
        let size = dtype.size();
        for_each_run(&self.layouts[operand], block, |done, count, to| {
            let from = values[done * size..][..count * size].as_ptr().expose_provenance();
            // SAFETY: the call is valid, so the run is allocated and no other task has its
            // addresses.
            unsafe { copy(count, dtype.width(), (from as isize, size as isize), to) }
        });
    }

    fn scatter(&self, operand: usize, positions: &[i64], values: &[u8]) {
        let (size, place) = (self.call.nest.operands[operand].1.size(), &self.call.places[operand]);
        for (position, value) in positions.iter().zip(values.chunks(size)) {
            let to = place.start as isize
                + *position.clamp(&0, &(place.strides[0] - 1)) as isize * size as isize;
            // SAFETY: the position is inside the table, and one task does all of a scatter.
            unsafe { pointer::<u8>(to).copy_from(value.as_ptr(), size) }
        }
    }
}

/// # Safety
/// The product must be a valid [`Command`] for the host.
unsafe fn multiply(product: &Product, poll: Poll) -> Result<()> {
    let ([rows, columns, inner], size) = (product.sizes, product.dtype.size() as isize);
    let [left, right] = product
        .factors
        .map(|factor| (factor.start as isize, factor.strides.map(|stride| stride as isize)));
    let share = (PRODUCT_TASK.0 / (columns * inner)).max(PRODUCT_TASK.1);
    let all_rows = product.batch * rows;
    let task = |index: usize| {
        let (mut start, end) = (index * share, all_rows.min((index + 1) * share));
        while start < end {
            let (matrix, row) = ((start / rows) as isize, start % rows);
            let count = (rows - row).min(end - start);
            let a = left.0 + (matrix * left.1[0] + row as isize * left.1[1]) * size;
            let (b, c) = (
                right.0 + matrix * right.1[0] * size,
                product.out as isize + (start * columns) as isize * size,
            );
            macro_rules! gemm {
                ($name:ident) => {
                    matrixmultiply::$name(
                        count,
                        inner,
                        columns,
                        1.0,
                        pointer(a),
                        left.1[1],
                        left.1[2],
                        pointer(b),
                        right.1[2],
                        right.1[1],
                        0.0,
                        pointer(c),
                        columns as isize,
                        1,
                    )
                };
            }
            // SAFETY: the product is valid, and each task writes different rows of the result.
            unsafe {
                match product.dtype.float_type().expect("only cuBLAS is given other types") {
                    FloatType::F32 => gemm!(sgemm),
                    FloatType::F64 => gemm!(dgemm),
                }
            }
            start += count;
        }
        Ok(())
    };
    parallel::on_host(poll, all_rows.div_ceil(share), task).map(drop)
}
