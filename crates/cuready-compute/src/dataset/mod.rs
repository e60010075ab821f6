//! Datasets: partitioned columns, and the steps to be done on them.

mod collect;
mod fusion;
mod job;
mod parts;
mod pipeline;
mod plan;
mod reduce;
mod schema;
mod source;
mod stage;
mod step;

use std::fmt;
use std::sync::Arc;

use cuready_expr::{Fold, Reduction, Total};

use self::pipeline::Pipeline;
use self::plan::{Goal, JobPlan};
use self::source::DataSource;
use self::step::{CacheHandle, Step, StepKind};
use crate::error::bail;
use crate::{Column, Expr, Field, Kernel, Result, Runtime, Scalar, Table, Value, lit};

/// Columns in partitions. A step is checked at once and done only when a result is asked for.
/// Neighbouring expressions become one kernel, and what a step makes stays on the device for the
/// next.
#[derive(Clone)]
pub struct Dataset<'a>(Pipeline<'a>);

/// A reduction of all the rows to one value, which skips nulls. Floats are folded as `f64` and
/// integers as `i64`, in an order that depends only on the partitions and the steps. Any NaN makes
/// the result NaN. Sums of decimals and durations are exact.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Aggregate {
    /// The sum.
    Sum(Expr),
    /// The product.
    Product(Expr),
    /// The minimum. It is an error if there are no rows, and null if they are all null.
    Min(Expr),
    /// The maximum. It is an error if there are no rows, and null if they are all null.
    Max(Expr),
    /// The number of rows.
    Count,
    /// The mean, which is an `f64` except for times. It is null if there are no values.
    Mean(Expr),
    /// The number of values that are not null.
    CountOf(Expr),
}

impl Aggregate {
    fn parts(&self) -> (Reduction, Expr) {
        match self.clone() {
            Self::Sum(expr) => (Reduction::Fold(Fold::Sum), expr),
            Self::Product(expr) => (Reduction::Fold(Fold::Product), expr),
            Self::Min(expr) => (Reduction::Fold(Fold::Min), expr),
            Self::Max(expr) => (Reduction::Fold(Fold::Max), expr),
            Self::Count => (Reduction::Count, lit(true)),
            Self::Mean(expr) => (Reduction::Mean, expr),
            Self::CountOf(expr) => (Reduction::Count, expr),
        }
    }
}

macro_rules! aggregates {
    ($($name:ident $variant:ident),*) => {$(
        #[doc = concat!("The [`Aggregate::", stringify!($variant), "`] of a column or an expression.")]
        pub fn $name(&self, of: impl Into<Expr>) -> Result<Scalar> {
            Ok(self.reduce(&[Aggregate::$variant(of.into())])?[0])
        }
    )*};
}

impl<'a> Dataset<'a> {
    /// Takes columns of one length, without copying them, in partitions of about 64 MiB.
    pub fn new(
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Column<'a>>)>,
    ) -> Result<Self> {
        DataSource::in_memory(columns, None).map(Self::of)
    }

    /// Like [`Dataset::new`], but in this many partitions of nearly equal length.
    pub fn partitioned(
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Column<'a>>)>,
        partitions: usize,
    ) -> Result<Self> {
        DataSource::in_memory(columns, Some(partitions)).map(Self::of)
    }

    /// Partitions of these lengths, whose columns `read` gives one at a time as they are needed.
    #[doc(hidden)]
    pub fn lazy(
        fields: Vec<(String, Field)>,
        lengths: &[usize],
        read: impl Fn(usize, &str) -> Result<Column<'static>> + Send + Sync + 'static,
    ) -> Result<Self> {
        DataSource::lazy(fields, lengths, Box::new(read)).map(Self::of)
    }

    fn of(source: DataSource<'a>) -> Self {
        let last = Arc::new(Step::new(StepKind::Read, source.schema.clone()));
        Self(Pipeline { source: Arc::new(source), last, runtime: Runtime::shared() })
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.then(step))
    }

    /// The same steps on another runtime, with nothing cached.
    pub fn on(&self, runtime: &Runtime) -> Self {
        let copy = |step: &Step| Step::new(step.kind.clone(), step.schema.clone());
        let steps = self.0.last.chain();
        let (source, last) = (self.0.source.clone(), Arc::new(copy(steps[0])));
        let first = Self(Pipeline { source, last, runtime: runtime.clone() });
        steps[1..].iter().fold(first, |dataset, step| dataset.then(copy(step)))
    }

    /// The name and field of each column.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.0.fields()
    }

    /// The number of partitions.
    pub fn partitions(&self) -> usize {
        self.0.source.partitions().len()
    }

    /// Adds or replaces columns. Each expression sees the columns as they were before.
    pub fn map(
        &self,
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expr>)>,
    ) -> Result<Self> {
        let columns = columns.into_iter().map(|(name, expr)| (name.into(), expr.into()));
        Ok(self.then(self.0.last.map(columns.collect())?))
    }

    /// Adds or replaces the columns that a kernel writes.
    pub fn map_kernel(&self, kernel: &Kernel) -> Result<Self> {
        Ok(self.then(self.0.last.call(kernel.clone())?))
    }

    /// Keeps the rows for which the condition is true, in order.
    pub fn filter(&self, condition: impl Into<Expr>) -> Result<Self> {
        Ok(self.then(self.0.last.filter(condition.into())?))
    }

    /// Keeps only these columns. What no result needs is never read or computed.
    pub fn select(&self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        Ok(self.then(self.0.last.select(names.into_iter().map(Into::into))?))
    }

    /// Makes it an error if integers overflow in the later steps or in a reduction.
    #[doc(hidden)]
    pub fn checking_overflow(&self) -> Self {
        self.then(Step::new(StepKind::CheckOverflow, self.0.last.schema.clone()))
    }

    /// Keeps each partition on its device once it has been computed, for this dataset and those
    /// derived from it. A partition that is evicted to free memory is computed again when it is
    /// next needed.
    pub fn cache(&self) -> Self {
        self.0.last.cache.lock().get_or_insert_with(|| Arc::new(CacheHandle::new(&self.0.runtime)));
        self.clone()
    }

    /// Caches the dataset, and computes it now.
    pub fn load(&self) -> Result<Self> {
        self.cache().count().map(|_| self.clone())
    }

    /// Frees the partitions that [`Dataset::cache`] has kept, and stops caching.
    pub fn uncache(&self) -> Self {
        let cache = self.0.last.cache.lock().take();
        drop(cache);
        self.clone()
    }

    /// Computes every column into the host's memory. A column that no step changes is not copied.
    pub fn collect(&self) -> Result<Table<'a>> {
        collect::collect(&self.0)
    }

    /// Computes aggregates of plain numbers in one pass. Any other result is an error here, and is
    /// given by [`Dataset::reduce_to_values`].
    pub fn reduce(&self, aggregates: &[Aggregate]) -> Result<Vec<Scalar>> {
        let number = |value| {
            let Value::Number(number) = value else {
                bail!("the result is {value:?}, which is no plain number; use reduce_to_values")
            };
            Ok(number)
        };
        self.reduce_to_values(aggregates)?.into_iter().map(number).collect()
    }

    /// Computes aggregates of any type in one pass.
    pub fn reduce_to_values(&self, aggregates: &[Aggregate]) -> Result<Vec<Value>> {
        let totals = reduce::totals(&self.0, aggregates.iter().map(Aggregate::parts))?;
        totals.into_iter().map(|(reducer, total)| Ok(reducer.finish(total)?)).collect()
    }

    /// The aggregates' states after these rows, which are one part of a larger table.
    #[doc(hidden)]
    pub fn totals(&self, aggregates: &[Aggregate]) -> Result<Vec<Total>> {
        let totals = reduce::totals(&self.0, aggregates.iter().map(Aggregate::parts))?;
        Ok(totals.into_iter().map(|(_, total)| total).collect())
    }

    /// The aggregates of these rows and then of other parts, from the [`Dataset::totals`] of each.
    #[doc(hidden)]
    pub fn merge_totals(
        &self,
        aggregates: &[Aggregate],
        parts: &[Vec<Total>],
    ) -> Result<Vec<Value>> {
        let own = reduce::totals(&self.0, aggregates.iter().map(Aggregate::parts))?;
        let merged = own.into_iter().enumerate().map(|(index, (reducer, own))| {
            let mut others = parts.iter().filter_map(|totals| totals.get(index));
            Ok(reducer
                .finish(others.try_fold(own, |total, &other| reducer.merge(total, other))?)?)
        });
        merged.collect()
    }

    /// The columns of the source that a job needs: that of these aggregates, or else `collect`.
    #[doc(hidden)]
    pub fn source_columns(&self, aggregates: Option<&[Aggregate]>) -> Result<Vec<String>> {
        let wanted = aggregates.map(|all| reduce::first_pass(all.iter().map(Aggregate::parts)));
        let goal = wanted.as_deref().map_or(Goal::Columns, Goal::Reductions);
        let plan = JobPlan::new(&self.0.last.chain(), goal, false)?;
        let mut needed = plan.source_columns();
        let collected = self.fields().filter(|_| aggregates.is_none());
        needed.extend(collected.filter_map(|(_, field)| Some(&field.carried()?.source)));
        Ok(self.0.source.schema.names().filter(|name| needed.contains(name)).collect())
    }

    aggregates!(sum Sum, product Product, min Min, max Max, mean Mean);

    /// The number of rows.
    pub fn count(&self) -> Result<usize> {
        Ok(self.totals(&[Aggregate::Count])?[0].count as usize)
    }

    /// Reduces with a user's kernel, which folds each partition to one row. `merge` then folds
    /// those rows from first to last.
    pub fn reduce_kernel(
        &self,
        kernel: &Kernel,
        mut merge: impl FnMut(Table<'static>, Table<'static>) -> Result<Table<'static>>,
    ) -> Result<Table<'static>> {
        let partial = collect::compute(&self.map_kernel(&kernel.clone().rows(1))?.0)?;
        if partial.rows() == 0 {
            bail!("there are no rows for {kernel} to reduce");
        }
        (1..partial.rows()).try_fold(partial.row(0), |total, row| merge(total, partial.row(row)))
    }
}

impl fmt::Debug for Dataset<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Dataset");
        let columns: indexmap::IndexMap<_, _> = self.fields().collect();
        shown.field("columns", &columns).field("partitions", &self.partitions()).finish()
    }
}
