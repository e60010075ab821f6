//! Runs array commands on the host's cores. Operands have arbitrary strides and an input can also
//! be the output, so memory is accessed through raw addresses and not through slices.

#![allow(unsafe_code)]

use std::iter;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use cuready_expr::cpu::{self, BLOCK, Interpreter};
use cuready_expr::{Call, Dims, Fold, Source, cut, total_type};
use smallvec::SmallVec;

use super::layout::Layout;
use super::strided::{self, bytes_at, bytes_at_mut, only_run};
use crate::bytes::pointer;
use crate::command::Command;
use crate::parallel::{self, Poll};
use crate::{DType, Result, host, host_memory};

/// The number of values in a task, which is enough to be worth a thread.
const TASK: usize = 1 << 17;
/// The number of tasks in a round, for each core.
const ROUND: usize = 1 << 10;
/// When memory runs across the rows, a task keeps at most `TOTALS` totals and folds at least
/// `TERMS` values into each.
const TOTALS: usize = 1 << 12;
const TERMS: usize = 64;
/// Lines of this many values get blocks of their own, which can be read and written in place.
const LONG_LINE: usize = BLOCK / 4;
/// An operand that spans more bytes than this is unlikely to be in the cache.
const UNCACHED: usize = 4 << 20;

/// Runs a command to its end. If `poll` fails, the work stops with its output partly written.
///
/// # Safety
/// The [`Command`] must be valid for the host.
pub unsafe fn run(command: &Command, poll: Poll) -> Result<()> {
    // SAFETY: the caller guarantees the command.
    unsafe {
        match command {
            Command::Loops(call, _) => Loops::new(call).run(poll),
            Command::Product(product) => host::product::multiply(product, poll),
            Command::OnHost(work) => work(poll),
            Command::Primitive(_) | Command::User(_) | Command::Clear(..) => {
                unreachable!("only a GPU is given these")
            }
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
    let first = tasks.next();
    if let (Some(only), None) = (&first, tasks.peek()) {
        return work(only).map(|result| take(only, result));
    }
    let mut tasks = first.into_iter().chain(tasks).peekable();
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

/// Room for one input's values for a block, if they are not contiguous.
#[derive(Clone, Default)]
struct Gathered {
    words: Vec<u64>,
    /// If it holds a single run: its length, start and stride. The next block of a broadcast input
    /// is often the same.
    run: Option<(usize, (isize, isize))>,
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
                let line = if inner < LONG_LINE { usize::MAX } else { inner };
                let lines = (values.start / line..values.end.div_ceil(line)).map(|index| {
                    values.start.max(index * line)..values.end.min((index + 1) * line)
                });
                self.compute(lines, |_, _, _| ());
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
        let together = if inner < LONG_LINE { BLOCK / inner } else { 1 };
        let ranges = cut(lines.clone(), together)
            .map(|group| group.start * inner + part.start..(group.end - 1) * inner + part.end);
        self.compute(ranges, |first, terms, factors| {
            let (run, is_across) = ((terms.len() / size).min(inner), self.call.nest.is_across);
            let totals = match is_across {
                true => &mut totals[first % inner - part.start..][..run],
                false => &mut totals[first / inner - lines.start..],
            };
            match (factors, is_across) {
                (None, true) => cpu::fold(fold, dtype, terms, totals),
                (None, false) => cpu::fold_runs(fold, dtype, terms, run, totals),
                (Some(factors), true) => cpu::sum_products(dtype, [terms, factors], totals),
                (Some(factors), false) => {
                    cpu::sum_runs_of_products(dtype, [terms, factors], run, totals)
                }
            }
        });
    }

    /// Computes and stores these elements, a block at a time. The values to be folded are passed to
    /// `terms` instead, with the index of the first. If they are products, it may get their factors.
    fn compute(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
        mut terms: impl FnMut(usize, &[u8], Option<&[u8]>),
    ) {
        let (nest, most) = (&self.call.nest, BLOCK.min(self.sizes[0] * self.sizes[1]));
        let is_streamed = |operand: usize| {
            let ((source, dtype), layout) = (nest.operands[operand], &self.layouts[operand]);
            source == Source::Memory
                && layout.strides.last() == Some(&(dtype.size() as isize))
                && layout.shape.last() >= Some(&LONG_LINE)
                && layout.span().len() > UNCACHED
        };
        let mut interpreter =
            Interpreter::new(&nest.program, &self.call.scalars, most, is_streamed);
        let mut buffers = vec![Gathered::default(); nest.inputs()];
        let is_direct = nest.scatter.is_none()
            && matches!(*nest.outputs(), [only] if interpreter.is_last(only));
        for block in ranges.flat_map(|range| cut(range, BLOCK)) {
            let mut inputs = SmallVec::<[&[u8]; 16]>::new();
            for (operand, buffer) in buffers.iter_mut().enumerate() {
                inputs.push(self.read(operand, block.clone(), buffer));
            }
            if let Some(out) = is_direct.then(|| self.output_apart_from(&inputs, &block)).flatten()
            {
                // SAFETY: the call is valid, so the run is allocated and no other task has its
                // addresses. It overlaps no input.
                let out = unsafe { bytes_at_mut(out.start as u64, out.len()) };
                interpreter.run_into(&inputs, 0..block.len(), out);
                continue;
            }
            if let Some([a, b]) = interpreter.run_to_factors(&inputs, 0..block.len()) {
                terms(block.start, a, Some(b));
                continue;
            }
            interpreter.run(&inputs, 0..block.len());
            for (operand, &id) in (nest.inputs()..).zip(nest.outputs()) {
                let values = interpreter.value(&inputs, id);
                match (nest.fold_of(id), nest.scatter) {
                    (Some(_), _) => terms(block.start, values, None),
                    (None, Some(at)) => {
                        self.scatter(operand, cast_slice(interpreter.value(&inputs, at)), values)
                    }
                    (None, None) => self.write(operand, block.clone(), values),
                }
            }
        }
    }

    /// The addresses of the only output for a block, if they are contiguous and hold no input.
    fn output_apart_from(&self, inputs: &[&[u8]], block: &Range<usize>) -> Option<Range<usize>> {
        let size = self.call.nest.operands[inputs.len()].1.size();
        let found = only_run(&self.layouts[inputs.len()], block.clone())
            .filter(|&(_, stride)| stride == size as isize)
            .map(|(start, _)| start as usize..start as usize + block.len() * size);
        let is_apart = |out: &Range<usize>, input: Range<*const u8>| {
            input.end.addr() <= out.start || out.end <= input.start.addr()
        };
        found.filter(|out| inputs.iter().all(|input| is_apart(out, input.as_ptr_range())))
    }

    /// An input's values for a block. They are borrowed in place if they are contiguous, and
    /// otherwise gathered into the buffer.
    fn read<'b>(&self, operand: usize, block: Range<usize>, buffer: &'b mut Gathered) -> &'b [u8] {
        let ((source, dtype), place) =
            (self.call.nest.operands[operand], &self.call.places[operand]);
        let size = dtype.size();
        if source == Source::Table {
            // SAFETY: the call is valid, so the table is allocated and overlaps no output.
            return unsafe { bytes_at(place.start, place.strides[0] as usize * size) };
        }
        let (layout, Gathered { words, run: held }) = (&self.layouts[operand], buffer);
        let run = only_run(layout, block.clone()).map(|run| (block.len(), run));
        if let (Source::Memory, Some((len, (start, stride)))) = (source, run)
            && stride == size as isize
        {
            // SAFETY: the call is valid, so the run is allocated. If the output overwrites it, that
            // is the last thing done with this block.
            return unsafe { bytes_at(start as u64, len * size) };
        }
        if std::mem::replace(held, run) != run || run.is_none() {
            words.resize(words.len().max(block.len()), 0);
            if source == Source::Position {
                strided::positions(layout, block, words);
            } else {
                // SAFETY: the call is valid, so the elements are allocated.
                unsafe {
                    strided::pack(layout, block, (0, 1), dtype.width(), cast_slice_mut(words))
                }
            }
        }
        cast_slice(words)
    }

    fn write(&self, operand: usize, block: Range<usize>, values: &[u8]) {
        let (_, dtype) = self.call.nest.operands[operand];
        // SAFETY: the call is valid, so the elements are allocated and no other task has them.
        unsafe { strided::unpack(&self.layouts[operand], block, (0, 1), dtype.width(), values) }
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
