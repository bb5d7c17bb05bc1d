//! A whole recording's results, gathered without the GIL and handed to NumPy without a copy.

use std::sync::Arc;

use numpy::IntoPyArray;
use onset::{Health, Output, seconds};
use onset_io::fleet::Scorer;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::results::Event;

#[derive(Default)]
pub struct Table {
    t: Vec<f64>,
    class: Vec<isize>,
    /// A frame's probabilities, then the next frame's.
    p: Vec<f64>,
    total: Vec<f64>,
    aleatoric: Vec<f64>,
    epistemic: Vec<f64>,
    abnormal: Vec<bool>,
    /// Each frame's position in `healths`, which has an item for each stretch of one health.
    health: Vec<isize>,
    healths: Vec<Health>,
    events: Vec<onset::Event>,
}

impl Table {
    pub fn add(&mut self, output: Output) {
        let frame = match output {
            Output::Frame(frame) => frame,
            Output::Event(event) => return self.events.push(event.clone()),
        };
        self.t.push(seconds(frame.time));
        self.class.push(frame.evidence.class() as isize);
        self.p.extend_from_slice(frame.evidence.probabilities());
        self.total.push(frame.evidence.total);
        self.aleatoric.push(frame.evidence.aleatoric);
        self.epistemic.push(frame.evidence.epistemic);
        self.abnormal.push(frame.abnormal);
        if self.healths.last() != Some(&frame.health) {
            self.healths.push(frame.health.clone());
        }
        self.health.push(self.healths.len() as isize - 1);
    }

    /// What `Scores` is made from.
    pub fn into_dict<'py>(
        self,
        py: Python<'py>,
        scorer: &Arc<Scorer>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let table = PyDict::new(py);
        table.set_item("t", self.t.into_pyarray(py))?;
        table.set_item("class", self.class.into_pyarray(py))?;
        table.set_item("p", self.p.into_pyarray(py))?;
        table.set_item("total", self.total.into_pyarray(py))?;
        table.set_item("aleatoric", self.aleatoric.into_pyarray(py))?;
        table.set_item("epistemic", self.epistemic.into_pyarray(py))?;
        table.set_item("abnormal", self.abnormal.into_pyarray(py))?;
        table.set_item("health", self.health.into_pyarray(py))?;
        let describe = |health: &Health| health.describe(&scorer.manifest().channels).to_string();
        table.set_item("healths", self.healths.iter().map(describe).collect::<Vec<_>>())?;
        let events = self.events.into_iter().map(|event| Event { scorer: scorer.clone(), event });
        table.set_item("events", events.collect::<Vec<_>>())?;
        Ok(table)
    }
}
