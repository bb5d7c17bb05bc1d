//! `onset run`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use onset::explain::Explainer;
use onset::features::Features;
use onset::pipeline::{self, Counts, Source};
use onset::{Bundle, Change, Detector, Manifest, Output};
use onset_io::label_studio::Suggestions;
use onset_io::{Format, Paced, Printer, Recording};

use crate::device::{self, Device};
use crate::inputs::Inputs;
use crate::{features, stop, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Also print a line for every frame
    #[arg(long)]
    frames: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// Play files in real time
    #[arg(long)]
    realtime: bool,
    /// Name the channels and lags behind each start
    #[arg(long)]
    explain: bool,
    /// Print the actions as Label Studio suggestions, for the CSV that it finds at this URL
    #[arg(long, value_name = "URL", conflicts_with_all = ["frames", "json", "explain"])]
    label_studio: Option<String>,
    /// Where the network runs
    #[arg(long, default_value = "auto")]
    device: Device,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let stop = stop::on_signals()?;
    let bundle = Bundle::open(&arguments.model)?;
    let detector = device::detector(&bundle, arguments.device)
        .with_context(|| arguments.model.display().to_string())?;
    let manifest = bundle.into_manifest();

    let format = if arguments.json { Format::Json } else { Format::Text };
    let mut printer =
        Printer::new(&manifest, format, BufWriter::with_capacity(1 << 16, io::stdout().lock()));
    let mut explainer = arguments.explain.then(|| Explainer::new(&detector, &manifest));
    let mut suggestions = arguments.label_studio.as_ref().map(|_| Suggestions::default());
    let mut fallback = Some(detector.fallback());
    let mut print = |output: Output, is_watched: bool| {
        device::tell_once(&mut fallback);
        match (output, &mut suggestions) {
            (Output::Frame(frame), _) => {
                explainer
                    .iter_mut()
                    .for_each(|explainer| explainer.observe(&frame.features, frame.fresh));
                if arguments.frames {
                    printer.frame(frame)?;
                }
            }
            (Output::Event(event), Some(suggestions)) => suggestions.add(event, &manifest.classes),
            (Output::Event(event), None) => match (&event.change, &mut explainer) {
                (&Change::Start { class, .. }, Some(explainer)) => {
                    printer.event(event, &explainer.explain(class))?
                }
                _ => printer.event(event, &[])?,
            },
        }
        if is_watched { printer.flush() } else { Ok(()) }
    };
    let mut written = Ok(());
    let mut sink = |output: Output, is_watched: bool| {
        if written.is_ok() {
            written =
                print(output, is_watched).inspect_err(|_| stop.store(true, Ordering::Relaxed));
        }
    };

    let read = match &manifest.features {
        Features::Given { streams } => {
            features::run(detector, &manifest, streams, &arguments.inputs.paths, &stop, |output| {
                sink(output, false)
            })
        }
        Features::Statistics { .. } => run_on_samples(&arguments, detector, &manifest, &stop, sink),
    };
    written.and_then(|()| printer.flush()).context("stdout")?;
    read?;
    if let Some((suggestions, url)) = suggestions.zip(arguments.label_studio) {
        let model = arguments.model.file_name().unwrap_or_default().to_string_lossy();
        writeln!(io::stdout(), "{:#}", suggestions.tasks(&url, &model))?;
    }
    Ok(())
}

/// `sink` is also told whether somebody may be waiting for the output.
fn run_on_samples(
    Arguments { inputs, realtime, .. }: &Arguments,
    mut detector: Detector,
    manifest: &Manifest,
    stop: &Arc<AtomicBool>,
    mut sink: impl FnMut(Output, bool),
) -> Result<()> {
    let options = inputs.options(stop)?;
    let mut recording = match Recording::open_with(&inputs.paths, manifest, &options) {
        Err(_) if stop.load(Ordering::Relaxed) => return Ok(()),
        opened => opened?,
    };
    recording.notes().iter().for_each(|note| tell("note", note));
    detector.set_timeouts(&options.vehicle.paced(&manifest.channels));
    let is_watched = *realtime || recording.has_pipe();
    let sink = |output: Output| sink(output, is_watched);
    let (counts, read) = if *realtime && !recording.is_live() {
        let mut paced = Paced::new(recording);
        let outcome = pipeline::run(detector, &mut paced, stop, sink);
        warn(paced.source(), outcome.0);
        outcome
    } else {
        let outcome = pipeline::run(detector, &mut recording, stop, sink);
        warn(&recording, outcome.0);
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

fn warn(recording: &Recording, counts: Counts) {
    recording.warnings().iter().for_each(|warning| tell("warning", warning));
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
