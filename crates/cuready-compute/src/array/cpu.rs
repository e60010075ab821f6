//! Does a step on the host's cores. Operands have any strides and an input can be the output, so
//! memory is reached by address.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::OnceLock;
use std::{iter, ptr, slice};

use bytemuck::{cast_slice, cast_slice_mut};
use cuready_expr::cpu::{self, BLOCK, Machine};
use cuready_expr::ptx::matmul::Product;
use cuready_expr::{Call, Dims, Fold, Source, cut};

use super::Step;
use super::layout::Layout;
use crate::sync::once;
use crate::{DType, Result, Runtime, room, schedule};

/// The values in a task: enough to be worth a thread.
const TASK: usize = 1 << 17;
/// The tasks in a round, for each core.
const ROUND: usize = 1 << 10;
/// The most totals that a task keeps when it folds across rows, and the fewest values for each.
const TOTALS: usize = 1 << 12;
const TERMS: usize = 64;
/// A task's share of a product, in multiplications and at least in rows.
const PRODUCT_TASK: (usize, usize) = (1 << 23, 128);

/// A runtime that is given is asked now and then whether to go on.
pub fn perform(step: &Step, runtime: Option<&Runtime>) -> Result<()> {
    static NEVER_ASKED: OnceLock<Runtime> = OnceLock::new();
    let runtime = runtime.unwrap_or_else(|| once(&NEVER_ASKED, || Runtime::options().build()));
    match step {
        Step::Nest(call, _) => Loops::new(call).run(runtime),
        Step::Product(product) => multiply(product, runtime),
    }
}

/// Does tasks a round at a time, since a broadcast can have more than memory could list. `take` gets
/// their results in order.
fn in_rounds<T: Sync, R: Send + Sync>(
    runtime: &Runtime,
    tasks: impl Iterator<Item = T>,
    work: impl Fn(&T) -> Result<R> + Sync,
    mut take: impl FnMut(&T, R),
) -> Result<()> {
    let mut tasks = tasks.peekable();
    loop {
        let round: Vec<_> = tasks.by_ref().take(ROUND * schedule::cores()).collect();
        let results = schedule::on_host(runtime, round.len(), |it| work(&round[it]))?;
        round.iter().zip(results).for_each(|(task, result)| take(task, result));
        if tasks.peek().is_none() {
            return Ok(());
        }
        // A round can end before the scheduler first asks.
        runtime.poll()?;
    }
}

fn pointer<T>(address: isize) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
/// An array must have the bytes, and nothing may write them while the slice is in use.
pub unsafe fn bytes_at<'a>(address: u64, len: usize) -> &'a [u8] {
    // SAFETY: the caller vouches for them.
    unsafe { slice::from_raw_parts(pointer(address as isize), len) }
}

/// Copies values of `size` bytes, each side at its own stride.
///
/// # Safety
/// Both sides must have them, aligned.
pub unsafe fn copy(count: usize, size: usize, from: (isize, isize), to: (isize, isize)) {
    unsafe fn each<T>(count: usize, from: (isize, isize), to: (isize, isize)) {
        for index in 0..count as isize {
            // SAFETY: the caller vouches for both.
            unsafe {
                pointer::<T>(to.0 + index * to.1)
                    .write(pointer::<T>(from.0 + index * from.1).read())
            }
        }
    }
    // SAFETY: the caller vouches for both sides.
    unsafe {
        match size {
            _ if [from.1, to.1] == [size as isize; 2] => {
                pointer::<u8>(to.0).copy_from(pointer(from.0), count * size)
            }
            1 => each::<u8>(count, from, to),
            2 => each::<u16>(count, from, to),
            4 => each::<u32>(count, from, to),
            _ => each::<u64>(count, from, to),
        }
    }
}

/// Visits the runs in which a layout's values with these numbers lie: how many came before, how many
/// it has, and its start and stride.
fn runs(
    layout: &Layout,
    numbers: Range<usize>,
    mut visit: impl FnMut(usize, usize, (isize, isize)),
) {
    let mut outer = layout.axes().rev();
    let (len, stride) = outer.next().unwrap_or((1, 0));
    let (mut rest, mut within, mut start) =
        (numbers.start / len, numbers.start % len, layout.offset);
    let mut digits = Dims::new();
    for (size, stride) in outer.clone() {
        digits.push(rest % size);
        (start, rest) = (start + (rest % size) as isize * stride, rest / size);
    }
    let mut done = 0;
    while done < numbers.len() {
        let count = (len - within).min(numbers.len() - done);
        visit(done, count, (start + within as isize * stride, stride));
        (done, within) = (done + count, 0);
        for (digit, (size, stride)) in digits.iter_mut().zip(outer.clone()) {
            (*digit, start) = (*digit + 1, start + stride);
            if *digit < size {
                break;
            }
            (*digit, start) = (0, start - size as isize * stride);
        }
    }
}

/// A nest as two loops, the inner of which follows memory.
struct Loops<'a> {
    call: &'a Call,
    sizes: [usize; 2],
    /// Each operand's, in bytes, with its address as the offset.
    layouts: Vec<Layout>,
    fold: Option<(Fold, DType)>,
}

impl<'a> Loops<'a> {
    fn new(call: &'a Call) -> Self {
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

    fn run(&self, runtime: &Runtime) -> Result<()> {
        let ([outer, inner], is_across) = (self.sizes, self.call.nest.is_across);
        let Some((fold, dtype)) = self.fold else {
            // Of several writes to one position, the last must win.
            let task = if self.call.nest.scatter.is_some() { usize::MAX } else { TASK };
            let walk = |values: &Range<usize>| {
                self.walk([values.clone()].into_iter(), |_, _| ());
                Ok(())
            };
            return in_rounds(runtime, cut(0..outer * inner, task), walk, |_, ()| ());
        };
        let width = inner.min(if is_across { TOTALS } else { TASK });
        let height = (TASK / width).max(if is_across { TERMS } else { 1 });
        let tasks = cut(0..outer, height)
            .flat_map(|it| cut(0..inner, width).map(move |part| [it.clone(), part]));
        let total_type = if dtype.is_float() { DType::F64 } else { DType::I64 };
        let kept = usize::from(is_across);
        let neutrals =
            |count| room::collect(count, iter::repeat_n(fold.neutral(total_type), count));
        let mut totals = neutrals(self.sizes[kept])?;
        let part = |task: &[Range<usize>; 2]| {
            let mut totals = neutrals(task[kept].len())?;
            self.fold(task, (fold, dtype), &mut totals);
            Ok(totals)
        };
        in_rounds(runtime, tasks, part, |task, part| {
            cpu::fold(fold, total_type, cast_slice(&part), &mut totals[task[kept].clone()]);
        })?;
        let out = self.call.places.last().map_or(0, |it| it.start);
        // SAFETY: a fold is stored in new memory of its own, which has a value for each row.
        let out = unsafe {
            slice::from_raw_parts_mut(pointer(out as isize), totals.len() * dtype.size())
        };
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
            .map(|it| it.start * inner + part.start..(it.end - 1) * inner + part.end);
        self.walk(ranges, |first, terms| {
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

    /// Computes and stores these values, a block at a time. `terms` gets those of the fold.
    fn walk(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        mut terms: impl FnMut(usize, &[u8]),
    ) {
        let (nest, most) = (&self.call.nest, BLOCK.min(self.sizes[0] * self.sizes[1]));
        let mut machine = Machine::new(&nest.program, &self.call.scalars, most);
        let mut buffers = vec![Vec::new(); nest.inputs()];
        for block in ranges.flat_map(|it| cut(it, BLOCK)) {
            let inputs: Dims<_> = buffers
                .iter_mut()
                .enumerate()
                .map(|(it, buffer)| self.read(it, block.clone(), buffer))
                .collect();
            machine.run(&inputs, 0..block.len());
            for (operand, &id) in (nest.inputs()..).zip(nest.outputs()) {
                let values = machine.value(&inputs, id);
                match (nest.fold_of(id), nest.scatter) {
                    (Some(_), _) => terms(block.start, values),
                    (_, Some(at)) => {
                        self.scatter(operand, cast_slice(machine.value(&inputs, at)), values)
                    }
                    _ => self.write(operand, block.clone(), values),
                }
            }
        }
    }

    /// An input's values for a block: in place if they are contiguous, and else in the buffer.
    fn read<'b>(&self, operand: usize, block: Range<usize>, buffer: &'b mut Vec<u64>) -> &'b [u8] {
        let ((source, dtype), place) =
            (self.call.nest.operands[operand], &self.call.places[operand]);
        let (size, mut whole) = (dtype.size(), None);
        if source == Source::Table {
            // SAFETY: a table is all of an array's memory, and the plan writes to none that it reads so.
            return unsafe { bytes_at(place.start, place.strides[0] as usize * size) };
        }
        buffer.resize(block.len(), 0);
        runs(&self.layouts[operand], block.clone(), |done, count, from @ (start, stride)| {
            match source {
                Source::Position => (0..count)
                    .for_each(|it| buffer[done + it] = (start + it as isize * stride) as u64),
                _ if count == block.len() && stride == size as isize => whole = Some(start as u64),
                _ => {
                    let to = cast_slice_mut::<u64, u8>(buffer)[done * size..]
                        .as_mut_ptr()
                        .expose_provenance();
                    // SAFETY: a layout stays inside its array's memory, and the buffer holds a block.
                    unsafe { copy(count, size, from, (to as isize, size as isize)) }
                }
            }
        });
        // SAFETY: as above. If these values are overwritten, that is the last thing done with the block.
        whole.map_or(cast_slice(buffer), |start| unsafe { bytes_at(start, block.len() * size) })
    }

    fn write(&self, operand: usize, block: Range<usize>, values: &[u8]) {
        let size = self.call.nest.operands[operand].1.size();
        runs(&self.layouts[operand], block, |done, count, to| {
            let from = values[done * size..][..count * size].as_ptr().expose_provenance();
            // SAFETY: an output's layout stays inside its memory, and gives each task other positions.
            unsafe { copy(count, size, (from as isize, size as isize), to) }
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

fn multiply(product: &Product, runtime: &Runtime) -> Result<()> {
    let ([rows, columns, inner], size) = (product.sizes, product.dtype.size() as isize);
    let [left, right] =
        product.factors.map(|it| (it.start as isize, it.strides.map(|it| it as isize)));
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
            // SAFETY: the factors stay inside their arrays, and each task has its own rows of new memory.
            unsafe { if product.dtype == DType::F32 { gemm!(sgemm) } else { gemm!(dgemm) } }
            start += count;
        }
        Ok(())
    };
    schedule::on_host(runtime, all_rows.div_ceil(share), task).map(drop)
}
