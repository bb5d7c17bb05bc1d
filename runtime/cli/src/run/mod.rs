//! `onset run`

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use onset::features::Features;
use onset::pipeline::{Counts, Source};
use onset::{Bundle, Detector, Manifest, Output};
use onset_io::{Paced, Recording};

use crate::device::{self, Device};
use crate::inputs::Inputs;
use crate::outputs::terminal::{self, Terminal};
use crate::outputs::{self, Outputs};
use crate::{features, stop, tell};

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
    let mut sink = |output: Output, is_watched: bool| {
        if written.is_ok() {
            written =
                print(output, is_watched).inspect_err(|_| stop.store(true, Ordering::Relaxed));
        }
    };

    let read = match &manifest.features {
        Features::Given { streams } => {
            outputs.require_pace(false)?;
            let (paths, mut sent) = (&arguments.inputs.paths, Ok(()));
            let read = features::run(detector, &manifest, streams, paths, &stop, |output| {
                if sent.is_ok() {
                    sent = outputs.write(&manifest, output);
                    outputs.send_status(&manifest);
                }
                sink(output, false)
            });
            sent.and(read)
        }
        Features::Statistics { .. } => {
            run_on_samples(&arguments, detector, &manifest, &stop, &mut outputs, sink)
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
    Arguments { inputs, realtime, .. }: &Arguments,
    mut detector: Detector,
    manifest: &Manifest,
    stop: &Arc<AtomicBool>,
    outputs: &mut Outputs,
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
    outputs.require_pace(is_watched)?;
    let sink = |output: Output| sink(output, is_watched);
    let (counts, read) = if *realtime && !recording.is_live() {
        let mut paced = Paced::new(recording);
        let outcome = outputs.run((detector, manifest), &mut paced, stop, sink)?;
        warn(paced.source(), outcome.0);
        outcome
    } else {
        let outcome = outputs.run((detector, manifest), &mut recording, stop, sink)?;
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
