//! What `onset run` writes to stdout.

use std::io::{self, BufWriter, StdoutLock, Write};

use onset::explain::Explainer;
use onset::{Change, Detector, Manifest, Output};
use onset_io::label_studio::Suggestions;
use onset_io::{Format, Printer};

#[derive(clap::Args)]
#[group(id = "terminal")]
pub struct Arguments {
    /// Also print a line for every frame
    #[arg(long)]
    frames: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// Name the channels and lags behind each start
    #[arg(long)]
    explain: bool,
    /// Print the actions as Label Studio suggestions, for the CSV that it finds at this URL
    #[arg(long, value_name = "URL", conflicts_with_all = ["frames", "json", "explain"])]
    label_studio: Option<String>,
}

pub struct Terminal<'a> {
    manifest: &'a Manifest,
    printer: Printer<'a, BufWriter<StdoutLock<'static>>>,
    frames: bool,
    explainer: Option<Explainer>,
    suggestions: Option<(&'a str, Suggestions)>,
}

impl<'a> Terminal<'a> {
    pub fn new(arguments: &'a Arguments, detector: &Detector, manifest: &'a Manifest) -> Self {
        let format = if arguments.json { Format::Json } else { Format::Text };
        Self {
            manifest,
            printer: Printer::new(
                manifest,
                format,
                BufWriter::with_capacity(1 << 16, io::stdout().lock()),
            ),
            frames: arguments.frames,
            explainer: arguments.explain.then(|| Explainer::new(detector, manifest)),
            suggestions: arguments.label_studio.as_deref().map(|url| (url, Suggestions::default())),
        }
    }

    pub fn write(&mut self, output: Output) -> io::Result<()> {
        match (output, &mut self.suggestions) {
            (Output::Frame(frame), _) => {
                self.explainer
                    .iter_mut()
                    .for_each(|explainer| explainer.observe(&frame.features, frame.fresh));
                if self.frames {
                    self.printer.frame(frame)?;
                }
            }
            (Output::Event(event), Some((_, suggestions))) => {
                suggestions.add(event, &self.manifest.classes)
            }
            (Output::Event(event), None) => match (&event.change, &mut self.explainer) {
                (&Change::Start { class, .. }, Some(explainer)) => {
                    self.printer.event(event, &explainer.explain(class))?
                }
                _ => self.printer.event(event, &[])?,
            },
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.printer.flush()
    }

    /// Writes what waits for the end of a run of the bundle called `model`.
    pub fn finish(self, model: &str) -> io::Result<()> {
        self.suggestions.map_or(Ok(()), |(url, suggestions)| {
            writeln!(io::stdout(), "{:#}", suggestions.tasks(url, model))
        })
    }
}
