//! A job whose result is every column, in the host's memory.

use std::collections::HashMap;
use std::sync::Mutex;

use super::Dataset;
use super::job::{Job, run};
use super::plan::{Goal, Origin};
use super::stage::{fuse, values};
use super::step::Kind;
use crate::bytes::{HostBuffer, Rope};
use crate::runtime::Engine;
use crate::sync::locked;
use crate::worker::Worker;
use crate::{Column, Field, Result, Table, room, schedule};

/// The columns of a result, to be filled by several threads.
struct Output<'d> {
    fields: &'d [(&'d str, &'d Field)],
    rows: usize,
    buffers: Vec<HostBuffer>,
}

impl<'d> Output<'d> {
    fn new(fields: &'d [(&str, &Field)], rows: usize) -> Result<Self> {
        let buffers =
            fields.iter().map(|(_, field)| HostBuffer::new(rows.saturating_mul(field.row_size())));
        Ok(Self { fields, rows, buffers: buffers.collect::<Result<_>>()? })
    }

    /// For each run of rows, its bytes in each column.
    fn split(
        &mut self,
        runs: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<Mutex<Vec<&mut [u8]>>>> {
        let sizes = self.fields.iter().map(|(_, field)| field.row_size());
        let mut rest: Vec<_> = self.buffers.iter_mut().map(AsMut::as_mut).zip(sizes).collect();
        let mut places = room::vector(runs.len())?;
        for rows in runs {
            let parts =
                rest.iter_mut().filter_map(|(rest, size)| rest.split_off_mut(..rows * *size));
            places.push(Mutex::new(room::collect(self.fields.len(), parts)?));
        }
        Ok(places)
    }

    fn into_table(self) -> Table<'static> {
        let columns = self.fields.iter().zip(self.buffers).map(|(&(name, field), buffer)| {
            (name, Column { field: field.clone(), rows: self.rows, bytes: Rope::own(buffer) })
        });
        columns.collect()
    }
}

/// For each column that a step has set, the input that it only renames, if it does. `None` if a
/// step moves or caches all the rows.
fn renamed_inputs<'d>(dataset: &'d Dataset) -> Option<HashMap<&'d str, Option<&'d str>>> {
    let mut inputs = HashMap::new();
    for step in dataset.last.chain() {
        let input_of = |name| inputs.get(name).copied().unwrap_or(Some(name));
        let changes: Vec<_> = match &step.kind {
            _ if step.cache.lock().is_some() => return None,
            Kind::Filter(_) => return None,
            Kind::Read | Kind::Select => continue,
            Kind::Map(columns) => columns
                .iter()
                .map(|(name, expr)| (&**name, expr.as_column().and_then(input_of)))
                .collect(),
            Kind::Call(call) => call.results.iter().map(|(name, _)| (&**name, None)).collect(),
        };
        inputs.extend(changes);
    }
    Some(inputs)
}

pub fn collect<'a>(dataset: &Dataset<'a>) -> Result<Table<'a>> {
    let inputs = renamed_inputs(dataset);
    let untouched =
        |name| dataset.source.whole(inputs.as_ref()?.get(name).copied().unwrap_or(Some(name))?);
    let found: Vec<_> = dataset.fields().map(|(name, _)| (name, untouched(name))).collect();
    let rest: Vec<_> = found.iter().filter(|(_, it)| it.is_none()).map(|(name, _)| *name).collect();
    let computed = if rest.is_empty() { None } else { Some(compute(&dataset.select(rest)?)?) };
    let column = |(name, input): (_, Option<_>)| {
        Some((name, input.or_else(|| computed.as_ref()?.get(name).cloned())?))
    };
    Ok(found.into_iter().filter_map(column).collect())
}

pub fn compute(dataset: &Dataset) -> Result<Table<'static>> {
    let fields: Vec<_> = dataset.fields().collect();
    run(dataset, Goal::Columns, |job| {
        if job.plan.keeps_rows() { in_place(job, &fields) } else { in_pieces(job, &fields) }
    })
}

/// Where each row will go is known, so it is written there at once.
fn in_place(job: &Job, fields: &[(&str, &Field)]) -> Result<Table<'static>> {
    let lengths = job.tasks.iter().map(|task| task.rows.len());
    let mut output = Output::new(fields, lengths.clone().sum())?;
    let (places, last) = (output.split(lengths)?, &job.plan.last);
    job.each_batch(|(task, first), batch, worker| {
        let (mut place, mut computed) = (locked(&places[task]), Vec::new());
        for ((_, origin), all) in last.columns.iter().zip(place.iter_mut()) {
            let size = all.len() / job.tasks[task].rows.len();
            let out = &mut all[first * size..][..batch.rows * size];
            match origin {
                Origin::Passed(name) => worker.read(&batch.columns[name], out)?,
                Origin::Computed(_) => computed.push(out),
            }
        }
        match last.computes() {
            true => worker.map_into(
                &last.fused,
                batch.rows,
                &values(&batch, &last.fused.inputs),
                &mut computed,
            ),
            false => Ok(()),
        }
    })?;
    drop(places);
    Ok(output.into_table())
}

fn in_pieces(job: &Job, fields: &[(&str, &Field)]) -> Result<Table<'static>> {
    let pieces = job.each_batch(|_, batch, worker| {
        let batch = fuse(batch, &job.plan.last, worker)?;
        let mut piece = Output::new(fields, batch.rows)?;
        for ((name, _), buffer) in fields.iter().zip(&mut piece.buffers).filter(|_| batch.rows > 0)
        {
            worker.read(&batch.columns[*name], buffer.as_mut())?;
        }
        Ok((batch.rows, Mutex::new(piece.buffers)))
    })?;
    let lengths = pieces.iter().map(|(rows, _)| *rows);
    let mut output = Output::new(fields, lengths.clone().sum())?;
    let places = output.split(lengths)?;
    schedule::run(
        &job.dataset.runtime,
        &Engine::Cpu(None),
        pieces.len(),
        |index: usize, _: &mut dyn Worker| {
            // Each piece is freed as it is copied, so the result is never held twice.
            let piece = std::mem::take(&mut *locked(&pieces[index].1));
            locked(&places[index])
                .iter_mut()
                .zip(piece)
                .for_each(|(to, from)| to.copy_from_slice(from.as_ref()));
            Ok(())
        },
    )?;
    drop(places);
    Ok(output.into_table())
}
