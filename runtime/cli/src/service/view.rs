//! What a model's events have said so far, so that another can take over from there.

use onset::{Change, EndReason, Event, Health, Manifest, Output, Time};

#[derive(Clone, Debug, Default)]
pub struct View {
    /// The end of its last frame.
    pub time: Option<Time>,
    /// Its frames since its history was fresh.
    pub frames: usize,
    /// The open action, and the confidence that it started with.
    action: Option<(usize, f64)>,
    pub health: Health,
    pub abnormal: bool,
}

impl View {
    pub fn observe(&mut self, output: Output) {
        match output {
            Output::Frame(frame) => {
                (self.time, self.frames) =
                    (Some(frame.time), if frame.fresh { 1 } else { self.frames.saturating_add(1) })
            }
            Output::Event(event) => match &event.change {
                &Change::Start { class, confidence } => self.action = Some((class, confidence)),
                Change::End { .. } => self.action = None,
                Change::Health(health) => self.health.clone_from(health),
                &Change::Abnormal(abnormal) => self.abnormal = abnormal,
            },
        }
    }

    pub fn action<'a>(&self, manifest: &'a Manifest) -> Option<&'a str> {
        self.action.map(|(class, _)| &manifest.classes[class][..])
    }

    pub fn is_good(&self) -> bool {
        self.health.is_ok() && !self.abnormal
    }

    /// The end of its open action, for when another model takes over.
    pub fn end(&self) -> Option<Event> {
        Some(Event {
            time: self.time?,
            change: Change::End { class: self.action?.0, reason: EndReason::Replaced },
        })
    }

    /// The events that take a listener at `time` from the `old` view of its model to this one.
    pub fn since(
        &self,
        manifest: &Manifest,
        (old, its): (&Self, &Manifest),
        time: Time,
    ) -> Vec<Event> {
        let is_same_health = self.health.describe(&manifest.channels).to_string()
            == old.health.describe(&its.channels).to_string();
        let start = self.action.filter(|_| self.action(manifest) != old.action(its));
        let changes = [
            (!is_same_health).then(|| Change::Health(self.health.clone())),
            (self.abnormal != old.abnormal).then_some(Change::Abnormal(self.abnormal)),
            start.map(|(class, confidence)| Change::Start { class, confidence }),
        ];
        changes.into_iter().flatten().map(|change| Event { time, change }).collect()
    }
}
