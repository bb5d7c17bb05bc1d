//! `onset convert`

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use onset_io::csv::{Layout, Writer};
use onset_io::{Census, Signal};

use crate::inputs::{self, Inputs};
use crate::{stop, tell};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// The CSV file to make [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Only these signals [default: the profile's channels, or else all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    signals: Vec<String>,
    /// Write this many full rows a second, of each signal's last value, as plots and Label Studio need
    #[arg(long, value_name = "HZ", value_parser = inputs::positive)]
    rate: Option<f64>,
    /// Write a row for each value: time, name, value and unit. Pipes and live sources always get this
    #[arg(long, conflicts_with = "rate")]
    long: bool,
    /// How long to listen to a live source [default: until Ctrl-C]
    #[arg(long, value_parser = inputs::positive)]
    seconds: Option<f64>,
}

pub fn run(Arguments { inputs, out, signals, rate, long, seconds }: Arguments) -> Result<()> {
    let stop = stop::on_signals()?;
    let (options, goes_on) = (inputs.options(&stop)?, inputs::until(&stop, seconds));
    let there = out.as_ref().filter(|path| path.is_file());
    there.map_or(Ok(()), |path| {
        Err(anyhow::anyhow!("{}: a file is already there", path.display()))
    })?;
    let mut reader = inputs.open(&signals, &options)?;
    reader.notes().iter().for_each(|note| tell("note", note));
    let is_stored = reader.is_stored();
    ensure!(
        is_stored || rate.is_none(),
        "--rate needs files, since the columns must be known first"
    );

    let layout = if long || !is_stored {
        Layout::Long
    } else {
        // A log does not say which signals it has, so it is read once to learn the columns.
        let census = Census::of(&mut reader, &goes_on)?;
        let column = |(at, name, tally): (_, _, &onset_io::Tally)| {
            (at, Signal::clone(&tally.signal).named(name))
        };
        let mut columns: Vec<_> = census.present().into_iter().map(column).collect();
        if columns.is_empty() {
            reader.warnings().iter().for_each(|warning| tell("warning", warning));
        }
        ensure!(!columns.is_empty(), "{}: found no signals", inputs.names());
        if signals.is_empty() {
            columns.sort_by(|a, b| a.1.name.cmp(&b.1.name));
        }
        reader = inputs.open(&signals, &options)?;
        Layout::Wide { columns, rate }
    };
    let name = || out.as_ref().map_or("stdout".into(), |path| path.display().to_string());
    let file: Box<dyn Write> = match &out {
        Some(path) => Box::new(File::create(path).with_context(name)?),
        None => Box::new(io::stdout().lock()),
    };
    let mut writer = Writer::new(file, layout).with_context(name)?;
    let read = reader.for_each(|reader, values| {
        writer.write(reader.signals(), values).with_context(name)?;
        if !is_stored {
            writer.flush().with_context(name)?;
        }
        anyhow::Ok(goes_on(reader))
    });
    reader.warnings().iter().for_each(|warning| tell("warning", warning));
    read.and(writer.finish().with_context(name))?;
    ensure!(!is_stored || goes_on(&reader), "{}: interrupted before the end", name());
    Ok(())
}
