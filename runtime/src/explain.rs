//! Names the channels and lags behind an action, by taking each away and asking the student again.
//!
//! The attention mask is no substitute: it says where the teacher's information usually lies, not
//! what this result depends on. Explaining takes some hundred passes over the history and
//! allocates, so it belongs on an ordinary thread.

use std::collections::VecDeque;
use std::ops::Range;

use serde::Serialize;

use crate::features::Group;
use crate::student::Student;
use crate::{Detector, Evidence, HISTORY, Manifest, Time, seconds};

/// The stretches of the history that are taken away, in frames before the newest.
const BANDS: [Range<usize>; 6] = [0..2, 2..4, 4..8, 8..16, 16..32, 32..HISTORY];

/// The most causes that are named.
pub const CAUSES: usize = 3;

/// One channel over one stretch of the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// Its position among [`Explainer::groups`].
    pub group: usize,
    /// Its frames, counted back from the newest.
    pub lags: Range<usize>,
}

/// A part of the history that an action rests on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// The channel, triple or stream.
    pub channel: String,
    /// The stretch, in seconds before the event.
    pub lag_s: [f64; 2],
    /// The log odds that the action loses without it, once the causes before it are gone.
    pub effect: f32,
}

/// Follows a detector's frames, and explains the newest.
#[derive(Clone, Debug)]
pub struct Explainer {
    student: Student,
    evidence: Evidence,
    groups: Vec<Group>,
    period: Time,
    /// The features of the recent frames, newest first.
    frames: VecDeque<Vec<f32>>,
}

impl Explainer {
    /// An explainer for the results of `detector`.
    pub fn new(detector: &Detector, manifest: &Manifest) -> Self {
        Self {
            student: detector.student().clone(),
            evidence: Evidence::new(manifest.classes.len()),
            groups: manifest.features.groups(&manifest.channels),
            period: manifest.framing.period,
            frames: VecDeque::new(),
        }
    }

    /// Takes the `features` and `fresh` of the detector's next [`FrameResult`](crate::FrameResult).
    pub fn observe(&mut self, features: &[f32], fresh: bool) {
        self.frames.truncate(if fresh { 0 } else { HISTORY - 1 });
        self.frames.push_front(features.into());
    }

    /// The channels, triples or streams that parts belong to.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The features of the recent frames, newest first.
    pub fn frames(&self) -> &VecDeque<Vec<f32>> {
        &self.frames
    }

    /// Every part of the history.
    pub fn parts(&self) -> Vec<Part> {
        let bands = BANDS.iter().filter(|band| band.start < self.frames.len());
        bands
            .flat_map(|band| (0..self.groups.len()).map(|group| Part { group, lags: band.clone() }))
            .collect()
    }

    /// The probability of `class` in the newest frame, with `parts` replaced by the training mean.
    /// It is the softmax's, before the distance: any removal looks like a fault, and would lose evidence.
    pub fn confidence_without(&mut self, class: usize, parts: &[Part]) -> f64 {
        let mut features = Vec::new();
        for (lag, frame) in self.frames.iter().enumerate().rev() {
            let start = features.len();
            features.extend_from_slice(frame);
            for part in parts.iter().filter(|part| part.lags.contains(&lag)) {
                let places = &self.groups[part.group].features;
                places.iter().for_each(|at| features[start + at] = f32::NAN);
            }
        }
        self.student.judge_last(&features, &mut self.evidence);
        self.evidence.softmax().nth(class).expect("a class of the model").clamp(1e-12, 1.0 - 1e-12)
    }

    /// The parts whose removal, one after another, costs `class` the most, with the log odds that
    /// each costs. Choosing in turn finds the channels that stand in for one another.
    pub fn decisive_parts(&mut self, class: usize) -> Vec<(Part, f64)> {
        let log_odds = |p: f64| (p / (1.0 - p)).ln();
        let (mut candidates, mut removed, mut effects) = (self.parts(), Vec::new(), Vec::new());
        let mut before = self.confidence_without(class, &[]);
        while removed.len() < CAUSES && !candidates.is_empty() {
            let without = |part: &Part| {
                self.confidence_without(class, &[&removed[..], std::slice::from_ref(part)].concat())
            };
            let lowest =
                candidates.iter().map(without).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            let Some((best, after)) = lowest.filter(|lowest| lowest.1 < before) else { break };
            removed.push(candidates.swap_remove(best));
            effects.push(log_odds(before) - log_odds(after));
            before = after;
        }
        removed.into_iter().zip(effects).collect()
    }

    /// [`Explainer::decisive_parts`], by name and in seconds.
    pub fn explain(&mut self, class: usize) -> Vec<Cause> {
        let parts = self.decisive_parts(class).into_iter();
        let cause = |(Part { group, lags }, effect): (Part, f64)| Cause {
            channel: self.groups[group].name.clone(),
            lag_s: [lags.start, lags.end].map(|lag| seconds(lag as Time * self.period)),
            effect: effect as f32,
        };
        parts.map(cause).collect()
    }
}
