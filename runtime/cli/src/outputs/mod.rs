//! Where results go, for `onset run` and `onset serve` alike.

mod can;
pub mod dbc;
pub mod terminal;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use onset::pipeline::{self, Counts, Delivery, Source, Wiring};
use onset::{Detector, Manifest, Output};
#[cfg(feature = "ros")]
use onset_io::outputs::Publisher;
use onset_io::outputs::{Mcap, Metrics, Status};
use serde::Deserialize;

use can::Can;

/// The samples a second that an MCAP file has room for: a saturated CAN FD bus, all of it read.
const RECORDED_RATE: f64 = 100_000.0;

/// How long a silent source keeps the outputs from [resting](Outputs::rest).
const PATIENCE: Duration = Duration::from_millis(500);

/// Takes a line for the log, with its kind.
type Tell = Box<dyn Fn(&'static str, String)>;

/// The outputs besides stdout. They are options of `onset run`, and `[output]` in the service's config.
#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Send each result as a CAN frame, as in can0:0x6A0; `onset dbc` describes it
    #[arg(long = "can-out", value_name = "INTERFACE:ID")]
    can: Option<String>,
    /// Publish results as ROS 2 topics under this namespace, as in /onset
    #[arg(long = "ros-out", value_name = "NAMESPACE", hide = !cfg!(feature = "ros"))]
    ros: Option<String>,
    /// Serve Prometheus metrics at this port on loopback, or at ADDRESS:PORT
    #[arg(long, value_name = "PORT")]
    metrics: Option<String>,
    /// Write the inputs and results to this new MCAP file, for Foxglove
    #[arg(long, value_name = "FILE")]
    // It grows without end and holds one model's topics, so the service does not write one.
    #[serde(skip)]
    mcap: Option<PathBuf>,
}

impl Settings {
    /// Refuses a place that is written wrongly, or an output that this build lacks.
    pub fn check(&self) -> Result<()> {
        ensure!(cfg!(feature = "ros") || self.ros.is_none(), onset_io::NO_ROS);
        self.can.as_deref().map(can::parse).transpose()?;
        self.metrics.as_deref().map(Metrics::parse).transpose()?;
        Ok(())
    }
}

/// The open outputs. They are called on an ordinary thread, and must not wait for a slow reader.
pub struct Outputs {
    status: Status,
    tell: Tell,
    can: Option<Can>,
    #[cfg(feature = "ros")]
    ros: Option<Publisher>,
    metrics: Option<Metrics>,
    mcap: Option<Mcap>,
    kept_samples: usize,
    /// Frames that had more samples than that.
    overfull: u64,
}

impl Outputs {
    pub fn open(settings: &Settings, manifest: &Manifest) -> Result<Self> {
        Self::open_with(settings, manifest, false, Box::new(crate::tell))
    }

    /// A service waits for a CAN interface that is not there yet, and has a log of its own.
    pub fn open_with(
        settings: &Settings,
        manifest: &Manifest,
        awaits_devices: bool,
        tell: Tell,
    ) -> Result<Self> {
        settings.check()?;
        let Settings { can, metrics, mcap, .. } = settings;
        let metrics =
            match metrics.as_ref().map(|place| Metrics::serve(place, manifest)).transpose() {
                // Detection matters more than its metrics.
                Err(error) if awaits_devices => {
                    tell("warning", format!("{error}; running without them"));
                    None
                }
                metrics => metrics?,
            };
        let room = (RECORDED_RATE * onset::seconds(manifest.framing.period).min(1.0)) as usize;
        let outputs = Self {
            status: Status::new(manifest),
            tell,
            can: can
                .as_ref()
                .map(|place| Can::open(place, manifest, awaits_devices))
                .transpose()?,
            #[cfg(feature = "ros")]
            ros: settings.ros.as_deref().map(Publisher::open).transpose()?,
            metrics,
            mcap: mcap.as_ref().map(|path| Mcap::create(path, manifest)).transpose()?,
            kept_samples: if mcap.is_some() { room.max(onset::MAX_CHANNELS) } else { 0 },
            overfull: 0,
        };
        if let Some(metrics) = &outputs.metrics {
            (outputs.tell)("note", format!("metrics are at http://{}/metrics", metrics.address()));
        }
        Ok(outputs)
    }

    /// Refuses to flood a bus with the results of a file.
    pub fn require_pace(&self, is_paced: bool) -> Result<()> {
        ensure!(is_paced || self.can.is_none(), "--can-out needs a live input, or --realtime");
        Ok(())
    }

    /// Runs `source` through `detector` as [`pipeline::run`] does, and writes each step here before
    /// `sink` gets its results. An output that fails stops the run.
    pub fn run<S: Source<Error: Send> + Send>(
        &mut self,
        (detector, manifest): (Detector, &Manifest),
        source: &mut S,
        stop: &AtomicBool,
        mut sink: impl FnMut(Output),
    ) -> Result<(Counts, Result<(), S::Error>)> {
        let wiring = Wiring { kept_samples: self.kept_samples, ..Wiring::default() };
        let mut written = Ok(());
        let outcome = pipeline::host(detector, wiring, source, stop, &|_| {}, |pipeline| {
            while pipeline.receive(self.mcap.as_ref().map(|_| PATIENCE), |delivery| {
                if written.is_ok() {
                    written = self.deliver(manifest, delivery);
                }
                delivery.outputs(&mut sink);
            }) {
                written = std::mem::replace(&mut written, Ok(())).and_then(|()| self.rest());
                stop.fetch_or(written.is_err(), Ordering::Relaxed);
                self.count(pipeline.counts());
            }
        });
        written.map(|()| outcome)
    }

    /// Takes a whole step of a pipeline: its samples and its results.
    fn deliver(&mut self, manifest: &Manifest, delivery: &Delivery) -> Result<()> {
        if let Some(mcap) = &mut self.mcap {
            self.overfull += u64::from(delivery.samples.len() >= self.kept_samples);
            delivery.samples.iter().try_for_each(|sample| mcap.input(*sample))?;
        }
        let mut written = Ok(());
        delivery.outputs(|output| {
            if written.is_ok() {
                written = self.write(manifest, output);
            }
        });
        self.end_step(manifest, delivery);
        written
    }

    /// Takes a result of the model with this manifest, which is another after a swap. The state
    /// that results add up to goes out with the end of the step.
    pub fn write(&mut self, manifest: &Manifest, output: Output) -> Result<()> {
        self.status.update(manifest, output);
        #[cfg(feature = "ros")]
        self.ros.iter().for_each(|ros| ros.output(manifest, output));
        self.metrics.iter().for_each(|metrics| metrics.output(manifest, output));
        Ok(self.mcap.as_mut().map_or(Ok(()), |mcap| mcap.output(manifest, output))?)
    }

    /// Is called once the results of `delivery` have been written.
    pub fn end_step(&mut self, manifest: &Manifest, delivery: &Delivery) {
        if delivery.frame().is_some() {
            self.time(delivery.latency);
        }
        let mut has_results = false;
        delivery.outputs(|_| has_results = true);
        if has_results {
            self.send_status(manifest);
        }
    }

    /// Takes a frame's latency.
    pub fn time(&self, latency: Duration) {
        self.metrics.iter().for_each(|metrics| metrics.latency(latency));
    }

    /// Writes out what has waited long enough, which the next result would otherwise have to do.
    pub fn rest(&mut self) -> Result<()> {
        Ok(self.mcap.as_mut().map_or(Ok(()), Mcap::write_if_due)?)
    }

    /// Sends what the results so far add up to.
    pub fn send_status(&mut self, manifest: &Manifest) {
        self.can.iter_mut().for_each(|can| can.send(manifest, &self.status, &self.tell));
        #[cfg(feature = "ros")]
        self.ros.iter_mut().for_each(|ros| ros.status(manifest, &self.status));
    }

    /// Takes what the pipeline has dropped so far.
    pub fn count(&self, counts: Counts) {
        let unsent = self.can.as_ref().map_or(0, |can| can.unsent);
        self.metrics.iter().for_each(|metrics| metrics.losses(counts, unsent));
    }

    /// Tells receivers that Onset has stopped, and completes the files. Dropping does the same.
    pub fn finish(&mut self) -> Result<()> {
        self.can.take().into_iter().for_each(|can| can.finish(&self.tell));
        #[cfg(feature = "ros")]
        self.ros.take().into_iter().for_each(Publisher::finish);
        if let frames @ 1.. = std::mem::take(&mut self.overfull) {
            (self.tell)(
                "warning",
                format!("{frames} frames had more samples than the MCAP file took"),
            );
        }
        Ok(self.mcap.take().map_or(Ok(()), Mcap::finish)?)
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            (self.tell)("warning", error.to_string());
        }
    }
}
