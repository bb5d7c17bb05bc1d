//! Results as messages of ROS's standard types.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use onset::{BACKGROUND, Manifest, Output};
use rustdds::no_key::DataWriterCdr;
use rustdds::policy::{Durability, History};
use rustdds::{DomainParticipant, QosPolicyBuilder};
use serde::Serialize;

use crate::outputs::{Status, line};
use crate::{Error, Format, Result};

/// What a subscriber that falls behind can still get.
const DEPTH: i32 = 256;
/// How often diagnostics go out while they say the same.
const DIAGNOSE: Duration = Duration::from_secs(1);
/// How long the end of a run waits for subscribers to get its last messages. A lost one is only
/// missed at the next heartbeat, which can be a second away.
const PARTING: Duration = Duration::from_secs(2);

/// `std_msgs/Float64MultiArray`
#[derive(Serialize)]
struct Array {
    /// Each dimension's label, size and stride.
    dimensions: Vec<(String, u32, u32)>,
    data_offset: u32,
    data: Vec<f64>,
}

/// `diagnostic_msgs/DiagnosticArray`
#[derive(Serialize)]
struct Diagnostics {
    stamp: (i32, u32),
    frame_id: String,
    status: Vec<Diagnosis>,
}

/// `diagnostic_msgs/DiagnosticStatus`
#[derive(Serialize)]
struct Diagnosis {
    level: u8,
    name: String,
    message: String,
    hardware_id: String,
    values: Vec<(&'static str, String)>,
}

/// Publishes under one namespace, and to `/diagnostics`. It never waits for a subscriber.
pub struct Publisher {
    namespace: String,
    /// These three are `std_msgs/String`, which is serialised as its one field is.
    frames: DataWriterCdr<String>,
    events: DataWriterCdr<String>,
    action: DataWriterCdr<String>,
    probabilities: DataWriterCdr<Array>,
    uncertainty: DataWriterCdr<Array>,
    diagnostics: DataWriterCdr<Diagnostics>,
    diagnosed: Option<(Instant, String)>,
    _participant: Arc<DomainParticipant>,
}

/// Reliable, so that both kinds of subscriber match it.
fn writer<T: Serialize>(
    participant: &DomainParticipant,
    name: &str,
    kind: &str,
) -> Result<DataWriterCdr<T>> {
    let qos = QosPolicyBuilder::new().reliable(rustdds::Duration::ZERO);
    let qos =
        qos.durability(Durability::Volatile).history(History::KeepLast { depth: DEPTH }).build();
    let topic = super::topic(participant, name, kind, &qos)?;
    let publisher = participant.create_publisher(&qos);
    let writer = publisher.and_then(|it| it.create_datawriter_no_key_cdr(&topic, None));
    writer.map_err(|error| Error::new(format!("ros:{name}"), error))
}

/// A message that does not fit is dropped, as the oldest would be by a full history.
fn publish<T: Serialize>(writer: &DataWriterCdr<T>, message: T) {
    drop(writer.write(message, None));
}

impl Array {
    fn new(label: String, data: Vec<f64>) -> Self {
        let size = data.len() as u32;
        Self { dimensions: vec![(label, size, size)], data_offset: 0, data }
    }
}

impl Publisher {
    /// Joins the domain, with topics under a namespace such as `/onset`.
    pub fn open(namespace: &str) -> Result<Self> {
        super::wire_name(namespace)?;
        let participant = super::participant()?;
        let text = |name| writer(&participant, &format!("{namespace}/{name}"), "std_msgs/String");
        let array = |name| {
            writer(&participant, &format!("{namespace}/{name}"), "std_msgs/Float64MultiArray")
        };
        Ok(Self {
            namespace: namespace.into(),
            frames: text("frames")?,
            events: text("events")?,
            action: text("action")?,
            probabilities: array("probabilities")?,
            uncertainty: array("uncertainty")?,
            diagnostics: writer(&participant, "/diagnostics", "diagnostic_msgs/DiagnosticArray")?,
            diagnosed: None,
            _participant: participant,
        })
    }

    /// Publishes a frame or an event.
    pub fn output(&self, manifest: &Manifest, output: Output) {
        let json = line(manifest, output, Format::Json);
        let Output::Frame(frame) = output else { return publish(&self.events, json) };
        let (evidence, classes) = (&frame.evidence, serde_json::json!(manifest.classes));
        publish(&self.frames, json);
        publish(
            &self.probabilities,
            Array::new(classes.to_string(), evidence.probabilities().into()),
        );
        let parts = vec![evidence.total, evidence.aleatoric, evidence.epistemic];
        publish(
            &self.uncertainty,
            Array::new(r#"["total","aleatoric","epistemic"]"#.into(), parts),
        );
    }

    /// Publishes the open action, and diagnostics if they are due.
    pub fn status(&mut self, manifest: &Manifest, status: &Status) {
        let action = status.action.as_deref().unwrap_or(BACKGROUND);
        publish(&self.action, action.into());
        let (level, message) = match (status.health.is_ok(), status.abnormal) {
            (false, _) => (2, status.health.describe(&manifest.channels).to_string()),
            (true, true) => (1, "input is unlike the training data".into()),
            (true, false) => (0, "ok".into()),
        };
        let is_told = |(at, told): &(Instant, String)| *told == message && at.elapsed() < DIAGNOSE;
        if !self.diagnosed.as_ref().is_some_and(is_told) {
            let values = vec![
                ("action", action.into()),
                ("confidence", format!("{:.3}", status.confidence(manifest))),
                ("epistemic", format!("{:.5}", status.evidence.epistemic)),
            ];
            self.diagnose(level, message, values);
        }
    }

    /// Says that Onset has stopped, at the level `STALE`.
    pub fn finish(mut self) {
        self.diagnose(3, "stopped".into(), Vec::new());
        let deadline = Instant::now() + PARTING;
        let left = || deadline.saturating_duration_since(Instant::now());
        for writer in [&self.frames, &self.events, &self.action] {
            drop(writer.wait_for_acknowledgments(left()));
        }
        for writer in [&self.probabilities, &self.uncertainty] {
            drop(writer.wait_for_acknowledgments(left()));
        }
        drop(self.diagnostics.wait_for_acknowledgments(left()));
    }

    fn diagnose(&mut self, level: u8, message: String, values: Vec<(&'static str, String)>) {
        self.diagnosed = Some((Instant::now(), message.clone()));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (name, hardware_id) = (self.namespace[1..].into(), "onset".into());
        let status = vec![Diagnosis { level, name, message, hardware_id, values }];
        let stamp = (now.as_secs() as i32, now.subsec_nanos());
        publish(&self.diagnostics, Diagnostics { stamp, frame_id: String::new(), status });
    }
}
