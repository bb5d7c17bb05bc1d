//! How things stand now, for the outputs that tell a state and not a change.

use onset::{Change, Evidence, Health, Manifest, Output};

/// The newest frame, with all events so far applied.
#[derive(Clone, Debug)]
pub struct Status {
    /// The open action, by name, since a class's position does not outlast a change of model.
    pub action: Option<String>,
    /// The newest frame's evidence.
    pub evidence: Evidence,
    /// Whether a stretch of input unlike the training data is going on.
    pub abnormal: bool,
    /// What is wrong with the channels.
    pub health: Health,
}

impl Status {
    /// The state before the first frame.
    pub fn new(manifest: &Manifest) -> Self {
        let (evidence, health) =
            (Evidence::new(manifest.classes.len()), Health::of_input("no data"));
        Self { action: None, evidence, abnormal: false, health }
    }

    /// Takes the next output of the model with this manifest.
    pub fn update(&mut self, manifest: &Manifest, output: Output) {
        match output {
            Output::Frame(frame) => {
                self.evidence.clone_from(&frame.evidence);
                self.health.clone_from(&frame.health);
            }
            Output::Event(event) => match &event.change {
                Change::Start { class, .. } => self.action = manifest.classes.get(*class).cloned(),
                Change::End { .. } => self.action = None,
                Change::Health(health) => self.health.clone_from(health),
                Change::Abnormal(abnormal) => self.abnormal = *abnormal,
            },
        }
    }

    /// The open action's probability, or with none open the background's. Zero while health is bad.
    pub fn confidence(&self, manifest: &Manifest) -> f64 {
        let name = self.action.as_deref().unwrap_or(onset::BACKGROUND);
        let mut classes = manifest.classes.iter().zip(self.evidence.probabilities());
        classes.find(|class| class.0 == name && self.health.is_ok()).map_or(0.0, |class| *class.1)
    }
}
