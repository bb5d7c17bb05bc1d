//! `onset run`

mod features;
#[cfg(feature = "video")]
mod video;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use onset::pipeline::{Counts, Source};
use onset::{Bundle, Detector, Manifest, Output};
use onset_io::{Paced, Recording};

use crate::device::{self, Device};
use crate::inputs::Inputs;
use crate::outputs::terminal::{self, Terminal};
use crate::outputs::{self, Outputs};
use crate::{stop, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    terminal: terminal::Arguments,
    #[command(flatten)]
    outputs: outputs::Settings,
    /// Play files in real time
    #[arg(long)]
    realtime: bool,
    /// Write a copy of the video with the results drawn on it
    #[arg(long, value_name = "FILE", hide = !cfg!(feature = "video"))]
    overlay: Option<PathBuf>,
    /// Where the network runs
    #[arg(long, default_value = "auto")]
    device: Device,
}

/// What a model is run on.
enum Kind {
    Samples,
    Features,
    #[cfg(feature = "video")]
    Video(Box<onset_video::Eye>),
}

impl Kind {
    fn of(bundle: &Bundle, arguments: &Arguments) -> Result<Self> {
        let Manifest { features, channels, .. } = bundle.manifest();
        let is_given = crate::features::are_given(&arguments.inputs.paths);
        ensure!(
            arguments.overlay.is_none() || (features.has_camera() && !is_given),
            "--overlay needs a model that reads a camera, and a video to draw on"
        );
        match (features.has_camera(), features.sensors(channels).is_empty()) {
            (false, false) => Ok(Self::Samples),
            (has_camera, true) if is_given || !has_camera => Ok(Self::Features),
            #[cfg(feature = "video")]
            _ => Ok(Self::Video(video::eye(bundle, arguments)?.into())),
            #[cfg(not(feature = "video"))]
            _ => anyhow::bail!(
                "it reads a camera, but this onset was built without video; build it with \
                 `cargo build --release -p onset-cli --features video`"
            ),
        }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let stop = stop::on_signals()?;
    let bundle = Bundle::open(&arguments.model)?;
    let detector = device::detector(&bundle, arguments.device)
        .with_context(|| arguments.model.display().to_string())?;
    let kind =
        Kind::of(&bundle, &arguments).with_context(|| arguments.model.display().to_string())?;
    let manifest = bundle.into_manifest();
    crate::board::release_memory();

    let mut terminal = Terminal::new(&arguments.terminal, &detector, &manifest);
    let mut outputs = Outputs::open(&arguments.outputs, &manifest)?;
    let mut fallback = Some(detector.fallback());
    let mut print = |output: Output, is_watched: bool| {
        device::tell_once(&mut fallback);
        terminal
            .write(output)
            .and_then(|()| if is_watched { terminal.flush() } else { Ok(()) })
            .context("stdout")
    };
    let mut written = Ok(());
    let sink = |output: Output, is_watched: bool| {
        if written.is_ok() {
            written =
                print(output, is_watched).inspect_err(|_| stop.store(true, Ordering::Relaxed));
        }
    };

    let read = match kind {
        Kind::Samples => run_on_samples(&arguments, detector, &manifest, &stop, &mut outputs, sink),
        Kind::Features => features::run(&arguments, detector, &manifest, &stop, &mut outputs, sink),
        #[cfg(feature = "video")]
        Kind::Video(eye) => {
            video::run(&arguments, detector, *eye, &manifest, &stop, &mut outputs, sink)
        }
    };
    written?;
    terminal.flush().context("stdout")?;
    read?;
    outputs.finish()?;
    terminal
        .finish(&arguments.model.file_name().unwrap_or_default().to_string_lossy())
        .context("stdout")
}

/// `sink` is also told whether somebody may be waiting for the output.
fn run_on_samples(
    arguments: &Arguments,
    mut detector: Detector,
    manifest: &Manifest,
    stop: &Arc<AtomicBool>,
    outputs: &mut Outputs,
    mut sink: impl FnMut(Output, bool),
) -> Result<()> {
    let (inputs, options) = (&arguments.inputs, arguments.inputs.options(stop)?);
    let recording = match Recording::open_with(&inputs.paths, manifest, &options) {
        Err(_) if stop.load(Ordering::Relaxed) => return Ok(()),
        opened => opened?,
    };
    recording.notes().iter().for_each(|note| tell("note", note));
    detector.set_timeouts(&options.vehicle.paced(&manifest.channels));
    let is_watched = arguments.realtime || recording.has_pipe();
    outputs.require_pace(is_watched)?;
    play(arguments, detector, recording, manifest, stop, outputs, |output| sink(output, is_watched))
}

/// A source with something to say once the run is over.
trait Watched: Source<Error = onset_io::Error> + Send {
    fn warnings(&self) -> Vec<String>;
}

impl Watched for Recording {
    fn warnings(&self) -> Vec<String> {
        Recording::warnings(self)
    }
}

fn play(
    Arguments { inputs, realtime, .. }: &Arguments,
    detector: Detector,
    mut source: impl Watched,
    manifest: &Manifest,
    stop: &AtomicBool,
    outputs: &mut Outputs,
    sink: impl FnMut(Output),
) -> Result<()> {
    let (counts, read) = if *realtime && !source.is_live() {
        let mut paced = Paced::new(source);
        let outcome = outputs.run((detector, manifest), &mut paced, stop, sink)?;
        warn(paced.source(), outcome.0);
        outcome
    } else {
        let outcome = outputs.run((detector, manifest), &mut source, stop, sink)?;
        warn(&source, outcome.0);
        outcome
    };
    read?;
    ensure!(
        counts.frames > 0 || stop.load(Ordering::Relaxed),
        "{}: too few samples to fill one frame of {} s",
        inputs.names(),
        onset::seconds(manifest.framing.period)
    );
    Ok(())
}

fn warn(source: &impl Watched, counts: Counts) {
    source.warnings().iter().for_each(|warning| tell("warning", warning));
    let Counts { dropped_inputs, dropped_frames, late_samples, .. } = counts;
    if dropped_inputs + dropped_frames > 0 {
        tell(
            "warning",
            format!(
                "dropped {dropped_frames} frames and {dropped_inputs} samples to keep up with the input"
            ),
        );
    }
    if late_samples > 0 {
        tell(
            "warning",
            format!("{late_samples} samples came out of order, and were left out of their frames"),
        );
    }
}
