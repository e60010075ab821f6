//! A job whose result is every column, in the host's memory.

use std::collections::HashMap;
use std::sync::Mutex;

use cuready_expr::Part;
use indexmap::IndexMap;

use super::fusion::Origin;
use super::job::{Job, run};
use super::parts;
use super::pipeline::Pipeline;
use super::plan::Goal;
use super::stage::fuse;
use super::step::StepKind;
use crate::bytes::{HostBuffer, Rope};
use crate::sync::locked;
use crate::{Result, Table, host_memory, parallel};

/// The arrays of a result, each with the size of its rows.
type Layout = IndexMap<Part, usize>;

/// The arrays of a result, to be filled by several threads.
struct Output<'d> {
    layout: &'d Layout,
    rows: usize,
    buffers: Vec<HostBuffer>,
}

impl<'d> Output<'d> {
    fn new(layout: &'d Layout, rows: usize) -> Result<Self> {
        let buffers = layout.values().map(|&size| HostBuffer::new(rows.saturating_mul(size)));
        Ok(Self { layout, rows, buffers: buffers.collect::<Result<_>>()? })
    }

    /// Divides the buffers into runs of these many rows. For each run it returns the bytes in each
    /// column, which one thread can then fill.
    fn split(
        &mut self,
        runs: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<Mutex<Vec<&mut [u8]>>>> {
        let sizes = self.layout.values().copied();
        let mut rest: Vec<_> = self.buffers.iter_mut().map(AsMut::as_mut).zip(sizes).collect();
        let mut places = host_memory::vector(runs.len())?;
        for rows in runs {
            let parts =
                rest.iter_mut().filter_map(|(rest, size)| rest.split_off_mut(..rows * *size));
            places.push(Mutex::new(host_memory::collect(self.layout.len(), parts)?));
        }
        Ok(places)
    }

    fn into_table(self, pipeline: &Pipeline) -> Result<Table<'static>> {
        let arrays = self.buffers.into_iter().map(Rope::own);
        let arrays: HashMap<_, _> = self.layout.keys().zip(arrays).collect();
        let columns = pipeline.fields().map(|(name, field)| {
            Ok((name, parts::join(name, field, self.rows, |part| arrays[part].clone())?))
        });
        columns.collect()
    }
}

/// Finds the columns that are only an input under another name, so that they need not be copied.
/// Each column that a step sets maps to that input, or to `None` if it is computed. The whole
/// result is `None` if a step filters or caches the rows.
fn renamed_inputs<'d>(pipeline: &'d Pipeline) -> Option<HashMap<&'d str, Option<&'d str>>> {
    let mut inputs = HashMap::new();
    for step in pipeline.last.chain() {
        let input_of = |name| inputs.get(name).copied().unwrap_or(Some(name));
        let changes: Vec<_> = match &step.kind {
            _ if step.cache.lock().is_some() => return None,
            StepKind::Filter(_) => return None,
            StepKind::Read | StepKind::Select | StepKind::CheckOverflow => continue,
            StepKind::Map(columns) => columns
                .iter()
                .map(|(name, expr)| (&**name, expr.as_column().and_then(input_of)))
                .collect(),
            StepKind::Call(call) => call.results.iter().map(|(name, _)| (&**name, None)).collect(),
        };
        inputs.extend(changes);
    }
    Some(inputs)
}

pub fn collect<'a>(pipeline: &Pipeline<'a>) -> Result<Table<'a>> {
    let inputs = renamed_inputs(pipeline);
    let untouched =
        |name| pipeline.source.whole(inputs.as_ref()?.get(name).copied().unwrap_or(Some(name))?);
    let found: Vec<_> = pipeline.fields().map(|(name, _)| (name, untouched(name))).collect();
    let rest: Vec<_> =
        found.iter().filter(|(_, input)| input.is_none()).map(|(name, _)| *name).collect();
    let select = || pipeline.last.select(rest.iter().map(|&name| name.to_owned()));
    let computed = if rest.is_empty() { None } else { Some(compute(&pipeline.then(select()?))?) };
    let column = |(name, input): (_, Option<_>)| {
        Some((name, input.or_else(|| computed.as_ref()?.get(name).cloned())?))
    };
    Ok(found.into_iter().filter_map(column).collect())
}

pub fn compute(pipeline: &Pipeline) -> Result<Table<'static>> {
    let layout = pipeline.last.schema.parts();
    let output = run(pipeline, Goal::Columns, |job| {
        let is_direct = job.plan.keeps_rows() && job.plan.last.fault.is_none();
        if is_direct { in_place(job, &layout) } else { in_pieces(job, &layout) }
    })?;
    output.into_table(pipeline)
}

/// Collects a job that keeps every row. Each batch's place in the result is known, so it is written
/// there directly.
fn in_place<'d>(job: &Job, layout: &'d Layout) -> Result<Output<'d>> {
    let lengths = job.tasks.iter().map(|task| task.rows.len());
    let mut output = Output::new(layout, lengths.clone().sum())?;
    let (places, last) = (output.split(lengths)?, &job.plan.last);
    job.each_batch(|(task, first), batch, worker| {
        let (mut place, mut computed) = (locked(&places[task]), Vec::new());
        for ((_, origin), all) in last.columns.iter().zip(place.iter_mut()) {
            let size = all.len() / job.tasks[task].rows.len();
            let out = &mut all[first * size..][..batch.rows * size];
            match origin {
                Origin::Passed(name) => worker.read(&batch.columns[name], out)?,
                Origin::Computed => computed.push(out),
            }
        }
        match last.computes() {
            true => worker.map_into(
                &last.fused,
                batch.rows,
                &batch.parts(&last.fused.inputs),
                &mut computed,
            ),
            false => Ok(()),
        }
    })?;
    drop(places);
    Ok(output)
}

/// Collects a job whose number of rows is not known in advance. Each batch is collected by itself,
/// and the pieces are then joined.
fn in_pieces<'d>(job: &Job, layout: &'d Layout) -> Result<Output<'d>> {
    let pieces = job.each_batch(|_, batch, worker| {
        let batch = fuse(batch, &job.plan.last, worker)?;
        let mut piece = Output::new(layout, batch.rows)?;
        for (part, buffer) in layout.keys().zip(&mut piece.buffers).filter(|_| batch.rows > 0) {
            worker.read(&batch.columns[part], buffer.as_mut())?;
        }
        Ok((batch.rows, Mutex::new(piece.buffers)))
    })?;
    let lengths = pieces.iter().map(|(rows, _)| *rows);
    let mut output = Output::new(layout, lengths.clone().sum())?;
    let places = output.split(lengths)?;
    parallel::on_host(&|| job.pipeline.runtime.client().poll(), pieces.len(), |index| {
        // Each piece is freed as it is copied, so the result is never held twice.
        let piece = std::mem::take(&mut *locked(&pieces[index].1));
        locked(&places[index])
            .iter_mut()
            .zip(piece)
            .for_each(|(to, from)| to.copy_from_slice(from.as_ref()));
        Ok(())
    })?;
    drop(places);
    Ok(output)
}
