//! Whether explanations name what matters: the confidence that is left once their causes are removed,
//! beside that once the largest inputs are.

use std::fmt;

use anyhow::Result;
use onset::explain::{CAUSES, Explainer, Part};
use onset::{Bundle, Detector};
use rayon::prelude::*;
use serde::Serialize;

use super::events;
use crate::batch::Standard;
use crate::data::Dataset;
use crate::scores::Scores;

/// Mean confidences over all starts.
#[derive(Clone, Debug, Serialize)]
pub struct Deletion {
    pub starts: usize,
    pub confidence: f64,
    pub without_causes: f64,
    /// The lower of two choices at each start: the parts with the largest sum, and largest mean.
    pub without_largest_inputs: f64,
}

impl Deletion {
    /// `None` if nothing starts.
    pub fn measure(
        bundle: &Bundle,
        detector: &Detector,
        data: &Dataset,
        all: &[Scores],
    ) -> Result<Option<Self>> {
        let standard = Standard::of(bundle.weights());
        let measure = |scores: &Scores| {
            let (mut explainer, mut rows) =
                (Explainer::new(detector, bundle.manifest()), Vec::new());
            let found =
                events::detected(scores, &bundle.manifest().thresholds, data.classes.background());
            let mut starts = found.iter().peekable();
            data.each_frame(scores.stretch, |frame, features| {
                explainer.observe(features, frame == 0);
                let Some(start) = starts.next_if(|start| start.frames.start == frame) else {
                    return;
                };
                let causes: Vec<Part> = explainer
                    .decisive_parts(start.class)
                    .into_iter()
                    .map(|cause| cause.0)
                    .collect();
                let removals = [
                    Vec::new(),
                    causes,
                    largest(&explainer, &standard, false),
                    largest(&explainer, &standard, true),
                ];
                let [whole, causes, by_sum, by_mean] =
                    removals.map(|parts| explainer.confidence_without(start.class, &parts));
                rows.push([whole, causes, by_sum.min(by_mean)]);
            })?;
            Ok(rows)
        };
        let rows = all.par_iter().map(measure).collect::<Result<Vec<_>>>()?.concat();
        let [confidence, without_causes, without_largest_inputs] =
            [0, 1, 2].map(|at| rows.iter().map(|row| row[at]).sum::<f64>() / rows.len() as f64);
        Ok((!rows.is_empty()).then_some(Self {
            starts: rows.len(),
            confidence,
            without_causes,
            without_largest_inputs,
        }))
    }
}

/// As many parts as an explanation names, by the size of their standardised features.
fn largest(explainer: &Explainer, standard: &Standard, by_mean: bool) -> Vec<Part> {
    let mut frames = explainer.frames().clone();
    frames.iter_mut().for_each(|frame| standard.apply(frame));
    let size = |part: &Part| {
        let (features, frames) = (
            &explainer.groups()[part.group].features,
            frames.iter().take(part.lags.end).skip(part.lags.start),
        );
        let count = if by_mean { features.len() * frames.len() } else { 1 };
        frames.flat_map(|frame| features.iter().map(|&at| frame[at].abs())).sum::<f32>()
            / count as f32
    };
    let mut parts = explainer.parts();
    parts.sort_by(|a, b| size(b).total_cmp(&size(a)));
    parts.truncate(CAUSES);
    parts
}

impl fmt::Display for Deletion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { starts, confidence, without_causes, without_largest_inputs } = self;
        write!(
            f,
            "explanations of {starts} starts: confidence {confidence:.2}, {without_causes:.2} without the named causes, "
        )?;
        write!(f, "{without_largest_inputs:.2} without the largest inputs")
    }
}
