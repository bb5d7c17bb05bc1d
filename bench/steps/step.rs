//! Prints the nanoseconds of the fastest pass of a file of `OnsetSample`s through the Rust library.

use std::hint::black_box;
use std::time::Instant;

use onset::{Detector, Input, Output};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, samples, passes, way @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: step MODEL SAMPLES PASSES [offline]".into());
    };
    let (mut detector, _) = Detector::open(model)?;
    let sample = |bytes: &[u8; 16]| {
        let bits = u128::from_le_bytes(*bytes);
        let value = f32::from_bits((bits >> 96) as u32);
        Input::Sample { time: bits as i64, channel: (bits >> 64) as u16, value }
    };
    let samples: Vec<_> = std::fs::read(samples)?.as_chunks().0.iter().map(sample).collect();
    let sink = |output: Output| {
        if let Output::Frame(frame) = output {
            black_box(frame.evidence.class());
        }
    };
    let pass = |_| {
        let start = Instant::now();
        if way == ["offline"] {
            let mut offline = detector.offline(sink);
            samples.iter().for_each(|&sample| offline.push(sample));
        } else {
            samples.iter().for_each(|&sample| detector.push(sample, sink));
            detector.finish(sink);
        }
        start.elapsed().as_nanos()
    };
    println!("{}", (0..passes.parse::<u32>()?).map(pass).min().unwrap_or(0));
    Ok(())
}
