//! A loaded bundle, which scores whole arrays and files without the GIL.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use onset::{Input, MAX_TIME, Manifest, Offline, Output, Time, seconds};
use onset_io::csv::Column;
use onset_io::fleet::{self, Log, Scorer, Summary};
use onset_io::units::{Conversion, conversion};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::table::Table;
use crate::{error, time};

#[pyclass(frozen, subclass, module = "onset._native")]
pub struct Model(pub Arc<Scorer>);

#[derive(FromPyObject)]
enum Times<'py> {
    Seconds(PyReadonlyArray1<'py, f64>),
    Nanoseconds(PyReadonlyArray1<'py, i64>),
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python,
        path: PathBuf,
        dbc: Vec<PathBuf>,
        profile: Option<PathBuf>,
    ) -> PyResult<Self> {
        let scorer = py.detach(|| Scorer::open(&path, profile.as_deref(), &dbc)).map_err(error)?;
        Ok(Self(scorer.into()))
    }

    #[getter]
    fn classes(&self) -> Vec<String> {
        self.0.manifest().classes.clone()
    }

    #[getter]
    fn channels(&self) -> Vec<&str> {
        self.0.manifest().channels.iter().map(|channel| &channel.name[..]).collect()
    }

    #[getter]
    fn units(&self) -> Vec<Option<&str>> {
        self.0.manifest().channels.iter().map(|channel| channel.unit.as_deref()).collect()
    }

    #[getter]
    fn period(&self) -> f64 {
        seconds(self.0.manifest().framing.period)
    }

    #[getter]
    fn digest(&self) -> &str {
        self.0.digest()
    }

    /// For each channel that `headers` have: its number, its column, and its unit's factor and offset.
    fn _match(&self, headers: Vec<String>) -> PyResult<Vec<(u16, usize, f64, f64)>> {
        let columns: Vec<_> = headers.iter().map(|header| Column::parse(header)).collect();
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for (number, channel) in (0..).zip(&self.0.manifest().channels) {
            let name = &channel.name;
            let mut fitting = columns.iter().enumerate().filter(|(_, column)| column.is(name));
            let Some((at, Column { unit, .. })) = fitting.next() else {
                missing.extend((!channel.optional).then_some(name));
                continue;
            };
            if fitting.next().is_some() {
                return Err(error(format!("channel {name:?} is there twice")));
            }
            let (from, to) = (unit.as_deref(), channel.unit.as_deref());
            let Conversion { factor, offset } = conversion(from, to).ok_or_else(|| {
                let [from, to] = [from, to].map(Option::unwrap_or_default);
                error(format!("channel {name:?} is in {from}, which does not convert to {to}"))
            })?;
            found.push((number, at, factor, offset));
        }
        match missing.is_empty() {
            true => Ok(found),
            false => Err(error(format!("missing the channels {missing:?}; found {headers:?}"))),
        }
    }

    fn _score_columns<'py>(
        &self,
        py: Python<'py>,
        times: Times<'py>,
        columns: Vec<(u16, PyReadonlyArray1<'py, f64>)>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let times: Vec<Time> = match times {
            Times::Seconds(times) => {
                times.as_array().iter().map(|&t| time(t)).collect::<PyResult<_>>()?
            }
            Times::Nanoseconds(times) => times.as_array().to_vec(),
        };
        if let Some(row) = times.iter().position(|time| !(-MAX_TIME..=MAX_TIME).contains(time)) {
            return Err(error(format!("row {row} has no valid time")));
        }
        let columns: Vec<_> = columns.iter().map(|(at, values)| (*at, values.as_array())).collect();
        if let Some((_, values)) = columns.iter().find(|(_, values)| values.len() != times.len()) {
            return Err(error(format!(
                "there are {} times for {} rows",
                times.len(),
                values.len()
            )));
        }
        let table = self.tabulate(py, |detector| {
            for (row, &time) in times.iter().enumerate() {
                for (channel, values) in &columns {
                    let (channel, value) = (*channel, values[row] as f32);
                    if !value.is_nan() {
                        detector.push(Input::Sample { time, channel, value });
                    }
                }
            }
        })?;
        let late = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
        let warning = (late > 0).then(|| format!("the time goes back at {late} rows"));
        table.set_item("warnings", Vec::from_iter(warning))?;
        Ok(table)
    }

    fn _score_features<'py>(
        &self,
        py: Python<'py>,
        features: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (manifest, width) = (self.0.manifest(), features.as_array().ncols());
        check_features(manifest, width)?;
        let rows = features.as_slice()?.chunks_exact(width);
        self.tabulate(py, |detector| {
            for (frame, row) in (1..).zip(rows) {
                detector.push_features(frame * manifest.framing.period, row);
            }
        })
    }

    fn _score_log<'py>(
        &self,
        py: Python<'py>,
        name: String,
        paths: Vec<PathBuf>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (log, mut table) = (Log { name, paths }, Table::default());
        let score = || self.0.score(&log, &AtomicBool::new(false), &mut |output| table.add(output));
        let summary = py.detach(score).map_err(error)?;
        let table = table.into_dict(py, &self.0)?;
        table.set_item("summary", serde_json::to_string(&summary).map_err(error)?)?;
        table.set_item("warnings", summary.warnings)?;
        Ok(table)
    }

    /// Each log's name, files and fingerprint.
    fn _find(&self, py: Python, root: PathBuf) -> PyResult<Vec<(String, Vec<PathBuf>, String)>> {
        let describe = |log: Log| {
            let fingerprint = self.0.fingerprint(&log);
            (log.name, log.paths, fingerprint)
        };
        py.detach(|| Ok(self.0.find(&root).map_err(error)?.into_iter().map(describe).collect()))
    }
}

impl Model {
    /// The results of the one recording that `feed` pushes, without the GIL.
    fn tabulate<'py>(
        &self,
        py: Python<'py>,
        feed: impl FnOnce(&mut Offline<&mut dyn FnMut(Output)>) + Send,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut table = Table::default();
        py.detach(|| {
            let sink: &mut dyn FnMut(Output) = &mut |output| table.add(output);
            self.0.with_detector(sink, feed)
        });
        table.into_dict(py, &self.0)
    }
}

/// Takes summaries and gives moments, each as JSON, with their logs' names.
#[pyfunction]
pub fn rank(summaries: Vec<String>, per_log: usize) -> PyResult<Vec<(String, String)>> {
    let summaries = summaries.iter().map(|summary| serde_json::from_str(summary));
    let summaries: Vec<Summary> = summaries.collect::<Result<_, _>>().map_err(error)?;
    let describe =
        |(log, moment): (&str, _)| Ok((log.into(), serde_json::to_string(moment).map_err(error)?));
    fleet::rank(&summaries, per_log, usize::MAX).into_iter().map(describe).collect()
}

pub fn unknown_channel(manifest: &Manifest, channel: impl Debug) -> PyErr {
    let all: Vec<_> = manifest.channels.iter().map(|channel| &channel.name).collect();
    error(format!("the model has no channel {channel:?}; it reads {all:?}"))
}

pub fn check_features(manifest: &Manifest, count: usize) -> PyResult<()> {
    match manifest.network.features {
        _ if !manifest.features.sensors(&manifest.channels).is_empty() => {
            Err(error("this model reads samples of channels, not features"))
        }
        wanted if wanted == count => Ok(()),
        wanted => Err(error(format!("the model reads {wanted} features, not {count}"))),
    }
}
