//! Takes a batch through one stage of a plan.

use std::collections::{HashMap, HashSet};

use cuready_expr::Part;

use super::fusion::{Fusion, Origin};
use super::plan::Stage;
use super::source::{DataSource, Task};
use crate::Result;
use crate::bytes::{HostBuffer, Rope};
use crate::worker::{Batch, ColumnData, KernelCall, Worker};

pub fn advance<'a>(
    batch: Batch<'a>,
    stage: &Stage,
    (source, task): (&DataSource<'a>, &Task),
    worker: &mut dyn Worker,
) -> Result<Batch<'a>> {
    match stage {
        Stage::Store(cache) => {
            let filled = batch.columns.iter().filter(|_| batch.rows > 0);
            let kept = filled.map(|(name, value)| Ok((name.clone(), worker.keep(value)?)));
            let kept = Batch { rows: batch.rows, columns: kept.collect::<Result<_>>()? };
            worker.cache().put((cache.id, task.partition), kept.clone());
            Ok(kept)
        }
        _ if batch.rows == 0 => Ok(batch),
        Stage::LookUp(parts) => look_up(batch, parts, (source, task), worker),
        Stage::Fused(fusion) => fuse(batch, fusion, worker),
        Stage::Call(call, passed) => launch(batch, call, |name| passed.contains(name), worker),
    }
}

/// Adds the host's answers about the columns that stay there. The host answers for the whole
/// partition, and the answers for rows that a filter has dropped are then left out.
fn look_up<'a>(
    mut batch: Batch<'a>,
    parts: &[Part],
    (source, task): (&DataSource<'a>, &Task),
    worker: &mut dyn Worker,
) -> Result<Batch<'a>> {
    let mut answers = source.read(task.partition, task.rows.clone(), parts)?;
    if batch.rows < task.rows.len() {
        let mut kept = HostBuffer::new(batch.rows * size_of::<i64>())?;
        worker.read(&batch.columns[&Part::row_numbers()], kept.as_mut())?;
        let kept: &[i64] = bytemuck::cast_slice(kept.as_ref());
        for (_, answer) in &mut answers {
            let (all, size) = (answer.in_one_piece()?, answer.len() / task.rows.len());
            let all = all.whole().unwrap_or_default();
            let mut picked = HostBuffer::new(kept.len() * size)?;
            for (to, &row) in picked.as_mut().chunks_exact_mut(size).zip(kept) {
                to.copy_from_slice(&all[(row as usize - task.rows.start) * size..][..size]);
            }
            *answer = Rope::of(picked);
        }
    }
    batch.columns.extend(answers.into_iter().map(|(part, bytes)| (part, ColumnData::Host(bytes))));
    Ok(batch)
}

pub fn fuse<'a>(
    mut batch: Batch<'a>,
    fusion: &Fusion,
    worker: &mut dyn Worker,
) -> Result<Batch<'a>> {
    let Fusion { fused, .. } = fusion;
    let inputs: HashSet<_> = fused.inputs.iter().collect();
    for name in fusion.passed().filter(|name| inputs.contains(name)) {
        batch.columns.insert(name.clone(), worker.place(&batch.columns[name])?);
    }
    let mut outputs = match fusion.computes() {
        true => worker.map(fused, batch.rows, &batch.parts(&fused.inputs))?,
        false => Vec::new(),
    };
    if let Some(fault) = &fusion.fault
        && let Some(faulty_rows) = outputs.pop()
    {
        fault.check(worker.count(&faulty_rows)?.iter().sum())?;
    }
    let (mut outputs, mut columns) = (outputs.into_iter(), HashMap::new());
    for (name, origin) in &fusion.columns {
        let value = match origin {
            Origin::Passed(source) => batch.columns.get(source).cloned(),
            Origin::Computed => outputs.next(),
        };
        columns.extend(value.map(|value| (name.clone(), value)));
    }
    batch.columns = columns;
    match outputs.next() {
        Some(mask) => worker.compact(&batch, &mask),
        None => Ok(batch),
    }
}

fn launch<'a>(
    mut batch: Batch<'a>,
    call: &KernelCall,
    is_passed: impl Fn(&Part) -> bool,
    worker: &mut dyn Worker,
) -> Result<Batch<'a>> {
    let inputs: Vec<_> = call.kernel.inputs.iter().map(|name| Part::values_of(name)).collect();
    let inputs = batch.parts(&inputs);
    // An input that no later stage reads is dropped here, so that the kernel can overwrite it
    // without a copy.
    batch.columns.retain(|name, _| is_passed(name));
    let results = worker.call(call, batch.rows, inputs)?;
    batch.columns.extend(call.results.iter().map(|(name, _)| Part::values_of(name)).zip(results));
    Ok(Batch { rows: call.kernel.rows.unwrap_or(batch.rows), ..batch })
}
