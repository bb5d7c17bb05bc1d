//! What the service says of itself, and the measuring of it.

use std::collections::VecDeque;

use onset::pipeline::Delivery;
use onset::{Manifest, SECOND, Time, seconds};
use onset_io::FileRule;
use onset_store::{Installed, Rejection};
use serde::{Deserialize, Serialize};

use super::view::View;

/// The frames that latency is measured over.
const TIMED: usize = 1000;
/// The time that rates are measured over.
const WINDOW: Time = 2 * SECOND;

/// `docs/service.md` describes each field.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub uptime_s: u64,
    pub board: String,
    pub shortfall: Option<String>,
    pub device: String,
    pub answering: Option<Installed>,
    /// The rules that the inputs were opened by.
    pub rules: Option<Vec<FileRule>>,
    /// The health of the active bundle, while it runs and another answers.
    pub waiting: Option<String>,
    /// What the service gave up last, also if the store could not be told.
    pub rejected: Option<Rejection>,
    pub health: String,
    pub abnormal: bool,
    pub action: Option<String>,
    pub channels: Vec<ChannelStatus>,
    /// The median, the 99th percentile and the longest.
    pub latency_us: Option<[u64; 3]>,
    pub frames: u64,
    pub dropped_frames: u64,
    pub dropped_samples: u64,
    pub late_samples: u64,
    pub dropped_lines: u64,
    pub dropped_subscribers: u64,
    /// Compared, and differing.
    pub shadow_frames: Option<[u64; 2]>,
    /// Saved, and lost.
    pub clips: Option<[u64; 2]>,
    pub recent: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChannelStatus {
    pub name: String,
    pub health: String,
    pub rate: f64,
}

pub struct Meter {
    latencies: VecDeque<u64>,
    /// When the window began, each channel's samples since, and its rate in the window before.
    since: Option<Time>,
    samples: Vec<u64>,
    rates: Vec<f64>,
    has_come: Vec<bool>,
}

impl Meter {
    pub fn new(manifest: &Manifest) -> Self {
        let count = manifest.channels.len();
        Self {
            latencies: VecDeque::new(),
            since: None,
            samples: vec![0; count],
            rates: vec![0.0; count],
            has_come: vec![false; count],
        }
    }

    pub fn observe(&mut self, delivery: &Delivery) {
        for (channel, &count) in delivery.counts.iter().enumerate() {
            self.samples[channel] += u64::from(count);
            self.has_come[channel] |= count > 0;
        }
        let Some(frame) = delivery.frame() else { return self.rates.fill(0.0) };
        if self.latencies.len() == TIMED {
            self.latencies.pop_front();
        }
        self.latencies.push_back(delivery.latency.as_micros() as u64);
        match self.since.filter(|_| !frame.fresh).map(|since| frame.time - since) {
            Some(length) if length < WINDOW => return,
            Some(length) => {
                self.rates =
                    self.samples.iter().map(|&samples| samples as f64 / seconds(length)).collect()
            }
            None => {}
        }
        self.samples.fill(0);
        self.since = Some(frame.time);
    }

    pub fn latency_us(&self) -> Option<[u64; 3]> {
        let mut sorted: Vec<_> = self.latencies.iter().copied().collect();
        sorted.sort_unstable();
        let last = sorted.len().checked_sub(1)?;
        Some([50, 99, 100].map(|percent| sorted[(last * percent).div_ceil(100)]))
    }

    pub fn channels(&self, manifest: &Manifest, view: &View) -> Vec<ChannelStatus> {
        let describe = |(at, channel): (usize, &onset::Channel)| {
            let fault = view.health.faults().iter().find(|fault| usize::from(fault.0) == at);
            let is_cut = !view.health.is_ok() && view.health.faults().is_empty();
            let health = match fault {
                Some((_, fault)) => fault.to_string(),
                None if !self.has_come[at] => {
                    if channel.optional { "absent" } else { "missing" }.into()
                }
                None if is_cut => "no data".into(),
                None => "ok".into(),
            };
            ChannelStatus {
                name: channel.name.clone(),
                health,
                rate: (self.rates[at] * 10.0).round() / 10.0,
            }
        };
        manifest.channels.iter().enumerate().map(describe).collect()
    }
}
