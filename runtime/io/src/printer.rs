//! Results as readable text or JSON Lines.

use std::io::{self, Write};

use onset::explain::Cause;
use onset::{Change, Event, FrameResult, Manifest, seconds};
use serde::{Serialize, Serializer};

/// How results are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// For people.
    Text,
    /// One JSON object to a line.
    Json,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Line<'a> {
    Frame {
        t: f64,
        action: &'a str,
        p: Probabilities<'a>,
        total: f32,
        aleatoric: f32,
        epistemic: f32,
        abnormal: bool,
        health: String,
    },
    Start {
        t: f64,
        action: &'a str,
        confidence: f32,
        #[serde(skip_serializing_if = "<[Cause]>::is_empty")]
        because: &'a [Cause],
    },
    End {
        t: f64,
        action: &'a str,
        reason: &'a str,
    },
    Health {
        t: f64,
        health: String,
    },
    Abnormal {
        t: f64,
        abnormal: bool,
    },
}

/// A line with the bundle that gave it.
#[derive(Serialize)]
struct Traced<'a> {
    #[serde(flatten)]
    line: &'a Line<'a>,
    bundle: &'a str,
}

struct Probabilities<'a>(&'a [String], &'a [f64]);

impl Serialize for Probabilities<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1.iter().map(|&p| p as f32)))
    }
}

/// Writes one line for each frame or event that it is given.
pub struct Printer<'a, W> {
    manifest: &'a Manifest,
    format: Format,
    writer: W,
    bundle: Option<&'a str>,
}

impl<'a, W: Write> Printer<'a, W> {
    /// A printer that names classes and channels as `manifest` does.
    pub fn new(manifest: &'a Manifest, format: Format, writer: W) -> Self {
        Self { manifest, format, writer, bundle: None }
    }

    /// The same, with `bundle` named in each line of JSON.
    pub(crate) fn of_bundle(self, bundle: Option<&'a str>) -> Self {
        Self { bundle, ..self }
    }

    /// Writes a frame's result.
    pub fn frame(&mut self, frame: &FrameResult) -> io::Result<()> {
        let (Manifest { classes, channels, .. }, evidence) = (self.manifest, &frame.evidence);
        self.write(Line::Frame {
            t: seconds(frame.time),
            action: &classes[evidence.class()],
            p: Probabilities(classes, evidence.probabilities()),
            total: evidence.total as f32,
            aleatoric: evidence.aleatoric as f32,
            epistemic: evidence.epistemic as f32,
            abnormal: frame.abnormal,
            health: frame.health.describe(channels).to_string(),
        })
    }

    /// Writes an event. A start is written with its causes, if any are given.
    pub fn event(&mut self, event: &Event, because: &[Cause]) -> io::Result<()> {
        let (Manifest { classes, channels, .. }, t) = (self.manifest, seconds(event.time));
        self.write(match event.change {
            Change::Start { class, confidence } => {
                Line::Start { t, action: &classes[class], confidence: confidence as f32, because }
            }
            Change::End { class, reason } => {
                Line::End { t, action: &classes[class], reason: reason.name() }
            }
            Change::Health(ref health) => {
                Line::Health { t, health: health.describe(channels).to_string() }
            }
            Change::Abnormal(abnormal) => Line::Abnormal { t, abnormal },
        })
    }

    /// Passes on whatever the writer has buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn write(&mut self, line: Line) -> io::Result<()> {
        let out = &mut self.writer;
        if self.format == Format::Json {
            match self.bundle {
                Some(bundle) => serde_json::to_writer(&mut *out, &Traced { line: &line, bundle })?,
                None => serde_json::to_writer(&mut *out, &line)?,
            }
            return writeln!(out);
        }
        match line {
            Line::Frame { t, action, p, total, epistemic, abnormal, health, .. } => {
                let confidence = p.1.iter().copied().fold(0.0, f64::max);
                let abnormal = if abnormal { "  abnormal" } else { "" };
                write!(out, "{t:9.2} s  frame     {action}  p {confidence:.2}  total {total:.3}")?;
                writeln!(out, "  epistemic {epistemic:.4}  health {health}{abnormal}")
            }
            Line::Start { t, action, confidence, because } => {
                writeln!(out, "{t:9.2} s  start     {action}  (confidence {confidence:.2})")?;
                because.iter().try_for_each(|Cause { channel, lag_s: [from, to], effect }| {
                    writeln!(
                        out,
                        "{:23}because of {channel}, {from:.1} to {to:.1} s ago ({effect:+.1})",
                        ""
                    )
                })
            }
            Line::End { t, action, reason } => {
                writeln!(out, "{t:9.2} s  end       {action}  ({reason})")
            }
            Line::Health { t, health } => writeln!(out, "{t:9.2} s  health    {health}"),
            Line::Abnormal { t, abnormal: true } => {
                writeln!(out, "{t:9.2} s  abnormal  input is unlike the training data")
            }
            Line::Abnormal { t, abnormal: false } => {
                writeln!(out, "{t:9.2} s  normal    input is familiar again")
            }
        }
    }
}
