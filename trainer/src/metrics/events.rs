//! Scores of events, which are what users act on.
//!
//! A start is right if it comes during a labelled action of its class, or within a second of it, and
//! is the first to claim that action. Any other is a false alarm, a second start within one action
//! too. Starts in ignored or unseen frames count as neither.

use std::ops::Range;

use onset::events::{Tracker, likeliest};
use onset::{Change, EndReason, Health, SECOND, Thresholds, Time, seconds};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Gamma};

use crate::data::{Dataset, Stretch};
use crate::scores::Scores;

const TOLERANCE: Time = SECOND;

/// An action over some frames of a stretch.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub class: usize,
    pub frames: Range<usize>,
}

/// The labelled actions of a stretch, in order of their starts.
pub fn labelled(data: &Dataset, stretch: &Stretch) -> Vec<Segment> {
    let (mut segments, mut open) =
        (Vec::<Segment>::new(), vec![usize::MAX; data.classes.names.len()]);
    for (frame, &label) in stretch.labels.iter().enumerate() {
        for &class in
            data.classes.of(label).iter().filter(|&&class| Some(class) != data.classes.background())
        {
            match segments.get_mut(open[class]).filter(|segment| segment.frames.end == frame) {
                Some(segment) => segment.frames.end += 1,
                None => {
                    open[class] = segments.len();
                    segments.push(Segment { class, frames: frame..frame + 1 });
                }
            }
        }
    }
    segments
}

/// The actions that the runtime's tracker reports.
pub fn detected(
    scores: &Scores,
    thresholds: &Thresholds,
    background: Option<usize>,
) -> Vec<Segment> {
    let (mut tracker, mut segments) =
        (Tracker::new(thresholds.clone(), background), Vec::<Segment>::new());
    let (sound, faulty, length) =
        (Health::default(), Health::of_input("unhealthy"), scores.stretch.len());
    for frame in 0..=length {
        let events = match scores.stretch.healthy.get(frame) {
            Some(&healthy) => {
                tracker.frame(0, scores.p(frame), false, if healthy { &sound } else { &faulty })
            }
            None => tracker.cut(EndReason::EndOfInput),
        };
        for event in events {
            match (event.change, segments.last_mut()) {
                (Change::Start { class, .. }, _) => {
                    segments.push(Segment { class, frames: frame..length })
                }
                (Change::End { .. }, Some(open)) => open.frames.end = frame,
                _ => {}
            }
        }
    }
    segments
}

/// The runs of each frame's likeliest class: what a user gets with no event logic.
pub fn argmax(scores: &Scores, background: Option<usize>) -> Vec<Segment> {
    let runs = scores.stretch.runs(|frame| likeliest(scores.p(frame))).into_iter();
    runs.filter(|run| Some(run.1) != background)
        .map(|(frames, class)| Segment { class, frames })
        .collect()
}

/// What became of some detections.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub labelled: usize,
    /// For each right start, the seconds from its action's first frame.
    delays: Vec<f64>,
    pub false_alarms: usize,
    /// Labelled actions that a detection overlaps by half of their union.
    overlapped: usize,
    hours: f64,
}

impl Tally {
    /// Adds one stretch. Returns its false alarms and its missed actions.
    pub fn add<'a>(
        &mut self,
        data: &Dataset,
        stretch: &Stretch,
        truth: &'a [Segment],
        found: &'a [Segment],
    ) -> [Vec<&'a Segment>; 2] {
        let (period, mut false_alarms) = (data.framing.period, Vec::new());
        let slack = (TOLERANCE / period) as usize;
        let (mut claimed, mut overlapped) = (vec![false; truth.len()], vec![false; truth.len()]);
        let is_scored = |frame: usize| !data.classes.of(stretch.labels[frame]).is_empty();
        // Both lists are in order, so the actions that are over for one detection are for the rest.
        let mut first = 0;
        for detection in found {
            let Range { start, end } = detection.frames;
            first += truth[first..]
                .iter()
                .take_while(|action| action.frames.end + slack <= start)
                .count();
            let near = (first..truth.len())
                .take_while(|&at| truth[at].frames.start < end.max(start + slack + 1));
            let mut near = near.filter(|&at| truth[at].class == detection.class);
            for at in near.clone() {
                let action = &truth[at].frames;
                let shared = action.end.min(end).saturating_sub(action.start.max(start));
                overlapped[at] |= 2 * shared >= action.len() + detection.frames.len() - shared;
            }
            match near.find(|&at| {
                !claimed[at]
                    && truth[at].frames.start <= start + slack
                    && start < truth[at].frames.end + slack
            }) {
                Some(at) => {
                    claimed[at] = true;
                    self.delays
                        .push(seconds((start as Time - truth[at].frames.start as Time) * period));
                }
                None => false_alarms.extend(is_scored(start).then_some(detection)),
            }
        }
        self.labelled += truth.len();
        self.false_alarms += false_alarms.len();
        self.overlapped += overlapped.iter().filter(|&&is| is).count();
        self.hours += (0..stretch.len()).filter(|&frame| is_scored(frame)).count() as f64
            * seconds(period)
            / 3600.0;
        [
            false_alarms,
            truth.iter().zip(claimed).filter(|pair| !pair.1).map(|pair| pair.0).collect(),
        ]
    }

    pub fn hits(&self) -> usize {
        self.delays.len()
    }

    pub fn false_alarms_per_hour(&self) -> f64 {
        self.false_alarms as f64 / self.hours
    }

    pub fn scores(mut self) -> EventScores {
        let (detected, alarms) = (self.hits() + self.false_alarms, self.false_alarms as f64);
        let ratio = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        // Garwood's exact interval for a Poisson rate.
        let bound = |count: f64, level| {
            Gamma::new(count, 1.0).map_or(0.0, |gamma| gamma.inverse_cdf(level) / self.hours)
        };
        let interval = [bound(alarms, 0.025), bound(alarms + 1.0, 0.975)];
        self.delays.sort_by(f64::total_cmp);
        let delay = |percent: usize| self.delays.get(self.delays.len() * percent / 100).copied();
        EventScores {
            labelled: self.labelled,
            detected,
            hits: self.hits(),
            false_alarms: self.false_alarms,
            precision: ratio(self.hits(), detected),
            recall: ratio(self.hits(), self.labelled),
            false_alarms_per_hour: self.false_alarms_per_hour(),
            false_alarms_per_hour_ci95: interval,
            median_delay_s: delay(50),
            p90_delay_s: delay(90),
            segment_f1: ratio(2 * self.overlapped, detected + self.labelled),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct EventScores {
    pub labelled: usize,
    pub detected: usize,
    pub hits: usize,
    pub false_alarms: usize,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub false_alarms_per_hour: f64,
    pub false_alarms_per_hour_ci95: [f64; 2],
    pub median_delay_s: Option<f64>,
    pub p90_delay_s: Option<f64>,
    /// F1 of segments at an intersection over union of one half.
    pub segment_f1: Option<f64>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::example::noise;

    #[test]
    fn starts_are_matched_once_and_within_a_second() {
        let (data, mut tally) = (noise(), Tally::default());
        let truth = labelled(&data, &data.stretches[0]);
        assert_eq!((truth.len(), &truth[1]), (16, &Segment { class: 2, frames: 50..75 }));
        // Late; a second start in that action; early but in time; too early; the wrong class.
        let found = [(1, 28..48), (1, 48..49), (2, 49..55), (1, 94..96), (2, 105..110)]
            .map(|(class, frames)| Segment { class, frames });
        let [false_alarms, missed] = tally.add(&data, &data.stretches[0], &truth, &found);
        assert_eq!((false_alarms, missed.len()), (vec![&found[1], &found[3], &found[4]], 14));

        let scores = tally.scores();
        assert_eq!(
            (scores.recall, scores.precision, scores.p90_delay_s),
            (Some(0.125), Some(0.4), Some(0.6))
        );
        assert_eq!(scores.segment_f1, Some(2.0 / 21.0));
        // Three in two minutes. The tables' 95% interval for a count of 3 is 0.6187 to 8.7673.
        let rates = [
            scores.false_alarms_per_hour,
            scores.false_alarms_per_hour_ci95[0],
            scores.false_alarms_per_hour_ci95[1],
        ];
        assert!(
            rates
                .iter()
                .zip([3.0, 0.6187, 8.7673])
                .all(|(rate, count)| (rate / 30.0 - count).abs() < 1e-3)
        );
    }
}
