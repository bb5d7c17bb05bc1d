//! Keeps a model's last seconds, and cuts a clip around each moment that it did not know.

use std::collections::VecDeque;
use std::sync::Arc;

use onset::pipeline::Delivery;
use onset::{FrameResult, HISTORY, Input, Time, nanoseconds, seconds};

use super::clip::{Cause, Clip, Moment};
use super::model::Model;
use crate::config;

/// How long a model must be unsure. It is so for a moment whenever an action starts or ends.
const UNSURE_S: f64 = 1.0;
/// The most seconds from a clip's first trigger to its last. A longer stretch gives several clips.
const LONGEST_S: f64 = 60.0;

pub struct Recorder {
    model: Arc<Model>,
    uncertain_below: f64,
    /// In frames: what a replay needs first, and the times above and in the config.
    lead_in: usize,
    before: usize,
    after: Time,
    unsure: usize,
    moments: VecDeque<Moment>,
    /// For each channel that is sent on change, its value before the first moment.
    held: Vec<Option<f32>>,
    /// Samples that came with a break, and belong to the next frame.
    early: Vec<Input>,
    unsure_run: usize,
    /// Why a clip is being taken, and the times of its first and last trigger.
    open: Option<(Cause, [Time; 2])>,
}

impl Recorder {
    pub fn new(settings: &config::Recorder, model: Arc<Model>) -> Self {
        let manifest = &model.manifest;
        let frames = |length: f64| (length / seconds(manifest.framing.period)).ceil() as usize;
        // Whether a channel is stale or stuck depends on more than the history.
        let timers = manifest
            .channels
            .iter()
            .flat_map(|channel| [channel.timeout, channel.stuck_after])
            .flatten();
        Self {
            uncertain_below: settings.uncertain_below,
            lead_in: HISTORY + 2 + frames(timers.fold(0.0, f64::max).min(LONGEST_S)),
            before: frames(settings.before_s),
            after: nanoseconds(settings.after_s),
            unsure: frames(UNSURE_S),
            moments: VecDeque::new(),
            held: vec![None; manifest.channels.len()],
            early: Vec::new(),
            unsure_run: 0,
            open: None,
            model,
        }
    }

    /// Takes the model's next delivery, and returns the clip that this completes. Only a model that
    /// answers starts one.
    pub fn observe(&mut self, delivery: &Delivery, answers: bool) -> Option<Clip> {
        self.early.extend(&delivery.samples);
        let Some(frame) = delivery.frame() else { return self.cut() };
        let before_break = frame.fresh.then(|| self.cut()).flatten();
        if frame.fresh {
            self.begin_anew(frame.time);
        } else if self.open.is_none() {
            self.forget_all_but(self.lead_in + self.before);
        }
        self.moments.push_back(Moment::new(frame, std::mem::take(&mut self.early)));
        if let Some(cause) = self.cause(frame).filter(|_| answers) {
            self.open.get_or_insert((cause, [frame.time; 2])).1[1] = frame.time;
        }
        let is_over = |(_, [first, last]): (Cause, [Time; 2])| {
            frame.time > last + self.after || seconds(last - first) >= LONGEST_S
        };
        if before_break.is_none() && self.open.is_some_and(is_over) {
            self.cut()
        } else {
            before_break
        }
    }

    /// A broken sensor is nothing to learn from.
    fn cause(&mut self, frame: &FrameResult) -> Option<Cause> {
        let is_unsure =
            frame.evidence.probabilities()[frame.evidence.class()] < self.uncertain_below;
        self.unsure_run = if is_unsure { self.unsure_run + 1 } else { 0 };
        let cause = if frame.abnormal {
            Some(Cause::Abnormal)
        } else {
            (self.unsure_run >= self.unsure).then_some(Cause::Uncertain)
        };
        cause.filter(|_| frame.health.is_ok())
    }

    /// Forgets all before a fresh history, whose first frame ends at `end`.
    fn begin_anew(&mut self, end: Time) {
        // The sample that ended the old history came with one of its frames.
        let first = end - self.model.manifest.framing.period..end;
        let is_first = |input: &&Input| input.time().is_some_and(|time| first.contains(&time));
        let has_restarted = self.moments.back().is_some_and(|last| last.time >= end);
        let carried = self
            .moments
            .iter()
            .filter(|_| !has_restarted)
            .flat_map(|moment| &moment.samples)
            .filter(is_first);
        self.early.splice(..0, carried.copied().collect::<Vec<_>>());
        self.forget_all_but(0);
        if has_restarted {
            self.held.fill(None);
        }
    }

    fn forget_all_but(&mut self, kept: usize) {
        for input in self
            .moments
            .drain(..self.moments.len().saturating_sub(kept))
            .flat_map(|moment| moment.samples)
        {
            if let Input::Sample { channel, value, .. } = input
                && self
                    .model
                    .manifest
                    .channels
                    .get(usize::from(channel))
                    .is_some_and(|channel| channel.timeout.is_none())
            {
                self.held[usize::from(channel)] = Some(value);
            }
        }
    }

    /// Ends the clip that is being taken.
    pub fn cut(&mut self) -> Option<Clip> {
        let (cause, triggers) = self.open.take()?;
        // A history that began within the clip needs no lead-in.
        let lead_in = if self.moments.front()?.is_fresh { 0 } else { self.lead_in };
        Some(Clip {
            model: self.model.clone(),
            cause,
            triggers,
            held: self.held.clone(),
            moments: self.moments.iter().cloned().collect(),
            lead_in,
        })
    }
}
