//! `onset._native`. `onset/_native.pyi` has its types and its documentation.

#![cfg(feature = "extension")]

mod detector;
mod model;
mod results;
mod table;

use onset::{MAX_TIME, SECOND, Time};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pyo3::create_exception!(onset, Error, PyValueError, "A bundle or an input cannot be used.");

fn error(cause: impl std::fmt::Display) -> PyErr {
    Error::new_err(cause.to_string())
}

/// Seconds as a time. A float holds a date only to a quarter of a microsecond, which would put a
/// sample on the wrong side of a frame's end, so dates are rounded to microseconds.
#[inline]
fn time(seconds: f64) -> PyResult<Time> {
    match seconds.abs() {
        0.0..1e6 => Ok(onset::nanoseconds(seconds)),
        size if size <= (MAX_TIME / SECOND) as f64 => {
            Ok(seconds as Time * SECOND + (seconds.fract() * 1e6).round() as Time * 1000)
        }
        _ => Err(error(format!("{seconds} is not a time in seconds"))),
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Error,
        detector::Detector,
        model::{Model, rank},
        results::{Event, Frame},
    };
}
