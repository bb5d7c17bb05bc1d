//! What a source yields: samples of channels, ticks and gaps.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Nanoseconds on the recording's own clock.
pub type Time = i64;

/// One second as a [`Time`].
pub const SECOND: Time = 1_000_000_000;

/// Times further from zero than this (about 285 years) are ignored, so that no sum overflows.
pub const MAX_TIME: Time = 9_000_000_000 * SECOND;

/// The most channels that a bundle may have.
pub const MAX_CHANNELS: usize = 1024;

/// `time` in seconds.
pub fn seconds(time: Time) -> f64 {
    // A date's nanoseconds exceed a float's 53 bits, so the whole seconds are split off first.
    if time.unsigned_abs() < 1 << 53 {
        time as f64 / SECOND as f64
    } else {
        (time / SECOND) as f64 + (time % SECOND) as f64 / SECOND as f64
    }
}

/// `seconds` as the nearest [`Time`].
pub fn nanoseconds(seconds: f64) -> Time {
    (seconds * SECOND as f64).round() as Time
}

/// One item of a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// A channel's value.
    Sample {
        /// When it was measured.
        time: Time,
        /// The channel's position in [`Manifest::channels`](crate::Manifest::channels).
        channel: u16,
        /// The value, in the channel's unit.
        value: f32,
    },
    /// The clock has reached this time. It closes frames that no later sample has come to close.
    Tick(Time),
    /// Data was lost, or is overdue. It ends the open action.
    Gap,
}

impl Input {
    /// The time that the input carries.
    pub fn time(&self) -> Option<Time> {
        match *self {
            Input::Sample { time, .. } | Input::Tick(time) => Some(time),
            Input::Gap => None,
        }
    }
}

/// One signal that a model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    /// The name that recordings give it.
    pub name: String,
    /// Its unit, if the training data stated one.
    pub unit: Option<String>,
    /// Its samples a second in training.
    pub rate: f64,
    /// Seconds without a sample after which it is stale. `None` if it is sent only on change.
    pub timeout: Option<f64>,
    /// Seconds at one value after which it is stuck. `None` if it may rightly be constant.
    pub stuck_after: Option<f64>,
    /// The lowest and highest values that are physically possible.
    pub limits: Option<[f32; 2]>,
    /// Whether the model also works without it.
    pub optional: bool,
}

impl Channel {
    /// A required channel with no unit or limits, sent `rate` times a second.
    pub fn periodic(name: impl Into<String>, rate: f64) -> Self {
        let timeout = Some((5.0 / rate).max(0.5));
        let name = name.into();
        Self { name, unit: None, rate, timeout, stuck_after: None, limits: None, optional: false }
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, unit, rate, timeout, stuck_after, limits, optional } = self;
        let pace = timeout.map(|timeout| format!("{rate:.1} Hz, stale after {timeout:.1} s"));
        let facts = [
            unit.clone(),
            Some(pace.unwrap_or_else(|| "sent on change".into())),
            stuck_after.map(|after| format!("stuck after {after:.1} s")),
            limits.map(|[low, high]| format!("{low} to {high}")),
            optional.then(|| "optional".into()),
        ];
        write!(f, "{name}: {}", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
