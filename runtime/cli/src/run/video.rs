//! Runs a model that reads a camera.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use onset::{Bundle, Detector, Manifest, Output, Time};
use onset_io::{Options, Recording};
use onset_video::{
    Address, Camera, Eye, Fusion, Overlay, Processor, Sensors, Setup, Sight, Vision,
};

use super::{Arguments, Watched, play};
use crate::device::Device;
use crate::outputs::Outputs;
use crate::{features, tell};

/// The bundle's eye. Its backbone is not loaded for features that were computed elsewhere.
pub fn eye(bundle: &Bundle, Arguments { inputs, device, .. }: &Arguments) -> Result<Eye> {
    if features::are_given(&inputs.paths) {
        return Ok(Eye::closed(Vision::of(bundle)?));
    }
    match (device, Processor::HAS_CUDA) {
        (Device::Cuda, true) => return Ok(Eye::of(bundle, Processor::Cuda)?),
        (Device::Cuda, false) => {
            tell("note", "the backbone runs on the CPU, since this build lacks video-cuda")
        }
        (Device::Auto, true) => match Eye::of(bundle, Processor::Cuda) {
            Ok(eye) => return Ok(eye),
            Err(why) => tell("warning", format!("running on the CPU: {why}")),
        },
        _ => {}
    }
    Ok(Eye::of(bundle, Processor::default())?)
}

pub fn run(
    arguments: &Arguments,
    mut detector: Detector,
    eye: Eye,
    manifest: &Manifest,
    stop: &Arc<AtomicBool>,
    outputs: &mut Outputs,
    mut sink: impl FnMut(Output, bool),
) -> Result<()> {
    let (options, paths) = (arguments.inputs.options(stop)?, &arguments.inputs.paths);
    let (period, mut overlay) = (manifest.framing.period, None);
    let (camera, sensors, is_stored) = if features::are_given(paths) {
        ensure!(
            !features::is_pipe(&paths[0]),
            "this model also reads sensors, so give its camera's features as .npy files"
        );
        let (arrays, others) = paths.split_at(paths.len().min(manifest.features.streams().len()));
        let sensors = sensors(others, manifest, &options)?;
        let sights = sights(arrays, manifest, sensors.start_of(&arrays[0])?)?;
        (Camera::replay(sights, eye.into(), period), sensors, true)
    } else {
        let (address, others) = Address::among(paths)?;
        let sensors = sensors(&others, manifest, &options)?;
        let mut setup = Setup { notify: options.notify.clone(), ..Setup::default() };
        if let Address::File(path) | Address::Pipe(path) = &address {
            setup.start = sensors.start_of(path)?;
        }
        let create = |path: &PathBuf| Overlay::create(path, &address, &mut setup, stop);
        overlay = arguments.overlay.as_ref().map(create).transpose()?;
        let is_stored = matches!(address, Address::File(_));
        (Camera::open(&address, eye.into(), period, setup), sensors, is_stored)
    };
    detector.set_camera(Some(camera.streams()));
    detector.set_timeouts(&options.vehicle.paced(&manifest.channels));
    let fusion = Fusion::new(camera, sensors, manifest.channels.len())?;
    let is_watched =
        arguments.realtime || !is_stored || fusion.recording().is_some_and(Recording::has_pipe);
    outputs.require_pace(is_watched)?;
    let ran = play(arguments, detector, fusion, manifest, stop, outputs, |output| {
        if let (Output::Frame(frame), Some(overlay)) = (output, &overlay)
            && !overlay.show(frame, manifest)
        {
            stop.store(true, Ordering::Relaxed);
        }
        sink(output, is_watched)
    });
    ran.and(overlay.map_or(Ok(()), Overlay::finish).map_err(Into::into))
}

fn sensors(paths: &[PathBuf], manifest: &Manifest, options: &Options) -> Result<Sensors> {
    let channels = manifest.features.sensors(&manifest.channels);
    if paths.is_empty() {
        let required: Vec<_> =
            channels.iter().filter(|channel| !channel.optional).map(|c| &c.name).collect();
        ensure!(
            required.is_empty(),
            "this model also reads {required:?}; give their recording too"
        );
        return Ok(Sensors::default());
    }
    ensure!(
        !channels.is_empty(),
        "{}: this model reads only one video or camera",
        paths[0].display()
    );
    let of_sensors = Manifest { channels: channels.into(), ..manifest.clone() };
    let recording = Recording::open_with(paths, &of_sensors, options)?;
    recording.notes().iter().for_each(|note| tell("note", note));
    Ok(Sensors::new(recording, &options.stop)?)
}

/// The rows of feature files, as pictures at the end of each frame from `start` on.
fn sights(paths: &[PathBuf], manifest: &Manifest, start: Time) -> Result<Vec<Sight>> {
    let (streams, period, mut sights) =
        (manifest.features.streams(), manifest.framing.period, Vec::new());
    let width = manifest.features.appearance();
    features::each_row(streams, paths, |row| {
        let time = (start.div_euclid(period) + sights.len() as Time + 1) * period - 1;
        let (appearance, motion) = row.split_at(width);
        sights.push(Sight {
            time,
            appearance: appearance.into(),
            motion: motion.into(),
            ..Sight::default()
        });
        true
    })?;
    Ok(sights)
}

impl Watched for Fusion {
    fn warnings(&self) -> Vec<String> {
        let dropped = Some(self.dropped_pictures()).filter(|&count| count > 0);
        let dropped = dropped.map(|count| {
            format!(
                "the backbone was behind the camera, and dropped the pictures of {count} frames"
            )
        });
        self.recording().into_iter().flat_map(Recording::warnings).chain(dropped).collect()
    }
}
