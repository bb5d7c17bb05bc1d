//! Times Onset beside ONNX Runtime, tract and rten, in one process and on one thread.
//!
//! `bench/speed.py` is its driver. It sends one [`Request`] as JSON, and gets JSON back.

mod engine;
mod peers;
mod race;
mod size;
mod student;

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use race::Race;
use size::Size;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum Request {
    /// Write a bundle of random weights.
    Bundle { size: Size, path: PathBuf },
    /// Check and time the engines, and answer with each one's figures.
    Race(Race),
}

fn main() -> Result<()> {
    let answer = match serde_json::from_reader(std::io::stdin().lock())? {
        Request::Bundle { size, path } => {
            std::fs::write(path, size.bundle()?.to_bytes())?;
            "null".into()
        }
        Request::Race(race) => serde_json::to_string(&peers::on_one_thread(|| race.run())?)?,
    };
    println!("{answer}");
    Ok(())
}
