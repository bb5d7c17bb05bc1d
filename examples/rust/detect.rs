//! Prints what `onset run MODEL INPUT... --frames --json` does.

use std::path::PathBuf;

use onset::pipeline::Source;
use onset::{Detector, Output};
use onset_io::{Format, Options, Recording, outputs::line};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let (model, inputs) = paths.split_first().ok_or("usage: detect MODEL INPUT...")?;
    let (mut detector, manifest) = Detector::open(model)?;
    let mut recording = Recording::open_with(inputs, &manifest, &Options::default())?;
    let print = |output: Output| println!("{}", line(&manifest, output, Format::Json));
    recording.drain(|input| detector.push(input, print))?;
    detector.finish(print);
    Ok(())
}
