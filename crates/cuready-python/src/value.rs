//! Times and decimals, which cross between Rust and Python as a type and the stored integer.

use cuready_compute::bindings::ValueType;
use cuready_compute::{Scalar, TimeUnit, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::dtype::column_type;
use crate::error::usage;

/// The fields of `_values.ValueType`: the name, the unit, the zone, the precision and the scale.
#[derive(FromPyObject, IntoPyObject)]
pub struct Type(String, String, Option<String>, i64, i64);

impl Type {
    pub fn of(value_type: &ValueType) -> Self {
        let time = |name: &str, unit: &str, zone: Option<&str>| {
            Self(name.to_owned(), unit.to_owned(), zone.map(str::to_owned), 0, 0)
        };
        match value_type {
            ValueType::Number(dtype) => time(dtype.name(), "", None),
            ValueType::Date => time("date", "D", None),
            ValueType::Timestamp { unit, zone } => time("timestamp", unit.name(), zone.as_deref()),
            ValueType::Duration(unit) => time("duration", unit.name(), None),
            &ValueType::Decimal { precision, scale } => {
                Self("decimal".to_owned(), String::new(), None, precision.into(), scale.into())
            }
        }
    }

    pub fn is_text(&self) -> bool {
        self.0 == "text"
    }

    pub fn value_type(&self) -> PyResult<ValueType> {
        let Self(name, unit, zone, precision, scale) = self;
        let known = TimeUnit::ALL.into_iter().find(|known| known.name() == unit);
        let unit = || known.ok_or_else(|| usage(format!("{unit:?} is no unit of time")));
        Ok(match name.as_str() {
            "date" => ValueType::Date,
            "timestamp" => {
                ValueType::Timestamp { unit: unit()?, zone: zone.as_deref().map(Into::into) }
            }
            "duration" => ValueType::Duration(unit()?),
            "decimal" => ValueType::decimal(*precision, *scale).ok_or_else(|| {
                usage(format!("expressions cannot read decimal({precision}, {scale})"))
            })?,
            _ => ValueType::Number(column_type(name)?),
        })
    }
}

/// A time or a decimal.
#[derive(FromPyObject, IntoPyObject)]
pub struct Stored(Type, i128);

impl Stored {
    pub fn value(&self) -> PyResult<Value> {
        let value_type = self.0.value_type()?;
        Value::from_stored(&value_type, self.1)
            .ok_or_else(|| usage(format!("the value does not fit in {value_type}")))
    }
}

/// Each value as a number, a string, a [`Stored`] or `None`.
pub fn results(py: Python, values: Vec<Value>) -> PyResult<Vec<Py<PyAny>>> {
    // `Value` is `#[non_exhaustive]`.
    #[allow(clippy::wildcard_enum_match_arm)]
    let result = |value: Value| match value {
        Value::Number(Scalar::Bool(truth)) => truth.into_py_any(py),
        Value::Number(Scalar::Int(integer)) => integer.into_py_any(py),
        Value::Number(Scalar::Float(float)) => float.into_py_any(py),
        Value::Text(text) => text.into_py_any(py),
        other => {
            let stored = other.to_stored();
            stored.map(|(value_type, stored)| Stored(Type::of(&value_type), stored)).into_py_any(py)
        }
    };
    values.into_iter().map(result).collect()
}
