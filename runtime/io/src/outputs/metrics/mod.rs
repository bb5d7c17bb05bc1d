//! A run's figures in Prometheus's text format.

mod server;

use std::fmt::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use onset::pipeline::Counts;
use onset::{Change, Event, Manifest, Output};

use super::Status;
use crate::{Error, Result};

/// The latency histogram's upper bounds, in seconds.
const BOUNDS: [f64; 8] = [1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 1e-2, 1e-1, f64::INFINITY];

struct Figures {
    classes: Vec<String>,
    channels: Vec<String>,
    status: Status,
    last_frame: Instant,
    /// All frames, the unhealthy and the abnormal.
    frames: [u64; 3],
    starts: Vec<(String, u64)>,
    latencies: [u64; BOUNDS.len()],
    latency_sum: Duration,
    counts: Counts,
    unsent: u64,
}

/// Serves `/metrics` on a thread of its own. No client holds the figures' lock.
pub struct Metrics {
    figures: Arc<Mutex<Figures>>,
    address: SocketAddr,
}

impl Metrics {
    /// The address of a `place`, which is a port on loopback or an address with its port.
    pub fn parse(place: &str) -> Result<SocketAddr> {
        crate::live::socket_address(place).ok_or_else(|| {
            Error::new(format!("metrics at {place}"), "write it as in 9464 or 0.0.0.0:9464")
        })
    }

    /// Starts to listen at a [`place`](Metrics::parse).
    pub fn serve(place: &str, manifest: &Manifest) -> Result<Self> {
        let failed = |cause: &std::io::Error| Error::new(format!("metrics at {place}"), cause);
        let address = Self::parse(place)?;
        let listener = TcpListener::bind(address).map_err(|error| failed(&error))?;
        let address = listener.local_addr().map_err(|error| failed(&error))?;

        let (classes, channels, frames, starts, latencies, latency_sum, counts, unsent) =
            Default::default();
        let (status, last_frame) = (Status::new(manifest), Instant::now());
        let mut figures = Figures {
            classes,
            channels,
            status,
            last_frame,
            frames,
            starts,
            latencies,
            latency_sum,
            counts,
            unsent,
        };
        figures.name(manifest);
        let figures = Arc::new(Mutex::new(figures));
        let shared = Arc::downgrade(&figures);
        let serve = move || server::serve(&listener, || Some(lock(&*shared.upgrade()?).page()));
        std::thread::Builder::new()
            .name("metrics".into())
            .spawn(serve)
            .map_err(|error| failed(&error))?;
        Ok(Self { figures, address })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Counts a result.
    pub fn output(&self, manifest: &Manifest, output: Output) {
        let figures = &mut *lock(&self.figures);
        figures.status.update(manifest, output);
        match output {
            Output::Frame(frame) => {
                figures.name(manifest);
                figures.last_frame = Instant::now();
                let counted = [true, !frame.health.is_ok(), frame.abnormal];
                figures.frames.iter_mut().zip(counted).for_each(|(sum, is)| *sum += u64::from(is));
            }
            Output::Event(&Event { change: Change::Start { class, .. }, .. }) => {
                *figures.starts_of(&manifest.classes[class]) += 1;
            }
            Output::Event(_) => {}
        }
    }

    /// Counts how long a frame's result took.
    pub fn latency(&self, latency: Duration) {
        let figures = &mut *lock(&self.figures);
        figures.latency_sum += latency;
        for (count, bound) in figures.latencies.iter_mut().zip(BOUNDS) {
            *count += u64::from(latency.as_secs_f64() <= bound);
        }
    }

    /// Takes the pipeline's counts, and the number of CAN frames that could not be sent.
    pub fn losses(&self, counts: Counts, unsent: u64) {
        let figures = &mut *lock(&self.figures);
        (figures.counts, figures.unsent) = (counts, unsent);
    }
}

fn lock(figures: &Mutex<Figures>) -> MutexGuard<'_, Figures> {
    figures.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Figures {
    /// Takes the names of the model in use. An action's counter exists before its first start.
    fn name(&mut self, Manifest { classes, channels, .. }: &Manifest) {
        let channels = channels.iter().map(|channel| &channel.name);
        if self.classes != *classes || !channels.clone().eq(&self.channels) {
            (self.classes, self.channels) = (classes.clone(), channels.cloned().collect());
            for action in classes.iter().filter(|class| *class != onset::BACKGROUND) {
                self.starts_of(action);
            }
        }
    }

    fn starts_of(&mut self, action: &str) -> &mut u64 {
        let at = self.starts.iter().position(|(name, _)| name == action).unwrap_or_else(|| {
            self.starts.push((action.into(), 0));
            self.starts.len() - 1
        });
        &mut self.starts[at].1
    }

    fn page(&self) -> String {
        let (Status { action, evidence, abnormal, health }, mut page) =
            (&self.status, Page::default());
        let Counts { dropped_inputs, dropped_frames, late_samples, .. } = self.counts;
        for (name, help, count) in [
            ("frames_total", "Frames with a result", self.frames[0]),
            ("unhealthy_frames_total", "Frames with a faulty channel", self.frames[1]),
            ("abnormal_frames_total", "Frames unlike the training data", self.frames[2]),
            ("dropped_frames_total", "Frames dropped to keep up", dropped_frames),
            ("dropped_samples_total", "Samples dropped to keep up", dropped_inputs),
            ("late_samples_total", "Samples that came out of order", late_samples),
            ("can_unsent_frames_total", "CAN frames that could not be sent", self.unsent),
        ] {
            page.begin(name, "counter", help).put("", &[], count as f64);
        }
        for (name, help, value) in [
            ("healthy", "1 while no channel has a fault", f64::from(health.is_ok())),
            ("abnormal", "1 while the input is unlike the training data", f64::from(*abnormal)),
            ("frame_age_seconds", "Since the last frame", self.last_frame.elapsed().as_secs_f64()),
        ] {
            page.begin(name, "gauge", help).put("", &[], value);
        }

        page.begin("actions_total", "counter", "Starts of each action");
        for (name, count) in &self.starts {
            page.put("", &[("action", name)], *count as f64);
        }
        page.begin("action", "gauge", "1 for the open action");
        for (name, _) in &self.starts {
            page.put("", &[("action", name)], f64::from(action.as_ref() == Some(name)));
        }
        page.begin("probability", "gauge", "Each class's, in the last frame");
        for (class, &p) in self.classes.iter().zip(evidence.probabilities()) {
            page.put("", &[("class", class)], p);
        }
        page.begin("uncertainty_nats", "gauge", "The two parts of the last frame's entropy");
        page.put("", &[("kind", "aleatoric")], evidence.aleatoric);
        page.put("", &[("kind", "epistemic")], evidence.epistemic);
        page.begin("channel_fault", "gauge", "1 for each faulty channel");
        for (channel, fault) in health.faults() {
            let channel = self.channels.get(usize::from(*channel)).map_or("", |name| name);
            page.put("", &[("channel", channel), ("fault", &fault.to_string())], 1.0);
        }

        page.begin(
            "latency_seconds",
            "histogram",
            "From the read that closed a frame to its result",
        );
        for (bound, count) in BOUNDS.iter().zip(self.latencies) {
            let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
            page.put("_bucket", &[("le", &bound)], count as f64);
        }
        page.put("_sum", &[], self.latency_sum.as_secs_f64());
        page.put("_count", &[], self.latencies[BOUNDS.len() - 1] as f64);
        page.text
    }
}

#[derive(Default)]
struct Page {
    text: String,
    /// The family that is being written.
    name: &'static str,
}

impl Page {
    #[inline(never)]
    fn begin(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.name = name;
        let _ = writeln!(self.text, "# HELP onset_{name} {help}.\n# TYPE onset_{name} {kind}");
        self
    }

    #[inline(never)]
    fn put(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let Self { text, name } = self;
        let _ = write!(text, "onset_{name}{suffix}");
        for (at, (label, value)) in labels.iter().enumerate() {
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let _ = write!(text, "{}{label}=\"{value}\"", if at == 0 { '{' } else { ',' });
        }
        let _ = writeln!(text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        let mut page = Page { name: "action", ..Page::default() };
        page.put("", &[("action", "a\"} 1\n\\")], 0.0);
        assert_eq!(page.text, concat!(r#"onset_action{action="a\"} 1\n\\"} 0"#, "\n"));
    }
}
