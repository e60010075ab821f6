//! Expressions, built from NumPy's names for the operations.

use cuready_compute::bindings::{Binary, Compare, Unary};
use cuready_compute::{self as compute, Scalar, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat};

use crate::dtype::column_type;
use crate::error::usage;
use crate::value::Stored;

#[pyclass(frozen, from_py_object, module = "cuready._native")]
#[derive(Clone)]
pub struct Expr(pub compute::Expr);

pub fn scalar(value: &Bound<PyAny>) -> PyResult<Scalar> {
    if value.is_instance_of::<PyBool>() {
        value.extract().map(Scalar::Bool)
    } else if value.is_instance_of::<PyFloat>() {
        value.extract().map(Scalar::Float)
    } else {
        let too_large =
            |_| usage("the Python integer does not fit in int64; write it as a float".to_owned());
        value.extract().map(Scalar::Int).map_err(too_large)
    }
}

#[pymethods]
impl Expr {
    /// `detail` is a column's name, a literal's value or a cast's type.
    #[new]
    fn new(operation: &str, detail: Bound<PyAny>, operands: Vec<Self>) -> PyResult<Self> {
        let operand = |index: usize| operands[index].0.clone();
        let expr = match (operation, operands.len()) {
            ("col", 0) => Some(compute::col(detail.extract::<String>()?)),
            ("lit", 0) => Some(compute::lit(scalar(&detail)?)),
            ("null", 0) => Some(Value::Null.into()),
            ("text", 0) => Some(Value::Text(detail.extract()?).into()),
            ("stored", 0) => Some(detail.extract::<Stored>()?.value()?.into()),
            ("is_null", 1) => Some(operand(0).is_null()),
            ("fill_null", 2) => Some(operand(0).fill_null(operand(1))),
            ("cast", 1) => Some(operand(0).cast(column_type(&detail.extract::<String>()?)?)),
            ("isnan", 1) => Some(operand(0).is_nan()),
            ("isfinite", 1) => Some(operand(0).is_finite()),
            ("where", 3) => Some(operand(0).select(operand(1), operand(2))),
            (name, 1) => Unary::named(name).map(|op| operand(0).unary(op)),
            (name, 2) => Binary::named(name)
                .map(|op| operand(0).binary(op, operand(1)))
                .or_else(|| Compare::named(name).map(|op| operand(0).compare(op, operand(1)))),
            _ => None,
        };
        expr.map(Self).ok_or_else(|| usage(format!("expressions have no {operation}")))
    }
}
