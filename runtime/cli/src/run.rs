//! `onset run`

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use onset::explain::Explainer;
use onset::pipeline::{self, Counts};
use onset::{Change, Detector, Output};
use onset_io::{Format, Paced, Printer, Recording};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::tell;

/// How long a run may take to end once it is told to.
const GRACE: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle
    model: PathBuf,
    /// The CSV files of one recording, or - for standard input
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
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
}

pub fn run(arguments: Arguments) -> Result<()> {
    let stop = stop_on_signals()?;
    let (detector, manifest) = Detector::open(&arguments.model)?;
    ensure!(
        !manifest.channels.is_empty(),
        "{}: this model reads feature files; score them with `onset-train eval`",
        arguments.model.display()
    );
    let mut recording = match Recording::open(&arguments.inputs, &manifest, &stop) {
        Err(_) if stop.load(Ordering::Relaxed) => return Ok(()),
        opened => opened?,
    };
    recording.notes().iter().for_each(|note| tell("note", note));

    let format = if arguments.json { Format::Json } else { Format::Text };
    let mut printer =
        Printer::new(&manifest, format, BufWriter::with_capacity(1 << 16, io::stdout().lock()));
    let mut explainer = arguments.explain.then(|| Explainer::new(&detector, &manifest));
    let is_watched = arguments.realtime || recording.has_pipe();
    let mut print = |output: Output| {
        match output {
            Output::Frame(frame) => {
                explainer
                    .iter_mut()
                    .for_each(|explainer| explainer.observe(&frame.features, frame.fresh));
                if arguments.frames {
                    printer.frame(frame)?;
                }
            }
            Output::Event(event) => match (&event.change, &mut explainer) {
                (&Change::Start { class, .. }, Some(explainer)) => {
                    printer.event(event, &explainer.explain(class))?
                }
                _ => printer.event(event, &[])?,
            },
        }
        if is_watched { printer.flush() } else { Ok(()) }
    };
    let mut written = Ok(());
    let sink = |output: Output| {
        if written.is_ok() {
            written = print(output).inspect_err(|_| stop.store(true, Ordering::Relaxed));
        }
    };

    let (counts, read) = if arguments.realtime {
        let mut paced = Paced::new(recording);
        let outcome = pipeline::run(detector, &mut paced, &stop, sink);
        warn(paced.source(), outcome.0);
        outcome
    } else {
        let outcome = pipeline::run(detector, &mut recording, &stop, sink);
        warn(&recording, outcome.0);
        outcome
    };
    written.and_then(|()| printer.flush()).context("stdout")?;
    read?;
    let inputs =
        arguments.inputs.iter().map(|input| input.display().to_string()).collect::<Vec<_>>();
    ensure!(
        counts.frames > 0 || stop.load(Ordering::Relaxed),
        "{}: too few samples to fill one frame of {} s",
        inputs.join(", "),
        onset::seconds(manifest.framing.period)
    );
    Ok(())
}

/// A flag that Ctrl-C or SIGTERM sets. If the run has not ended soon after, as when stdout is
/// blocked, the process is.
fn stop_on_signals() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            std::thread::sleep(GRACE);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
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
