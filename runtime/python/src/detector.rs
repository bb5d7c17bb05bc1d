//! A detector that is pushed its samples as they come.

use std::sync::Arc;

use numpy::{AllowTypeChange, PyArrayLike1};
use onset::{FrameResult, Input, Output};
use onset_io::fleet::Scorer;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use crate::model::{Model, check_features, unknown_channel};
use crate::results::{Event, Frame};
use crate::{error, time};

/// A step takes microseconds, which is less than giving up the GIL would cost.
#[pyclass(module = "onset")]
pub struct Detector {
    detector: onset::Detector,
    scorer: Arc<Scorer>,
    row: Vec<Option<f32>>,
}

type Results<'py> = PyResult<Bound<'py, PyTuple>>;

#[pymethods]
impl Detector {
    #[new]
    fn new(model: &Model) -> Self {
        Self { detector: model.0.detector(), scorer: model.0.clone(), row: Vec::new() }
    }

    #[pyo3(signature = (t, channel, value, /))]
    fn push<'py>(&mut self, t: f64, channel: &Bound<'py, PyAny>, value: f32) -> Results<'py> {
        let manifest = self.scorer.manifest();
        let number = match channel.is_instance_of::<PyString>() {
            true => manifest.channel(&channel.cast::<PyString>()?.to_cow()?),
            false => channel.extract().ok().filter(|&at| usize::from(at) < manifest.channels.len()),
        };
        let number = number.ok_or_else(|| unknown_channel(manifest, channel))?;
        let sample = Input::Sample { time: time(t)?, channel: number, value };
        self.run(channel.py(), |detector, _, sink| detector.push(sample, sink))
    }

    #[pyo3(signature = (t, values, /))]
    fn push_row<'py>(&mut self, t: f64, values: &Bound<'py, PyAny>) -> Results<'py> {
        let (time, wanted) = (time(t)?, self.scorer.manifest().channels.len());
        self.row.clear();
        let mut take = |value: Bound<PyAny>| value.extract().map(|value| self.row.push(value));
        match values.cast_exact::<PyList>() {
            Ok(list) => list.iter().try_for_each(take)?,
            Err(_) => values.try_iter()?.take(wanted + 1).try_for_each(|value| take(value?))?,
        }
        if self.row.len() != wanted {
            return Err(error(format!("a row has a value or None for each of {wanted} channels")));
        }
        self.run(values.py(), |detector, row, sink| {
            for (channel, value) in (0..).zip(row) {
                if let Some(value) = *value {
                    detector.push(Input::Sample { time, channel, value }, &mut *sink);
                }
            }
        })
    }

    #[pyo3(signature = (t, features, /))]
    fn push_features<'py>(
        &mut self,
        t: f64,
        features: PyArrayLike1<'py, f32, AllowTypeChange>,
    ) -> Results<'py> {
        let (time, values) = (time(t)?, features.as_array());
        check_features(self.scorer.manifest(), values.len())?;
        let values = values.as_standard_layout();
        let values = values.as_slice().expect("it is in the standard layout");
        self.run(features.py(), |detector, _, sink| detector.push_features(time, values, sink))
    }

    #[pyo3(signature = (t, /))]
    fn tick<'py>(&mut self, py: Python<'py>, t: f64) -> Results<'py> {
        let tick = Input::Tick(time(t)?);
        self.run(py, |detector, _, sink| detector.push(tick, sink))
    }

    fn gap<'py>(&mut self, py: Python<'py>) -> Results<'py> {
        self.run(py, |detector, _, sink| detector.push(Input::Gap, sink))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> Results<'py> {
        self.run(py, |detector, _, sink| detector.finish(sink))
    }
}

impl Detector {
    /// Most pushes yield nothing, and the empty tuple costs no allocation.
    #[inline]
    fn run<'py>(
        &mut self,
        py: Python<'py>,
        work: impl FnOnce(&mut onset::Detector, &[Option<f32>], &mut dyn FnMut(Output)),
    ) -> Results<'py> {
        let Self { detector, scorer, row } = self;
        let (mut results, mut failure) = (Vec::new(), None);
        work(detector, row, &mut |output| match object(py, scorer.clone(), output) {
            Ok(result) => results.push(result),
            Err(error) => failure = Some(error),
        });
        match failure {
            Some(error) => Err(error),
            None if results.is_empty() => Ok(PyTuple::empty(py)),
            None => PyTuple::new(py, results),
        }
    }
}

fn object(py: Python, scorer: Arc<Scorer>, output: Output) -> PyResult<Py<PyAny>> {
    Ok(match output {
        Output::Frame(FrameResult { time, fresh, evidence, abnormal, health, .. }) => {
            let result = FrameResult {
                time: *time,
                fresh: *fresh,
                features: Vec::new(),
                evidence: evidence.clone(),
                abnormal: *abnormal,
                health: health.clone(),
            };
            Py::new(py, Frame { scorer, result })?.into_any()
        }
        Output::Event(event) => Py::new(py, Event { scorer, event: event.clone() })?.into_any(),
    })
}
