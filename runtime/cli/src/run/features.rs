//! Runs a model on features which were computed elsewhere. Row zero is the first frame.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use onset::{Detector, EndReason, Input, Manifest, Output, Time};
use onset_io::{FeaturePipe, Piped};

use super::Arguments;
use crate::features::{each_row, pipe};
use crate::outputs::Outputs;

/// The longest sleep, after which a signal to stop is noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// `sink` is also told whether somebody may be waiting for the output.
pub fn run(
    Arguments { inputs, realtime, .. }: &Arguments,
    mut detector: Detector,
    manifest: &Manifest,
    stop: &AtomicBool,
    outputs: &mut Outputs,
    mut sink: impl FnMut(Output, bool),
) -> Result<()> {
    let (streams, period) = (manifest.features.streams(), manifest.framing.period);
    let width = streams.iter().map(|stream| stream.1).sum();
    let pipe = pipe(&inputs.paths[0]).filter(|_| inputs.paths.len() == 1);
    let pipe =
        pipe.map(|path| FeaturePipe::open(path.as_ref(), width, period, *realtime)).transpose()?;
    let is_watched = *realtime || pipe.as_ref().is_some_and(FeaturePipe::is_pipe);
    outputs.require_pace(is_watched)?;

    let mut sent = Ok(());
    let mut send = |outputs: &mut Outputs, output: Output| {
        if sent.is_ok() {
            sent = outputs.write(manifest, output);
            stop.fetch_or(sent.is_err(), Ordering::Relaxed);
            outputs.send_status(manifest);
        }
        sink(output, is_watched)
    };
    let goes_on = || !stop.load(Ordering::Relaxed);
    let reason = || if goes_on() { EndReason::EndOfInput } else { EndReason::Interrupted };
    let mut clock = Clock { time: 0, period, is_paced: *realtime, began: None };
    let read = match pipe {
        None if !is_watched => {
            let mut offline = detector.offline(|output| send(outputs, output));
            let read = each_row(streams, &inputs.paths, |features| {
                offline.push_features(clock.next(stop), features);
                goes_on()
            });
            offline.end(reason());
            return sent.and(read);
        }
        None => each_row(streams, &inputs.paths, |features| {
            step(&mut detector, clock.next(stop), features, outputs, &mut send);
            goes_on()
        }),
        Some(mut pipe) => (|| {
            while goes_on() {
                match pipe.read()? {
                    Piped::Row(features) => {
                        step(&mut detector, clock.next(stop), features, outputs, &mut send)
                    }
                    Piped::Waiting => outputs.rest()?,
                    Piped::Gap => detector.push(Input::Gap, |output| send(outputs, output)),
                    Piped::End => break,
                }
            }
            Ok(())
        })(),
    };
    detector.end(reason(), |output| send(outputs, output));
    sent.and(read)
}

fn step(
    detector: &mut Detector,
    time: Time,
    features: &[f32],
    outputs: &mut Outputs,
    send: &mut impl FnMut(&mut Outputs, Output),
) {
    let start = Instant::now();
    detector.push_features(time, features, |output| send(outputs, output));
    outputs.time(start.elapsed());
}

/// Gives each row its time.
struct Clock {
    time: Time,
    period: Time,
    is_paced: bool,
    began: Option<Instant>,
}

impl Clock {
    fn next(&mut self, stop: &AtomicBool) -> Time {
        let due = Duration::from_nanos(self.time as u64);
        while self.is_paced
            && !stop.load(Ordering::Relaxed)
            && let Some(early) =
                due.checked_sub(self.began.get_or_insert_with(Instant::now).elapsed())
        {
            std::thread::sleep(early.min(LONGEST_SLEEP));
        }
        self.time += self.period;
        self.time
    }
}
