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
use onset::{Bundle, Manifest, Precision};
use serde::Deserialize;

use race::Race;
use size::Size;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum Request {
    /// Write a bundle of random weights, and answer with its numbers of features and parameters.
    Bundle { size: Size, path: PathBuf },
    /// Check and time the engines, and answer with each one's figures.
    Race(Race),
}

fn main() -> Result<()> {
    let answer = match serde_json::from_reader(std::io::stdin().lock())? {
        Request::Bundle { size, path } => {
            let shape = size.shape();
            let answer = serde_json::to_string(&[shape.features, shape.parameters()])?;
            let weights = shape.random_weights(0);
            let bundle = Bundle::new(Manifest::for_shape(shape, Precision::F32), weights)?;
            std::fs::write(path, bundle.to_bytes())?;
            answer
        }
        Request::Race(race) => serde_json::to_string(&peers::on_one_thread(|| race.run())?)?,
    };
    println!("{answer}");
    Ok(())
}
