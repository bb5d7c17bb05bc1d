//! `onset-train simulate`: labelled drives from a vehicle model, to try Onset without any data.

mod driver;
mod sensors;
mod vehicle;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::random::generator;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write to
    #[arg(required_unless_present = "out", conflicts_with = "out")]
    folder: Option<PathBuf>,
    /// The same, as an option
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Drives, each with its own car and driver
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    drives: u32,
    /// The length of each
    #[arg(long, default_value_t = 5.0)]
    minutes: f64,
    /// Multiplies the accelerations of the labelled manoeuvres
    #[arg(long, default_value_t = 1.0)]
    strength: f64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(Arguments { folder, out, drives, minutes, strength, seed }: Arguments) -> Result<()> {
    ensure!(minutes > 0.0 && minutes <= 100_000.0, "--minutes must be above 0 and at most 100000");
    ensure!((0.25..=4.0).contains(&strength), "--strength must be 0.25 to 4");
    let folder = folder.or(out).expect("clap requires one");
    fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    for drive in 0..drives {
        let path = folder.join(format!("simulated_{seed}_{drive:03}.csv"));
        let csv =
            driver::Driver::drive(generator(seed, "drive", drive as usize), minutes, strength);
        let is_kept = fs::read(&path).ok().is_none_or(|there| there == csv.as_bytes());
        ensure!(is_kept, "{}: another file is already there", path.display());
        fs::write(&path, csv).with_context(|| path.display().to_string())?;
    }
    eprintln!("Wrote {drives} simulated drives to {}", folder.display());
    Ok(())
}
