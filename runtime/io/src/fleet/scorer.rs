//! One model and one vehicle, ready to score any number of recordings at once.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use onset::pipeline::{BATCH, Source};
use onset::{Bundle, Change, Detector, Event, Manifest, Offline, Output, seconds};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::moments::{Moment, Peaks};
use super::{Log, folder};
use crate::{Address, Error, Options, Reading, Recording, Result, Vehicle};

/// What a model found in one recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The recording's name.
    pub log: String,
    /// See [`Scorer::fingerprint`].
    pub fingerprint: String,
    /// Its frames.
    pub frames: u64,
    /// Those of them with a faulty channel.
    pub unhealthy: u64,
    /// Those that are unlike the training data.
    pub abnormal: u64,
    /// How often each action started.
    pub actions: FxHashMap<String, u64>,
    /// Its most novel moments, the highest first.
    pub moments: Vec<Moment>,
    /// What the reader had to say.
    pub warnings: Vec<String>,
}

/// Runs a model over stored recordings, each on its caller's thread.
pub struct Scorer {
    detector: Detector,
    /// Detectors that have finished a recording. A new one copies the weights.
    spare: Mutex<Vec<Detector>>,
    manifest: Manifest,
    options: Options,
    digest: String,
}

impl Scorer {
    /// Loads a bundle, with a profile and DBCs as [`Vehicle::load`] takes them.
    pub fn open(model: &Path, profile: Option<&Path>, dbcs: &[PathBuf]) -> Result<Self> {
        let refused = |cause| Error::new(model.display(), cause);
        let bundle = Bundle::open(model).map_err(|error| match error {
            onset::Error::File { cause, .. } => refused(*cause),
            error => refused(error),
        })?;
        let mut detector = Detector::new(&bundle).map_err(refused)?;

        let hash = RefCell::new(Sha256::new_with_prefix(env!("CARGO_PKG_VERSION")));
        let read = |path: &Path| fs::read(path).inspect(|bytes| hash.borrow_mut().update(bytes));
        read(model).map_err(|error| refused(error.into()))?;
        let vehicle = Vehicle::load_with(profile, dbcs, read)?;
        for bus in &vehicle.buses {
            hash.borrow_mut().update(format!("{:?} {}", bus.name, bus.databases.len()));
        }

        let manifest = bundle.into_manifest();
        detector.set_timeouts(&vehicle.paced(&manifest.channels));
        let options = Options { vehicle: vehicle.into(), ..Options::default() };
        // A copy runs 1% slower, so the one that was loaded does the work.
        let (detector, spare) = (detector.clone(), Mutex::new(vec![detector]));
        Ok(Self { detector, spare, manifest, options, digest: short(hash.into_inner()) })
    }

    /// The model's manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// A detector with a fresh history.
    pub fn detector(&self) -> Detector {
        self.detector.clone()
    }

    /// Lends `work` a detector with a fresh history, and then ends its recording into `sink`.
    pub fn with_detector<S: FnMut(Output), T>(
        &self,
        sink: S,
        work: impl FnOnce(&mut Offline<S>) -> T,
    ) -> T {
        let spare = || self.spare.lock().expect("nothing panics under the lock");
        let taken = spare().pop();
        let mut detector = taken.unwrap_or_else(|| self.detector());
        let outcome = work(&mut detector.offline(sink));
        spare().push(detector);
        outcome
    }

    /// Stands for all that decides results but the logs: this release, the bundle, the profile and DBCs.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The recordings under `root`, grouped by the profile's rules for files or else the bundle's.
    pub fn find(&self, root: &Path) -> Result<Vec<Log>> {
        self.require_channels(root)?;
        let trained = Reading::of(&self.manifest)
            .map_err(|error| Error::new("the bundle's reading rules", error))?;
        let own = self.options.vehicle.file_rules();
        folder::find(root, if own.is_empty() { &trained.files } else { own })
    }

    /// Changes with the [digest](Self::digest), the log's name, or the size, date or first bytes of
    /// a file of it. A logger with no clock gives all its files one size and date.
    pub fn fingerprint(&self, log: &Log) -> String {
        let mut hash = Sha256::new_with_prefix(&self.digest);
        hash.update(&log.name);
        for path in &log.paths {
            for file in crate::ros::files_of(path).unwrap_or_else(|_| vec![path.clone()]) {
                // Opening a pipe would wait.
                let Some(facts) = fs::metadata(&file).ok().filter(|it| it.is_file()) else {
                    continue;
                };
                hash.update(format!("{:?}", (facts.len(), facts.mtime(), facts.mtime_nsec())));
                let mut start = Vec::new();
                let _ =
                    File::open(file).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
                hash.update(start);
            }
        }
        short(hash)
    }

    /// Passes each of a recording's results to `sink`, and sums them up. Setting `stop` makes it fail.
    pub fn score(
        &self,
        log: &Log,
        stop: &AtomicBool,
        sink: &mut dyn FnMut(Output),
    ) -> Result<Summary> {
        let Self { manifest, options, .. } = self;
        for path in &log.paths {
            self.require_channels(path)?;
            let is_special = fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir());
            if is_special || path == Path::new("-") || Address::parse(path)?.is_some() {
                return Err(Error::new(
                    path.display(),
                    "it is not a stored file, so it has no end",
                ));
            }
        }
        // Taken first, so that a log which grows meanwhile is scored again.
        let (name, fingerprint) = (log.name.clone(), self.fingerprint(log));
        let (mut summary, mut peaks) =
            (Summary { log: name, fingerprint, ..Summary::default() }, Peaks::default());
        let sink = |output: Output| {
            summary.count(output, &mut peaks, manifest);
            sink(output);
        };

        let mut recording = Recording::open_with(&log.paths, manifest, options)?;
        self.with_detector(sink, |detector| {
            let (mut batch, mut more) = (Vec::with_capacity(BATCH), true);
            while more {
                if stop.load(Ordering::Relaxed) {
                    return Err(Error::new(&log.name, "interrupted"));
                }
                more = recording.read(&mut batch)?;
                batch.drain(..).for_each(|input| detector.push(input));
            }
            Ok(())
        })?;

        if summary.frames == 0 {
            let period = seconds(manifest.framing.period);
            let cause = format!("too few samples to fill one frame of {period} s");
            return Err(Error::new(&log.name, cause));
        }
        summary.moments = peaks.moments(&manifest.classes);
        summary.warnings = recording.notes().into_iter().chain(recording.warnings()).collect();
        Ok(summary)
    }

    fn require_channels(&self, path: &Path) -> Result<()> {
        match self.manifest.channels.is_empty() {
            true => Err(Error::new(path.display(), "this model reads features, not logs")),
            false => Ok(()),
        }
    }
}

impl Summary {
    fn count(&mut self, output: Output, peaks: &mut Peaks, manifest: &Manifest) {
        match output {
            Output::Frame(frame) => {
                self.frames += 1;
                self.unhealthy += u64::from(!frame.health.is_ok());
                self.abnormal += u64::from(frame.abnormal);
                peaks.observe(frame);
            }
            Output::Event(&Event { change: Change::Start { class, .. }, .. }) => {
                *self.actions.entry(manifest.classes[class].clone()).or_default() += 1;
            }
            Output::Event(_) => {}
        }
    }
}

fn short(hash: Sha256) -> String {
    hex::encode(&hash.finalize()[..16])
}
