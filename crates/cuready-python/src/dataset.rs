//! Datasets. Other Python threads run during a job.

use std::path::PathBuf;

use cuready_compute::bindings::{TableFiles, Total};
use cuready_compute::{self as compute, Aggregate};
use pyo3::prelude::*;

use crate::column::Column;
use crate::error::{in_python, to_exception, usage};
use crate::expr::Expr;
use crate::kernel::Kernel;
use crate::runtime::Runtime;
use crate::threads::WithoutGil;
use crate::value::results;

#[pyclass(frozen, module = "cuready._native")]
pub struct Dataset(compute::Dataset<'static>);

fn wrap(dataset: compute::Result<compute::Dataset<'static>>) -> PyResult<Dataset> {
    dataset.map(Dataset).map_err(to_exception)
}

fn aggregate((name, Expr(of)): (String, Expr)) -> PyResult<Aggregate> {
    Ok(match name.as_str() {
        "sum" => Aggregate::Sum(of),
        "product" => Aggregate::Product(of),
        "min" => Aggregate::Min(of),
        "max" => Aggregate::Max(of),
        "mean" => Aggregate::Mean(of),
        "count" => Aggregate::CountOf(of),
        _ => return Err(usage(format!("there is no aggregate {name:?}"))),
    })
}

fn aggregates(wanted: Vec<(String, Expr)>) -> PyResult<Vec<Aggregate>> {
    wanted.into_iter().map(aggregate).collect()
}

/// Each key in the names of a table's folders, with its value for each file.
type FolderKeys = Vec<(String, Vec<Py<PyAny>>)>;

/// The files at or under these paths, and the keys of their folders.
#[pyfunction]
pub fn table_files(py: Python, paths: Vec<PathBuf>) -> PyResult<(Vec<PathBuf>, FolderKeys)> {
    let TableFiles { files, keys } =
        py.without_gil(|| TableFiles::find(&paths)).map_err(to_exception)?;
    let keys = keys.into_iter().map(|(name, values)| Ok((name, results(py, values)?)));
    Ok((files, keys.collect::<PyResult<_>>()?))
}

/// The fields of a [`Total`], which Python can pickle.
type PlainTotal = (u64, u64, i128, f64);

#[pymethods]
impl Dataset {
    #[new]
    fn new(
        columns: Vec<(String, Column)>,
        partitions: Option<usize>,
        runtime: &Runtime,
    ) -> PyResult<Self> {
        let columns = columns.into_iter().map(|(name, column)| (name, column.0));
        let dataset = match partitions {
            Some(partitions) => compute::Dataset::partitioned(columns, partitions),
            None => compute::Dataset::new(columns),
        };
        wrap(dataset.map(|dataset| dataset.on(&runtime.0)))
    }

    /// `examples` has a column of each type, and `read` takes a partition's index and a column's
    /// name.
    #[staticmethod]
    fn lazy(
        examples: Vec<(String, Column)>,
        lengths: Vec<usize>,
        read: Py<PyAny>,
        runtime: &Runtime,
    ) -> PyResult<Self> {
        let fields = examples.into_iter().map(|(name, column)| (name, column.0.field().clone()));
        let read = move |partition: usize, name: &str| {
            in_python(|py| Ok(read.call1(py, (partition, name))?.extract::<Column>(py)?.0))
        };
        wrap(
            compute::Dataset::lazy(fields.collect(), &lengths, read)
                .map(|dataset| dataset.on(&runtime.0)),
        )
    }

    fn fields(&self) -> Vec<(&str, String)> {
        self.0.fields().map(|(name, field)| (name, field.to_string())).collect()
    }

    fn partitions(&self) -> usize {
        self.0.partitions()
    }

    fn map(&self, columns: Vec<(String, Expr)>) -> PyResult<Self> {
        wrap(self.0.map(columns.into_iter().map(|(name, expr)| (name, expr.0))))
    }

    fn map_kernel(&self, kernel: &Kernel) -> PyResult<Self> {
        wrap(self.0.map_kernel(&kernel.0))
    }

    fn filter(&self, condition: Expr) -> PyResult<Self> {
        wrap(self.0.filter(condition.0))
    }

    fn select(&self, names: Vec<String>) -> PyResult<Self> {
        wrap(self.0.select(names))
    }

    fn checking_overflow(&self) -> Self {
        Self(self.0.checking_overflow())
    }

    fn cache(&self) {
        self.0.cache();
    }

    fn load(&self, py: Python) -> PyResult<()> {
        py.without_gil(|| self.0.load().map(drop)).map_err(to_exception)
    }

    fn uncache(&self, py: Python) {
        py.without_gil(|| drop(self.0.uncache()));
    }

    fn collect(&self, py: Python) -> PyResult<Vec<(String, Column)>> {
        let table = py.without_gil(|| self.0.collect()).map_err(to_exception)?;
        Ok(table.iter().map(|(name, column)| (name.to_owned(), Column(column.clone()))).collect())
    }

    fn reduce(&self, py: Python, wanted: Vec<(String, Expr)>) -> PyResult<Vec<Py<PyAny>>> {
        let wanted = aggregates(wanted)?;
        results(py, py.without_gil(|| self.0.reduce_to_values(&wanted)).map_err(to_exception)?)
    }

    fn totals(&self, py: Python, wanted: Vec<(String, Expr)>) -> PyResult<Vec<PlainTotal>> {
        let wanted = aggregates(wanted)?;
        let totals = py.without_gil(|| self.0.totals(&wanted)).map_err(to_exception)?;
        Ok(totals.iter().map(|total| (total.rows, total.count, total.exact, total.float)).collect())
    }

    fn merge_totals(
        &self,
        py: Python,
        wanted: Vec<(String, Expr)>,
        parts: Vec<Vec<PlainTotal>>,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let total = |&(rows, count, exact, float): &PlainTotal| Total { rows, count, exact, float };
        let parts: Vec<_> = parts.iter().map(|totals| totals.iter().map(total).collect()).collect();
        let wanted = aggregates(wanted)?;
        results(py, py.without_gil(|| self.0.merge_totals(&wanted, &parts)).map_err(to_exception)?)
    }

    fn source_columns(&self, wanted: Option<Vec<(String, Expr)>>) -> PyResult<Vec<String>> {
        let wanted = wanted.map(aggregates).transpose()?;
        self.0.source_columns(wanted.as_deref()).map_err(to_exception)
    }
}
