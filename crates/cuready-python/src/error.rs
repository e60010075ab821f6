//! Converts errors between Rust and Python.

use cuready_compute::bindings::{CompileError, Failure};
use cuready_compute::{Error, Finding};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyRuntimeError, PyTypeError};
use pyo3::prelude::*;

use crate::threads::with_gil;

const EXITING: &str = "Python is exiting";

pub fn json(finding: &Finding) -> String {
    serde_json::to_string(finding).expect("a finding is only text")
}

/// Converts an error to an exception. One that came from a user's callback is raised again as
/// itself.
pub fn to_exception(error: Error) -> PyErr {
    // `Error` is `#[non_exhaustive]`, and a new variant is best treated as a usage error.
    #[allow(clippy::wildcard_enum_match_arm)]
    let (constructor, text) = match error {
        Error::Finding(finding) => ("error_of", json(&finding)),
        Error::Callback(error) => match error.downcast() {
            Ok(exception) => return *exception,
            Err(other) => match other.downcast::<Failure>() {
                Ok(failure) => {
                    return raised(
                        "cuready.cuda._errors",
                        "raised_by_kernel",
                        (failure.class, failure.text),
                    );
                }
                Err(other) if other.is::<CompileError>() => {
                    return raised("cuready.cuda._errors", "CompileError", (other.to_string(),));
                }
                Err(other) => ("Error", other.to_string()),
            },
        },
        Error::Type(text) => return PyTypeError::new_err(text),
        Error::Index(text) => return PyIndexError::new_err(text),
        Error::Overflow(text) => return PyOverflowError::new_err(text),
        Error::HostMemory(_) => ("HostMemoryError", error.to_string()),
        other => ("UsageError", other.to_string()),
    };
    raised("cuready._report", constructor, (text,))
}

/// The exception that a function of the package makes.
fn raised(module: &str, function: &str, arguments: impl for<'py> PyCallArgs<'py>) -> PyErr {
    with_gil(|py| {
        let exception =
            py.import(module).and_then(|module| module.call_method1(function, arguments));
        exception.map_or_else(|failure| failure, PyErr::from_value)
    })
    .unwrap_or_else(|| PyRuntimeError::new_err(EXITING))
}

pub fn usage(message: String) -> PyErr {
    to_exception(Error::Invalid(message))
}

/// Runs Python code for the runtime, on whichever thread that is.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    let done = with_gil(call).ok_or_else(|| Error::Invalid(EXITING.to_owned()))?;
    done.map_err(|exception| Error::Callback(Box::new(exception)))
}

/// Checks for Ctrl-C. While Python is exiting this never fails, so that work in a destructor can
/// finish.
pub fn check_signals() -> Result<(), Error> {
    with_gil(|_| in_python(|py| py.check_signals())).unwrap_or(Ok(()))
}
