//! The videos' features, by the runtime's own extraction, and the backbone that goes into the bundle.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use onset::pipeline::Source;
use onset::{Bundle, Input, SECOND, Streams, Time, nanoseconds};
use onset_io::Recording;
use onset_video::{Camera, Design, Eye, Fusion, Processor, Sensors, Vision};

use super::cache::Cache;
use super::hub;
use crate::data::Recipe;
use crate::device;

/// The least time with one picture after which a camera is frozen.
const FROZEN_AFTER: Time = 2 * SECOND;

pub struct Footage {
    eye: Arc<Eye>,
    /// The backbone's, if it is yet to be put in a bundle.
    weights: Vec<u8>,
    cache: Cache,
    root: PathBuf,
    frozen_after: Option<Time>,
    /// The longest that each video's picture stayed the same.
    stillness: Mutex<BTreeMap<PathBuf, Time>>,
}

impl Footage {
    /// Loads the model's backbone, or else the recipe's.
    pub fn open(recipe: &Recipe, model: Option<&Bundle>) -> Result<Self> {
        let rules = recipe.video.clone().unwrap_or_default();
        ensure!(
            rules.frozen_after.is_none_or(|after| after > 0.0),
            "video.frozen_after must be positive"
        );
        let processor =
            if device::current().is_cuda() { Processor::Cuda } else { Processor::default() };
        let (eye, weights) = match (model, rules.backbone.as_str()) {
            (Some(model), _) => (Eye::of(model, processor)?, Vec::new()),
            (None, "none") => {
                ensure!(rules.motion, "with no backbone and no motion, a video has no features");
                (Eye::new(None, &[], true, processor)?, Vec::new())
            }
            (None, name) => {
                let folder = hub::folder(name)?;
                let design = Design::in_folder(&folder)?;
                let design = if rules.crop { design } else { design.uncropped() };
                let path = folder.join(hub::WEIGHTS);
                let weights = fs::read(&path).with_context(|| path.display().to_string())?;
                let eye = Eye::new(Some(design), &weights, rules.motion, processor);
                (eye.with_context(|| folder.display().to_string())?, weights)
            }
        };
        Ok(Self {
            cache: Cache::new(rules.cache, &eye.vision)?,
            eye: eye.into(),
            weights,
            root: recipe.root.clone(),
            frozen_after: rules.frozen_after.map(nanoseconds),
            stillness: Mutex::default(),
        })
    }

    pub fn streams(&self) -> Vec<(String, usize)> {
        self.eye.vision.streams()
    }

    /// The start and the last picture's time of a video with no sensors.
    pub fn span(&self, video: &Path, period: Time) -> Result<Option<[Time; 2]>> {
        let start = Sensors::default().start_of(video)?;
        Ok(self
            .cache
            .sights(video, &self.eye, period, start)?
            .last()
            .map(|last| [start, last.time]))
    }

    /// Passes `each` the inputs of a video and its sensors, with what supplies the frames' streams,
    /// which is also returned.
    pub fn play(
        &self,
        video: &Path,
        sensors: Option<Recording>,
        channels: usize,
        period: Time,
        mut each: impl FnMut(Input, &(dyn Streams + 'static)),
    ) -> Result<Arc<dyn Streams>> {
        let sensors = sensors.map(|recording| Sensors::new(recording, &AtomicBool::new(false)));
        let sensors = sensors.transpose()?.unwrap_or_default();
        let sights = self.cache.sights(video, &self.eye, period, sensors.start_of(video)?)?;
        let lit = sights.iter().filter(|sight| !sight.is_black);
        let longest = lit.map(|sight| sight.unchanged).max().unwrap_or(0);
        self.stillness.lock().expect("no holder panics").insert(video.into(), longest);
        let camera = Camera::replay(sights, self.eye.clone(), period);
        let streams = camera.streams();
        Fusion::new(camera, sensors, channels)?.drain(|input| each(input, &*streams))?;
        Ok(streams)
    }

    /// `bundle` with the backbone. A picture may stay the same for half as long again as any did
    /// in these `videos`, which are named from the root.
    pub fn attach(&self, bundle: Bundle, videos: &[&str]) -> Result<Bundle> {
        let stillness = self.stillness.lock().expect("no holder panics");
        let longest = videos.iter().filter_map(|video| stillness.get(&self.root.join(video))).max();
        let usual = FROZEN_AFTER.max(longest.map_or(0, |longest| longest / 2 * 3));
        let vision =
            Vision { frozen_after: self.frozen_after.unwrap_or(usual), ..self.eye.vision.clone() };
        Ok(vision.attach(bundle, &self.weights)?)
    }
}

impl fmt::Debug for Footage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.eye.vision.fmt(f)
    }
}
