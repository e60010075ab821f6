//! Errors, as they cross between the languages.

use cuready_compute::{Error, Finding};
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError};
use pyo3::prelude::*;

pub fn json(finding: &Finding) -> String {
    serde_json::to_string(finding).expect("a finding is only text")
}

/// An exception from the caller's own function comes back as itself.
pub fn raised(error: Error) -> PyErr {
    let (maker, text) = match error {
        Error::Finding(finding) => ("error_of", json(&finding)),
        Error::Callback(error) => match error.downcast() {
            Ok(exception) => return *exception,
            Err(other) => ("Error", other.to_string()),
        },
        Error::Type(text) => return PyTypeError::new_err(text),
        Error::Index(text) => return PyIndexError::new_err(text),
        Error::Overflow(text) => return PyOverflowError::new_err(text),
        other => ("UsageError", other.to_string()),
    };
    Python::attach(|py| {
        let exception = py.import("cuready._report").and_then(|it| it.call_method1(maker, (text,)));
        exception.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn usage(message: String) -> PyErr {
    raised(Error::Invalid(message))
}

/// Runs Python code for the runtime, on whichever thread that is.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    Python::attach(call).map_err(|exception| Error::Callback(Box::new(exception)))
}
