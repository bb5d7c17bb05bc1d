//! Frames and events as Python objects. Python's own values are made only when they are asked for.

use std::sync::Arc;

use onset::{Change, Output, seconds};
use onset_io::Format;
use onset_io::fleet::Scorer;
use onset_io::outputs::line;
use pyo3::prelude::*;
use pyo3::types::PyDict;

#[pyclass(frozen, module = "onset")]
pub struct Frame {
    pub scorer: Arc<Scorer>,
    pub result: onset::FrameResult,
}

#[pymethods]
impl Frame {
    #[getter]
    fn r#type(&self) -> &'static str {
        "frame"
    }

    #[getter]
    fn t(&self) -> f64 {
        seconds(self.result.time)
    }

    #[getter]
    fn action(&self) -> &str {
        &self.scorer.manifest().classes[self.result.evidence.class()]
    }

    #[getter]
    fn p<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (classes, p) = (&self.scorer.manifest().classes, self.result.evidence.probabilities());
        pyo3::types::IntoPyDict::into_py_dict(classes.iter().zip(p), py)
    }

    #[getter]
    fn total(&self) -> f64 {
        self.result.evidence.total
    }

    #[getter]
    fn aleatoric(&self) -> f64 {
        self.result.evidence.aleatoric
    }

    #[getter]
    fn epistemic(&self) -> f64 {
        self.result.evidence.epistemic
    }

    #[getter]
    fn abnormal(&self) -> bool {
        self.result.abnormal
    }

    #[getter]
    fn health(&self) -> String {
        self.result.health.describe(&self.scorer.manifest().channels).to_string()
    }

    fn json(&self) -> String {
        line(self.scorer.manifest(), Output::Frame(&self.result), Format::Json)
    }

    fn __repr__(&self) -> String {
        line(self.scorer.manifest(), Output::Frame(&self.result), Format::Text)
    }
}

#[pyclass(frozen, module = "onset")]
pub struct Event {
    pub scorer: Arc<Scorer>,
    pub event: onset::Event,
}

#[pymethods]
impl Event {
    #[getter]
    fn r#type(&self) -> &'static str {
        match self.event.change {
            Change::Start { .. } => "start",
            Change::End { .. } => "end",
            Change::Health(_) => "health",
            Change::Abnormal(_) => "abnormal",
        }
    }

    #[getter]
    fn t(&self) -> f64 {
        seconds(self.event.time)
    }

    #[getter]
    fn action(&self) -> Option<&str> {
        let (Change::Start { class, .. } | Change::End { class, .. }) = self.event.change else {
            return None;
        };
        Some(&self.scorer.manifest().classes[class])
    }

    #[getter]
    fn confidence(&self) -> Option<f64> {
        let Change::Start { confidence, .. } = self.event.change else { return None };
        Some(confidence)
    }

    #[getter]
    fn reason(&self) -> Option<&'static str> {
        let Change::End { reason, .. } = self.event.change else { return None };
        Some(reason.name())
    }

    #[getter]
    fn health(&self) -> Option<String> {
        let Change::Health(health) = &self.event.change else { return None };
        Some(health.describe(&self.scorer.manifest().channels).to_string())
    }

    #[getter]
    fn abnormal(&self) -> Option<bool> {
        let Change::Abnormal(abnormal) = self.event.change else { return None };
        Some(abnormal)
    }

    fn json(&self) -> String {
        line(self.scorer.manifest(), Output::Event(&self.event), Format::Json)
    }

    fn __repr__(&self) -> String {
        line(self.scorer.manifest(), Output::Event(&self.event), Format::Text)
    }
}
