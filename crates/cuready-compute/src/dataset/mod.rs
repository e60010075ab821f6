//! Partitioned columns, and the steps that are to be done on them.

mod collect;
mod job;
mod plan;
mod reduce;
mod schema;
mod source;
mod stage;
mod step;

use std::fmt;
use std::sync::Arc;

use cuready_expr::Fold;

use self::source::Source;
use self::step::{Cache, Kind, Step};
use crate::error::refuse;
use crate::{Column, Expr, Field, Kernel, Result, Runtime, Scalar, Table};

/// Columns in partitions. A step is checked at once and done only when a result is asked for.
/// Neighbouring expressions become one kernel, and what a step makes stays on the device for the next.
#[derive(Clone)]
pub struct Dataset<'a> {
    source: Arc<Source<'a>>,
    last: Arc<Step>,
    runtime: Runtime,
}

/// One number from all the rows. Floats are folded as `f64` and all else as `i64`, in an order that
/// only the partitions and the steps decide. NaN spreads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Aggregate {
    /// The sum.
    Sum(Expr),
    /// The product.
    Product(Expr),
    /// The least, of at least one row.
    Min(Expr),
    /// The greatest, of at least one row.
    Max(Expr),
    /// The number of rows.
    Count,
}

impl Aggregate {
    fn parts(&self) -> Option<(Fold, &Expr)> {
        match self {
            Self::Sum(expr) => Some((Fold::Sum, expr)),
            Self::Product(expr) => Some((Fold::Product, expr)),
            Self::Min(expr) => Some((Fold::Min, expr)),
            Self::Max(expr) => Some((Fold::Max, expr)),
            Self::Count => None,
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
        Source::in_memory(columns, None).map(Self::of)
    }

    /// The same, in this many partitions of nearly equal length.
    pub fn partitioned(
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Column<'a>>)>,
        partitions: usize,
    ) -> Result<Self> {
        Source::in_memory(columns, Some(partitions)).map(Self::of)
    }

    /// Partitions of these lengths, whose columns `read` gives one at a time as they are needed.
    #[doc(hidden)]
    pub fn lazy(
        fields: Vec<(String, Field)>,
        lengths: &[usize],
        read: impl Fn(usize, &str) -> Result<Column<'static>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Source::lazy(fields, lengths, Box::new(read)).map(Self::of)
    }

    fn of(source: Source<'a>) -> Self {
        let last = Arc::new(Step::new(Kind::Read, source.schema.clone()));
        Self { source: Arc::new(source), last, runtime: Runtime::shared() }
    }

    fn then(&self, mut step: Step) -> Self {
        step.previous = Some(self.last.clone());
        Self { source: self.source.clone(), last: Arc::new(step), runtime: self.runtime.clone() }
    }

    /// The same steps on another runtime, with nothing cached.
    pub fn on(&self, runtime: &Runtime) -> Self {
        let copy = |step: &Step| Step::new(step.kind.clone(), step.schema.clone());
        let steps = self.last.chain();
        let (source, last) = (self.source.clone(), Arc::new(copy(steps[0])));
        let first = Self { source, last, runtime: runtime.clone() };
        steps[1..].iter().fold(first, |dataset, step| dataset.then(copy(step)))
    }

    /// The name and field of each column.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.last.schema.fields()
    }

    /// How many partitions it has.
    pub fn partitions(&self) -> usize {
        self.source.partitions().len()
    }

    /// Adds or replaces columns. Each expression sees the columns as they were before.
    pub fn map(
        &self,
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expr>)>,
    ) -> Result<Self> {
        let columns = columns.into_iter().map(|(name, expr)| (name.into(), expr.into()));
        Ok(self.then(self.last.map(columns.collect())?))
    }

    /// Adds or replaces the columns that a kernel writes.
    pub fn map_kernel(&self, kernel: &Kernel) -> Result<Self> {
        Ok(self.then(self.last.call(kernel.clone())?))
    }

    /// Keeps the rows for which the condition is true, in order.
    pub fn filter(&self, condition: impl Into<Expr>) -> Result<Self> {
        Ok(self.then(self.last.filter(condition.into())?))
    }

    /// Keeps only these columns. What no result needs is never read or computed.
    pub fn select(&self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        Ok(self.then(self.last.select(names.into_iter().map(Into::into))?))
    }

    /// Keeps each partition on its device once it is computed, for this dataset and those made of
    /// it. One that has to make room for other work is computed again when it is next needed.
    pub fn cache(&self) -> Self {
        self.last.cache.lock().get_or_insert_with(|| Arc::new(Cache::new(&self.runtime)));
        self.clone()
    }

    /// Caches it, and computes it now.
    pub fn load(&self) -> Result<Self> {
        self.cache().count().map(|_| self.clone())
    }

    /// Frees what [`Dataset::cache`] has kept, and keeps no more.
    pub fn uncache(&self) -> Self {
        let cache = self.last.cache.lock().take();
        drop(cache);
        self.clone()
    }

    /// Computes every column, in the host's memory. One that is still an input is not copied.
    pub fn collect(&self) -> Result<Table<'a>> {
        collect::collect(self)
    }

    /// Computes the aggregates in one pass.
    pub fn reduce(&self, aggregates: &[Aggregate]) -> Result<Vec<Scalar>> {
        let folded: Vec<_> = aggregates.iter().filter_map(Aggregate::parts).collect();
        let (rows, totals) = reduce::reduce(self, &folded)?;
        if rows == 0 && folded.iter().any(|(fold, _)| matches!(fold, Fold::Min | Fold::Max)) {
            refuse!("there are no rows, so there is no least or greatest");
        }
        let mut totals = totals.into_iter();
        let result = |it: &Aggregate| {
            it.parts().and_then(|_| totals.next()).unwrap_or(Scalar::Int(rows as i64))
        };
        Ok(aggregates.iter().map(result).collect())
    }

    aggregates!(sum Sum, product Product, min Min, max Max);

    /// The number of rows.
    pub fn count(&self) -> Result<usize> {
        Ok(reduce::reduce(self, &[])?.0)
    }

    /// The kernel folds each partition to one row, and `merge` folds those from first to last.
    pub fn reduce_kernel(
        &self,
        kernel: &Kernel,
        mut merge: impl FnMut(Table<'static>, Table<'static>) -> Result<Table<'static>>,
    ) -> Result<Table<'static>> {
        let partial = collect::compute(&self.map_kernel(&kernel.clone().rows(1))?)?;
        if partial.rows() == 0 {
            refuse!("there are no rows for {kernel} to reduce");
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
