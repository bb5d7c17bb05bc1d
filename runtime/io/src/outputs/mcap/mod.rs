//! A run's inputs and results as an MCAP file, for Foxglove.

mod file;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use onset::{Input, Manifest, Output, Time};
use serde_json::Value;

use crate::{Error, Format, Result};
use file::Writer;

/// Writes `/inputs/CHANNEL`, `/onset/frames` and `/onset/events`, for one model.
pub struct Mcap {
    path: PathBuf,
    writer: Writer,
    inputs: Vec<u16>,
    frames: u16,
    events: u16,
    /// Added to every time. MCAP has none before zero, so a recording that starts there is moved.
    shift: Option<Time>,
}

impl Mcap {
    /// Makes the file, unless there is one.
    pub fn create(path: &Path, manifest: &Manifest) -> Result<Self> {
        let writer = File::create_new(path).and_then(Writer::new);
        let mut writer = writer.map_err(|error| Error::new(path.display(), error))?;
        let add_input = |onset::Channel { name, .. }: &onset::Channel| {
            let schema = object(&properties("number", ["value"]));
            writer.add_channel(&format!("/inputs/{name}"), "onset.Sample", &schema)
        };
        let inputs = manifest.channels.iter().map(add_input).collect();

        let of = |kind, names: &str| properties(kind, names.split(' '));
        let p = object(&properties("number", manifest.classes.iter().map(String::as_str)));
        let shared = of("string", "type action health") + &of("boolean", "abnormal");
        let frame = format!("{shared}{}\"p\":{p}", of("number", "t total aleatoric epistemic"));
        let event = shared + &of("number", "t confidence") + &of("string", "reason");
        let frames = writer.add_channel("/onset/frames", "onset.Frame", &object(&frame));
        let events = writer.add_channel("/onset/events", "onset.Event", &object(&event));
        Ok(Self { path: path.into(), writer, inputs, frames, events, shift: None })
    }

    /// Writes a sample as the model got it. One that is not finite is `null`.
    pub fn input(&mut self, input: Input) -> Result<()> {
        let Input::Sample { time, channel, value } = input else { return Ok(()) };
        let Some(&channel) = self.inputs.get(usize::from(channel)) else { return Ok(()) };
        let mut digits = zmij::Buffer::new();
        let value = if value.is_finite() { digits.format_finite(value) } else { "null" };
        self.write(channel, time, &format!("{{\"value\":{value}}}"))
    }

    /// Writes a result as the line of `onset run --json`.
    pub fn output(&mut self, manifest: &Manifest, output: Output) -> Result<()> {
        let (channel, time) = match output {
            Output::Frame(frame) => (self.frames, frame.time),
            Output::Event(event) => (self.events, event.time),
        };
        self.write(channel, time, &super::line(manifest, output, Format::Json))
    }

    fn write(&mut self, channel: u16, time: Time, message: &str) -> Result<()> {
        let shift = *self.shift.get_or_insert(time.min(0).saturating_neg());
        let written = self.writer.write(channel, time.saturating_add(shift).max(0) as u64, message);
        written.map_err(|error| Error::new(self.path.display(), error))
    }

    /// Writes the messages that have waited for five seconds. Call it while none come.
    pub fn write_if_due(&mut self) -> Result<()> {
        self.writer.write_if_due().map_err(|error| Error::new(self.path.display(), error))
    }

    /// Writes the index. A file with no message is removed, so that a failed run can be repeated.
    pub fn finish(self) -> Result<()> {
        let finished =
            if self.writer.is_empty() { fs::remove_file(&self.path) } else { self.writer.finish() };
        finished.map_err(|error| Error::new(self.path.display(), error))
    }
}

/// Properties of one type for a JSON Schema, each with a comma after it.
fn properties<'a>(kind: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!(r#"{}:{{"type":"{kind}"}},"#, Value::from(name))).collect()
}

fn object(properties: &str) -> String {
    format!(r#"{{"type":"object","properties":{{{}}}}}"#, properties.trim_end_matches(','))
}
