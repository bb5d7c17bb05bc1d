//! A clip, and the files that it is saved as. `docs/service.md` describes their format.

use std::io;
use std::sync::Arc;

use onset::{FrameResult, Input, Time, seconds};
use onset_io::csv::{Layout, Writer};
use onset_io::{Signal, Value};
use serde::Serialize;
use serde_json::json;

use super::model::Model;

const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Abnormal,
    Uncertain,
}

/// A frame's result, and the samples that came up to it.
#[derive(Clone)]
pub struct Moment {
    pub samples: Vec<Input>,
    pub is_fresh: bool,
    pub time: Time,
    class: usize,
    confidence: f32,
    epistemic: f32,
}

impl Moment {
    pub fn new(frame: &FrameResult, samples: Vec<Input>) -> Self {
        let (class, epistemic) = (frame.evidence.class(), frame.evidence.epistemic as f32);
        let confidence = frame.evidence.probabilities()[class] as f32;
        Self { samples, is_fresh: frame.fresh, time: frame.time, class, confidence, epistemic }
    }
}

pub struct Clip {
    pub model: Arc<Model>,
    pub cause: Cause,
    /// The first and the last frame that it was taken for.
    pub triggers: [Time; 2],
    /// The values, before it, of channels that are sent on change.
    pub held: Vec<Option<f32>>,
    pub moments: Vec<Moment>,
    /// How many of those only fill the history.
    pub lead_in: usize,
}

impl Clip {
    /// The samples, as a recording in the model's own channels and units.
    pub fn recording(&self) -> io::Result<Vec<u8>> {
        let channels = &self.model.manifest.channels;
        let start = self.moments[0].time - self.model.manifest.framing.period;
        let held = (0..).zip(&self.held).filter_map(|(channel, value)| {
            Some(Input::Sample { time: start, channel, value: (*value)? })
        });
        let (mut values, mut last) = (Vec::new(), vec![None; channels.len()]);
        for input in held.chain(self.moments.iter().flat_map(|moment| &moment.samples).copied()) {
            // One that came after a newer one of its channel was left out of the live run too.
            if let Input::Sample { time, channel, value } = input
                && let Some(last) =
                    last.get_mut(usize::from(channel)).filter(|last| **last <= Some(time))
            {
                *last = Some(time);
                let short =
                    value.to_string().parse().ok().filter(|&short: &f64| short as f32 == value);
                values.push(Value::new(time, channel.into(), short.unwrap_or(value.into())));
            }
        }
        values.sort_by_key(|value| value.time);
        let present = channels.iter().enumerate().filter(|(at, _)| last[*at].is_some());
        let columns = present.map(|(at, channel)| (at, Signal::of_channel(channel))).collect();
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, Layout::Wide { columns, rate: None })?;
        writer.write(std::iter::empty(), &values)?;
        writer.finish().map(|()| bytes)
    }

    /// A profile that replays it with this vehicle's timeouts, and with none of the bundle's reading rules.
    pub fn profile(&self) -> String {
        let rules = self.model.manifest.channels.iter().map(|channel| {
            let rule = channel
                .timeout
                .map_or("on_change = true".into(), |timeout| format!("timeout = {timeout:?}"));
            format!("{} = {{ {rule} }}\n", json!(channel.name))
        });
        format!("[[files]]\n\n[channel]\n{}", rules.collect::<String>())
    }

    /// Why it was taken, and what the live run made of it. Its files' names begin with `stem`, and its
    /// recording has this many `bytes`.
    pub fn facts(&self, stem: &str, bytes: usize) -> String {
        let Model { installed, manifest, .. } = &*self.model;
        let frame = |moment: &Moment| json!({"t": seconds(moment.time), "action": manifest.classes[moment.class], "confidence": moment.confidence, "epistemic": moment.epistemic});
        // A replay leaves out a last frame that no sample has closed.
        let frames: Vec<_> = self
            .moments
            .iter()
            .take(self.moments.len() - 1)
            .skip(self.lead_in)
            .map(frame)
            .collect();
        let replay =
            format!("onset run {}.onset {stem}.csv --profile {stem}.toml --frames", installed.id());
        let facts = json!({"format": FORMAT, "cause": self.cause, "triggers": self.triggers.map(seconds), "bundle": installed, "replay": replay, "bytes": bytes, "frames": frames});
        format!("{facts}\n")
    }
}
