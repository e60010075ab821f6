//! Runs a plan: cuts the rows into tasks and batches, and takes each through the stages.

use std::ops::Range;

use cuready_expr::{TILE, cut};

use super::Dataset;
use super::plan::{Goal, Plan, Stage};
use super::stage::advance;
use crate::runtime::Engine;
use crate::worker::{Batch, Value, Worker};
use crate::{Cause, Result, room, schedule};

/// Small enough that a core's intermediate columns stay in its cache.
const CPU_BATCH: usize = 1 << 20;
/// Large enough that a launch and its wait cost little beside the copy.
const GPU_BATCH: usize = 16 << 20;
/// A budget has room for this many batches: one for each lane, and some to spare.
const BATCHES_IN_BUDGET: usize = 16;

/// About how many bytes it takes to keep track of one column of a batch.
const COLUMN_OVERHEAD: usize = 512;

pub struct Task {
    partition: usize,
    pub rows: Range<usize>,
}

pub struct Job<'d, 'a> {
    pub dataset: &'d Dataset<'a>,
    pub plan: &'d Plan,
    engine: Engine,
    batch_rows: usize,
    pub tasks: Vec<Task>,
}

/// Does a job, and does it again on the CPU if the driver turns out to compile no PTX.
pub fn run<T>(dataset: &Dataset, goal: Goal, work: impl Fn(&Job) -> Result<T>) -> Result<T> {
    let (plan, runtime) = (Plan::new(&dataset.last.chain(), goal)?, &dataset.runtime);
    let budget = runtime.memory_budget().unwrap_or(usize::MAX);
    let on_gpu = GPU_BATCH.min(budget / BATCHES_IN_BUDGET);
    let cut_for = |engine, size| Job::new(dataset, &plan, engine, size);
    let mut job = cut_for(Engine::Cpu(None), on_gpu)?;
    match runtime.engine(job.tasks.len())? {
        engine @ Engine::Cuda(_) => job.engine = engine,
        engine => job = cut_for(engine, CPU_BATCH)?,
    }
    let result = work(&job).or_else(|error| match job.engine {
        Engine::Cuda(_) if error.is(Cause::JitMissing) => {
            work(&cut_for(runtime.fall_back(error)?, CPU_BATCH)?)
        }
        _ => Err(error),
    });
    runtime.deliver().and(result)
}

impl<'d, 'a> Job<'d, 'a> {
    fn new(
        dataset: &'d Dataset<'a>,
        plan: &'d Plan,
        engine: Engine,
        batch_size: usize,
    ) -> Result<Self> {
        // A kernel or a cache takes a whole partition. Otherwise the cuts are at whole tiles, so
        // that a sum does not depend on them.
        let tiles = (batch_size / plan.row_size / TILE).max(1);
        let batch_rows = if plan.stages.is_empty() { tiles * TILE } else { usize::MAX };
        let task_rows = if dataset.source.is_divisible() { batch_rows } else { usize::MAX };
        let partitions = dataset.source.partitions().enumerate();
        let tasks = partitions.flat_map(|(partition, all)| {
            cut(all, task_rows).map(move |rows| Task { partition, rows })
        });
        let counts = dataset.source.partitions().map(|rows| rows.len().div_ceil(task_rows));
        let tasks = room::collect(counts.sum(), tasks)?;
        Ok(Self { dataset, plan, engine, batch_rows, tasks })
    }

    /// Gives what `finish` makes of each batch that has rows left after the stages, in order. It is
    /// told the task's index, and the batch's first row in the task.
    pub fn each_batch<T: Send + Sync>(
        &self,
        finish: impl Fn((usize, usize), Batch, &mut dyn Worker) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let do_task = |index: usize, worker: &mut dyn Worker| {
            let task = &self.tasks[index];
            let (done, all) = self.start(task, worker)?;
            let mut results = Vec::new();
            for rows in cut(0..all.rows, self.batch_rows) {
                room::expect(all.columns.len() * COLUMN_OVERHEAD)?;
                let mut batch = part(&all, rows.clone());
                for stage in &self.plan.stages[done..] {
                    batch = advance(batch, stage, task.partition, worker)?;
                }
                if batch.rows > 0 {
                    results.push(finish((index, rows.start), batch, worker)?);
                }
            }
            Ok(results)
        };
        let results =
            schedule::run(&self.dataset.runtime, &self.engine, self.tasks.len(), do_task)?;
        room::collect(results.iter().map(Vec::len).sum(), results.into_iter().flatten())
    }

    /// The task's rows from the last cache that has them or from the source, and how many stages
    /// they have been through.
    fn start(&self, task: &Task, worker: &dyn Worker) -> Result<(usize, Batch<'a>)> {
        for (index, stage) in self.plan.stages.iter().enumerate().rev() {
            if let Stage::Store(cache) = stage
                && let Some(batch) = worker.shelf().get((cache.number, task.partition))
            {
                return Ok((index + 1, batch));
            }
        }
        let read = |name: &String| {
            let bytes = self.dataset.source.read(task.partition, task.rows.clone(), name)?;
            Ok((name.clone(), Value::Host(bytes)))
        };
        let columns = self.plan.read.iter().map(read).collect::<Result<_>>()?;
        Ok((0, Batch { rows: task.rows.len(), columns }))
    }
}

/// Only batches from the source are ever cut.
fn part<'a>(batch: &Batch<'a>, rows: Range<usize>) -> Batch<'a> {
    let mut part = Batch { rows: rows.len(), ..batch.clone() };
    for value in part.columns.values_mut() {
        if let Value::Host(bytes) = value {
            let size = bytes.len() / batch.rows;
            *bytes = bytes.slice(rows.start * size..rows.end * size);
        }
    }
    part
}
