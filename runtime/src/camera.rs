//! How a camera's features join a frame. `onset-video` computes them.

use std::fmt::Debug;
use std::path::Path;

use crate::framer::Frame;
use crate::{Fault, Health, Time};

/// The name of a camera's channel, which is the model's last. It gets one sample for each picture,
/// whose value is not read, so that pictures open and close frames and their absence shows in health.
pub const CAMERA: &str = "camera";

/// The name of a backbone's stream, which comes first.
pub const APPEARANCE: &str = "appearance";
/// The name of the stream of frame differences.
pub const MOTION: &str = "motion";

/// The endings of video files.
pub const VIDEO_ENDINGS: [&str; 12] =
    ["mp4", "mov", "m4v", "mkv", "webm", "avi", "ts", "mts", "mpg", "mpeg", "flv", "y4m"];

/// Whether a file is a video, by its name.
pub fn is_video(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| VIDEO_ENDINGS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// Supplies the streams of [`Features::Camera`](crate::features::Features::Camera).
pub trait Streams: Debug + Send + Sync {
    /// Writes the streams of the frame that ends at `end`, from what came before that time, and
    /// says what is wrong with them. It is called on the feature thread, and may take its time.
    fn fill(&self, end: Time, features: &mut [f32]) -> Option<Fault>;
}

impl dyn Streams {
    /// Writes the streams of `frame`, whose camera is this channel, and returns the frame's health.
    /// A camera that is missing or stale has NaN for features, as any channel has.
    pub fn complete(&self, frame: &Frame, channel: usize, features: &mut [f32]) -> Health {
        let (fault, mut health) = (self.fill(frame.time, features), frame.health.clone());
        if frame.samples[channel].is_nan() {
            features.fill(f32::NAN);
        } else if let Some(fault) = fault {
            health.report(channel, fault);
        }
        health
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::features::Features;
    use crate::{Bundle, Channel, Detector, Input, Manifest, Output, Precision, SECOND, Shape};

    /// Each feature is the frame's end in seconds, and the picture is black after the first second.
    #[derive(Debug)]
    struct Dusk;

    impl Streams for Dusk {
        fn fill(&self, end: Time, features: &mut [f32]) -> Option<Fault> {
            features.fill(crate::seconds(end) as f32);
            (end > SECOND).then_some(Fault::Black)
        }
    }

    #[test]
    fn a_cameras_streams_and_faults_join_the_sensors_frame() {
        let shape = Shape { suspects: 2, ..Shape::sensor() };
        let load = Channel { optional: true, ..Channel::periodic("load", 10.0) };
        let streams = vec![(MOTION.into(), shape.features - 8)];
        let manifest = Manifest {
            channels: vec![load, Channel::periodic(CAMERA, 10.0)],
            features: Features::Camera { scales: vec![1.0; 2], triples: Vec::new(), streams },
            ..Manifest::for_shape(shape.clone(), Precision::F32)
        };
        let bundle = Bundle::new(manifest, shape.random_weights(0)).unwrap();
        let bundle = Bundle::from_bytes(&bundle.to_bytes()).unwrap();
        let run = |camera: Option<Arc<dyn Streams>>| {
            let (mut detector, mut frames) = (Detector::new(&bundle).unwrap(), Vec::new());
            detector.set_camera(camera);
            let pictures = (0..15).flat_map(|tenth| [(tenth, 0), (tenth, 1)]);
            for (tenth, channel) in pictures.chain((15..30).map(|tenth| (tenth, 0))) {
                detector.push(
                    Input::Sample { time: tenth * SECOND / 10, channel, value: 3.0 },
                    |output| {
                        if let Output::Frame(frame) = output {
                            let health = frame.health.describe(&bundle.manifest().channels);
                            let features = [0, 7, shape.features - 1].map(|at| frame.features[at]);
                            frames.push(format!("{features:?} {health}"));
                        }
                    },
                );
            }
            frames
        };
        let frames = run(Some(Arc::new(Dusk)));
        let expected =
            ["[3.0, 0.2, 1.0] ok", "[3.0, 1.2, 1.0] camera black", "[3.0, NaN, 1.0] camera stale"];
        assert_eq!([0, 5, 12].map(|frame| &frames[frame]), expected);
        assert_eq!(run(None)[0], "[3.0, NaN, 1.0] camera missing");
    }
}
