//! Turns each frame's probabilities into the starts and ends of actions.

use serde::{Deserialize, Serialize};

use crate::{Health, Time};

/// Something that changed. Classes are positions in [`Manifest::classes`](crate::Manifest::classes).
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The end of the frame in which it was decided.
    pub time: Time,
    /// What changed.
    pub change: Change,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// An action began. At most one is open at a time.
    Start {
        /// The action.
        class: usize,
        /// Its probability in this frame.
        confidence: f64,
    },
    /// The open action is over.
    End {
        /// The action.
        class: usize,
        /// Why it ended.
        reason: EndReason,
    },
    /// The channels' health is now this.
    Health(Health),
    /// A stretch of input unlike the training data began (`true`) or ended.
    Abnormal(bool),
}

/// Why an action ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndReason {
    /// Its probability fell.
    Finished,
    /// A channel became unhealthy.
    Unhealthy,
    /// Data was lost, or the clock jumped.
    Gap,
    /// The recording ended.
    EndOfInput,
    /// The run was stopped.
    Interrupted,
    /// Another model took over, and does not see this action.
    Replaced,
}

impl EndReason {
    /// The word that outputs use.
    pub fn name(self) -> &'static str {
        match self {
            EndReason::Finished => "finished",
            EndReason::Unhealthy => "unhealthy",
            EndReason::Gap => "gap",
            EndReason::EndOfInput => "end_of_input",
            EndReason::Interrupted => "interrupted",
            EndReason::Replaced => "replaced",
        }
    }
}

/// When actions start and end, and when a frame is abnormal. Fitted on validation data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Thresholds {
    /// An action starts once it is the likeliest class, with at least this probability, ...
    pub start: f64,
    /// ... for its class's number of frames in a row.
    pub start_frames: Vec<u32>,
    /// It ends when another starts, or once its probability is below this ...
    pub end: f64,
    /// ... for this many frames in a row.
    pub end_frames: u32,
    /// A frame is abnormal if its epistemic uncertainty is above this.
    pub abnormal: f64,
}

impl Thresholds {
    /// Thresholds that were not fitted, for this many classes.
    pub fn usual(classes: usize) -> Self {
        Self { start: 0.6, start_frames: vec![2; classes], end: 0.3, end_frames: 2, abnormal: 0.1 }
    }
}

/// Normal frames in a row that end an abnormal stretch, so that it does not flicker.
const CALM_FRAMES: u32 = 5;

/// The events of one step: at most a change of health and of abnormality, an end and a start.
pub type Events = heapless::Vec<Event, 4>;

/// The position of the largest probability; the first of equals.
pub fn likeliest(probabilities: &[f64]) -> usize {
    let larger =
        |best: usize, class| if probabilities[class] > probabilities[best] { class } else { best };
    (1..probabilities.len()).fold(0, larger)
}

/// The state between frames.
#[derive(Clone, Debug)]
pub struct Tracker {
    thresholds: Thresholds,
    background: Option<usize>,
    /// The end of the recording's last frame, if it has had one.
    time: Option<Time>,
    /// The open action, and for how many frames it has been below the end threshold.
    open: Option<(usize, u32)>,
    /// The action that may start, and for how many frames it has been above the start threshold.
    candidate: Option<(usize, u32)>,
    health: Health,
    /// In an abnormal stretch, the number of normal frames since the last abnormal one.
    calm: Option<u32>,
}

impl Tracker {
    /// A tracker with no open action. `background` is the class that never starts.
    pub fn new(thresholds: Thresholds, background: Option<usize>) -> Self {
        let health = Health::default();
        Self { thresholds, background, time: None, open: None, candidate: None, health, calm: None }
    }

    /// The events that a frame causes.
    pub fn frame(&mut self, time: Time, p: &[f64], abnormal: bool, health: &Health) -> Events {
        let mut events = Events::new();
        self.time = Some(time);
        self.set_health(health, &mut events);
        let calm = if abnormal { Some(0) } else { self.calm.map(|frames| frames + 1) };
        self.set_calm(calm.filter(|&frames| frames < CALM_FRAMES), &mut events);
        if !health.is_ok() {
            self.candidate = None;
            self.end(EndReason::Unhealthy, &mut events);
            return events;
        }

        let class = likeliest(p);
        let may_start = Some(class) != self.background
            && self.open.is_none_or(|(open, _)| open != class)
            && p[class] >= self.thresholds.start;
        let run = self.candidate.filter(|run| run.0 == class).map_or(1, |run| run.1 + 1);
        let starts = may_start && run >= self.thresholds.start_frames[class];
        self.candidate = (may_start && !starts).then_some((class, run));

        if let Some((open, low)) = &mut self.open {
            *low = if p[*open] < self.thresholds.end { *low + 1 } else { 0 };
            if starts || *low >= self.thresholds.end_frames {
                self.end(EndReason::Finished, &mut events);
            }
        }
        if starts {
            self.open = Some((class, 0));
            self.emit(Change::Start { class, confidence: p[class] }, &mut events);
        }
        events
    }

    /// The events that a break in the stream causes. They carry the last frame's time.
    pub fn cut(&mut self, reason: EndReason) -> Events {
        let mut events = Events::new();
        if reason == EndReason::Gap {
            self.set_health(&Health::of_input("no data"), &mut events);
        }
        self.set_calm(None, &mut events);
        self.candidate = None;
        self.end(reason, &mut events);
        if reason != EndReason::Gap || self.time.is_none() {
            (self.time, self.health) = (None, Health::default());
        }
        events
    }

    fn set_health(&mut self, health: &Health, events: &mut Events) {
        if *health != self.health {
            self.health = health.clone();
            self.emit(Change::Health(health.clone()), events);
        }
    }

    fn set_calm(&mut self, calm: Option<u32>, events: &mut Events) {
        if std::mem::replace(&mut self.calm, calm).is_some() != calm.is_some() {
            self.emit(Change::Abnormal(calm.is_some()), events);
        }
    }

    fn end(&mut self, reason: EndReason, events: &mut Events) {
        if let Some((class, _)) = self.open.take() {
            self.emit(Change::End { class, reason }, events);
        }
    }

    fn emit(&self, change: Change, events: &mut Events) {
        if let Some(time) = self.time {
            events.push(Event { time, change }).expect("one event of each kind fits");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fault;

    const IDLE: [f64; 3] = [0.9, 0.05, 0.05];
    const LEFT: [f64; 3] = [0.1, 0.8, 0.1];
    const UNSURE: [f64; 3] = [0.5, 0.4, 0.1];
    const RIGHT: [f64; 3] = [0.0, 0.35, 0.65];

    fn track(tracker: &mut Tracker, frames: &[[f64; 3]], health: &Health) -> Vec<(Time, Change)> {
        let events = (0..).zip(frames).flat_map(|(time, p)| tracker.frame(time, p, false, health));
        events.map(|event| (event.time, event.change)).collect()
    }

    fn tracker() -> Tracker {
        Tracker::new(Thresholds::usual(3), Some(0))
    }

    #[test]
    fn blips_and_dips_cause_no_events() {
        let frames = [LEFT, IDLE, LEFT, LEFT, UNSURE, UNSURE, IDLE, LEFT, IDLE, IDLE];
        let start = Change::Start { class: 1, confidence: 0.8 };
        let end = Change::End { class: 1, reason: EndReason::Finished };
        assert_eq!(track(&mut tracker(), &frames, &Health::default()), [(3, start), (9, end)]);
    }

    #[test]
    fn a_new_action_ends_the_open_one_first() {
        let events = track(&mut tracker(), &[LEFT, LEFT, RIGHT, RIGHT], &Health::default());
        assert!(matches!(
            events[1..],
            [(3, Change::End { class: 1, .. }), (3, Change::Start { class: 2, .. })]
        ));
    }

    #[test]
    fn bad_health_ends_the_action_and_starts_none() {
        let (mut tracker, mut bad) = (tracker(), Health::default());
        bad.report(0, Fault::Stale);
        track(&mut tracker, &[LEFT; 2], &Health::default());
        let end = Change::End { class: 1, reason: EndReason::Unhealthy };
        assert_eq!(track(&mut tracker, &[LEFT; 5], &bad), [(0, Change::Health(bad)), (0, end)]);
        let recovered = track(&mut tracker, &[LEFT; 2], &Health::default());
        assert!(matches!(recovered[..], [(0, Change::Health(_)), (1, Change::Start { .. })]));
    }

    #[test]
    fn an_abnormal_stretch_bridges_short_lulls() {
        let mut tracker = tracker();
        let events: Vec<_> = (0..12)
            .flat_map(|time| tracker.frame(time, &IDLE, time == 1 || time == 4, &Health::default()))
            .map(|event| (event.time, event.change))
            .collect();
        assert_eq!(events, [(1, Change::Abnormal(true)), (9, Change::Abnormal(false))]);
    }
}
