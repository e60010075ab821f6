//! Runs a plan: cuts the rows into tasks and batches, and takes each through the stages.

use std::ops::Range;

use cuready_expr::{TILE, cut};

use super::pipeline::Pipeline;
use super::plan::{Goal, JobPlan, Stage};
use super::source::Task;
use super::stage::advance;
use crate::worker::{Batch, ColumnData, Engine, Worker, schedule};
use crate::{Cause, Error, Result, host_memory};

/// The bytes in a batch on the CPU: few enough that its intermediate columns stay in a core's
/// cache.
const CPU_BATCH: usize = 1 << 20;
/// The bytes in a batch on a GPU: enough that a launch and its wait cost little beside the copy.
const GPU_BATCH: usize = 16 << 20;
/// Under a memory budget, batches shrink until this many fit: one for each worker, and some to
/// spare.
const BATCHES_IN_BUDGET: usize = 16;

/// Cached partitions are reduced on this many streams. One partition does not fill a large GPU, but
/// more threads than this only wait for each other in the driver.
const GROUPS_ON_A_GPU: usize = 4;

/// About how many bytes it takes to keep track of one column of a batch.
const COLUMN_OVERHEAD: usize = 512;

pub struct Job<'d, 'a> {
    pub pipeline: &'d Pipeline<'a>,
    pub plan: &'d JobPlan,
    engine: Engine,
    batch_rows: usize,
    pub tasks: Vec<Task>,
}

/// Plans a job and passes it to `work`. Decimals are first computed in 64 bits, and the job is run
/// again with 128 if some do not fit.
pub fn run<T>(pipeline: &Pipeline, goal: Goal, work: impl Fn(&Job) -> Result<T>) -> Result<T> {
    let steps = pipeline.last.chain();
    let plan = JobPlan::new(&steps, goal, false)?;
    match run_plan(pipeline, &plan, &work) {
        Err(Error::Overflow(_)) if plan.assumes_narrow() => {
            run_plan(pipeline, &JobPlan::new(&steps, goal, true)?, &work)
        }
        result => result,
    }
}

/// If the driver turns out to lack a PTX compiler, the job is run again on the CPU.
fn run_plan<T>(pipeline: &Pipeline, plan: &JobPlan, work: impl Fn(&Job) -> Result<T>) -> Result<T> {
    let runtime = &pipeline.runtime;
    let budget = runtime.client().options.memory_budget.unwrap_or(usize::MAX);
    let on_gpu = GPU_BATCH.min(budget / BATCHES_IN_BUDGET);
    let cut_for = |engine, size| Job::new(pipeline, plan, engine, size);
    let mut job = cut_for(Engine::Cpu(None), on_gpu)?;
    match runtime.engine(job.tasks.len())? {
        engine @ Engine::Cuda(_) => job.engine = engine,
        engine @ Engine::Cpu(_) => job = cut_for(engine, CPU_BATCH)?,
    }
    let result = work(&job).or_else(|error| match job.engine {
        Engine::Cuda(_) if error.is(Cause::JitMissing) => {
            work(&cut_for(runtime.fall_back(error)?, CPU_BATCH)?)
        }
        Engine::Cuda(_) | Engine::Cpu(_) => Err(error),
    });
    runtime.client().deliver().and(result)
}

impl<'d, 'a> Job<'d, 'a> {
    fn new(
        pipeline: &'d Pipeline<'a>,
        plan: &'d JobPlan,
        engine: Engine,
        batch_size: usize,
    ) -> Result<Self> {
        // A user's kernel or a cache needs a whole partition. Otherwise batches are cut between
        // tiles, so that the order of a sum does not depend on their size.
        let tiles = (batch_size / plan.row_size / TILE).max(1);
        let batch_rows = if plan.stages.is_empty() { tiles * TILE } else { usize::MAX };
        let task_rows = if pipeline.source.is_divisible() { batch_rows } else { usize::MAX };
        let partitions = pipeline.source.partitions().enumerate();
        let tasks = partitions.flat_map(|(partition, all)| {
            cut(all, task_rows).map(move |rows| Task { partition, rows })
        });
        let counts = pipeline.source.partitions().map(|rows| rows.len().div_ceil(task_rows));
        let tasks = host_memory::collect(counts.sum(), tasks)?;
        Ok(Self { pipeline, plan, engine, batch_rows, tasks })
    }

    /// Takes each batch through the stages, calls `finish` on those that still have rows, and
    /// returns its results in order. `finish` is also given the task's index and the batch's first
    /// row within the task.
    pub fn each_batch<T: Send + Sync>(
        &self,
        finish: impl Fn((usize, usize), Batch, &mut dyn Worker) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let do_task = |index: usize, worker: &mut dyn Worker| {
            let task = &self.tasks[index];
            let (done, all) = self.start(task, worker)?;
            let mut results = Vec::new();
            for rows in cut(0..all.rows, self.batch_rows) {
                host_memory::ensure_available(all.columns.len() * COLUMN_OVERHEAD)?;
                let mut batch = part(&all, rows.clone());
                for stage in &self.plan.stages[done..] {
                    batch = advance(batch, stage, (&self.pipeline.source, task), worker)?;
                }
                if batch.rows > 0 {
                    results.push(finish((index, rows.start), batch, worker)?);
                }
            }
            Ok(results)
        };
        let results = self.schedule(self.tasks.len(), do_task)?;
        host_memory::collect(results.iter().map(Vec::len).sum(), results.into_iter().flatten())
    }

    /// Like [`Job::each_batch`], for work that needs little memory. If all the batches are cached
    /// on GPUs, a few workers each get their share of them in one call, and so wait only once.
    pub fn in_groups<T: Send + Sync>(
        &self,
        finish: impl Fn(&[&Batch], &mut dyn Worker) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let Some((batches, groups)) = self.cached_on_gpus() else {
            let results = self.each_batch(|_, batch, worker| finish(&[&batch], worker))?;
            return host_memory::collect(results.len(), results.into_iter().flatten());
        };
        let results = self.schedule(groups, |group, worker| {
            let share = batches.iter().skip(group).step_by(groups);
            let share: Vec<_> = share.filter(|batch| batch.rows > 0).collect();
            if share.is_empty() { Ok(Vec::new()) } else { finish(&share, worker) }
        })?;
        let mut results: Vec<_> = results.into_iter().map(Vec::into_iter).collect();
        let filled = batches.iter().enumerate().filter(|(_, batch)| batch.rows > 0);
        Ok(filled.filter_map(|(index, _)| results[index % groups].next()).collect())
    }

    /// Each task's batch, if all of them are cached on GPUs and past the last stage, and the number
    /// of groups to deal them to. Each group's batches are then on the GPU that it runs on.
    fn cached_on_gpus(&self) -> Option<(Vec<Batch<'static>>, usize)> {
        let (Engine::Cuda(gpus), Some(Stage::Store(cache))) =
            (&self.engine, self.plan.stages.last())
        else {
            return None;
        };
        let tasks = self.tasks.iter().zip(gpus.iter().cycle());
        let batches = tasks.map(|(task, gpu)| gpu.cache.get((cache.id, task.partition)));
        let batches: Vec<_> = batches.collect::<Option<_>>()?;
        let groups = batches.len().min(gpus.len() * GROUPS_ON_A_GPU);
        Some((batches, groups))
    }

    fn schedule<T: Send + Sync>(
        &self,
        count: usize,
        task: impl Fn(usize, &mut dyn Worker) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let runtime = &self.pipeline.runtime;
        schedule::run(runtime.client(), runtime.host_cache(), &self.engine, count, task)
    }

    /// Fetches a task's rows from the last cache that has them, or else from the source. It also
    /// returns how many stages they have been through.
    fn start(&self, task: &Task, worker: &dyn Worker) -> Result<(usize, Batch<'a>)> {
        for (index, stage) in self.plan.stages.iter().enumerate().rev() {
            if let Stage::Store(cache) = stage
                && let Some(batch) = worker.cache().get((cache.id, task.partition))
            {
                return Ok((index + 1, batch));
            }
        }
        let read = self.pipeline.source.read(task.partition, task.rows.clone(), &self.plan.read)?;
        let columns =
            read.into_iter().map(|(part, bytes)| (part, ColumnData::Host(bytes))).collect();
        Ok((0, Batch { rows: task.rows.len(), columns }))
    }
}

/// Some rows of a batch. Columns on a device are left whole, since only a batch that comes straight
/// from the source is ever cut.
fn part<'a>(batch: &Batch<'a>, rows: Range<usize>) -> Batch<'a> {
    let mut part = Batch { rows: rows.len(), ..batch.clone() };
    for value in part.columns.values_mut() {
        if let ColumnData::Host(bytes) = value {
            let size = bytes.len() / batch.rows;
            *bytes = bytes.slice(rows.start * size..rows.end * size);
        }
    }
    part
}
